//! The eight bits by which an announcement tells whose packet is missing.

use crate::packet::{Family, Packet, TCP};

/// Packets with the same tag keep their order. Different flows share one only by chance.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct FlowTag(pub u8);

impl FlowTag {
    /// A bare TCP acknowledgement. The next one replaces it, so it waits for nothing.
    pub const UNORDERED: Self = Self(0);

    #[inline]
    pub fn is_bare_ack(segment: &[u8]) -> bool {
        matches!(segment.get(12..14), Some(&[offset, flags])
            if flags & 0x17 == 0x10 && segment.len() == usize::from(offset >> 4) * 4)
    }

    pub fn of(packet: &Packet) -> Self {
        let (bytes, payload) = (packet.bytes(), packet.payload());
        let ports = packet.ports().filter(|_| !packet.is_fragment());
        if ports.is_some() && packet.protocol() == TCP && Self::is_bare_ack(payload) {
            return Self::UNORDERED;
        }
        let addresses = match packet.family() {
            Family::V4 => &bytes[12..20],
            Family::V6 => &bytes[8..40],
        };
        let words = addresses.as_chunks().0.iter().map(|&word| u32::from_be_bytes(word));
        let ports = ports.map_or(0, |(from, to)| u32::from(from) << 16 | u32::from(to));
        let mix = |hash: u32, word: u32| (hash.rotate_left(5) ^ word).wrapping_mul(0x9E37_79B1);
        let hash = words.chain([ports]).fold(packet.protocol().into(), mix);
        Self(1 + ((hash >> 16) % 255) as u8)
    }
}
