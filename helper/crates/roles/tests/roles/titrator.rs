use std::time::Duration;

use maelstrom_model::config::Titration as Settings;
use maelstrom_model::status::{Outcomes, Queued};
use maelstrom_roles::titrator::*;
use maelstrom_wire::Need;

use crate::{START, us};

const REPAIR: Kind = Kind::Repair { channel: 7 };

/// A byte a microsecond.
fn settings() -> Settings {
    Settings {
        rate_bps: 8_000_000,
        overhead: 0,
        shock_absorber: 10_000,
        redundancy: 3000,
        residual: 2000,
        max_age_us: 50_000,
        margin: 0,
        express: vec![46],
    }
}

struct Link {
    titrator: Titrator,
    now: Duration,
    /// Microseconds since the start, and the frame's first byte.
    sent: Vec<(u64, u8, Kind)>,
}

impl Link {
    fn new(settings: Settings) -> Self {
        Self { titrator: Titrator::new(settings), now: START, sent: Vec::new() }
    }

    fn offer(&mut self, number: u8, dscp: u8) -> bool {
        self.titrator.original(&[number; 1000], dscp, self.now)
    }

    fn repair(&mut self, number: u8, need: Need) {
        (self.titrator).repair(need, 7, self.now, |frame| frame.extend([number; 1000]));
    }

    fn release(&mut self) {
        let at = (self.now - START).as_micros() as u64;
        self.titrator.release(self.now, self.now, |frame, kind| {
            assert_eq!(frame, [frame[0]; 1000]);
            self.sent.push((at, frame[0], kind));
        });
    }

    fn run(&mut self, microseconds: u64) {
        let until = self.now + us(microseconds);
        while let Some(due) = self.titrator.next_deadline().filter(|&due| due < until) {
            self.now = self.now.max(due);
            self.release();
        }
        self.now = until;
    }

    fn times(&self) -> Vec<u64> {
        self.sent.iter().map(|sent| sent.0).collect()
    }
}

#[test]
fn the_rate_is_strict_counts_the_overhead_and_changes_live() {
    let mut link = Link::new(Settings { overhead: 24, ..settings() });
    link.run(1_000_000);
    assert!((0..5).all(|number| link.offer(number, 0)));
    link.run(2000);
    link.titrator.configure(Settings { rate_bps: 16_000_000, ..settings() });
    link.run(9000);
    let expected = [0, 1024, 2048, 2548, 3048].map(|at| 1_000_000 + at);
    assert_eq!(link.times(), expected);
}

#[test]
fn a_burst_fills_both_queues_and_the_rest_is_dropped() {
    let mut link = Link::new(settings());
    let taken: Vec<_> = (0..20).filter(|&number| link.offer(number, 0)).collect();
    assert_eq!(taken, Vec::from_iter(0..12));
    link.run(50_000);
    assert!(link.sent.iter().map(|sent| sent.1).eq(taken));
    let outcomes = link.titrator.outcomes();
    assert_eq!((outcomes.original_sent, outcomes.original_dropped), (12, 8));
}

#[test]
fn repairs_leave_only_when_no_original_waits() {
    let mut link = Link::new(settings());
    link.offer(0, 0);
    link.repair(100, Need::Wanted);
    link.repair(101, Need::Wanted);
    link.offer(1, 0);
    link.run(2500);
    link.offer(2, 0);
    link.run(9000);
    let order: Vec<_> = link.sent.iter().map(|sent| sent.1).collect();
    assert_eq!(order, [0, 1, 100, 2, 101]);
    assert_eq!(link.sent[2].2, REPAIR);
}

#[test]
fn each_repair_that_is_discarded_is_counted_by_cause() {
    let mut link = Link::new(settings());
    link.repair(0, Need::Surplus);
    link.repair(0, Need::Futile);
    (0..5).for_each(|number| link.repair(number, Need::Wanted));
    for _ in 0..60 {
        link.offer(9, 0);
        link.run(1000);
    }
    link.run(9000);
    let expected = Outcomes {
        original_sent: 60,
        repair_surplus: 1,
        repair_futile: 1,
        repair_overflow: 2,
        repair_stale: 3,
        ..Outcomes::default()
    };
    assert_eq!(link.titrator.outcomes(), expected);
    assert_eq!(link.titrator.queued(), Queued::default());
}

#[test]
fn chosen_dscps_pass_a_full_shock_absorber_within_a_bound() {
    let mut link = Link::new(settings());
    while link.offer(0, 0) {}
    assert_eq!([1, 2, 3].map(|n| link.offer(n, 46)), [true, true, false]);
    link.run(50_000);
    assert_eq!(link.sent[2], (2000, 1, Kind::Express));
    assert_eq!(link.titrator.outcomes().express_dropped, 1);
}

#[test]
fn a_stall_is_made_up_for_only_so_far_and_draining_loses_no_original() {
    let mut link = Link::new(Settings { shock_absorber: 100_000, ..settings() });
    assert!((0..50).all(|number| link.offer(number, 0)));
    link.repair(99, Need::Wanted);
    link.now += us(30_000);
    link.release();
    assert_eq!(link.sent.len(), 11);
    let mut rest = Vec::new();
    link.titrator.drain(|frame, _| rest.push(frame[0]));
    assert_eq!(rest, Vec::from_iter(11..50));
}
