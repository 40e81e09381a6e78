//! The ways in which a member's absence ends, and how each is counted.

use std::time::Duration;

use maelstrom_wire::{Identifier, Packet};

use super::counters::Offer;
use super::history::State;
use super::member::{PeerId, Presence};
use super::missing::Absence;
use super::peer::{Peer, Peers};
use super::ring::Position;
use super::state::Recovery;

/// A lost packet, ready to send on.
#[derive(Clone, Copy, Debug)]
pub struct Rebuilt<'a> {
    pub peer: PeerId,
    pub identifier: Identifier,
    pub packet: Packet<'a>,
    /// When it was rebuilt, before any wait for the original.
    pub rebuilt_at: Duration,
}

/// The original has come after all.
pub(crate) fn arrive(peer: &mut Peer, absence: &Absence, now: Duration) {
    let received = &mut peer.counters.received;
    let (count, state) = match absence.counted {
        true => (&mut received.late_originals, State::Closed),
        false => (&mut received.members, State::Arrived),
    };
    *count += 1;
    peer.record(absence, state, true, now);
}

/// Nothing more will be done for it. Unless it was counted as lost, a later recipe starts afresh.
pub(crate) fn give_up(peers: &mut Peers, absence: &Absence, now: Duration) {
    if let Some(peer) = peers.get_mut(absence.content.peer) {
        peer.counters.received.unrecovered += u64::from(absence.counted);
        let state = match absence.counted {
            true => State::Closed,
            false => State::Unwatched,
        };
        peer.record(absence, state, false, now);
    }
}

pub(crate) fn abandon_oldest(recovery: &mut Recovery, now: Duration) {
    if let Some(absence) = recovery.missing.pop() {
        recovery.drops.window_full += u64::from(!absence.overdue || absence.rebuilt.is_some());
        give_up(&mut recovery.peers, &absence, now);
    }
}

fn count_lost(peer: &mut Peer, absence: &mut Absence) {
    if !std::mem::replace(&mut absence.counted, true) {
        peer.counters.received.members += 1;
        peer.counters.received.lost += 1;
    }
}

impl Recovery {
    /// The reorder window has passed without the original.
    pub(crate) fn overdue(
        &mut self,
        at: Position,
        now: Duration,
        emit: &mut impl FnMut(Rebuilt) -> Offer,
    ) {
        let absence = self.missing.get(at);
        if absence.rebuilt.is_some() {
            self.inject(at, now, emit);
        } else if let Some(peer) = self.peers.get_mut(absence.content.peer) {
            if absence.doubtful {
                peer.record(absence, State::Unwatched, false, now);
            } else {
                count_lost(peer, absence);
                peer.record(absence, State::Lost, false, now);
            }
        }
    }

    pub(crate) fn inject(
        &mut self,
        at: Position,
        now: Duration,
        emit: &mut impl FnMut(Rebuilt) -> Offer,
    ) {
        let Some(mut absence) = self.missing.close(at) else {
            return;
        };
        let fate = self.offer(&absence, now, emit);
        let Some(peer) = self.peers.get_mut(absence.content.peer) else {
            return;
        };
        let copy = self.window.held_by(absence.content, absence.place.tag());
        if let Some(copy) = copy {
            self.window.set_offered(copy, fate);
        }
        if peer.tells_order {
            let presence = if fate == Offer::Taken { Presence::Came } else { Presence::Gone };
            self.named.push(absence.named(presence, copy.map(|at| self.window.get(at).protocol)));
        }
        if matches!(fate, Offer::Vetoed | Offer::Filtered) && !absence.counted {
            peer.counters.received.excused += 1;
            return peer.record(&absence, State::Excused, true, now);
        }
        count_lost(peer, &mut absence);
        let received = &mut peer.counters.received;
        match (fate, absence.rebuilt) {
            (Offer::Taken, Some(rebuild)) => {
                received.count_recovery(rebuild.late, now.saturating_sub(absence.expected));
                peer.order.lost(now);
            }
            _ => received.unrecovered += 1,
        }
        peer.record(&absence, State::Closed, true, now);
    }

    fn offer(
        &mut self,
        absence: &Absence,
        now: Duration,
        emit: &mut impl FnMut(Rebuilt) -> Offer,
    ) -> Offer {
        let Absence { content, place, .. } = *absence;
        let (Some(_), Some(rebuild)) = (self.peers.get(content.peer), absence.rebuilt) else {
            return Offer::Withheld;
        };
        let Some(copy) = self.window.held_by(content, place.tag()) else {
            self.drops.window_full += 1;
            return Offer::Withheld;
        };
        let marks = self.window.release(copy, place.tag(), absence.marks);
        if let Some(cap) = &mut self.cap {
            cap.earn(now);
        }
        let age = now.saturating_sub(absence.due);
        let (count, offer) = if self.window.is_ambiguous(content) {
            (&mut self.drops.ambiguous, Offer::Withheld)
        } else if self.config.stale_after.is_some_and(|limit| age > limit) {
            (&mut self.drops.stale, Offer::Withheld)
        } else if self.cap.as_ref().is_some_and(|cap| !cap.covers(1)) {
            (&mut self.drops.injection_cap, Offer::Withheld)
        } else {
            let bytes = &mut self.buffer[..content.identifier.length.into()];
            bytes.copy_from_slice(self.window.bytes(copy));
            let rebuilt = Rebuilt {
                peer: content.peer,
                identifier: content.identifier,
                packet: marks.restore(bytes),
                rebuilt_at: rebuild.at,
            };
            let offer = emit(rebuilt);
            if let (Offer::Taken, Some(cap)) = (offer, &mut self.cap) {
                cap.spend(1);
            }
            match offer {
                Offer::Taken | Offer::Withheld => return offer,
                Offer::Vetoed => (&mut self.drops.vetoed, offer),
                Offer::Filtered => (&mut self.drops.filtered, offer),
            }
        };
        *count += 1;
        offer
    }
}
