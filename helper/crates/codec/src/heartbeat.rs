//! The heartbeat, which doubles as the loss report.

use crate::message::{HEARTBEAT, VERSION};
use crate::packet::{be16, be32};

const HEARD: u8 = 0x01;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Heartbeat {
    /// Drawn when the helper starts.
    pub epoch: u16,
    /// Whether the sender has heard this peer in the last 10 s.
    pub heard: bool,
    pub sequence: u32,
    pub members: u32,
    pub lost: u32,
    pub recovered: u32,
    pub bursts: u32,
    pub longest_burst: u32,
}

impl Heartbeat {
    pub const LEN: usize = 32;

    pub fn to_bytes(&self) -> [u8; Self::LEN] {
        let mut bytes = [0; Self::LEN];
        bytes[..2].copy_from_slice(&[VERSION, HEARTBEAT]);
        bytes[4..6].copy_from_slice(&self.epoch.to_be_bytes());
        bytes[7] = if self.heard { HEARD } else { 0 };
        let words = [
            self.sequence,
            self.members,
            self.lost,
            self.recovered,
            self.bursts,
            self.longest_burst,
        ];
        bytes[8..].copy_from_slice(words.map(u32::to_be_bytes).as_flattened());
        bytes
    }

    pub(crate) fn parse(bytes: &[u8]) -> Option<Self> {
        (bytes.len() >= Self::LEN).then(|| Self {
            epoch: be16(bytes, 4),
            heard: bytes[7] & HEARD != 0,
            sequence: be32(bytes, 8),
            members: be32(bytes, 12),
            lost: be32(bytes, 16),
            recovered: be32(bytes, 20),
            bursts: be32(bytes, 24),
            longest_burst: be32(bytes, 28),
        })
    }
}
