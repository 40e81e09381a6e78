//! What the decoder counts.

use std::iter::Sum;
use std::ops::AddAssign;
use std::time::Duration;

const RECENT_SECONDS: usize = 10;
const BUCKETS: usize = 11;

/// What became of a rebuilt packet.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Offer {
    Taken,
    /// It is not the peer's to send, and so was no loss.
    Vetoed,
    /// The path may have dropped it on purpose, which is no loss either.
    Filtered,
    /// It stays lost.
    Withheld,
}

impl From<bool> for Offer {
    fn from(taken: bool) -> Self {
        if taken { Self::Taken } else { Self::Vetoed }
    }
}

/// Counts by size. The caller keeps the bounds; the last bucket has what exceeds them all.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Histogram {
    pub counts: [u64; BUCKETS + 1],
    pub sum: u64,
}

impl Histogram {
    fn add(&mut self, bounds: &[u64; BUCKETS], value: u64) {
        self.counts[bounds.partition_point(|&bound| bound < value)] += 1;
        self.sum += value;
    }
}

/// The traffic from one peer.
///
/// Each lost member ends up as one of `recovered`, `unrecovered` and `late_originals`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Received {
    pub packets: u64,
    pub repair_segments: u64,
    /// Members whose fate is known.
    pub members: u64,
    pub lost: u64,
    pub recovered: u64,
    pub unrecovered: u64,
    /// Counted as lost, and then came by itself.
    pub late_originals: u64,
    /// Of the recovered and the unrecovered, those whose original came after they were rebuilt.
    pub duplicates: u64,
    pub late_after_withholding: u64,
    /// Absent members that were not meant to arrive, such as those whose TTL ran out.
    pub excused: u64,
    /// Runs of lost members.
    pub bursts: u64,
    pub longest_burst: u64,
    /// The same, where runs count as one unless [`Self::CLUSTER_GAP`] members came between them.
    pub clusters: u64,
    /// Summed over the recovered: members sent between one and the repair that rebuilt it.
    pub lateness: u64,
    /// Of the runs that have ended, by [`Self::BURST_BOUNDS`].
    pub burst_lengths: Histogram,
    /// From when a recovered member was due to its injection, by [`Self::LATENCY_BOUNDS_US`].
    pub latency_us: Histogram,
}

impl AddAssign for Histogram {
    fn add_assign(&mut self, more: Self) {
        (self.counts.iter_mut().zip(more.counts)).for_each(|(count, more)| *count += more);
        self.sum += more.sum;
    }
}

impl Sum for Received {
    fn sum<I: Iterator<Item = Self>>(parts: I) -> Self {
        parts.fold(Self::default(), |mut sum, part| {
            macro_rules! add {
                ($($field:ident)*) => { $(sum.$field += part.$field;)* };
            }
            add!(packets repair_segments members lost recovered unrecovered);
            add!(late_originals bursts lateness burst_lengths latency_us);
            add!(clusters duplicates late_after_withholding excused);
            sum.longest_burst = sum.longest_burst.max(part.longest_burst);
            sum
        })
    }
}

impl Received {
    pub const CLUSTER_GAP: u8 = 6;
    pub const BURST_BOUNDS: [u64; BUCKETS] = [1, 2, 4, 8, 16, 32, 64, 128, 256, 512, 1024];
    pub const LATENCY_BOUNDS_US: [u64; BUCKETS] = [
        1_000, 2_000, 5_000, 10_000, 20_000, 50_000, 100_000, 200_000, 500_000, 1_000_000,
        2_000_000,
    ];

    pub(crate) fn count_recovery(&mut self, lateness: u32, latency: Duration) {
        self.recovered += 1;
        self.lateness += u64::from(lateness);
        let latency = latency.as_micros() as u64;
        self.latency_us.add(&Self::LATENCY_BOUNDS_US, latency);
    }

    pub(crate) fn count_overtaken(&mut self, offer: Offer) {
        self.duplicates += u64::from(offer == Offer::Taken);
        self.late_after_withholding += u64::from(offer == Offer::Withheld);
    }

    /// All originals that came after they were counted as lost.
    pub fn late(&self) -> u64 {
        self.late_originals + self.duplicates + self.late_after_withholding
    }

    pub(crate) fn count_finished_burst(&mut self, length: u64) {
        self.burst_lengths.add(&Self::BURST_BOUNDS, length);
    }
}

/// What the decoder discarded or declined to do, over all peers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Drops {
    /// Repairs whose recipe contradicts their header.
    pub bad_recipe: u64,
    /// Repairs that rebuilt something other than the member they named.
    pub damaged_repair: u64,
    /// Copies of a segment that is already held.
    pub duplicate_segment: u64,
    /// Repairs pushed out while they still waited for members or segments.
    pub unused_repair: u64,
    /// Repairs and rebuilt packets with an identifier that matches two different packets.
    pub ambiguous: u64,
    /// Missing members that the helper may have missed by itself.
    pub unwatched: u64,
    /// Missing members whose TTL would have run out on the way.
    pub ttl_expired: u64,
    /// Missing members and rebuilt packets pushed out of memory before their turn.
    pub window_full: u64,
    /// Rebuilt packets that were too old to be of use.
    pub stale: u64,
    /// Rebuilt packets over the injection cap.
    pub injection_cap: u64,
    /// Rebuilt packets that the caller refused.
    pub vetoed: u64,
    /// Rebuilt packets of a sort that the path is not known to let through.
    pub filtered: u64,
}

impl Drops {
    pub fn by_reason(&self) -> [(&'static str, u64); 12] {
        [
            ("bad_recipe", self.bad_recipe),
            ("damaged_repair", self.damaged_repair),
            ("duplicate_segment", self.duplicate_segment),
            ("unused_repair", self.unused_repair),
            ("ambiguous", self.ambiguous),
            ("unwatched", self.unwatched),
            ("ttl_expired", self.ttl_expired),
            ("window_full", self.window_full),
            ("stale", self.stale),
            ("injection_cap", self.injection_cap),
            ("vetoed", self.vetoed),
            ("filtered", self.filtered),
        ]
    }
}

#[derive(Default)]
pub(crate) struct Counters {
    pub(crate) received: Received,
    /// A second, and its longest burst.
    recent: [(u64, u64); RECENT_SECONDS],
}

impl Counters {
    /// Notes that a run of lost members has grown to `length`.
    pub(crate) fn burst(&mut self, length: u64, now: Duration) {
        self.received.bursts += u64::from(length == 1);
        self.received.longest_burst = self.received.longest_burst.max(length);
        let second = now.as_secs();
        let slot = &mut self.recent[(second % RECENT_SECONDS as u64) as usize];
        *slot = (*slot).max((second, length));
    }

    /// Of so many members, these were lost in one burst, for all that anybody can tell.
    pub(crate) fn count_unnamed(&mut self, members: u64, lost: u64, now: Duration) {
        self.received.members += members;
        if lost > 0 {
            self.received.lost += lost;
            self.received.unrecovered += lost;
            self.received.clusters += 1;
            self.received.bursts += u64::from(lost > 1);
            self.received.count_finished_burst(lost);
            self.burst(lost, now);
        }
    }

    pub(crate) fn recent_longest_burst(&self, now: Duration) -> u64 {
        let recent = |second| now.as_secs() < second + RECENT_SECONDS as u64;
        let bursts = self.recent.iter().filter(|(second, _)| recent(*second));
        bursts.map(|&(_, length)| length).max().unwrap_or(0)
    }
}
