//! The report by which a receiving edge steers the sending edge's rate.

use crate::kind::{Kind, VERSION};
use crate::packet::be32;

/// Of one interval. `docs/wire-format.md` gives the meaning of each field.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Load {
    pub sequence: u32,
    pub interval_us: u32,
    pub bytes: u32,
    pub dropped: u32,
    /// In thousandths.
    pub fill: u32,
}

impl Load {
    pub const LEN: usize = 24;

    pub(crate) fn write(&self, out: &mut [u8]) {
        let head = u32::from_be_bytes([VERSION, Kind::Load as u8, 0, 0]);
        let words = [head, self.sequence, self.interval_us, self.bytes, self.dropped, self.fill];
        out.copy_from_slice(words.map(u32::to_be_bytes).as_flattened());
    }

    pub(crate) fn parse(bytes: &[u8]) -> Option<Self> {
        (bytes.len() >= Self::LEN).then(|| Self {
            sequence: be32(bytes, 4),
            interval_us: be32(bytes, 8),
            bytes: be32(bytes, 12),
            dropped: be32(bytes, 16),
            fill: be32(bytes, 20),
        })
    }
}
