//! The veth pair by which packets enter and leave the relay's namespace, and a worker's port on it.
//!
//! A TUN device would take a system call for each packet, and could not be steered to the workers.

use maelstrom_io::steering::{Source, filter};
use maelstrom_io::{BATCH, Ring};
use maelstrom_model::plan::Plan;
use maelstrom_sys::{ReceiverOptions, Sender};
use maelstrom_wire::{Family, Packet};
use std::io;
use std::ops::Range;
use std::os::fd::{AsFd, BorrowedFd};
use std::time::Duration;

/// The end that the namespace's TCP uses, and the workers'.
pub const INNER: &str = "split";
pub const OUTER: &str = "workers";
/// Every frame is for the inner end, so the namespace ignores those that come out at the other.
pub const INNER_MAC: [u8; 6] = [2, 0, 0, 0, 0, 1];
const HEADER_LEN: usize = 14;
/// For all workers together.
const RING_BYTES: usize = 8 << 20;
const MIN_RING_BYTES: usize = 2 << 20;

pub struct Port {
    ring: Ring,
    sender: Sender,
}

/// `None` without split mode. A port is opened anew when this changes.
pub fn options(plan: &Plan) -> Option<ReceiverOptions> {
    plan.config.split.as_ref().map(|_| ReceiverOptions {
        max_frame: plan.config.edge.wan_mtu + HEADER_LEN,
        ring_bytes: (RING_BYTES / plan.config.workers).max(MIN_RING_BYTES),
        filter: filter(plan, Source::Relay),
        ..ReceiverOptions::default()
    })
}

/// Queues an IP packet.
pub fn push(sender: &mut Sender, packet: &[u8]) {
    let ether_type = Family::of_version(packet[0]).map_or(0, Family::ether_type).to_be_bytes();
    let pieces = [&INNER_MAC[..], &[2, 0, 0, 0, 0, 2], &ether_type, packet];
    sender.push_with(|out| pieces.iter().for_each(|piece| out.extend_from_slice(piece)));
}

impl Port {
    /// Only the relay's thread can do this. Any other can then use the port.
    pub fn open(options: &ReceiverOptions) -> io::Result<Self> {
        Ok(Self { ring: Ring::open(OUTER, options)?, sender: Sender::merging(OUTER)? })
    }

    pub fn write(&mut self, packet: &Packet) {
        push(&mut self.sender, packet.bytes());
    }

    pub fn exchange(&mut self, term: &Range<Duration>, take: &mut dyn FnMut(&Packet)) -> bool {
        self.sender.flush();
        self.ring.lend(BATCH, |frames| {
            for frame in frames.iter().filter(|it| term.contains(&Duration::from_nanos(it.nanos))) {
                if let Some(Ok(packet)) = frame.data.get(HEADER_LEN..).map(Packet::parse) {
                    take(&packet);
                }
            }
        })
    }

    pub fn socket(&self) -> BorrowedFd<'_> {
        self.ring.receiver.as_fd()
    }
}
