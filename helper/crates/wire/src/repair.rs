//! What the repairs of all codes have in common. The other bytes are each code's own.

use crate::packet::{be16, be32};
use crate::shard::MAX_SHARDS;

const AGE: usize = 16;

/// One datagram's worth of a repair.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Repair<'a> {
    /// One that was received is all in the first. An encoder lends its pieces, to spare a copy.
    parts: [&'a [u8]; 3],
    /// Milliseconds since its oldest member passed; `u16::MAX` if more.
    pub age_ms: u16,
    /// It holds only what the members' identifiers vouch for, and so needs no checksum.
    pub is_sum: bool,
    pub need: Need,
}

/// Whether the far edge has a use for a repair, if the link itself loses nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Need {
    Wanted,
    Surplus,
    /// More of its members were dropped than the code can make good.
    Futile,
}

impl<'a> Repair<'a> {
    /// The bits of the channel field from here up hold the size class.
    pub const CLASS_SHIFT: u32 = 14;
    /// Three bits of the flags, from here up, hold the logarithm of the number of shards.
    pub const SHARDS_SHIFT: u32 = 4;

    /// `None` if `head` is too short for the common fields.
    #[inline]
    pub fn new(head: &'a [u8], body: &'a [u8], tail: &'a [u8]) -> Option<Self> {
        Some(Self {
            age_ms: be16(head.get(..AGE + 2)?, AGE),
            parts: [head, body, tail],
            is_sum: false,
            need: Need::Wanted,
        })
    }

    /// At least its header.
    #[inline]
    pub fn head(&self) -> &'a [u8] {
        self.parts[0]
    }

    /// What lies between a header and a tail of these lengths, and that tail.
    #[inline]
    pub fn body(&self, header: usize, tail: usize) -> Option<(&'a [u8], &'a [u8])> {
        match self.parts {
            [whole, [], []] => {
                whole.get(header..)?.split_at_checked(whole.len().checked_sub(header + tail)?)
            }
            [_, body, tail] => Some((body, tail)),
        }
    }

    #[inline]
    pub fn kind(&self) -> u8 {
        self.head()[1]
    }

    /// From the top: two bits of size class, six of shard, and eight of the sender's number for it.
    #[inline]
    pub fn channel(&self) -> u16 {
        be16(self.head(), 2)
    }

    #[inline]
    pub fn size_class(&self) -> usize {
        (self.channel() >> Self::CLASS_SHIFT).into()
    }

    #[inline]
    pub fn shard(&self) -> usize {
        usize::from(self.channel() >> 8) % MAX_SHARDS
    }

    #[inline]
    pub fn shards(&self) -> usize {
        1 << (self.head()[7] >> Self::SHARDS_SHIFT & 7)
    }

    #[inline]
    pub fn epoch(&self) -> u16 {
        be16(self.head(), 4)
    }

    /// Of its newest member.
    #[inline]
    pub fn sequence(&self) -> u32 {
        be32(self.head(), 8)
    }

    #[inline]
    pub fn payload_len(&self) -> usize {
        self.parts.iter().map(|part| part.len()).sum()
    }

    /// `out` must be [`Self::payload_len`] bytes long.
    #[inline]
    pub fn write(&self, out: &mut [u8]) {
        let mut at = 0;
        for part in self.parts {
            out[at..at + part.len()].copy_from_slice(part);
            at += part.len();
        }
        out[AGE..AGE + 2].copy_from_slice(&self.age_ms.to_be_bytes());
    }
}
