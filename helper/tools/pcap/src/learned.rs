//! The interface and link-layer header that packets between two addresses came with.

use std::collections::HashMap;
use std::net::IpAddr;

use maelstrom_wire::Packet;

use crate::capture::{Frame, Interface};
use crate::link::Header;

/// Flows and pairs of addresses per generation.
const CAPACITY: usize = 32_768;
/// Ethernet pads to 60 bytes, which two VLAN tags can bring to 68.
const LONGEST_PADDED: usize = 68;

type Pair = (IpAddr, IpAddr);
/// Two flows between the same addresses may differ in their VLAN or its priority.
type Key = (Pair, Option<(u8, Option<(u16, u16)>, u8)>);

fn flow(packet: &Packet) -> Key {
    let ends = (packet.source(), packet.destination());
    (ends, Some((packet.protocol(), packet.ports(), packet.dscp())))
}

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
        Self { interface: frame.interface, header, padded_to: if padded { len } else { 0 } }
    }
}

/// Two generations: when the newer is full, the older is forgotten.
#[derive(Default)]
pub struct Learned {
    newer: HashMap<Key, Framing>,
    older: HashMap<Key, Framing>,
}

impl Learned {
    pub fn learn(&mut self, packet: &Packet, mut framing: Framing) {
        let pair = (packet.source(), packet.destination());
        if let (0, Some(known)) = (framing.padded_to, self.get(pair)) {
            framing.padded_to = known.padded_to;
        }
        if self.newer.len() >= CAPACITY {
            self.older = std::mem::take(&mut self.newer);
        }
        self.newer.extend([(pair, None), flow(packet)].map(|key| (key, framing)));
    }

    pub fn get(&self, pair: Pair) -> Option<Framing> {
        self.find(&(pair, None))
    }

    pub fn of_flow(&self, packet: &Packet) -> Option<Framing> {
        self.find(&flow(packet))
    }

    fn find(&self, key: &Key) -> Option<Framing> {
        self.newer.get(key).or(self.older.get(key)).copied()
    }
}
