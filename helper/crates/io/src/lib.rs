//! Joins an edge to the network. `port.rs` says what a kind of port must do, and `attach.rs` lists them.

mod attach;
pub mod clock;
pub mod ethernet;
mod inlet;
mod lease;
mod machine;
mod port;
mod routed;
mod shim;
mod steering;
mod switch;
mod tap;

pub use attach::Attach;
pub use port::{Layout, Need, Port};
