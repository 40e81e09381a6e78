//! The model of one direction of a link. It takes frames and the time, and does no I/O.

mod frame;
mod lane;
mod loss;
mod settings;

pub use lane::{Counts, Lane};
pub use loss::Dice;
pub use settings::{Loss, LossModel, Settings};

/// Nanoseconds since any fixed moment.
pub type Nanos = u64;
