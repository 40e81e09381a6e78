//! The stages that every edge has. The roles' are in a crate of their own.

mod auto;
mod channel;
mod clamping;
mod congestion;
pub mod decode;
pub mod deliver;
mod detour;
pub mod encode;
mod flows;
mod inbound;
mod losses;
mod silence;
pub mod ticks;
