//! The link tester against the emulator's model, in simulated time.

use maelstrom_link::tester::*;
use maelstrom_link::{Lane, Settings};

const LINKS: [(u64, u64, u64); 3] = [
    (16_000_000, 250_000, 120_000),
    (64_000_000, 62_500, 400_000),
    (320_000_000, 62_500, 2_000_000),
];

fn link((rate_bps, delay_us, queue): (u64, u64, u64)) -> (Claim, Settings) {
    let claim = Claim {
        rate_bps,
        round_trip_us: Some(2 * delay_us),
        queue_bytes: queue,
        loss: 0.001,
        frame_bytes: 1514,
        stage_us: 1_000_000,
    };
    let settings = Settings { rate_bps, delay_us, queue_bytes: Some(queue), ..Settings::default() };
    (claim, settings)
}

/// The sender stalls for 8 ms in every 100.
fn probe(plan: Vec<Planned>, settings: Settings) -> Vec<Probe> {
    let (mut lane, mut frame) = (Lane::new(settings, 0), [0; 1514]);
    let mut probes = Vec::new();
    for (planned, number) in plan.into_iter().zip(0usize..) {
        let stall_ends = planned.due / 100_000_000 * 100_000_000 + 8_000_000;
        let sent = 1_000_000_000 + planned.due.max(stall_ends);
        frame[..8].copy_from_slice(&(number as u64).to_be_bytes());
        lane.offer(&frame, sent);
        let echo = None;
        probes.push(Probe { planned, sent, echo });
    }
    while let Some(arrived) = lane.next_due() {
        let frame = lane.take_due(arrived).unwrap();
        let probe = &mut probes[u64::from_be_bytes(*frame.first_chunk().unwrap()) as usize];
        let round_trip = arrived + 1000 * settings.delay_us - probe.sent;
        probe.echo = Some(Echo { arrived, round_trip });
    }
    probes
}

fn near(measured: Option<f64>, real: u64, share: f64) -> bool {
    (measured.unwrap() / real as f64 - 1.0).abs() < share
}

#[test]
fn a_true_link_passes_and_is_measured() {
    for (claim, settings) in LINKS.map(link) {
        let report = judge(&claim, &probe(schedule(&claim), settings)).unwrap();
        assert!(report.passed, "{report:#?}");
        assert!(near(report.rate_bps, claim.rate_bps, 0.005), "{report:#?}");
        assert!(near(report.buffer_bytes, claim.queue_bytes, 0.1), "{report:#?}");
        assert!(near(Some(report.round_trip * 1e6), 2 * settings.delay_us, 0.005));
        let seen = buffer_seen(&claim, &probe(flood(&claim), settings));
        assert!(near(seen.map(|bytes| bytes as f64), claim.queue_bytes, 0.05));
    }
}

#[test]
fn each_kind_of_false_link_fails_where_it_should() {
    type Change = fn(&mut Settings);
    let cases: [(Change, &[Stage], &[Stage]); 7] = [
        // The burst after the sender's stall may give a bucket away in the first stage already.
        (|s| s.bucket_bytes = 2 * s.queue_limit(), &[], &[Stage::Fill, Stage::Overflow]),
        (|s| s.queue_bytes = Some(s.queue_limit() / 2), &[Stage::Rate], &[Stage::Fill]),
        (|s| s.queue_bytes = Some(s.queue_limit() * 3 / 2), &[Stage::Fill], &[Stage::Overflow]),
        (|s| s.rate_bps -= s.rate_bps / 20, &[], &[Stage::Rate]),
        (|s| s.rate_bps += s.rate_bps / 20, &[Stage::Rate], &[Stage::Over]),
        (|s| s.delay_us += s.delay_us / 10, &[Stage::Fill], &[Stage::Rate]),
        (|s| s.loss.fraction = 0.02, &[], &[Stage::Rate]),
    ];
    for (number, (change, passing, failing)) in cases.into_iter().enumerate() {
        for (claim, mut settings) in LINKS.map(link).into_iter().take(2) {
            change(&mut settings);
            let report = judge(&claim, &probe(schedule(&claim), settings)).unwrap();
            let passed = |stage: &Stage| report.stages[*stage as usize].passed;
            let right = passing.iter().all(passed) && !failing.iter().any(passed);
            assert!(right && !report.passed, "case {number}: {report:#?}");
        }
    }
}
