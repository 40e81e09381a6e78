//! The heartbeat, which doubles as the loss report.

use crate::message::{HEARTBEAT, VERSION};
use crate::packet::{be16, be32};

/// `docs/wire-format.md` gives the meaning of each field.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Heartbeat {
    /// Drawn when the helper starts.
    pub epoch: u16,
    /// Probes heard from this peer.
    pub probes: u8,
    /// Whether the sender has heard this peer in the last 10 s.
    pub heard: bool,
    pub bypass: bool,
    /// Asks the peer to inject nothing, since the loss may be a sign of congestion.
    pub yields: bool,
    /// A switch makes the sender's repairs, and cannot seal them.
    pub unsealed: bool,
    /// It is padded to the WAN's MTU, and says nothing but that it got through.
    pub probe: bool,
    /// What is reported as lost seems to go round the sender's edge.
    pub detour: bool,
    /// The sender leaves out the repairs that are surplus.
    pub titrates: bool,
    /// The sender opens parcels from this peer.
    pub unpacks: bool,
    pub sequence: u32,
    pub members: u32,
    pub lost: u32,
    pub recovered: u32,
    pub bursts: u32,
    pub longest_burst: u32,
    /// Microseconds on the sender's clock.
    pub sent_at: u32,
    /// How long the peer's last heartbeats queued on the way, in microseconds.
    pub delay: u32,
    /// A digest of both sites' prefixes.
    pub prefixes: u32,
}

impl Heartbeat {
    pub const LEN: usize = 44;

    /// With another part of the same edge's loss report added to its own.
    pub fn plus(self, more: Self) -> Self {
        Self {
            members: self.members.wrapping_add(more.members),
            lost: self.lost.wrapping_add(more.lost),
            recovered: self.recovered.wrapping_add(more.recovered),
            bursts: self.bursts.wrapping_add(more.bursts),
            longest_burst: self.longest_burst.max(more.longest_burst),
            detour: self.detour || more.detour,
            ..self
        }
    }

    pub fn to_bytes(&self) -> [u8; Self::LEN] {
        let mut bytes = [0; Self::LEN];
        bytes[..2].copy_from_slice(&[VERSION, HEARTBEAT]);
        bytes[4..6].copy_from_slice(&self.epoch.to_be_bytes());
        bytes[6] = self.probes;
        let flags = [
            self.heard,
            self.bypass,
            self.yields,
            self.unsealed,
            self.probe,
            self.detour,
            self.titrates,
            self.unpacks,
        ];
        bytes[7] = (flags.iter().rev()).fold(0, |byte, &flag| byte << 1 | u8::from(flag));
        let words = [
            self.sequence,
            self.members,
            self.lost,
            self.recovered,
            self.bursts,
            self.longest_burst,
            self.sent_at,
            self.delay,
            self.prefixes,
        ];
        bytes[8..].copy_from_slice(words.map(u32::to_be_bytes).as_flattened());
        bytes
    }

    pub(crate) fn parse(bytes: &[u8]) -> Option<Self> {
        let flag = |bit: u8| bytes[7] >> bit & 1 == 1;
        (bytes.len() >= Self::LEN).then(|| Self {
            epoch: be16(bytes, 4),
            probes: bytes[6],
            heard: flag(0),
            bypass: flag(1),
            yields: flag(2),
            unsealed: flag(3),
            probe: flag(4),
            detour: flag(5),
            titrates: flag(6),
            unpacks: flag(7),
            sequence: be32(bytes, 8),
            members: be32(bytes, 12),
            lost: be32(bytes, 16),
            recovered: be32(bytes, 20),
            bursts: be32(bytes, 24),
            longest_burst: be32(bytes, 28),
            sent_at: be32(bytes, 32),
            delay: be32(bytes, 36),
            prefixes: be32(bytes, 40),
        })
    }
}
