//! The layout of the segments of an XOR, a row or a recipe.

use maelstrom_wire::{MAX_LEN, Need, Repair, VERSION, be16, be32};

use super::runs;
use crate::recovery::member::{Entry, MAX_LAYERS, MAX_REACH, Origin};
use crate::scheme::Outline;

pub(crate) const XOR: u8 = 1;
pub(crate) const ROW: u8 = 4;
pub(crate) const RECIPE: u8 = 5;

pub(crate) const MAX_R: usize = 64;
pub(crate) const MAX_N: usize = 255;
pub(crate) const MAX_M: usize = 64;

/// An XOR's length is a multiple of this.
pub(crate) const PADDING_UNIT: usize = 32;
/// An XOR is cut into segments at multiples of this, counted from its end.
pub(crate) const SEGMENT_UNIT: usize = 256;
const MAX_XOR: usize = MAX_LEN.next_multiple_of(PADDING_UNIT);

const FLUSHED: u8 = 0x01;
const DELAYED: u8 = 0x02;
const RANDOM: u8 = 0x04;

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

/// Where the coefficients come from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Matrix {
    /// Reed-Solomon: any N of a generation's packets give the rest.
    Cauchy,
    /// RLNC: they do in all but about one case of 255.
    Random,
}

impl Matrix {
    pub(crate) fn allows(self, n: u32, m: u32) -> bool {
        self == Self::Random || n + m <= 256
    }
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
    pub const BLOCK_LEN: usize = 24;

    pub(crate) fn len(&self) -> usize {
        self.generation.map_or(Self::LEN, |_| Self::BLOCK_LEN)
    }

    fn write(&self, bytes: &mut [u8]) {
        bytes[..2].copy_from_slice(&[VERSION, XOR]);
        bytes[2..4].copy_from_slice(&self.channel.to_be_bytes());
        bytes[4..6].copy_from_slice(&self.epoch.to_be_bytes());
        bytes[6] = self.layers << 4 | self.layer;
        bytes[7] = (u8::from(self.flushed) * FLUSHED) | (u8::from(self.delayed) * DELAYED);
        bytes[7] |= self.shard_bits << Repair::SHARDS_SHIFT;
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

    #[inline(always)]
    fn read(repair: &Repair) -> Option<Self> {
        let bytes = repair.head();
        let is_block = bytes.get(..Self::LEN)?[1] != XOR;
        if is_block && bytes.len() < Self::BLOCK_LEN {
            return None;
        }
        Some(Self {
            channel: be16(bytes, 2),
            shard_bits: bytes[7] >> Repair::SHARDS_SHIFT & 7,
            epoch: be16(bytes, 4),
            layers: bytes[6] >> 4,
            layer: bytes[6] & 0x0f,
            flushed: bytes[7] & FLUSHED != 0,
            delayed: bytes[7] & DELAYED != 0,
            sequence: be32(bytes, 8),
            r: bytes[12],
            count: bytes[13],
            interleave: be16(bytes, 14),
            age_ms: repair.age_ms,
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
        })
    }

    #[inline(always)]
    fn is_valid(&self) -> bool {
        let (header, is_block) = (self, self.generation.is_some());
        let is_sound = |generation: Generation| {
            let Generation { matrix, m, .. } = generation;
            generation.number < m
                && usize::from(m) <= MAX_M
                && matrix.allows(header.r.into(), m.into())
        };
        usize::from(header.layers) <= MAX_LAYERS
            && header.layer < header.layers
            && (2..=if is_block { MAX_N } else { MAX_R }).contains(&header.r.into())
            && header.generation.is_none_or(is_sound)
            && (1..=header.r).contains(&header.count)
            && (1..=MAX_REACH).contains(&header.reach())
            && (header.is_recipe() || usize::from(header.offset) % SEGMENT_UNIT == 0)
    }

    /// Whether it heads a part of a generation's recipe.
    pub fn is_recipe(&self) -> bool {
        self.generation.is_some_and(|generation| generation.is_recipe)
    }

    /// Whether it is the segment in which a repair's or a generation's recipe begins.
    pub fn leads(&self) -> bool {
        self.offset == 0 && self.generation.is_none_or(|generation| generation.is_recipe)
    }

    /// The whole recipe entries behind the XOR.
    pub(crate) fn entries(&self) -> usize {
        usize::from(self.offset == 0 && self.generation.is_none()) * usize::from(self.count)
    }

    /// How many of the channel's members pass between two scheduled repairs of one bin.
    pub fn reach(&self) -> u32 {
        u32::from(self.r) * u32::from(self.interleave)
    }
}

impl<'a> Segment<'a> {
    /// For a repair of type XOR, ROW or RECIPE.
    #[inline(always)]
    pub fn parse(repair: &Repair<'a>) -> Option<Self> {
        let segment = Self::read(repair).filter(|segment| segment.header.is_valid())?;
        let (header, len) = (segment.header, segment.xor.len());
        let offset = usize::from(header.offset);
        let valid = match header.is_recipe() {
            true => runs::count(segment.xor)? + offset <= header.count.into(),
            false => len > 0 && len % PADDING_UNIT == 0 && len + offset <= MAX_XOR,
        };
        valid.then_some(segment)
    }

    /// The same without the checks.
    #[inline(always)]
    pub(crate) fn read(repair: &Repair<'a>) -> Option<Self> {
        let header = Header::read(repair)?;
        let (xor, recipe) = repair.body(header.len(), header.entries() * Entry::LEN)?;
        Some(Self { header, xor, recipe: recipe.as_chunks().0 })
    }

    pub(crate) fn emit(&self, need: Need, emit: &mut dyn FnMut(Repair)) {
        let head = &mut [0; Header::BLOCK_LEN][..self.header.len()];
        self.header.write(head);
        let mut repair =
            Repair::new(head, self.xor, self.recipe.as_flattened()).expect("it has a header");
        (repair.is_sum, repair.need) = (!self.header.is_recipe(), need);
        emit(repair);
    }

    pub(crate) fn outline(&self) -> Outline {
        let header = &self.header;
        let is_copy = header.generation.is_some_and(|part| part.number > 0);
        let is_first = header.layer == 0 && header.leads() && !is_copy;
        Outline {
            named: u32::from(is_first) * u32::from(header.count),
            span: u32::from(header.count) * u32::from(header.interleave),
            row: None,
            is_layered: header.layers > 1,
        }
    }

    /// With what only this header tells of its place in the stream.
    pub(crate) fn locate(&self, origin: Origin) -> Origin {
        let header = &self.header;
        Origin {
            layer: header.layer,
            reach: header.reach(),
            ahead: if header.delayed && !header.flushed { header.interleave } else { 0 },
            ..origin
        }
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
    pub fn recipe(&self) -> impl ExactSizeIterator<Item = Entry> + DoubleEndedIterator + use<'a> {
        self.recipe.iter().map(Entry::parse)
    }
}
