use maelstrom_model::config::RateControl as Scheme;
use maelstrom_roles::pacer::*;
use maelstrom_wire::Load;

use crate::START;

const LINK: u64 = 100_000_000;

/// Each report is of a receiver that managed 40 Mbit/s. Returns the rate after each, in Mbit/s.
fn rates(scheme: Scheme, reports: &[(u32, u32)]) -> Vec<u64> {
    let mut pacer = Pacer::new(scheme);
    let hear = |(sequence, &(dropped, fill)): (u32, &(u32, u32))| {
        let (interval_us, bytes, now) = (50_000, 250_000, START + INTERVAL * sequence);
        pacer.hear(Load { sequence, interval_us, bytes, dropped, fill }, LINK, now);
        pacer.rate(LINK, now) / 1_000_000
    };
    (1..).zip(reports).map(hear).collect()
}

#[test]
fn asynch_cuts_on_two_lossy_reports_running_and_rises_after_four_clean_ones() {
    let drops = [9, 0, 9, 9, 0, 0, 0, 9, 0, 0, 0, 0].map(|dropped| (dropped, 900));
    let expected = [100, 100, 100, 38, 38, 38, 38, 38, 38, 38, 38, 41];
    assert_eq!(rates(Scheme::Asynch, &drops), expected);
}

#[test]
fn proactive_slows_down_before_anything_is_lost() {
    let fills = [0, 120, 520, 20, 0].map(|fill| (0, fill));
    assert_eq!(rates(Scheme::Proactive, &fills), [100, 40, 15, 46, 49]);
}

#[test]
fn rounds_act_only_at_their_end() {
    let rates = rates(Scheme::Rounds, &[(9, 0); 40]);
    assert_eq!(rates[38..], [100, 38]);
}
