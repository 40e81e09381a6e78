//! The 64 bits that name a packet in a recipe.

use crate::packet::Packet;
use crate::vector::{self, Crcs, LINE};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Identifier {
    /// The IP length, header included.
    pub length: u16,
    pub crc16: u16,
    pub crc32: u32,
}

impl Identifier {
    /// Allocates for a jumbo packet.
    pub fn of(packet: &Packet) -> Self {
        let len = packet.bytes().len().next_multiple_of(LINE);
        match [0; 24 * LINE].get_mut(..len) {
            Some(lines) => Self::keeping(packet, lines),
            None => Self::keeping(packet, &mut vec![0; len]),
        }
    }

    /// Leaves the canonical form at the end of `lines`, which are just enough for it.
    pub(crate) fn keeping(packet: &Packet, lines: &mut [u8]) -> Self {
        Self::with_crcs(packet, vector::canonicalise(lines, packet))
    }

    pub(crate) fn with_crcs(packet: &Packet, (crc16, crc32): Crcs) -> Self {
        Self {
            length: packet.bytes().len() as u16,
            crc16,
            crc32,
        }
    }

    pub fn to_bits(self) -> u64 {
        u64::from(self.length) << 48 | u64::from(self.crc16) << 32 | u64::from(self.crc32)
    }
}
