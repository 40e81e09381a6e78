//! Sets what came back beside what an ideal link would have done.

use serde::Serialize;

use super::schedule::{Claim, Planned, Stage};
use crate::settings::Nanos;

#[derive(Clone, Copy, Debug)]
pub struct Probe {
    pub planned: Planned,
    pub sent: Nanos,
    pub echo: Option<Echo>,
}

#[derive(Clone, Copy, Debug)]
pub struct Echo {
    /// On the responder's clock.
    pub arrived: Nanos,
    /// Without the time that the responder took.
    pub round_trip: Nanos,
}

/// How far a link may be from its claim.
const RATE_ERROR: f64 = 0.015;
const BUFFER_ERROR: f64 = 0.12;
const DELAY_ERROR: f64 = 0.03;
/// For the hosts and the LANs, in seconds.
const JITTER: f64 = 0.001;

/// Times are in seconds.
#[derive(Clone, Debug, Serialize)]
pub struct StageReport {
    pub stage: Stage,
    pub passed: bool,
    pub faults: Vec<&'static str>,
    pub probes: usize,
    /// At which the probes were sent, and arrived.
    pub offered_bps: f64,
    pub rate_bps: Option<f64>,
    /// The median, in the stage's second half.
    pub round_trip: Option<f64>,
    pub expected_round_trip: f64,
    /// What that shows to have been waiting.
    pub queued_bytes: Option<f64>,
    pub loss: f64,
    pub expected_loss: f64,
}

#[derive(Clone, Debug, Serialize)]
pub struct Report {
    pub passed: bool,
    /// As measured. The last two are null if no stage filled the link.
    pub round_trip: f64,
    pub loss: f64,
    pub rate_bps: Option<f64>,
    pub buffer_bytes: Option<f64>,
    pub stages: Vec<StageReport>,
}

fn quantile(values: impl Iterator<Item = f64>, share: f64) -> Option<f64> {
    let mut values: Vec<_> = values.collect();
    values.sort_by(f64::total_cmp);
    values.get((values.len() as f64 * share) as usize).copied()
}

fn round_trips(probes: &[Probe]) -> impl Iterator<Item = f64> {
    (probes.iter()).filter_map(|probe| Some(probe.echo?.round_trip as f64 / 1e9))
}

/// The median over stretches of half the probes, which a pause at either end does not move.
fn rate(claim: &Claim, times: impl Iterator<Item = u64>) -> Option<f64> {
    let times: Vec<_> = times.collect();
    let half = times.len() / 2;
    let spans = (times.iter().zip(&times[half..])).map(|(from, to)| to.abs_diff(*from) as f64);
    let span = quantile(spans, 0.5).filter(|&span| span > 0.0)?;
    Some((half as u64 * claim.frame_bytes) as f64 * 8e9 / span)
}

fn arrival_rate(claim: &Claim, probes: &[Probe]) -> Option<f64> {
    rate(claim, probes.iter().filter_map(|probe| Some(probe.echo?.arrived)))
}

/// How long each probe would have waited, in seconds, unless it was dropped.
fn ideal_waits(claim: &Claim, probes: &[Probe]) -> Vec<Option<f64>> {
    let room = (claim.queue_bytes / claim.frame_bytes) as f64 * claim.on_wire();
    let mut idle_at = 0.0;
    let wait = |probe: &Probe| {
        let wait = (idle_at - probe.sent as f64).max(0.0);
        (wait <= room).then(|| {
            idle_at = probe.sent as f64 + wait + claim.on_wire();
            wait / 1e9
        })
    };
    probes.iter().map(wait).collect()
}

/// The bytes that waited during a flood, if it filled a buffer.
pub fn buffer_seen(claim: &Claim, probes: &[Probe]) -> Option<u64> {
    let late = &probes[probes.len() * 3 / 4..];
    let overflowed = 4 * round_trips(late).count() < 3 * late.len();
    let wait = quantile(round_trips(late), 0.5)? - quantile(round_trips(probes), 0.0)?;
    let bytes = wait * arrival_rate(claim, late)? / 8.0;
    overflowed.then_some((bytes as u64).max(claim.frame_bytes))
}

