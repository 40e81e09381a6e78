//! What `auto` knows and decides, without I/O. `docs/tuning.md` says what users see.
//!
//! The receiving edge's [`Judge`] tells the link's own loss from congestion's, and its heartbeats
//! carry the evidence back. From that, the sending edge's [`Tuner`] chooses the code.

mod account;
mod clean_run;
mod judge;
pub mod layered;
pub mod loopbacks;
mod needs;
mod outcome;
mod queue;
mod sample;
pub mod sliding;
mod surge;
mod suspicion;
mod tuner;

pub use judge::{Judge, Progress};
pub use needs::{Needs, Traffic};
pub use sample::Sample;
pub use tuner::{Choice, Limits, Sent, Tuner};
