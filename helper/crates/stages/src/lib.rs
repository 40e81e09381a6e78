//! The stages that traffic passes when an edge plays an active role.
//!
//! Each takes frames and the time, and hands frames back through a callback. The time is a
//! [`Duration`](std::time::Duration) since any fixed moment.

pub mod cache;
mod fifo;
pub mod pacing;
pub mod packing;
pub mod sequencer;
pub mod titrator;

pub use fifo::Fifo;
