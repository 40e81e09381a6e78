//! The receiving side of all peers and codes. `docs/recovery.md` says what it promises.

use std::time::Duration;

use maelstrom_wire::{Ask, Identifier, MessageError, Packet, Repair};

use crate::codes;
use crate::recovery::counters::{Drops, Offer, Received};
use crate::recovery::member::{Content, Named, Origin, PeerId, Presence};
use crate::recovery::order::Order;
use crate::recovery::outcome::{self, Rebuilt, abandon_oldest};
use crate::recovery::pending::Short;
use crate::recovery::state::{DecoderConfig, Recovery};
use crate::recovery::window::Owner;
use crate::scheme::Solve;

/// It needs no code setting. Calls that name a removed peer do nothing.
pub struct Decoder {
    state: Recovery,
    solvers: Vec<(&'static [u8], Box<dyn Solve>)>,
}

impl Decoder {
    pub fn new(config: DecoderConfig) -> Self {
        Self { state: Recovery::new(config), solvers: codes::solvers() }
    }

    /// Takes new settings, and keeps peers and counters. A window of a new size starts empty.
    pub fn reconfigure(&mut self, config: DecoderConfig, now: Duration) {
        if config.window_bytes != self.state.config.window_bytes {
            self.abandon_all(now);
            self.blind(now);
            self.solvers = codes::solvers();
            let old = std::mem::replace(&mut self.state, Recovery::new(config));
            (self.state.peers, self.state.drops) = (old.peers, old.drops);
        } else if config.injection_pps != self.state.config.injection_pps {
            self.state.cap = config.cap();
        }
        self.state.config = config;
    }

    pub fn config(&self) -> &DecoderConfig {
        &self.state.config
    }

    /// Starts watching a peer. What it sent before `now` is not loss.
    pub fn add_peer(&mut self, now: Duration) -> PeerId {
        let (id, peer) = self.state.peers.add();
        peer.blind(now);
        peer.order = Order::watch_from(now);
        id
    }

    pub fn remove_peer(&mut self, id: PeerId) {
        self.solvers.iter_mut().for_each(|(_, solver)| solver.remove_peer(id));
        if let Some(mut peer) = self.state.peers.remove(id) {
            for history in &mut peer.histories {
                history.rest(&mut self.state.allowance, &mut peer.counters, history.used);
            }
        }
    }

    /// Whether [`Self::take_named`] covers this peer. If so, call that after every packet.
    #[inline]
    pub fn tell_order(&mut self, id: PeerId, wanted: bool) {
        if let Some(peer) = self.state.peers.get_mut(id) {
            peer.tells_order = wanted;
        }
    }

    /// What recipes have said since the last call. A member may be named more than once.
    #[inline]
    pub fn take_named(&mut self, take: impl FnOnce(&[Named])) {
        if !self.state.named.is_empty() {
            take(&self.state.named);
            self.state.named.clear();
        }
    }

    /// Says that the next original is one that the peer does not protect, so no tally counts it.
    pub fn excluded(&mut self, id: PeerId) {
        if let Some(peer) = self.state.peers.get_mut(id) {
            peer.ordinal = peer.ordinal.wrapping_sub(1);
        }
    }

    /// Takes a packet that came over the WAN from the peer's prefixes, and says what it is called.
    pub fn original(&mut self, id: PeerId, packet: &Packet, now: Duration) -> Option<Identifier> {
        self.state.peers.get(id)?;
        let identifier = self.state.window.stage(packet, |old| self.state.peers.evicted(old));
        self.state.index_original();
        let peer = self.state.peers.get_mut(id).expect("found above");
        peer.counters.received.packets += 1;
        peer.ordinal = peer.ordinal.wrapping_add(1);
        let content = Content { peer: id, identifier };
        let awaited = self.state.missing.oldest_with(content);
        let owner = match awaited.and_then(|at| self.state.missing.close(at)) {
            Some(absence) => {
                // Being overtaken by a repair says nothing about the originals' order.
                let late = now.saturating_sub(absence.passed_at.unwrap_or(now));
                peer.order.overtaken(late, self.state.config.jitter, now);
                self.state.missing.passed_by(absence.place, now);
                outcome::arrive(peer, &absence, now);
                let named = || absence.named(Presence::Came, Some(packet.protocol()));
                self.state.named.extend(peer.tells_order.then(named));
                Owner::Claimed(absence.place.tag(), absence.marks)
            }
            None => Owner::Nobody,
        };
        self.state.window.insert(content, packet, owner, (peer.ordinal, now));
        self.state.pending.wake_for(content);
        self.cascade(now);
        Some(identifier)
    }

    /// Takes a repair that came from the peer's address across `hops` routers.
    pub fn repair(
        &mut self,
        id: PeerId,
        repair: &Repair,
        hops: u8,
        now: Duration,
    ) -> Result<(), MessageError> {
        let code = self.solvers.iter().position(|(types, _)| types.contains(&repair.kind()));
        let code = code.ok_or(MessageError::UnknownType)?;
        let origin = Origin::of(repair, id, code as u8, hops, now);
        self.state.index_original();
        let taken = self.solvers[code].1.take(&mut self.state, origin, repair);
        taken.ok_or(MessageError::Malformed)?;
        if let Some(peer) = self.state.peers.get_mut(id) {
            peer.counters.received.repair_segments += 1;
        }
        self.cascade(now);
        Ok(())
    }

