//! The decoder's memory, and what a code's solver may do with it.

use std::time::Duration;

use maelstrom_wire::{Identifier, MAX_LEN, MUTABLE_SPAN, Packet, Repair};

use super::counters::Drops;
use super::history::Allowance;
use super::member::{Member, Named, Origin};
use super::missing::Missing;
use super::peer::Peers;
use super::pending::Pending;
use super::window::{Owner, Window};
use crate::credit::Credit;
use crate::vector::dispatch::identify_keeping;
use crate::vector::lines::{LINE, Lines};

/// A twin that comes later than this after a rebuilt packet is taken for a retransmission.
const LATEST_ORIGINAL: Duration = Duration::from_millis(200);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DecoderConfig {
    /// Memory for all peers together; raised to [`Self::MIN_WINDOW_BYTES`] if below it.
    pub window_bytes: usize,
    /// How long a missing member is waited for before it counts as lost.
    pub reorder: Duration,
    /// Being overtaken by this much is still in order. It replaces a longer `reorder` while a path
    /// keeps order and loses packets.
    pub jitter: Duration,
    /// How long a repair may have queued on the way without that showing.
    pub slack: Duration,
    /// Rebuilt packets a second, in bursts of a tenth of that; `None` for no cap.
    pub injection_pps: Option<u64>,
    /// No packet is revived this long after it was due; `None` for no limit.
    pub stale_after: Option<Duration>,
}

impl DecoderConfig {
    /// The least whose every share holds a packet or repair of the greatest length.
    pub const MIN_WINDOW_BYTES: usize = 1_000_000;

    /// What the equations of sliding windows may take, beyond that memory.
    pub(crate) fn equation_bytes(&self) -> usize {
        (self.window_bytes / 4).max(2 * Self::MIN_WINDOW_BYTES)
    }

    pub(crate) fn cap(&self) -> Option<Credit> {
        let burst = |pps: u64| pps.div_ceil(10);
        self.injection_pps.map(|pps| Credit::new(pps, burst(pps)))
    }
}

impl Default for DecoderConfig {
    fn default() -> Self {
        Self {
            window_bytes: 32_000_000,
            reorder: Duration::from_millis(6),
            jitter: Duration::from_millis(1),
            slack: Duration::from_millis(20),
            injection_pps: Some(100_000),
            stale_after: Some(Duration::from_secs(3)),
        }
    }
}

pub(crate) struct Recovery {
    pub(crate) config: DecoderConfig,
    pub(crate) peers: Peers,
    pub(crate) window: Window,
    pub(crate) pending: Pending,
    pub(crate) missing: Missing,
    pub(crate) allowance: Allowance,
    pub(crate) cap: Option<Credit>,
    /// When to look for contexts whose traffic has stopped.
    pub(crate) next_rest: Option<Duration>,
    pub(crate) drops: Drops,
    /// The recipe at hand, oldest first.
    pub(crate) members: Vec<Member>,
    /// Packets are rebuilt at its end.
    pub(crate) buffer: Vec<u8>,
    pub(crate) scratch: Lines,
    pub(crate) named: Vec<Named>,
}

impl Recovery {
    /// Beyond `window_bytes` the decoder takes 128 kB, 12 kB for each context, and 200 kB for the
    /// names in each sliding window.
    pub(crate) fn new(config: DecoderConfig) -> Self {
        let sixteenth = config.window_bytes.max(DecoderConfig::MIN_WINDOW_BYTES) / 16;
        Self {
            config,
            peers: Peers::default(),
            window: Window::new(12 * sixteenth),
            pending: Pending::new(2 * sixteenth),
            missing: Missing::new(sixteenth),
            allowance: Allowance::new(sixteenth),
            cap: config.cap(),
            next_rest: None,
            drops: Drops::default(),
            members: Vec::with_capacity(u8::MAX.into()),
            buffer: vec![0; MAX_LEN.next_multiple_of(LINE)],
            scratch: Lines::zeroed(MAX_LEN.next_multiple_of(LINE)),
            named: Vec::new(),
        }
    }

    /// Has a datagram wait as this part of its repair, unless that has given all that it can.
    pub(crate) fn hold(&mut self, origin: &Origin, part: u32, repair: &Repair) {
        if !self.pending.is_finished(origin) {
            self.drops.unused_repair += self.pending.insert(*origin, part, repair);
        }
    }

    /// Lets lookups find the last original. It may be that of a packet that was injected too soon.
    #[inline]
    pub(crate) fn index_original(&mut self) {
        if let Some([twin, original]) = self.window.index()
            && let Some((offer, peer)) = twin.offered.zip(self.peers.get_mut(twin.content.peer))
        {
            if original.at <= twin.at + self.config.reorder {
                peer.order.broken(original.at);
            }
            if twin.was_alone && original.at <= twin.at + LATEST_ORIGINAL {
                peer.counters.received.count_overtaken(offer);
            }
        }
    }

    pub(crate) fn has_ambiguous_member(&mut self) -> bool {
        let mut contents = self.members.iter().map(|member| member.content);
        let found = contents.any(|content| self.window.is_ambiguous(content));
        self.drops.ambiguous += u64::from(found);
        found
    }

    /// Takes a rebuilt member that has been checked, with any zeros in front of it.
    pub(crate) fn keep_copy(&mut self, member: &Member, bytes: &[u8], now: Duration) {
        let end = self.buffer.len();
        self.buffer[end - bytes.len()..].copy_from_slice(bytes);
        self.keep(member, now);
    }

    /// The same for one at the end of the buffer.
    pub(crate) fn keep(&mut self, member: &Member, now: Duration) {
        let Member { content, tag, .. } = *member;
        let start = self.buffer.len() - usize::from(content.identifier.length);
        let packet = Packet::parse(&self.buffer[start..]).expect("it was checked");
        self.window.stage(&packet, |old| self.peers.evicted(old));
        (self.window).insert(content, &packet, Owner::Rebuilt(tag), (0, now));
        self.window.index();
        if let Some(at) = self.missing.find(content, tag) {
            let place = self.missing.get(at).place;
            let peer = self.peers.get(content.peer);
            let history = peer.and_then(|peer| peer.history(place.context));
            let progress = history.map_or(place.sequence, |history| history.progress);
            self.missing.set_rebuilt(at, progress, now);
        }
        self.pending.wake_for(content);
    }

    /// The damage may be in the recipe, in which case the missing member never existed.
    pub(crate) fn reject(&mut self) {
        self.drops.damaged_repair += 1;
        for member in self.members.iter().filter(|member| member.copy.is_none()) {
            if let Some(at) = self.missing.find(member.content, member.tag) {
                self.missing.get(at).doubtful = true;
            }
        }
    }
}

/// Whether `solved` is the canonical form that was wanted, with only zeros in front.
pub(crate) fn is_member(solved: &[u8], wanted: Identifier, scratch: &mut Lines) -> bool {
    let (padding, bytes) = solved.split_at(solved.len() - usize::from(wanted.length));
    is_zero(padding)
        && Packet::parse(bytes).is_ok_and(|packet| {
            let lines = scratch.room(packet.bytes().len().next_multiple_of(LINE));
            packet.mutable_bits() == [0; MUTABLE_SPAN] && identify_keeping(&packet, lines) == wanted
        })
}

pub(crate) fn is_zero(bytes: &[u8]) -> bool {
    bytes.iter().fold(0, |bits, byte| bits | byte) == 0
}
