//! Recognises a SYN that arrived with another MSS than it left with.
//!
//! To the decoder that is a lost packet. Rebuilt, it would undo the router's clamping.

use maelstrom_wire::Packet;
use std::hash::BuildHasher;

const TCP: u8 = 6;
const SYN: u8 = 0x02;
const SLOTS: usize = 4096;

pub struct Syns {
    hasher: foldhash::fast::RandomState,
    /// A connection's hash, and its MSS.
    seen: Vec<(u64, u16)>,
}

impl Default for Syns {
    fn default() -> Self {
        Self { hasher: Default::default(), seen: vec![(0, 0); SLOTS] }
    }
}

impl Syns {
    pub fn arrived(&mut self, packet: &Packet) {
        if let Some(syn) = self.read(packet) {
            self.seen[syn.0 as usize % SLOTS] = syn;
        }
    }

    pub fn came_clamped(&self, rebuilt: &Packet) -> bool {
        self.read(rebuilt).is_some_and(|(hash, mss)| {
            let seen = self.seen[hash as usize % SLOTS];
            seen.0 == hash && seen.1 != mss
        })
    }

    fn read(&self, packet: &Packet) -> Option<(u64, u16)> {
        let tcp = packet.payload();
        if packet.protocol() != TCP || tcp.get(13)? & SYN == 0 || packet.ports().is_none() {
            return None;
        }
        let mut options = tcp.get(20..usize::from(tcp[12] >> 4) * 4)?;
        let mss = loop {
            options = match *options {
                [2, 4, high, low, ..] => break u16::from_be_bytes([high, low]),
                [1, ..] => &options[1..],
                [2..=255, length @ 2..=255, ..] => options.get(length.into()..)?,
                _ => break 0,
            };
        };
        let connection = (packet.source(), packet.destination(), &tcp[..8]);
        Some((self.hasher.hash_one(connection), mss))
    }
}
