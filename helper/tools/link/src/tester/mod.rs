//! Tests whether a link is a true bottleneck of a given rate, delay and buffer. No I/O.
//!
//! The four stages are those of "Network coding over satellite links: scheduling redundancy for
//! better goodput". A stage passes if the link does what an ideal one would have done with the
//! probes as they were really sent, so a sender that stalls does not fail it.

mod schedule;
mod verdict;

pub use schedule::{Claim, Planned, Stage, flood, schedule};
pub use verdict::{Echo, Probe, Report, StageReport, buffer_seen, judge};
