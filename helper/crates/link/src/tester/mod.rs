//! Tests whether a link is a true bottleneck of a given rate, delay and buffer. No I/O.
//!
//! The four stages are those of "Network coding over satellite links: scheduling redundancy for
//! better goodput". A stage passes if the link does what an ideal one would have done with the
//! probes as they were really sent, so a sender that stalls does not fail it.

mod schedule;
mod verdict;

use serde::Deserialize;

use crate::Nanos;
pub use schedule::{Planned, Stage, flood, schedule};
pub use verdict::{Report, StageReport, buffer_seen, judge};

/// What the link is said to be.
#[derive(Clone, Copy, Debug, Deserialize)]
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
    fn on_wire(&self) -> f64 {
        self.frame_bytes as f64 * 8e9 / self.rate_bps as f64
    }
}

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
