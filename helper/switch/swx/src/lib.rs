//! A switch around DPDK's software pipeline. It knows nothing of Maelstrom: it supplies what a chip
//! would, and the compiled P4 does the rest.

mod adapt;
#[allow(unsafe_code)]
mod calls;
#[allow(unsafe_code)]
mod device;
#[allow(unsafe_code)]
mod eal;
mod fabric;
#[allow(unsafe_code)]
mod ffi;
mod fuse;
mod hash;
mod intrinsic;
#[allow(unsafe_code)]
mod pipeline;
mod port;
mod queues;
mod rows;
mod shorten;
pub mod spec;
mod switch;

pub use fabric::{CPU_PORT, Fabric, MAX_PORT, Session};
pub use pipeline::{Change, MAX_FRAME, MAX_PRIORITY, Pipeline};
pub use port::Attachment;
pub use switch::{Handle, Switch};