/// `None` if nothing came back in the first stage.
pub fn judge(claim: &Claim, probes: &[Probe]) -> Option<Report> {
    let waits = ideal_waits(claim, probes);
    let range = |stage: Stage| {
        let before = |end| probes.partition_point(|probe| (probe.planned.stage as u8) < end);
        before(stage as u8)..before(stage as u8 + 1)
    };
    let calm = probes.iter().zip(&waits).take(range(Stage::Rate).end);
    let bare =
        calm.filter_map(|(probe, wait)| Some(probe.echo?.round_trip as f64 / 1e9 - (*wait)?));
    // A token bucket spares probes the waits that are taken off above.
    let base = quantile(bare, 0.02)?.max(quantile(round_trips(probes), 0.0)?);

    let stages = Stage::ALL
        .map(|stage| judge_stage(claim, stage, base, &probes[range(stage)], &waits[range(stage)]));
    let [first, .., last] = &stages;
    let full = last.loss > claim.loss + 0.02 || last.queued_bytes > Some(0.0);
    Some(Report {
        passed: stages.iter().all(|stage| stage.passed),
        round_trip: base,
        loss: first.loss,
        rate_bps: last.rate_bps.filter(|_| full),
        buffer_bytes: last.queued_bytes.filter(|_| last.loss > claim.loss + 0.02),
        stages: stages.into(),
    })
}

fn judge_stage(
    claim: &Claim,
    stage: Stage,
    base: f64,
    probes: &[Probe],
    waits: &[Option<f64>],
) -> StageReport {
    let (count, half) = (probes.len() as f64, probes.len() / 2);
    let lost = count - round_trips(probes).count() as f64;
    let expected_lost = waits.iter().filter(|wait| wait.is_none()).count() as f64;
    let round_trip = quantile(round_trips(&probes[half..]), 0.5);
    let expected_wait = quantile(waits[half..].iter().flatten().copied(), 0.5).unwrap_or(0.0);
    let rate_bps = arrival_rate(claim, &probes[half..]);

    let buffer_frames = (claim.queue_bytes / claim.frame_bytes) as f64;
    let jitter = JITTER + claim.on_wire() / 1e9;
    let wait_error = jitter + BUFFER_ERROR * buffer_frames * claim.on_wire() / 1e9;
    let loss_error = 2.0
        + match stage {
            Stage::Rate | Stage::Fill => 0.0,
            Stage::Overflow => BUFFER_ERROR * buffer_frames,
            Stage::Over => RATE_ERROR * count,
        };
    let own_loss = claim.loss * count + 3.0 * (claim.loss * count).sqrt();
    let claimed = claim.round_trip_us.filter(|_| stage == Stage::Rate);
    let off_claim = claimed.map_or(0.0, |claimed| {
        let claimed = claimed as f64 / 1e6;
        (base - claimed) / (2.0 * jitter + DELAY_ERROR * claimed)
    });
    let wait = round_trip.map(|round_trip| round_trip - base);
    let excess = wait.map_or(0.0, |wait| wait - expected_wait);
    let checks = [
        (off_claim > 1.0, "the round trip is longer than claimed"),
        (off_claim < -1.0, "the round trip is shorter than claimed"),
        (
            lost > expected_lost + loss_error + own_loss,
            match stage {
                Stage::Rate | Stage::Over => {
                    "too much is lost: the link is slower or lossier than claimed"
                }
                _ => "too much is lost: the buffer is smaller than claimed",
            },
        ),
        (
            lost < expected_lost - loss_error,
            match stage {
                Stage::Over => {
                    "too little is lost: the link is faster than claimed, or still buffering"
                }
                _ => "too little is lost: the buffer is larger than claimed, or bursts pass",
            },
        ),
        (
            excess > wait_error,
            match stage {
                Stage::Rate | Stage::Fill => "a queue grows: the link is slower than claimed",
                _ => "the queue is longer than the claimed buffer allows",
            },
        ),
        (
            excess < -wait_error,
            "the queue is too short: a smaller buffer, a faster link or a token bucket",
        ),
    ];
    let faults: Vec<_> = checks.iter().filter(|check| check.0).map(|check| check.1).collect();
    let queued = |(wait, rate): (f64, f64)| {
        if wait > jitter { wait * rate / 8.0 } else { 0.0 }
    };
    StageReport {
        stage,
        passed: faults.is_empty(),
        faults,
        probes: probes.len(),
        offered_bps: rate(claim, probes[half..].iter().map(|probe| probe.sent)).unwrap_or(0.0),
        rate_bps,
        round_trip,
        expected_round_trip: base + expected_wait,
        queued_bytes: wait.zip(rate_bps).map(queued),
        loss: lost / count,
        expected_loss: expected_lost / count,
    }
}
