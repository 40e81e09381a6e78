//! Rebuilds lost packets from repairs. `docs/recovery.md` explains the rules.
//!
//! An original goes into the `window`. A repair's recipe is compared with the window and the
//! `history` (`assess`), which puts absent members on the `missing` list. The repair is `pending`
//! until it can `rebuild` one, or its `generation` be solved, and the reorder window's end decides the `outcome`.

mod assess;
mod counters;
mod generation;
mod history;
mod index;
mod missing;
mod order;
mod outcome;
mod peer;
mod pending;
mod rebuild;
mod ring;
mod window;

use std::time::Duration;

pub use counters::{Drops, Histogram, Received};
pub use outcome::Offer;
pub use peer::PeerId;

use crate::block::MAX_N;
use crate::credit::Credit;
use crate::envelope::Family;
use crate::identifier::Identifier;
use crate::packet::Packet;
use crate::repair::{MAX_XOR, Segment};
use crate::vector::Lines;
use assess::{Member, Verdict};
use generation::Solver;
use history::Allowance;
use missing::Missing;
use order::Order;
use peer::Peers;
use pending::{Arrival, Pending};
use window::{Content, Owner, Window};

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
    /// The envelopes'. Like `link_overhead`, it only serves the byte counters.
    pub family: Family,
    /// Bytes of link-layer header per frame.
    pub link_overhead: usize,
}

impl DecoderConfig {
    /// The least whose every share holds a packet or repair of the greatest length.
    pub const MIN_WINDOW_BYTES: usize = 1_000_000;

    fn cap(&self) -> Option<Credit> {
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
            family: Family::V4,
            link_overhead: 14,
        }
    }
}

/// A lost packet, ready to send on.
#[derive(Clone, Copy, Debug)]
pub struct Rebuilt<'a> {
    pub peer: PeerId,
    pub identifier: Identifier,
    pub packet: Packet<'a>,
    /// When it was rebuilt, before any wait for the original.
    pub rebuilt_at: Duration,
}

/// A member's place in the sender's order, as a validated recipe gives it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Named {
    pub peer: PeerId,
    /// Sequence numbers compare only within one of these.
    pub context: u64,
    pub sequence: i64,
    pub identifier: Identifier,
    /// It has come, or may yet.
    pub expected: bool,
}

/// The receiving side of all peers. Calls that name a removed peer do nothing.
pub struct Decoder {
    config: DecoderConfig,
    peers: Peers,
    window: Window,
    pending: Pending,
    missing: Missing,
    allowance: Allowance,
    cap: Option<Credit>,
    /// When to look for contexts whose traffic has stopped.
    next_rest: Option<Duration>,
    drops: Drops,
    /// The recipe at hand.
    members: Vec<Member>,
    /// Where packets are rebuilt.
    buffer: Vec<u8>,
    scratch: Lines,
    solver: Solver,
    named: Vec<Named>,
}

