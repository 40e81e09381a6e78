//! In-order release.

mod frames;
mod line;
mod overload;
pub mod sequencer;
mod stage;

pub use stage::InOrder;
