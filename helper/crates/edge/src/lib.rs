//! An edge without sockets, threads or clocks: frames and the time go in, and frames come out.
//!
//! `ways.rs` lists the stages that a packet passes, and [`Edge::handle`] is where it enters them.

mod edge;
mod session;
mod stages;
mod ways;

pub use edge::Edge;
pub use ways::Common;