impl Decoder {
    pub fn new(config: DecoderConfig) -> Self {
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
            members: Vec::with_capacity(MAX_N),
            buffer: vec![0; MAX_XOR],
            scratch: Lines::zeroed(MAX_XOR),
            solver: Solver::default(),
            named: Vec::new(),
        }
    }

    /// Takes new settings, and keeps peers and counters. A window of a new size starts empty.
    pub fn reconfigure(&mut self, config: DecoderConfig, now: Duration) {
        if config.window_bytes != self.config.window_bytes {
            self.abandon_all(now);
            self.blind(now);
            let old = std::mem::replace(self, Self::new(config));
            (self.peers, self.drops) = (old.peers, old.drops);
        } else if config.injection_pps != self.config.injection_pps {
            self.cap = config.cap();
        }
        self.config = config;
    }

    pub fn config(&self) -> &DecoderConfig {
        &self.config
    }

    /// Starts watching a peer. What it sent before `now` is not loss.
    pub fn add_peer(&mut self, now: Duration) -> PeerId {
        let (id, peer) = self.peers.add();
        peer.blind(now);
        peer.order = Order::watch_from(now);
        id
    }

    pub fn remove_peer(&mut self, id: PeerId) {
        if let Some(mut peer) = self.peers.remove(id) {
            for history in &mut peer.histories {
                history.rest(&mut self.allowance, &mut peer.tally, history.used);
            }
        }
    }

    /// Whether [`Self::take_named`] covers this peer. If so, call that after every packet.
    pub fn tell_order(&mut self, id: PeerId, wanted: bool) {
        if let Some(peer) = self.peers.get_mut(id) {
            peer.tells_order = wanted;
        }
    }

    /// What recipes have said since the last call. A member may be named more than once.
    pub fn take_named(&mut self) -> impl Iterator<Item = Named> {
        self.named.drain(..)
    }

    /// Takes a packet that came over the WAN from the peer's prefixes.
    pub fn original(&mut self, id: PeerId, packet: &Packet, now: Duration) {
        if self.peers.get(id).is_none() {
            return;
        }
        let identifier = self.window.stage(packet, |old| self.peers.evicted(old));
        let peer = self.peers.get_mut(id).expect("found above");
        peer.tally.received.packets += 1;
        peer.tally.received.bytes += (packet.bytes().len() + self.config.link_overhead) as u64;
        let content = Content {
            peer: id,
            identifier,
        };
        self.window.prepare(content);
        let awaited = self.missing.oldest_with(content);
        let owner = match awaited.and_then(|at| self.missing.close(at)) {
            Some(absence) => {
                // Being overtaken by a repair says nothing about the originals' order.
                let late = now.saturating_sub(absence.passed_at.unwrap_or(now));
                peer.order.overtaken(late, self.config.jitter, now);
                self.missing.passed_by(absence.place, now);
                outcome::arrive(peer, &absence, now);
                Owner::Claimed(absence.place.tag(), absence.marks)
            }
            None => Owner::Nobody,
        };
        let twin = self.window.insert(content, packet.marks(), owner, now);
        // It may be the original of a packet that was injected too soon.
        if let Some(twin) = twin
            && let Some(offer) = twin.offered
        {
            if now <= twin.at + self.config.reorder {
                peer.order.broken(now);
            }
            if twin.was_alone && now <= twin.at + LATEST_ORIGINAL {
                peer.tally.received.count_overtaken(offer);
            }
        }
        self.pending.wake_for(content);
        self.cascade(now);
    }

    /// Takes a segment that came from the peer's address across `hops` routers.
    pub fn repair(&mut self, id: PeerId, segment: &Segment, hops: u8, now: Duration) {
        let Some(peer) = self.peers.get_mut(id) else {
            return;
        };
        let headers = self.config.link_overhead + self.config.family.envelope_len();
        peer.tally.received.repair_segments += 1;
        peer.tally.received.repair_bytes += (headers + segment.payload_len()) as u64;
        let arrival = Arrival {
            peer: id,
            header: segment.header,
            hops,
            at: now,
        };
        if segment.header.entries() == 0 && self.pending.is_finished(&arrival) {
            return;
        }
        if self.pending.holds(&arrival) {
            self.drops.duplicate_segment += u64::from(!segment.header.is_recipe());
            return;
        }
        if segment.header.entries() > 0 {
            if !assess::read_recipe(&arrival, segment, &mut self.members) {
                self.drops.bad_recipe += 1;
                return;
            }
            let spent = matches!(self.assess(&arrival, false, now), Verdict::Spent);
            self.pending.set_finished(&arrival, spent);
        }
        if !self.pending.is_finished(&arrival) {
            self.drops.unused_repair += self.pending.insert(arrival, segment);
            self.cascade(now);
        }
    }

    /// Says that originals may have been dropped unseen up to `now`, as by a full ring. Call it
    /// before [`Self::poll`]: it also calls off the losses that are within their reorder window.
    pub fn blind(&mut self, now: Duration) {
        self.peers.iter_mut().for_each(|peer| peer.blind(now));
        while let Some(at) = self.missing.end_hold() {
            if let Some(absence) = self.missing.close(at) {
                self.drops.unwatched += 1;
                outcome::give_up(&mut self.peers, &absence, now);
            }
        }
    }

    /// Says that this peer's originals were going elsewhere up to `now`.
    pub fn blind_to(&mut self, id: PeerId, now: Duration) {
        if let Some(peer) = self.peers.get_mut(id) {
            peer.blind(now);
        }
    }

    /// Counts the losses whose reorder window has passed, and emits the packets rebuilt for them.
    /// First hand over every original that came before `now`.
    ///
    /// `emit` returns an [`Offer`], or whether it took the packet and did not veto it.
    pub fn poll<R: Into<Offer>>(&mut self, now: Duration, mut emit: impl FnMut(Rebuilt) -> R) {
        let mut emit = |rebuilt: Rebuilt| emit(rebuilt).into();
        while let Some(at) = self.missing.take_ready() {
            self.inject(at, now, &mut emit);
        }
        while self.hold_ends().is_some_and(|end| end <= now) {
            if let Some(at) = self.missing.end_hold() {
                self.overdue(at, now, &mut emit);
            }
        }
        while self.hope_ends().is_some_and(|end| end <= now) {
            self.abandon_oldest(now);
        }
        if self.next_rest.is_some_and(|at| at <= now) {
            self.rest_idle(now);
        }
    }

    /// When [`Self::poll`] next has something to do. It may be in the past.
    pub fn next_deadline(&self) -> Option<Duration> {
        let deadlines = [
            self.missing.ready_since(),
            self.hold_ends(),
            self.hope_ends(),
            self.next_rest,
        ];
        deadlines.into_iter().flatten().min()
    }

    /// Ends the input: emits all that is rebuilt, and makes the counters final.
    pub fn finish(&mut self, now: Duration, emit: impl FnMut(Rebuilt) -> bool) {
        let end = now + self.config.reorder;
        self.poll(end, emit);
        self.abandon_all(end);
    }

    pub fn received(&self, id: PeerId) -> Received {
        let peer = self.peers.get(id);
        peer.map(|peer| peer.tally.received).unwrap_or_default()
    }

    /// The longest run of lost members in the last 10 s.
    pub fn recent_longest_burst(&self, id: PeerId, now: Duration) -> u64 {
        let peer = self.peers.get(id);
        peer.map_or(0, |peer| peer.tally.recent_longest_burst(now))
    }

    pub fn drops(&self) -> Drops {
        self.drops
    }

    fn hold_ends(&self) -> Option<Duration> {
        let absence = self.missing.first_held()?;
        let peer = self.peers.get(absence.content.peer);
        let hold = peer.and_then(|peer| peer.order.hold(&self.config, absence.noticed));
        let latest = absence.noticed + self.config.reorder;
        let early = absence.passed_at.zip(hold);
        Some(early.map_or(latest, |(passed_at, hold)| latest.min(passed_at + hold)))
    }

    fn hope_ends(&self) -> Option<Duration> {
        Some(self.missing.oldest_since()? + self.config.stale_after?.max(self.config.reorder))
    }

    fn abandon_oldest(&mut self, now: Duration) {
        if let Some(absence) = self.missing.pop() {
            self.drops.window_full += u64::from(!absence.overdue || absence.rebuilt.is_some());
            outcome::give_up(&mut self.peers, &absence, now);
        }
    }

    fn abandon_all(&mut self, now: Duration) {
        while self.missing.oldest_since().is_some() {
            self.abandon_oldest(now);
        }
        for peer in self.peers.iter_mut() {
            for history in &mut peer.histories {
                history.rest(&mut self.allowance, &mut peer.tally, now);
            }
        }
    }

    fn rest_idle(&mut self, now: Duration) {
        self.next_rest = None;
        let Some(idle) = self.config.stale_after else {
            return;
        };
        for peer in self.peers.iter_mut() {
            for history in &mut peer.histories {
                if history.used + idle <= now {
                    history.rest(&mut self.allowance, &mut peer.tally, now);
                } else {
                    self.next_rest = Some(now + idle / 4);
                }
            }
        }
    }
}
