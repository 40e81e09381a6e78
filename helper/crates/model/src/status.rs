//! What the helper reports. `merge.rs` says what the fields' types mean.

use crate::config::Share;
use crate::merge::{Any, Merge, Peak};
use maelstrom_wire::Heartbeat;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::net::IpAddr;

macro_rules! statuses {
    ($($(#[$meta:meta])* struct $name:ident { $($(#[$doc:meta])* $field:ident: $kind:ty,)* })*) => {$(
        #[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, JsonSchema)]
        $(#[$meta])*
        pub struct $name {
            $($(#[$doc])* pub $field: $kind,)*
        }

        impl Merge for $name {
            fn absorb(&mut self, more: Self) {
                $(self.$field.absorb(more.$field);)*
            }
        }
    )*};
}

statuses! {
    struct Status {
        /// The configuration's, once there is one.
        digest: Option<String>,
        /// Why that is not in effect, such as a deleted interface. The helper keeps trying.
        fault: Option<String>,
        /// Why the helper's own files cannot be written.
        unsaved: Option<String>,
        share: Option<Share>,
        bypass: bool,
        /// Where the last message that was no peer's came from.
        stranger: Option<IpAddr>,
        unprotected: Unprotected,
        /// Those of `not_ip` that have too many tags or labels, or no IP behind their labels.
        encapsulated: u64,
        dropped: Reasons,
        titrator: Option<Titrator>,
        split: Option<Connections>,
        cache: Option<Queries>,
        peers: BTreeMap<String, PeerStatus>,
        /// The originals that each has encoded or received.
        workers: Vec<u64>,
    }

    /// Frames from the LAN that passed without protection, by the first reason that applied.
    #[derive(Copy)]
    struct Unprotected {
        not_ip: u64,
        malformed: u64,
        no_channel: u64,
        excluded: u64,
        too_long: u64,
        held: u64,
    }

    struct PeerStatus {
        /// A heartbeat came in the last 10 s.
        alive: bool,
        hears_us: bool,
        /// Since its last heartbeat, however long ago that was.
        silent_ms: Option<u32>,
        /// Both are smoothed. The second is the variation in delay of what comes from it (RFC 3550).
        round_trip_us: Option<u32>,
        jitter_us: Option<u32>,
        next_hop: Option<String>,
        /// It speaks the wire format of an earlier release.
        outdated: bool,
        sending: bool,
        /// What a switch must put into its repairs, in hex.
        cookie: Option<String>,
        counts: Counts,
        report: Option<Report>,
        path: Path,
        sent: Sent,
        received: Received,
        /// Each shard's originals, both ways.
        shard_packets: Vec<u64>,
        tuning: Option<Tuning>,
        /// Its packets are being kept in order, so a switch should divert them.
        ordering: Any,
        in_order: Option<Releases>,
        rate_control: Option<RateChanges>,
        parcels: Option<Parcels>,
    }

    /// What the one who speaks for the edge needs of all its workers, helpers and switch.
    #[derive(Copy, Deserialize)]
    #[serde(default, deny_unknown_fields)]
    struct Counts {
        /// Originals to the peer, encoded or held.
        sent: u64,
        /// Originals from it that it counts as sent.
        arrived: u64,
        segments: u64,
        /// The members that its recipes name, each once.
        named: u64,
        /// This and the next five are the decoder's.
        members: u64,
        lost: u64,
        late: u64,
        excused: u64,
        recovered: u64,
        bursts: u64,
        /// The times that originals may have come unseen.
        gaps: u64,
        /// Of the originals that a switch has encoded or held, and of its repairs.
        bytes: u64,
        repair_bytes: u64,
        /// It replaces the last, where all the others add to it.
        link: Option<Reading>,
        /// The repairs to the peer are not meant to rebuild anything.
        #[serde(skip)]
        measures: bool,
        #[serde(skip)]
        longest_burst: Peak,
        #[serde(skip)]
        detour: Any,
    }

    /// What `auto` has chosen.
    struct Tuning {
        code: String,
        delayed: bool,
        budget_kbps: u32,
        muted: bool,
        /// A Tofino's loopback ports carry no code at all.
        crowded_out: bool,
        measures: bool,
        beyond_cap: Any,
        /// The link's own loss, once there is evidence.
        loss_ppm: Option<u32>,
    }

    /// The peer's last heartbeat.
    struct Report {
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
        round_trip_us: u32,
        congested: bool,
        observes: bool,
        bypass: bool,
        detour: bool,
        titrates: bool,
    }

    /// Signs of what lies between the two edges.
    struct Path {
        prefixes_differ: bool,
        long_packets_vanish: bool,
        detour: Any,
        mtu: u16,
        /// What the peer says it sent, and what came in the same time.
        sent: u64,
        came: u64,
        fragments: u64,
        filtered: u64,
    }

    /// Bytes are those of whole frames, without a check sequence.
    #[derive(Copy)]
    struct Sent {
        epoch: u16,
        packets: u64,
        bytes: u64,
        repair_segments: u64,
        repair_bytes: u64,
        flushes: u64,
    }

    struct Received {
        packets: u64,
        bytes: u64,
        repair_segments: u64,
        repair_bytes: u64,
        members: u64,
        lost: u64,
        recovered: u64,
        unrecovered: u64,
        congestion_lost: u64,
        congestion_marked: u64,
        /// Requests for more rows.
        asks: u64,
        late_originals: u64,
        duplicates: u64,
        bursts: u64,
        longest_burst: Peak,
        burst_lengths: Buckets,
        latency_us: Buckets,
    }

    struct Buckets {
        bounds: Vec<u32>,
        /// Up to each bound, and last what exceeds them all.
        counts: Vec<u64>,
        sum: u64,
    }

    struct Titrator {
        rate_bps: u64,
        outcomes: Outcomes,
        queued: Queued,
    }

    /// Repairs are counted in segments.
    #[derive(Copy)]
    struct Outcomes {
        original_sent: u64,
        original_dropped: u64,
        express_sent: u64,
        express_dropped: u64,
        repair_sent: u64,
        repair_surplus: u64,
        repair_futile: u64,
        repair_stale: u64,
        repair_overflow: u64,
    }

    /// In bytes.
    struct Queued {
        shock_absorber: u64,
        redundancy: u64,
        residual: u64,
    }

    #[derive(Copy)]
    struct Connections {
        open: u64,
        closed: u64,
        reset: u64,
        unreached: u64,
        /// Went end to end, since so many were open.
        over_limit: u64,
    }

    #[derive(Copy)]
    struct Queries {
        stored: u64,
        hit: u64,
        miss: u64,
        rate_limited: u64,
        malformed: u64,
    }

    /// How held packets left.
    #[derive(Copy)]
    struct Releases {
        /// With nothing missing in front.
        in_order: u64,
        at_deadline: u64,
        /// To make room.
        overflow: u64,
        /// Came after later ones had left.
        too_late: u64,
        /// Summed over all of these.
        delay_us: u64,
        longest_delay_us: Peak,
    }

    #[derive(Copy)]
    struct RateChanges {
        reports: u64,
        cuts: u64,
        warnings: u64,
        rises: u64,
    }

    /// The first two count parcels, and the others the packets in them.
    #[derive(Copy)]
    struct Parcels {
        parcels_sent: u64,
        parcels_received: u64,
        aggregated: u64,
        unpacked: u64,
        multicast_sent: u64,
        multicast_held: u64,
        multicast_received: u64,
    }
}

/// How the way from a peer is now. The fields are those of a heartbeat.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Reading {
    pub members: u32,
    pub lost: u32,
    pub bursts: u32,
    pub queue_us: u32,
    pub congested: bool,
    pub queued: bool,
    pub unjudged: bool,
    pub uncountable: bool,
    pub holds: bool,
}

impl Merge for Reading {
    fn absorb(&mut self, more: Self) {
        *self = Self {
            members: self.members.saturating_add(more.members),
            lost: self.lost.saturating_add(more.lost),
            bursts: self.bursts.saturating_add(more.bursts),
            queue_us: self.queue_us.max(more.queue_us),
            congested: self.congested || more.congested,
            queued: self.queued || more.queued,
            unjudged: self.unjudged || more.unjudged,
            uncountable: self.uncountable || more.uncountable,
            holds: self.holds || more.holds,
        };
    }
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
            round_trip_us: beat.round_trip,
            congested: beat.congested,
            observes: beat.observes,
            bypass: beat.bypass,
            detour: beat.detour,
            titrates: beat.titrates,
        }
    }
}

impl Counts {
    /// The originals that have not arrived, and of which the decoder knows.
    pub fn explained(&self) -> i64 {
        (self.lost + self.excused) as i64 - self.late as i64
    }
}

/// What was discarded, by reason. Except for `ring`, a reason appears once it has occurred.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[schemars(inline)]
pub struct Reasons(pub BTreeMap<&'static str, u64>);

impl Default for Reasons {
    fn default() -> Self {
        Self([("ring", 0)].into())
    }
}

impl Reasons {
    #[inline]
    pub fn add(&mut self, reason: &'static str, count: u64) {
        if count > 0 {
            *self.0.entry(reason).or_default() += count;
        }
    }
}

impl Merge for Reasons {
    fn absorb(&mut self, more: Self) {
        self.0.absorb(more.0);
    }
}
