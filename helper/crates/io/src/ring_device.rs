//! Packet rings as the device under a port to a switch.

use crate::device::{Arrival, BATCH, Device};
use crate::rings::Ring;
use crate::xdp::Detour;
use maelstrom_sys::{ReceiverOptions, SendDrops, Sender};
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::time::Duration;

pub struct Rings {
    ring: Ring,
    sender: Sender,
    /// Round the XDP sockets of the ports that this one replaces.
    _detour: Option<Detour>,
}

impl Rings {
    pub fn open(interface: &str, options: &ReceiverOptions) -> io::Result<Self> {
        Ok(Self {
            ring: Ring::open(interface, options)?,
            sender: Sender::open(interface)?,
            _detour: Detour::begin(interface)?,
        })
    }
}

impl Device for Rings {
    fn lend(&mut self, _: Duration, read: impl FnMut(&[Arrival])) -> bool {
        self.ring.lend(BATCH, read)
    }

    fn take_drops(&mut self) -> u64 {
        self.ring.take_drops()
    }

    fn fill(&self) -> u32 {
        self.ring.receiver.fill()
    }

    fn send<'a>(&mut self, frames: impl Iterator<Item = &'a [u8]>) -> SendDrops {
        self.sender.send(frames);
        self.sender.take_drops()
    }

    fn sockets(&self) -> Vec<BorrowedFd<'_>> {
        vec![self.ring.receiver.as_fd()]
    }

    fn is_attached(&self) -> bool {
        self.ring.receiver.is_attached()
    }
}
