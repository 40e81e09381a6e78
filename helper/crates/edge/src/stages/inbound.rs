//! The account of what comes from one peer.

use super::congestion::Congestion;
use super::detour::Detour;
use super::losses::Losses;
use maelstrom_fec::{Decoder, Histogram, PeerId, Received};
use maelstrom_model::merge::{Any, Peak};
use maelstrom_model::status::{self, Buckets, Counts, PeerStatus, Reading};
use std::time::Duration;

#[derive(Default)]
pub struct Inbound {
    /// There may be more than are in use, for the sake of their counters.
    pub shards: Vec<Shard>,
    pub losses: Losses,
    pub congestion: Congestion,
    pub bytes: u64,
    pub repair_bytes: u64,
    /// The originals that the peer counts as sent, and the fragments among them.
    pub arrived: u64,
    pub fragments: u64,
    pub filtered: u64,
    pub marked: u64,
    pub asks: u64,
    /// Until then, a switch may be mirroring fewer of its originals than the plan says.
    pub changes_until: Duration,
}

pub struct Shard {
    /// The decoder takes each shard for a peer.
    pub id: PeerId,
    pub detour: Detour,
}

impl Inbound {
    pub fn fates(&self, decoder: &Decoder) -> Received {
        self.shards.iter().map(|shard| decoder.received(shard.id)).sum()
    }

    pub fn suspects_detour(&self) -> bool {
        self.shards.iter().any(|shard| shard.detour.suspected)
    }

    pub fn count(&self, decoder: &Decoder, counts: &mut Counts, now: Duration) {
        let fates = self.fates(decoder);
        let bursts = (self.shards.iter()).map(|shard| decoder.recent_longest_burst(shard.id, now));
        let uncountable = self.shards.iter().any(|shard| decoder.is_uncountable(shard.id, now));
        *counts = Counts {
            link: Some(Reading { uncountable, ..self.congestion.reading(now) }),
            arrived: self.arrived,
            segments: fates.repair_segments,
            named: self.shards.iter().map(|shard| shard.detour.coverage.named).sum(),
            members: fates.members,
            lost: fates.lost,
            late: fates.late(),
            excused: fates.excused,
            recovered: fates.recovered,
            bursts: fates.bursts,
            longest_burst: Peak(bursts.max().unwrap_or(0)),
            detour: Any(self.suspects_detour()),
            ..*counts
        };
    }

    pub fn report(&self, decoder: &Decoder, status: &mut PeerStatus) {
        let (fates, losses, path) = (self.fates(decoder), &self.losses, &mut status.path);
        let buckets = |bounds: &[u64], histogram: Histogram| Buckets {
            bounds: bounds.iter().map(|&bound| bound as u32).collect(),
            counts: histogram.counts.into(),
            sum: histogram.sum,
        };
        (path.sent, path.came, path.detour) =
            (losses.census.sent, losses.census.came, status.counts.detour);
        (path.fragments, path.filtered) = (self.fragments, self.filtered);
        status.received = status::Received {
            packets: fates.packets,
            bytes: self.bytes,
            repair_segments: fates.repair_segments,
            repair_bytes: self.repair_bytes,
            members: self.arrived + losses.lost(),
            lost: losses.lost(),
            recovered: fates.recovered,
            unrecovered: losses.unrecovered(),
            congestion_lost: losses.congestion,
            congestion_marked: self.marked,
            asks: self.asks,
            late_originals: fates.late(),
            duplicates: fates.duplicates,
            bursts: fates.bursts,
            longest_burst: Peak(fates.longest_burst),
            burst_lengths: buckets(&Received::BURST_BOUNDS, fates.burst_lengths),
            latency_us: buckets(&Received::LATENCY_BOUNDS_US, fates.latency_us),
        };
        for (sum, shard) in status.shard_packets.iter_mut().zip(&self.shards) {
            *sum += decoder.received(shard.id).packets;
        }
    }
}
