//! The layout of a repair's segments.

use crate::block::{MAX_M, MAX_N, Matrix};
use crate::code::{MAX_LAYERS, MAX_R, MAX_REACH};
use crate::identifier::Identifier;
use crate::message::{RECIPE, REPAIR, ROW, VERSION};
use crate::packet::{MAX_LEN, Marks, be16, be32};
use crate::roll;
use crate::shard::MAX_SHARDS;

/// An XOR's length is a multiple of this.
pub(crate) const PADDING_UNIT: usize = 32;
/// An XOR is cut into segments at multiples of this, counted from its end.
pub(crate) const SEGMENT_UNIT: usize = 256;
pub(crate) const MAX_XOR: usize = MAX_LEN.next_multiple_of(PADDING_UNIT);

/// The bits of the channel field from here up hold the size class.
pub(crate) const CLASS_SHIFT: u32 = 14;

const FLUSHED: u8 = 0x01;
const DELAYED: u8 = 0x02;
const RANDOM: u8 = 0x04;
/// Three bits of the flags, from here up, hold the logarithm of the number of shards.
const SHARDS_SHIFT: u32 = 4;

/// The fields that start every segment.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Header {
    /// From the top: two bits of size class, six of shard, and eight of the number.
    pub channel: u16,
    /// There are two to the power of this many.
    pub shard_bits: u8,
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
    /// XOR bytes that lie behind this segment's; in a recipe's part, the members in front.
    pub offset: u16,
    /// For a block code, whose N is `r`.
    pub generation: Option<Generation>,
}

/// What a block code adds to the header.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Generation {
    pub matrix: Matrix,
    pub m: u8,
    pub seed: u16,
    pub is_recipe: bool,
    /// Of the row, or of the recipe's copy.
    pub number: u8,
}

/// Whether the far edge has a use for a segment, if the link itself loses nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Need {
    Wanted,
    Surplus,
    /// Its generation lacks more members than it has rows.
    Futile,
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
    /// Members that the edge did not send. This is not on the wire.
    pub(crate) dropped: u8,
}

impl Header {
    pub const LEN: usize = 20;
    pub const BLOCK_LEN: usize = 24;

    pub(crate) fn len(&self) -> usize {
        self.generation.map_or(Self::LEN, |_| Self::BLOCK_LEN)
    }

    fn write(&self, bytes: &mut [u8]) {
        bytes[..2].copy_from_slice(&[VERSION, REPAIR]);
        bytes[2..4].copy_from_slice(&self.channel.to_be_bytes());
        bytes[4..6].copy_from_slice(&self.epoch.to_be_bytes());
        bytes[6] = self.layers << 4 | self.layer;
        bytes[7] = (u8::from(self.flushed) * FLUSHED) | (u8::from(self.delayed) * DELAYED);
        bytes[7] |= self.shard_bits << SHARDS_SHIFT;
        bytes[8..12].copy_from_slice(&self.sequence.to_be_bytes());
        bytes[12..14].copy_from_slice(&[self.r, self.count]);
        bytes[14..16].copy_from_slice(&self.interleave.to_be_bytes());
        bytes[16..18].copy_from_slice(&self.age_ms.to_be_bytes());
        bytes[18..20].copy_from_slice(&self.offset.to_be_bytes());
        if let Some(generation) = self.generation {
            bytes[1] = if generation.is_recipe { RECIPE } else { ROW };
            bytes[7] |= u8::from(generation.matrix == Matrix::Random) * RANDOM;
            bytes[20..22].copy_from_slice(&[generation.m, generation.number]);
            bytes[22..].copy_from_slice(&generation.seed.to_be_bytes());
        }
    }

