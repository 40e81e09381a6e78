//! Whole Ethernet frames in and out of a Linux interface, with no allocation or system call per
//! frame.
//!
//! ```no_run
//! use maelstrom_packet_io::{Poller, Receiver, ReceiverOptions, Sender};
//! use std::os::fd::AsFd;
//!
//! let mut input = Receiver::open("lan0", &ReceiverOptions::default())?;
//! let mut output = Sender::open("wan0")?;
//! let mut poller = Poller::default();
//! loop {
//!     if input.receive(64, |frame| output.push(frame.data)) == 0 {
//!         poller.wait([input.as_fd()], None)?;
//!     }
//!     output.flush();
//! }
//! # Ok::<(), std::io::Error>(())
//! ```

pub mod filter;
#[allow(unsafe_code)]
pub mod huge;
#[allow(unsafe_code)]
pub mod island;
#[allow(unsafe_code)]
pub mod nic;
#[allow(unsafe_code)]
mod poll;
pub mod privileges;
mod receiver;
#[allow(unsafe_code)]
mod ring;
mod sender;
#[allow(unsafe_code)]
mod socket;
#[allow(unsafe_code)]
pub mod stamped;

pub use poll::Poller;
pub use receiver::{Frame, Receiver, ReceiverOptions};
pub use sender::{SendDrops, Sender};

use std::io;

/// Says where an error happened, and what to do about the two that operators meet.
fn explain(interface: &str, action: &str, error: io::Error) -> io::Error {
    let message = match error.raw_os_error() {
        Some(libc::ENODEV) => format!("there is no interface {interface}"),
        Some(libc::EPERM | libc::EACCES) => format!(
            "no privilege to {action} {interface}: run as root, or with CAP_NET_RAW and CAP_NET_ADMIN"
        ),
        _ => format!("cannot {action} {interface}: {error}"),
    };
    io::Error::new(error.kind(), message)
}

/// Turns the C convention for failure into a `Result`.
fn checked(result: libc::c_int) -> io::Result<libc::c_int> {
    if result < 0 {
        Err(io::Error::last_os_error())
    } else {
        Ok(result)
    }
}
