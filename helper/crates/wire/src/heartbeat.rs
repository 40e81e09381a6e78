//! The heartbeat, which doubles as the loss report.

use crate::cookie::Cookie;
use crate::kind::Kind;
use crate::packet::{be16, be32};

/// `docs/wire-format.md` gives the meaning of each field.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Heartbeat {
    /// Drawn when the helper starts.
    pub epoch: u16,
    pub shards: u8,
    /// Whether the sender has heard this peer in the last 10 s.
    pub heard: bool,
    pub bypass: bool,
    /// The sender's repairs only measure, so nothing should wait for them.
    pub measures: bool,
    /// A switch makes the sender's repairs, and cannot seal them.
    pub unsealed: bool,
    /// It is padded, and says nothing but that a packet of its length got through.
    pub probe: bool,
    /// What is reported as lost seems to go round the sender's edge.
    pub detour: bool,
    /// The sender leaves out the repairs that are surplus.
    pub titrates: bool,
    /// The sender opens parcels from this peer.
    pub unpacks: bool,
    /// The sender injects nothing.
    pub observes: bool,
    /// `sent` is gathered from other threads, helpers or a switch, and so trails the traffic.
    pub sent_trails: bool,
    /// `sent` stands still, since no controller is reading the switch's counters.
    pub sent_unknown: bool,
    /// It comes between the regular ones, for the sake of the delay and the evidence.
    pub interim: bool,
    /// No traffic flows, so the next is seconds away.
    pub idle: bool,
    /// The peer has reported the link's own loss, and the sender's repairs are meant for it.
    pub masks: bool,
    /// Of the peer's traffic: loss was lately put down to congestion, a queue stands or has lately
    /// done so, there is loss that is yet to be judged, and tallies do not add up.
    pub congested: bool,
    pub queued: bool,
    pub unjudged: bool,
    pub uncountable: bool,
    /// A heavy flow from the peer is kept in order, and stalls until its losses are rebuilt.
    pub holds: bool,
    pub sequence: u32,
    pub members: u32,
    pub lost: u32,
    pub recovered: u32,
    pub bursts: u32,
    pub longest_burst: u32,
    /// Microseconds on the sender's clock.
    pub sent_at: u32,
    /// The same on the peer's clock, less the time that its last heartbeat took; 0 if none came.
    pub returned: u32,
    /// In microseconds, as the sender finds it; 0 if it has not.
    pub round_trip: u32,
    /// The queue that stands in the way of the peer's traffic, in microseconds.
    pub delay: u32,
    pub evidence: Evidence,
    /// A digest of both sites' prefixes, and one of the sender's exclusions.
    pub prefixes: u32,
    pub exclusions: u32,
    /// Originals sent to this peer, whether or not they were encoded.
    pub sent: u32,
    /// Repair segments that came from this peer, and the members that their first layer named.
    pub segments: u32,
    pub named: u32,
    /// What the sender wants to find in this peer's messages.
    pub cookie: Cookie,
    /// The sender's search for the path's MTU, and what it has heard of this peer's.
    pub search: MtuSearch,
    pub echo: MtuEcho,
}

/// The link's own loss, without that of congestion. Old members weigh less, so these rise and fall.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Evidence {
    /// All in sixteenths.
    pub members: u32,
    pub lost: u32,
    pub bursts: u32,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct MtuSearch {
    pub round: u8,
    /// The result so far, or 0.
    pub mtu: u16,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct MtuEcho {
    pub search: MtuSearch,
    /// The heartbeats and the longest probe that came in that round.
    pub heartbeats: u8,
    pub longest: u16,
}

impl Heartbeat {
    pub const LEN: usize = 102;

    pub fn to_bytes(&self) -> [u8; Self::LEN] {
        let bits =
            |flags: &[bool]| (flags.iter().rev()).fold(0, |byte, &on| byte << 1 | u8::from(on));
        let mut bytes = [0; Self::LEN];
        bytes[..2].copy_from_slice(&Kind::Heartbeat.head());
        bytes[2] = self.shards;
        bytes[4..6].copy_from_slice(&self.epoch.to_be_bytes());
        bytes[3] =
            bits(&[self.congested, self.queued, self.unjudged, self.uncountable, self.holds]);
        bytes[6] = bits(&[
            self.observes,
            self.sent_trails,
            self.sent_unknown,
            self.interim,
            self.idle,
            self.masks,
        ]);
        bytes[7] = bits(&[
            self.heard,
            self.bypass,
            self.measures,
            self.unsealed,
            self.probe,
            self.detour,
            self.titrates,
            self.unpacks,
        ]);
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
            self.exclusions,
            self.sent,
            self.segments,
            self.named,
        ];
        bytes[8..60].copy_from_slice(words.map(u32::to_be_bytes).as_flattened());
        self.cookie.write(&mut bytes[60..]);
        let (search, echo) = (self.search, self.echo);
        let lengths = [search.mtu, echo.search.mtu, echo.longest];
        bytes[72..78].copy_from_slice(lengths.map(u16::to_be_bytes).as_flattened());
        bytes[78..81].copy_from_slice(&[search.round, echo.search.round, echo.heartbeats]);
        let Evidence { members, lost, bursts } = self.evidence;
        let words = [self.returned, members, lost, bursts, self.round_trip];
        bytes[82..].copy_from_slice(words.map(u32::to_be_bytes).as_flattened());
        bytes
    }

    pub(crate) fn parse(bytes: &[u8]) -> Option<Self> {
        let flag = |bit: u8| be16(bytes, 6) >> bit & 1 == 1;
        let search = |round: usize, mtu| MtuSearch { round: bytes[round], mtu: be16(bytes, mtu) };
        (bytes.len() >= Self::LEN).then(|| Self {
            epoch: be16(bytes, 4),
            shards: bytes[2],
            heard: flag(0),
            bypass: flag(1),
            measures: flag(2),
            unsealed: flag(3),
            probe: flag(4),
            detour: flag(5),
            titrates: flag(6),
            unpacks: flag(7),
            observes: flag(8),
            sent_trails: flag(9),
            sent_unknown: flag(10),
            interim: flag(11),
            idle: flag(12),
            masks: flag(13),
            congested: bytes[3] & 1 != 0,
            queued: bytes[3] & 2 != 0,
            unjudged: bytes[3] & 4 != 0,
            uncountable: bytes[3] & 8 != 0,
            holds: bytes[3] & 16 != 0,
            sequence: be32(bytes, 8),
            members: be32(bytes, 12),
            lost: be32(bytes, 16),
            recovered: be32(bytes, 20),
            bursts: be32(bytes, 24),
            longest_burst: be32(bytes, 28),
            sent_at: be32(bytes, 32),
            delay: be32(bytes, 36),
            returned: be32(bytes, 82),
            round_trip: be32(bytes, 98),
            evidence: Evidence {
                members: be32(bytes, 86),
                lost: be32(bytes, 90),
                bursts: be32(bytes, 94),
            },
            prefixes: be32(bytes, 40),
            exclusions: be32(bytes, 44),
            sent: be32(bytes, 48),
            segments: be32(bytes, 52),
            named: be32(bytes, 56),
            cookie: Cookie::read(&bytes[60..]),
            search: search(78, 72),
            echo: MtuEcho {
                search: search(79, 74),
                heartbeats: bytes[80],
                longest: be16(bytes, 76),
            },
        })
    }
}