    fn parse(bytes: &[u8]) -> Option<Self> {
        let is_block = bytes.get(..Self::LEN)?[1] != REPAIR;
        if is_block && bytes.len() < Self::BLOCK_LEN {
            return None;
        }
        let header = Self {
            channel: be16(bytes, 2),
            shard_bits: bytes[7] >> SHARDS_SHIFT & 7,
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
            generation: is_block.then(|| Generation {
                matrix: match bytes[7] & RANDOM {
                    0 => Matrix::Cauchy,
                    _ => Matrix::Random,
                },
                m: bytes[20],
                number: bytes[21],
                seed: be16(bytes, 22),
                is_recipe: bytes[1] == RECIPE,
            }),
        };
        let is_sound = |generation: Generation| {
            let Generation { matrix, m, .. } = generation;
            generation.number < m
                && usize::from(m) <= MAX_M
                && matrix.allows(header.r.into(), m.into())
        };
        let valid = usize::from(header.layers) <= MAX_LAYERS
            && header.layer < header.layers
            && (2..=if is_block { MAX_N } else { MAX_R }).contains(&header.r.into())
            && header.generation.is_none_or(is_sound)
            && (1..=header.r).contains(&header.count)
            && (1..=MAX_REACH).contains(&header.reach())
            && (header.is_recipe() || usize::from(header.offset) % SEGMENT_UNIT == 0);
        valid.then_some(header)
    }

    /// Whether it heads a part of a generation's recipe.
    pub fn is_recipe(&self) -> bool {
        self.generation
            .is_some_and(|generation| generation.is_recipe)
    }

    /// Whether it is the segment in which a repair's or a generation's recipe begins.
    pub fn leads(&self) -> bool {
        self.offset == 0
            && self
                .generation
                .is_none_or(|generation| generation.is_recipe)
    }

    /// The whole recipe entries behind the XOR.
    pub(crate) fn entries(&self) -> usize {
        usize::from(self.offset == 0 && self.generation.is_none()) * usize::from(self.count)
    }

    /// The channel without its size class and shard.
    pub fn channel_number(&self) -> u16 {
        self.channel & 0xff
    }

    pub fn shard(&self) -> usize {
        usize::from(self.channel >> 8) % MAX_SHARDS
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
        let header = Header::parse(payload)?;
        let segment = Self::with_body(header, &payload[header.len()..])?;
        let (len, offset) = (segment.xor.len(), usize::from(header.offset));
        let valid = match header.is_recipe() {
            true => roll::count(segment.xor)? + offset <= header.count.into(),
            false => len > 0 && len % PADDING_UNIT == 0 && len + offset <= MAX_XOR,
        };
        valid.then_some(segment)
    }

    pub(crate) fn with_body(header: Header, body: &'a [u8]) -> Option<Self> {
        let (xor, recipe) = body.split_at(body.len().checked_sub(header.entries() * Entry::LEN)?);
        Some(Self {
            header,
            xor,
            recipe: recipe.as_chunks().0,
            dropped: 0,
        })
    }

    /// For a segment fresh from the encoder. `margin` keeps so many rows or layers to spare.
    pub fn need(&self, margin: u8) -> Need {
        let wanted = match self.header.generation {
            None => self.dropped > 0 || self.header.layer < margin,
            Some(Generation { m, .. }) if self.dropped > m => return Need::Futile,
            Some(part) if part.is_recipe => margin > 0 || (self.dropped > 0 && part.number == 0),
            Some(row) => row.number < self.dropped.saturating_add(margin),
        };
        if wanted { Need::Wanted } else { Need::Surplus }
    }

    #[inline]
    pub fn header(&self) -> &Header {
        &self.header
    }

    /// This segment's share of the XOR, of a row, or of a generation's packed recipe.
    pub fn xor(&self) -> &'a [u8] {
        self.xor
    }

    /// Empty but in an XOR's first segment.
    pub fn recipe(&self) -> impl ExactSizeIterator<Item = Entry> + use<'a> {
        self.recipe.iter().map(Entry::parse)
    }

    /// The same segment with another age, for a caller whose clock is not the sender's.
    #[inline]
    pub fn with_age(mut self, age_ms: u16) -> Self {
        self.header.age_ms = age_ms;
        self
    }

    /// Its length as a UDP payload.
    #[inline]
    pub fn payload_len(&self) -> usize {
        self.header.len() + self.xor.len() + self.recipe.len() * Entry::LEN
    }

    /// Writes it as a UDP payload. `out` must be [`Self::payload_len`] bytes long.
    #[inline]
    pub fn write(&self, out: &mut [u8]) {
        let (header, body) = out.split_at_mut(self.header.len());
        self.header.write(header);
        self.write_body(body);
    }

    pub(crate) fn write_body(&self, out: &mut [u8]) {
        let (xor, recipe) = out.split_at_mut(self.xor.len());
        xor.copy_from_slice(self.xor);
        recipe.copy_from_slice(self.recipe.as_flattened());
    }
}
