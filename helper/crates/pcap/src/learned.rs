//! The interface and link-layer header that packets between two addresses came with.

use std::collections::HashMap;
use std::net::IpAddr;

use maelstrom_codec::Packet;

use crate::capture::{Frame, Interface};
use crate::link::Header;

/// Pairs of addresses per generation.
const CAPACITY: usize = 16_384;
/// Ethernet pads to 60 bytes, which two VLAN tags can bring to 68.
const LONGEST_PADDED: usize = 68;

type Pair = (IpAddr, IpAddr);

#[derive(Clone, Copy)]
pub struct Framing {
    pub interface: Interface,
    pub header: Header,
    /// The length that short frames were padded to, or 0.
    pub padded_to: usize,
}

impl Framing {
    pub fn of(frame: &Frame, header: Header, packet: &Packet) -> Self {
        let len = frame.data.len();
        let padded = len > header.len() + packet.bytes().len() && len <= LONGEST_PADDED;
        Self {
            interface: frame.interface,
            header,
            padded_to: if padded { len } else { 0 },
        }
    }
}

/// Two generations: when the newer is full, the older is forgotten.
#[derive(Default)]
pub struct Learned {
    newer: HashMap<Pair, Framing>,
    older: HashMap<Pair, Framing>,
}

impl Learned {
    pub fn learn(&mut self, packet: &Packet, mut framing: Framing) {
        let pair = (packet.source(), packet.destination());
        if let (0, Some(known)) = (framing.padded_to, self.get(pair)) {
            framing.padded_to = known.padded_to;
        }
        if self.newer.len() == CAPACITY {
            self.older = std::mem::take(&mut self.newer);
        }
        self.newer.insert(pair, framing);
    }

    pub fn get(&self, pair: Pair) -> Option<Framing> {
        self.newer.get(&pair).or(self.older.get(&pair)).copied()
    }
}
