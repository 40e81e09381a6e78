//! Joins an edge to the network. `port.rs` says what a kind of port must do, and `attach.rs` lists them.

mod attach;
pub mod clock;
mod device;
pub mod ethernet;
mod gaps;
mod inlet;
mod lease;
mod machine;
mod port;
mod ring_device;
mod rings;
mod routed;
mod shim;
pub mod steering;
mod switch;
mod tap;
mod xdp;

pub use attach::Attach;
pub use device::{Arrival, BATCH, Device};
pub use maelstrom_sys::SendDrops;
pub use port::{Layout, Need, Port};
pub use rings::Ring;
pub use switch::switch_port;
