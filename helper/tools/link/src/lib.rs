//! The model of one direction of a link, and the logic of its tester. Neither does I/O.

mod frame;
mod lane;
mod loss;
mod settings;
pub mod tester;
mod trace;

pub use lane::{Counts, Lane};
pub use loss::Dice;
pub use settings::{Loss, LossModel, Nanos, Settings};
pub use trace::{Step, Trace};
