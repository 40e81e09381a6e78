//! What the helper reports, as `docs/helper.md` gives it.

use crate::edge::{Mac, SplitCounts};
use maelstrom_codec::{Heartbeat, Histogram};
use maelstrom_stages::{cache, pacing, sequencer, titrator};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::net::IpAddr;

#[derive(Default, Serialize)]
pub struct Status {
    pub digest: Option<String>,
    pub share: Option<crate::share::Share>,
    pub bypass: bool,
    /// Where the last heartbeat that was no peer's came from.
    pub stranger: Option<IpAddr>,
    pub unprotected: Unprotected,
    /// Those of `not_ip` that are PPPoE, QinQ or MPLS.
    pub encapsulated: u64,
    pub dropped: Tally,
    pub titrator: Option<Titrator>,
    pub split: Option<SplitCounts>,
    pub cache: Option<cache::Counts>,
    pub peers: BTreeMap<String, PeerStatus>,
}

#[derive(Serialize)]
pub struct Titrator {
    rate_bps: u64,
    outcomes: titrator::Outcomes,
    queued: titrator::Queued,
}

impl From<&titrator::Titrator> for Titrator {
    fn from(titrator: &titrator::Titrator) -> Self {
        Self {
            rate_bps: titrator.rate_bps(),
            outcomes: titrator.outcomes(),
            queued: titrator.queued(),
        }
    }
}

/// Frames from the LAN that passed without protection, by the first reason that applied.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Unprotected {
    pub not_ip: u64,
    pub malformed: u64,
    pub no_channel: u64,
    pub excluded: u64,
    pub too_long: u64,
    pub held: u64,
}

#[derive(Serialize)]
pub struct PeerStatus {
    pub alive: bool,
    pub hears_us: bool,
    pub next_hop: Option<Mac>,
    /// It speaks the wire format of an earlier release.
    pub outdated: bool,
    pub sending: bool,
    /// What a switch must put into its repairs.
    pub cookie: Option<String>,
    pub counts: Counts,
    pub report: Option<Report>,
    pub path: Path,
    pub sent: Sent,
    pub received: Received,
    pub shard_packets: Vec<u64>,
    pub in_order: Option<sequencer::Counts>,
    pub rate_control: Option<pacing::Counts>,
    pub parcels: Option<Parcels>,
}

/// What the one who speaks for the edge needs of all its workers, helpers and switch, for one peer.
#[derive(Clone, Copy, Default, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Counts {
    /// Originals to the peer, encoded or held.
    pub sent: u64,
    /// Originals from it that it counts as sent.
    pub arrived: u64,
    pub segments: u64,
    /// The members in its first layer's recipes.
    pub named: u64,
    /// These are the decoder's.
    pub members: u64,
    pub lost: u64,
    pub late: u64,
    pub excused: u64,
    pub recovered: u64,
    pub bursts: u64,
    /// The times that originals may have come unseen.
    pub gaps: u64,
}

impl Counts {
    pub fn plus(mut self, more: Self) -> Self {
        macro_rules! add {
            ($($field:ident)*) => { $(self.$field += more.$field;)* };
        }
        add!(sent arrived segments named members lost late excused recovered bursts gaps);
        self
    }

    /// The originals that have not arrived, and of which the decoder knows.
    pub fn explained(&self) -> i64 {
        (self.lost + self.excused) as i64 - self.late as i64
    }
}

/// The first two count parcels, and the others the packets in them.
#[derive(Clone, Copy, Default, Serialize)]
pub struct Parcels {
    pub parcels_sent: u64,
    pub parcels_received: u64,
    pub aggregated: u64,
    pub unpacked: u64,
    pub multicast_sent: u64,
    pub multicast_held: u64,
    pub multicast_received: u64,
}

/// The peer's last heartbeat.
#[derive(Serialize)]
pub struct Report {
    epoch: u16,
    sent_at_us: u32,
    members: u32,
    lost: u32,
    recovered: u32,
    bursts: u32,
    longest_burst: u32,
    segments: u32,
    named: u32,
    shards: u8,
    delay_us: u32,
    observes: bool,
    bypass: bool,
    detour: bool,
    titrates: bool,
}

impl From<&Heartbeat> for Report {
    fn from(beat: &Heartbeat) -> Self {
        Self {
            epoch: beat.epoch,
            sent_at_us: beat.sent_at,
            members: beat.members,
            lost: beat.lost,
            recovered: beat.recovered,
            bursts: beat.bursts,
            longest_burst: beat.longest_burst,
            segments: beat.segments,
            named: beat.named,
            shards: beat.shards,
            delay_us: beat.delay,
            observes: beat.observes,
            bypass: beat.bypass,
            detour: beat.detour,
            titrates: beat.titrates,
        }
    }
}

/// Signs of what lies between the two edges.
#[derive(Serialize)]
pub struct Path {
    pub prefixes_differ: bool,
    pub long_packets_vanish: bool,
    pub detour: bool,
    pub mtu: usize,
    /// What the peer says it sent, and what came in the same time.
    pub sent: u64,
    pub came: u64,
    pub fragments: u64,
    pub filtered: u64,
}

#[derive(Default, Serialize)]
pub struct Buckets {
    bounds: &'static [u64],
    counts: Vec<u64>,
    sum: u64,
}

impl Buckets {
    pub fn new(bounds: &'static [u64], histogram: Histogram) -> Self {
        Self {
            bounds,
            counts: histogram.counts.into(),
            sum: histogram.sum,
        }
    }
}

#[derive(Clone, Copy, Default, Serialize)]
pub struct Traffic {
    pub packets: u64,
    pub bytes: u64,
    pub repair_segments: u64,
    pub repair_bytes: u64,
}

#[derive(Default, Serialize)]
pub struct Sent {
    pub epoch: u16,
    #[serde(flatten)]
    pub traffic: Traffic,
    pub flushes: u64,
}

#[derive(Default, Serialize)]
pub struct Received {
    #[serde(flatten)]
    pub traffic: Traffic,
    pub members: u64,
    pub lost: u64,
    pub recovered: u64,
    pub unrecovered: u64,
    pub congestion_lost: u64,
    pub late_originals: u64,
    pub duplicates: u64,
    pub bursts: u64,
    pub longest_burst: u64,
    pub burst_lengths: Buckets,
    pub latency_us: Buckets,
}

impl Traffic {
    pub fn count_original(&mut self, frame_len: usize) {
        self.packets += 1;
        self.bytes += frame_len as u64;
    }

    pub fn count_segment(&mut self, frame_len: usize) {
        self.repair_segments += 1;
        self.repair_bytes += frame_len as u64;
    }
}

/// Counts by reason. Except for `ring`, a reason appears once it has occurred.
#[derive(Clone, Debug, Serialize)]
pub struct Tally(BTreeMap<&'static str, u64>);

impl Default for Tally {
    fn default() -> Self {
        Self([("ring", 0)].into())
    }
}

impl Tally {
    pub fn add(&mut self, reason: &'static str, count: u64) {
        if count > 0 {
            *self.0.entry(reason).or_default() += count;
        }
    }

    pub fn merge(&mut self, other: &Self) {
        for (reason, count) in &other.0 {
            self.add(reason, *count);
        }
    }
}
