//! Runs a Tofino's tuner on a steady link, and gives the code that it settles on.

use anyhow::{Result, bail};
use maelstrom_fec::{Code, Received};
use maelstrom_tuner::layered::Room;
use maelstrom_tuner::loopbacks::{self, Loopbacks, Part, Rate};
use maelstrom_tuner::{Limits, Sample, Sent, Tuner};
use maelstrom_wire::Heartbeat;
use serde::Deserialize;
use serde_json::{Value, json};
use std::time::Duration;

/// As many bursts as the receiver keeps in evidence, in at most as many members as it can report.
const EVIDENCE: (f64, f64) = (300.0, 2e8);
/// Seconds, which outlast the tuner's reluctance to change.
const SETTLED: u64 = 12;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Tofino {
    loss: f64,
    burst: f64,
    packets_a_second: f64,
    mean_frame: f64,
    max_overhead: f64,
    budget_bps: u64,
    max_interleave: u16,
    cells: u32,
    port_bps: f64,
    resubmits: bool,
    /// Without this there are as many as it takes, and only the pipe's packet rate limits it.
    ports: Option<u16>,
}

pub fn settle(case: &Tofino) -> Result<Value> {
    // Losses that chance brings close together count as one burst.
    let odds = case.loss / case.burst * (1.0 - case.loss).powi(Received::CLUSTER_GAP.into());
    let members = (EVIDENCE.0 / odds).min(EVIDENCE.1);
    let evidence = Sample { members, lost: members * case.loss, bursts: members * odds }.into();
    let report = Heartbeat { evidence, ..Heartbeat::default() };

    let rate =
        Rate { packets: case.packets_a_second, bytes: case.packets_a_second * case.mean_frame };
    let all =
        |ports: u16| Loopbacks { bps: f64::from(ports) * case.port_bps, resubmits: case.resubmits };
    let part = |ports| Part::of(rate, [(rate, None)], all(ports));
    let room = Room {
        interleave: case.max_interleave,
        cells: Some(case.cells),
        loopbacks: Some(part(case.ports.unwrap_or(u16::MAX))),
    };
    let limits = Limits {
        cap: case.max_overhead,
        floor_bps: case.budget_bps,
        room: Some(room),
        counts: false,
        shards: 1,
    };
    let sent = Sent { packets: rate.packets as u64, bytes: rate.bytes as u64, ..Sent::default() };
    let mut tuner = Tuner::default();
    let mut choose = |at| tuner.choose(&limits, sent, Some(&report), Duration::from_secs(at));
    let choice = (2..=SETTLED).fold(choose(1), |_, at| choose(at));
    let Code::Xor(code) = choice.code else {
        bail!("the tuner chose {}, which no switch computes", choice.code);
    };
    let load = |ports: u16| loopbacks::load(&code, rate, all(ports));
    Ok(json!({
        "code": choice.code.to_string(),
        "delayed": choice.delayed,
        "measures": choice.measures,
        "ports": (1..=u16::MAX).find(|&ports| load(ports) <= loopbacks::HEADROOM),
    }))
}
