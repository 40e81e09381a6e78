//! What the decoder knows of each peer.

use std::time::Duration;

use super::counters::Tally;
use super::history::{Allowance, History, State};
use super::missing::Absence;
use super::order::Order;
use super::window::Seen;
use crate::repair::Header;

/// Each size class has one, old and new epochs overlap, and a damaged header can open a context by mistake.
const MAX_CONTEXTS: usize = 12;
/// A context with fewer validated repairs is the first to make way.
const ESTABLISHED: u64 = 8;

/// Names a peer to the decoder that issued it. It is never issued again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct PeerId(pub(super) u32);

#[derive(Default)]
pub(super) struct Peer {
    /// Originals that came up to this moment may not be in the window.
    pub(super) blind_until: Duration,
    pub(super) order: Order,
    pub(super) tally: Tally,
    pub(super) histories: Vec<History>,
    pub(super) tells_order: bool,
    contexts_opened: u64,
}

impl Peer {
    pub(super) fn blind(&mut self, until: Duration) {
        self.blind_until = self.blind_until.max(until);
    }

    pub(super) fn find(&self, header: &Header) -> Option<usize> {
        (0..self.histories.len())
            .filter(|&at| self.histories[at].accepts(header))
            .max_by_key(|&at| self.histories[at].repairs)
    }

    pub(super) fn open(
        &mut self,
        header: &Header,
        allowance: &mut Allowance,
        now: Duration,
    ) -> usize {
        if self.histories.len() == MAX_CONTEXTS {
            let worth = |history: &History| (history.repairs >= ESTABLISHED, history.used);
            let least = (0..MAX_CONTEXTS).min_by_key(|&at| worth(&self.histories[at]));
            let mut old = self.histories.remove(least.unwrap_or(0));
            old.rest(allowance, &mut self.tally, now);
        }
        self.contexts_opened += 1;
        self.histories
            .push(History::new(self.contexts_opened, header));
        self.histories.len() - 1
    }

    pub(super) fn history(&self, context: u64) -> Option<&History> {
        self.histories.iter().find(|each| each.context == context)
    }

    /// Records a missing member's new state. Unless its bytes have been seen, it leaves alone a
    /// fate that names another packet.
    pub(super) fn record(&mut self, absence: &Absence, state: State, seen: bool, now: Duration) {
        let (place, identifier) = (absence.place, absence.content.identifier);
        let mut histories = self.histories.iter_mut();
        if let Some(history) = histories.find(|each| each.context == place.context)
            && let Some(fate) = history.fate(place.sequence)
            && (seen || fate.identifier == identifier)
        {
            history.set(place.sequence, identifier, state);
            history.settle(&mut self.tally, now);
        }
    }
}

/// A removed peer's packets and repairs stay in memory until they are pushed out, unused.
#[derive(Default)]
pub(super) struct Peers(Vec<Option<Box<Peer>>>);

impl Peers {
    pub(super) fn add(&mut self) -> (PeerId, &mut Peer) {
        let at = self.0.len();
        self.0.push(None);
        (PeerId(at as u32), self.0[at].get_or_insert_default())
    }

    pub(super) fn remove(&mut self, id: PeerId) -> Option<Box<Peer>> {
        self.0.get_mut(id.0 as usize)?.take()
    }

    pub(super) fn get(&self, id: PeerId) -> Option<&Peer> {
        self.0.get(id.0 as usize)?.as_deref()
    }

    pub(super) fn get_mut(&mut self, id: PeerId) -> Option<&mut Peer> {
        self.0.get_mut(id.0 as usize)?.as_deref_mut()
    }

    pub(super) fn evicted(&mut self, seen: &Seen) {
        if let Some(peer) = self.get_mut(seen.content.peer) {
            peer.blind(seen.at);
        }
    }

    pub(super) fn iter_mut(&mut self) -> impl Iterator<Item = &mut Peer> {
        self.0.iter_mut().filter_map(|peer| peer.as_deref_mut())
    }
}
