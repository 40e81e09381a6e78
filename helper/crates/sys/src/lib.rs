//! Whole Ethernet frames in and out of a Linux interface, with no allocation or system call per frame.

#[allow(unsafe_code)]
pub mod clock;
mod error;
pub mod filter;
#[allow(unsafe_code)]
pub mod huge;
mod merger;
#[allow(unsafe_code)]
pub mod netns;
#[allow(unsafe_code)]
pub mod nic;
mod offloads;
mod poll;
pub mod privileges;
mod queue;
mod receiver;
#[allow(unsafe_code)]
mod ring;
mod sender;
#[allow(unsafe_code)]
mod socket;
pub mod stamped;
pub mod xdp;

pub use poll::wait;
pub use queue::Queue;
pub use receiver::{Frame, Receiver, ReceiverOptions};
pub use sender::{SendDrops, Sender};
