//! The layout of a repair's segments.

use crate::code::{MAX_LAYERS, MAX_R, MAX_REACH};
use crate::identifier::Identifier;
use crate::message::{REPAIR, VERSION};
use crate::packet::{MAX_LEN, Marks, be16, be32};

/// An XOR's length is a multiple of this.
pub(crate) const PADDING_UNIT: usize = 32;
/// An XOR is cut into segments at multiples of this, counted from its end.
pub(crate) const SEGMENT_UNIT: usize = 256;
pub(crate) const MAX_XOR: usize = MAX_LEN.next_multiple_of(PADDING_UNIT);

/// The bits of the channel field from here up hold the size class.
pub(crate) const CLASS_SHIFT: u32 = 14;

const FLUSHED: u8 = 0x01;
const DELAYED: u8 = 0x02;

/// The fields that start every segment.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Header {
    pub channel: u16,
    pub epoch: u16,
    pub layers: u8,
    pub layer: u8,
    pub flushed: bool,
    pub delayed: bool,
    /// Of the newest member.
    pub sequence: u32,
    pub r: u8,
    pub count: u8,
    pub interleave: u16,
    /// Milliseconds since the oldest member passed; `u16::MAX` if more.
    pub age_ms: u16,
    /// XOR bytes that lie behind this segment's.
    pub offset: u16,
}

/// One member in a recipe.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Entry {
    pub identifier: Identifier,
    /// At the sending edge.
    pub marks: Marks,
    /// The low half of the member's sequence number.
    pub sequence: u16,
}

/// One datagram's worth of a repair.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Segment<'a> {
    pub(crate) header: Header,
    pub(crate) xor: &'a [u8],
    pub(crate) recipe: &'a [[u8; Entry::LEN]],
}

impl Header {
    pub const LEN: usize = 20;

    fn to_bytes(self) -> [u8; Self::LEN] {
        let mut bytes = [0; Self::LEN];
        bytes[..2].copy_from_slice(&[VERSION, REPAIR]);
        bytes[2..4].copy_from_slice(&self.channel.to_be_bytes());
        bytes[4..6].copy_from_slice(&self.epoch.to_be_bytes());
        bytes[6] = self.layers << 4 | self.layer;
        bytes[7] = (u8::from(self.flushed) * FLUSHED) | (u8::from(self.delayed) * DELAYED);
        bytes[8..12].copy_from_slice(&self.sequence.to_be_bytes());
        bytes[12..14].copy_from_slice(&[self.r, self.count]);
        bytes[14..16].copy_from_slice(&self.interleave.to_be_bytes());
        bytes[16..18].copy_from_slice(&self.age_ms.to_be_bytes());
        bytes[18..].copy_from_slice(&self.offset.to_be_bytes());
        bytes
    }

    fn parse(bytes: &[u8; Self::LEN]) -> Option<Self> {
        let header = Self {
            channel: be16(bytes, 2),
            epoch: be16(bytes, 4),
            layers: bytes[6] >> 4,
            layer: bytes[6] & 0x0f,
            flushed: bytes[7] & FLUSHED != 0,
            delayed: bytes[7] & DELAYED != 0,
            sequence: be32(bytes, 8),
            r: bytes[12],
            count: bytes[13],
            interleave: be16(bytes, 14),
            age_ms: be16(bytes, 16),
            offset: be16(bytes, 18),
        };
        let valid = usize::from(header.layers) <= MAX_LAYERS
            && header.layer < header.layers
            && (2..=MAX_R).contains(&header.r.into())
            && (1..=header.r).contains(&header.count)
            && (1..=MAX_REACH).contains(&header.reach())
            && usize::from(header.offset) % SEGMENT_UNIT == 0;
        valid.then_some(header)
    }

    pub fn size_class(&self) -> usize {
        (self.channel >> CLASS_SHIFT).into()
    }

    /// How many of the channel's members pass between two scheduled repairs of one bin.
    pub fn reach(&self) -> u32 {
        u32::from(self.r) * u32::from(self.interleave)
    }
}

impl Entry {
    pub const LEN: usize = 12;

    pub(crate) fn to_bytes(self) -> [u8; Self::LEN] {
        let [high, low] = self.sequence.to_be_bytes();
        let tail = [self.marks.ttl, self.marks.traffic_class, high, low];
        let tied = self.identifier.to_bits() ^ u64::from(u32::from_be_bytes(tail));
        let mut bytes = [0; Self::LEN];
        bytes[..8].copy_from_slice(&tied.to_be_bytes());
        bytes[8..].copy_from_slice(&tail);
        bytes
    }

    pub(crate) fn parse(bytes: &[u8; Self::LEN]) -> Self {
        Self {
            identifier: Identifier {
                length: be16(bytes, 0),
                crc16: be16(bytes, 2),
                crc32: be32(bytes, 4) ^ be32(bytes, 8),
            },
            marks: Marks {
                ttl: bytes[8],
                traffic_class: bytes[9],
            },
            sequence: be16(bytes, 10),
        }
    }
}

impl<'a> Segment<'a> {
    pub(crate) fn parse(payload: &'a [u8]) -> Option<Self> {
        let (header, body) = payload.split_first_chunk()?;
        let header = Header::parse(header)?;
        let entries = if header.offset == 0 { header.count } else { 0 };
        let xor_len = body.len().checked_sub(usize::from(entries) * Entry::LEN)?;
        let (xor, recipe) = body.split_at(xor_len);
        let valid = xor_len > 0
            && xor_len % PADDING_UNIT == 0
            && xor_len + usize::from(header.offset) <= MAX_XOR;
        valid.then_some(Self {
            header,
            xor,
            recipe: recipe.as_chunks().0,
        })
    }

    pub fn header(&self) -> &Header {
        &self.header
    }

    /// This segment's share of the XOR.
    pub fn xor(&self) -> &'a [u8] {
        self.xor
    }

    /// Empty unless the offset is 0.
    pub fn recipe(&self) -> impl ExactSizeIterator<Item = Entry> + use<'a> {
        self.recipe.iter().map(Entry::parse)
    }

    /// The same segment with another age, for a caller whose clock is not the sender's.
    pub fn with_age(mut self, age_ms: u16) -> Self {
        self.header.age_ms = age_ms;
        self
    }

    /// Its length as a UDP payload.
    pub fn payload_len(&self) -> usize {
        Header::LEN + self.xor.len() + self.recipe.len() * Entry::LEN
    }

    /// Writes it as a UDP payload. `out` must be [`Self::payload_len`] bytes long.
    pub fn write(&self, out: &mut [u8]) {
        let (header, body) = out.split_at_mut(Header::LEN);
        header.copy_from_slice(&self.header.to_bytes());
        self.write_body(body);
    }

    pub(crate) fn write_body(&self, out: &mut [u8]) {
        let (xor, recipe) = out.split_at_mut(self.xor.len());
        xor.copy_from_slice(self.xor);
        recipe.copy_from_slice(self.recipe.as_flattened());
    }
}
