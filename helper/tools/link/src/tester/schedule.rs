//! When each probe is due.

use serde::Serialize;

use crate::settings::Nanos;

/// What the link is said to be.
#[derive(Clone, Copy, Debug, serde::Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Claim {
    pub rate_bps: u64,
    /// Without it, any round trip passes.
    pub round_trip_us: Option<u64>,
    /// Zero asks for it to be measured first.
    pub queue_bytes: u64,
    /// The share of probes that it may lose by itself, both ways together.
    pub loss: f64,
    /// What a probe counts for on the link.
    pub frame_bytes: u64,
    pub stage_us: u64,
}

impl Claim {
    pub(super) fn on_wire(&self) -> f64 {
        self.frame_bytes as f64 * 8e9 / self.rate_bps as f64
    }
}

const JUST_BELOW: f64 = 0.998;
const OVER: f64 = 1.1;
/// A burst is this share of the buffer.
const BURST: f64 = 0.85;
/// It comes at this multiple of the rate, which the LAN in front is likely to carry.
const BURST_RATE: f64 = 2.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Stage {
    Rate,
    Fill,
    Overflow,
    Over,
}

impl Stage {
    pub const ALL: [Self; 4] = [Self::Rate, Self::Fill, Self::Overflow, Self::Over];
}

#[derive(Clone, Copy, Debug)]
pub struct Planned {
    pub due: Nanos,
    pub stage: Stage,
}

pub fn schedule(claim: &Claim) -> Vec<Planned> {
    let (mut probes, mut due) = (Vec::new(), 0.0);
    let surplus = BURST * claim.queue_bytes as f64 / claim.frame_bytes as f64;
    let burst = surplus * BURST_RATE / (BURST_RATE - JUST_BELOW);
    let steady = claim.stage_us as f64 * 1000.0 / claim.on_wire();
    for stage in Stage::ALL {
        let feeds = match stage {
            Stage::Rate => [(0.0, BURST_RATE), (steady, JUST_BELOW)],
            Stage::Fill | Stage::Overflow => [(burst, BURST_RATE), (steady, JUST_BELOW)],
            Stage::Over => [(0.0, BURST_RATE), (steady * OVER, OVER)],
        };
        for (count, speed) in feeds {
            for _ in 0..count as u64 {
                due += claim.on_wire() / speed;
                let due = due as Nanos;
                probes.push(Planned { due, stage });
            }
        }
    }
    probes
}

/// Twice the rate for two stages' time, which overflows a buffer of less than that.
pub fn flood(claim: &Claim) -> Vec<Planned> {
    let gap = claim.on_wire() / BURST_RATE;
    let planned = |number| Planned { due: (number as f64 * gap) as Nanos, stage: Stage::Over };
    (0..(claim.stage_us as f64 * 2000.0 / gap) as u64).map(planned).collect()
}