    /// Tries every repair that something new has come for, until none is left.
    #[inline]
    fn cascade(&mut self, now: Duration) {
        let state = &mut self.state;
        while let Some(head) = state.pending.next_awake() {
            state.index_original();
            let origin = state.pending.origin(head);
            match self.solvers[usize::from(origin.code)].1.attempt(state, head, now) {
                Ok(()) => {
                    state.pending.remove(head);
                    state.pending.set_finished(&origin, true);
                }
                Err(Short::Damaged) => {
                    state.pending.remove(head);
                    state.reject();
                }
                Err(Short::Waiting) => {
                    for (at, member) in state.members.iter().enumerate() {
                        if member.copy.is_none() {
                            state.pending.wait(head, at, member.content);
                        }
                    }
                }
            }
        }
    }

    /// Says that originals may have been dropped unseen up to `now`, as by a full ring. Call it
    /// before [`Self::poll`]: it also calls off the losses that are within their reorder window.
    pub fn blind(&mut self, now: Duration) {
        self.state.peers.iter_mut().for_each(|peer| peer.blind(now));
        while let Some(at) = self.state.missing.end_hold() {
            if let Some(absence) = self.state.missing.close(at) {
                self.state.drops.unwatched += 1;
                outcome::give_up(&mut self.state.peers, &absence, now);
            }
        }
    }

    /// Says that this peer's originals were going elsewhere up to `now`.
    pub fn blind_to(&mut self, id: PeerId, now: Duration) {
        if let Some(peer) = self.state.peers.get_mut(id) {
            peer.blind(now);
        }
    }

    /// Counts the losses whose reorder window has passed, and emits the packets rebuilt for them.
    /// First hand over every original that came before `now`.
    ///
    /// `emit` returns an [`Offer`], or whether it took the packet and did not veto it.
    pub fn poll<R: Into<Offer>>(&mut self, now: Duration, mut emit: impl FnMut(Rebuilt) -> R) {
        let mut emit = |rebuilt: Rebuilt| emit(rebuilt).into();
        self.state.index_original();
        while let Some(at) = self.state.missing.take_ready() {
            self.state.inject(at, now, &mut emit);
        }
        while self.hold_ends().is_some_and(|end| end <= now) {
            if let Some(at) = self.state.missing.end_hold() {
                self.state.overdue(at, now, &mut emit);
            }
        }
        while self.hope_ends().is_some_and(|end| end <= now) {
            abandon_oldest(&mut self.state, now);
        }
        if self.state.next_rest.is_some_and(|at| at <= now) {
            self.rest_idle(now);
        }
    }

    /// Emits the requests that are due, to the peers that have a `round_trip`. If it returns true,
    /// call it again within a few milliseconds, and else after the next repair. It may leave
    /// something for [`Self::poll`].
    pub fn ask(
        &mut self,
        round_trip: impl Fn(PeerId) -> Option<Duration>,
        now: Duration,
        mut emit: impl FnMut(PeerId, Ask),
    ) -> bool {
        self.state.index_original();
        let solvers = self.solvers.iter_mut();
        solvers.fold(false, |any, (_, each)| {
            any | each.ask(&mut self.state, &round_trip, now, &mut emit)
        })
    }

    /// When [`Self::poll`] next has something to do. It may be in the past.
    pub fn next_deadline(&self) -> Option<Duration> {
        let deadlines = [
            self.state.missing.ready_since(),
            self.hold_ends(),
            self.hope_ends(),
            self.state.next_rest,
        ];
        deadlines.into_iter().flatten().min()
    }

    /// Ends the input: emits all that is rebuilt, and makes the counters final.
    pub fn finish(&mut self, now: Duration, emit: impl FnMut(Rebuilt) -> bool) {
        let end = now + self.state.config.reorder;
        self.poll(end, emit);
        self.abandon_all(end);
    }

    pub fn received(&self, id: PeerId) -> Received {
        let peer = self.state.peers.get(id);
        peer.map(|peer| peer.counters.received).unwrap_or_default()
    }

    /// The longest run of lost members in the last 10 s.
    pub fn recent_longest_burst(&self, id: PeerId, now: Duration) -> u64 {
        let peer = self.state.peers.get(id);
        peer.map_or(0, |peer| peer.counters.recent_longest_burst(now))
    }

    /// Whether the path reorders or adds packets, so that [tallies](crate::Count) mislead.
    pub fn is_uncountable(&self, id: PeerId, now: Duration) -> bool {
        self.state.peers.get(id).is_some_and(|peer| now < peer.uncountable_until)
    }

    pub fn drops(&self) -> Drops {
        self.state.drops
    }

    fn hold_ends(&self) -> Option<Duration> {
        let absence = self.state.missing.first_held()?;
        let peer = self.state.peers.get(absence.content.peer);
        let hold = peer.and_then(|peer| {
            peer.order.hold(self.state.config.reorder, self.state.config.jitter, absence.noticed)
        });
        let latest = absence.noticed + self.state.config.reorder;
        let early = absence.passed_at.zip(hold);
        Some(early.map_or(latest, |(passed_at, hold)| latest.min(passed_at + hold)))
    }

    fn hope_ends(&self) -> Option<Duration> {
        Some(
            self.state.missing.oldest_since()?
                + self.state.config.stale_after?.max(self.state.config.reorder),
        )
    }

    fn abandon_all(&mut self, now: Duration) {
        while self.state.missing.oldest_since().is_some() {
            abandon_oldest(&mut self.state, now);
        }
        for peer in self.state.peers.iter_mut() {
            for history in &mut peer.histories {
                history.rest(&mut self.state.allowance, &mut peer.counters, now);
            }
        }
    }

    fn rest_idle(&mut self, now: Duration) {
        self.state.next_rest = None;
        let Some(idle) = self.state.config.stale_after else {
            return;
        };
        for peer in self.state.peers.iter_mut() {
            for history in &mut peer.histories {
                if history.used + idle <= now {
                    history.rest(&mut self.state.allowance, &mut peer.counters, now);
                } else {
                    self.state.next_rest = Some(now + idle / 4);
                }
            }
        }
    }
}
