//! The 64 bits that name a packet in a recipe.

use crc_fast::{CrcAlgorithm, Digest};

use crate::packet::Packet;
use crate::vector;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Identifier {
    /// The IP length, header included.
    pub length: u16,
    pub crc16: u16,
    pub crc32: u32,
}

impl Identifier {
    /// Allocates. The encoder and the decoder reuse a buffer instead.
    pub fn of(packet: &Packet) -> Self {
        Self::with_scratch(packet, &mut Vec::new())
    }

    pub(crate) fn with_scratch(packet: &Packet, scratch: &mut Vec<u8>) -> Self {
        let bytes = packet.bytes();
        let odd = bytes.len() % 2;
        let padded = bytes.len() + odd;
        if scratch.len() < padded {
            scratch.resize(padded, 0);
        }
        let swapped = &mut scratch[..padded];
        swapped[..2].copy_from_slice(&[bytes[0], 0]);
        vector::swap_pairs(&mut swapped[2 * odd..], &bytes[odd..]);
        for (at, bits) in packet.mutable_bits().into_iter().enumerate() {
            swapped[(at + odd) ^ 1] ^= bits;
        }
        Self {
            length: bytes.len() as u16,
            crc16: crc_fast::checksum(CrcAlgorithm::Crc16Arc, swapped) as u16,
            crc32: crc32(swapped),
        }
    }

    pub fn to_bits(self) -> u64 {
        u64::from(self.length) << 48 | u64::from(self.crc16) << 32 | u64::from(self.crc32)
    }
}

/// Ethernet's CRC-32 without its two inversions.
fn crc32(bytes: &[u8]) -> u32 {
    let mut digest = Digest::new_with_init_state(CrcAlgorithm::Crc32IsoHdlc, 0);
    digest.update(bytes);
    digest.get_state() as u32
}
