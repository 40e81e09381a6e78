//! In-order release.

mod frames;
mod line;
mod overload;
pub mod sequencer;
mod spacing;
mod stage;

pub use stage::InOrder;
