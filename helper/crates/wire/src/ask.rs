//! A receiver's request for what it lacks to solve a sliding window.

use crate::kind::Kind;
use crate::packet::{be16, be32};
use crate::shard::MAX_SHARDS;

/// `docs/wire-format.md` gives the meaning of each field.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Ask {
    pub channel: u16,
    pub epoch: u16,
    /// The number of the newest row that has come.
    pub row: u16,
    /// So many more rows are wanted, over these members.
    pub rows: u16,
    pub first: u32,
    pub count: u16,
    /// Members of which no announcement has come.
    pub first_unnamed: u32,
    pub unnamed: u16,
}

impl Ask {
    pub const LEN: usize = 22;

    pub fn shard(&self) -> usize {
        usize::from(self.channel >> 8) % MAX_SHARDS
    }

    pub(crate) fn write(&self, out: &mut [u8]) {
        let words = [self.channel, self.epoch, self.row, self.rows, self.count, self.unnamed];
        out[..2].copy_from_slice(&Kind::Ask.head());
        out[2..14].copy_from_slice(words.map(u16::to_be_bytes).as_flattened());
        let firsts = [self.first, self.first_unnamed];
        out[14..].copy_from_slice(firsts.map(u32::to_be_bytes).as_flattened());
    }

    pub(crate) fn parse(bytes: &[u8]) -> Option<Self> {
        (bytes.len() >= Self::LEN).then(|| Self {
            channel: be16(bytes, 2),
            epoch: be16(bytes, 4),
            row: be16(bytes, 6),
            rows: be16(bytes, 8),
            count: be16(bytes, 10),
            unnamed: be16(bytes, 12),
            first: be32(bytes, 14),
            first_unnamed: be32(bytes, 18),
        })
    }
}
