//! What a port is plugged into: a kernel interface, or one of DPDK's devices.

use crate::device::Device;
use anyhow::Result;
use maelstrom_sys::{Receiver, ReceiverOptions, Sender, nic};
use std::io::ErrorKind;
use std::os::fd::{AsFd, BorrowedFd};

const BURST: usize = 32;
const RING_FRAMES: usize = 2048;
/// Ethernet's header and two VLAN tags.
const LINK_HEADERS: usize = 22;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Attachment {
    /// DPDK's own drivers for these cannot be slept on, and some lose VLAN tags or jumbo frames.
    Interface(String),
    Device(String),
}

enum Link {
    Interface(Box<Receiver>, Sender),
    Device(Device),
}

pub struct Port {
    pub number: u16,
    link: Link,
    missed: u64,
    too_long: u64,
    unsent: u64,
}

impl Port {
    pub fn open(number: u16, attachment: &Attachment) -> Result<Self> {
        let link = match attachment {
            Attachment::Interface(name) => {
                let max_frame = nic::mtu(name)? as usize + LINK_HEADERS;
                let options = ReceiverOptions {
                    max_frame,
                    ring_bytes: max_frame * RING_FRAMES,
                    ..ReceiverOptions::default()
                };
                Link::Interface(Box::new(Receiver::open(name, &options)?), Sender::open(name)?)
            }
            Attachment::Device(name) => Link::Device(Device::open(name)?),
        };
        Ok(Self { number, link, missed: 0, too_long: 0, unsent: 0 })
    }

    /// What to sleep on. A device has to be polled instead.
    pub fn socket(&self) -> Option<BorrowedFd<'_>> {
        match &self.link {
            Link::Interface(receiver, _) => Some(receiver.as_fd()),
            Link::Device(_) => None,
        }
    }

    /// Hands one burst of frames to `handle`, and returns how many arrived.
    pub fn receive(&mut self, mut handle: impl FnMut(&[u8])) -> usize {
        match &mut self.link {
            Link::Interface(receiver, _) => receiver.receive(BURST, |frame| {
                if frame.data.len() == frame.length {
                    handle(frame.data);
                } else {
                    self.too_long += 1;
                }
            }),
            Link::Device(device) => device.receive(handle),
        }
    }

    /// Returns false if the frame has to wait. It leaves by the next `flush`.
    pub fn send(&mut self, frame: &[u8]) -> bool {
        match &mut self.link {
            Link::Interface(_, sender) => sender.push(frame),
            Link::Device(device) => match device.send(frame) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => return false,
                Err(_) => self.unsent += 1,
                Ok(()) => {}
            },
        }
        true
    }

    pub fn flush(&mut self) {
        if let Link::Interface(_, sender) = &mut self.link {
            sender.flush();
        }
    }

    /// Frames dropped so far, by reason.
    pub fn drops(&mut self) -> [(&'static str, u64); 3] {
        match &mut self.link {
            Link::Interface(receiver, sender) => {
                self.missed += receiver.take_drops();
                self.unsent += sender.take_drops().total();
            }
            Link::Device(device) => self.missed = device.missed(),
        }
        [("ring", self.missed), ("too_long", self.too_long), ("unsent", self.unsent)]
    }
}
