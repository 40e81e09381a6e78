//! What the decoder knows of each peer.

use std::time::Duration;

use super::counters::Counters;
use super::history::{Allowance, History, State};
use super::member::{Origin, PeerId};
use super::missing::Absence;
use super::order::Order;
use super::window::Seen;

/// Each size class has one, old and new epochs overlap, and a damaged header can open a context by mistake.
const MAX_CONTEXTS: usize = 12;
/// A context with fewer validated repairs is the first to make way.
const ESTABLISHED: u64 = 8;

#[derive(Default)]
pub(crate) struct Peer {
    /// Originals that came up to this moment may not be in the window.
    pub(crate) blind_until: Duration,
    pub(crate) order: Order,
    pub(crate) counters: Counters,
    pub(crate) histories: Vec<History>,
    pub(crate) tells_order: bool,
    /// The packets that have come and that the peer counts as members, as far as 32 bits tell.
    pub(crate) ordinal: u32,
    /// Until then its tallies are not to be trusted.
    pub(crate) uncountable_until: Duration,
    contexts_opened: u64,
}

impl Peer {
    pub(crate) fn blind(&mut self, until: Duration) {
        self.blind_until = self.blind_until.max(until);
    }

    pub(crate) fn find(&self, origin: &Origin) -> Option<usize> {
        (0..self.histories.len())
            .filter(|&at| self.histories[at].accepts(origin))
            .max_by_key(|&at| self.histories[at].repairs)
    }

    pub(crate) fn open(
        &mut self,
        origin: &Origin,
        allowance: &mut Allowance,
        now: Duration,
    ) -> usize {
        if self.histories.len() == MAX_CONTEXTS {
            let worth = |history: &History| (history.repairs >= ESTABLISHED, history.used);
            let least = (0..MAX_CONTEXTS).min_by_key(|&at| worth(&self.histories[at]));
            let mut old = self.histories.remove(least.unwrap_or(0));
            old.rest(allowance, &mut self.counters, now);
        }
        self.contexts_opened += 1;
        self.histories.push(History::new(self.contexts_opened, origin));
        self.histories.len() - 1
    }

    pub(crate) fn history(&self, context: u64) -> Option<&History> {
        self.histories.iter().find(|each| each.context == context)
    }

    /// Records a missing member's new state. Unless its bytes have been seen, it leaves alone a
    /// fate that names another packet.
    pub(crate) fn record(&mut self, absence: &Absence, state: State, seen: bool, now: Duration) {
        let (place, identifier) = (absence.place, absence.content.identifier);
        let mut histories = self.histories.iter_mut();
        if let Some(history) = histories.find(|each| each.context == place.context)
            && let Some(fate) = history.fate(place.sequence)
            && (seen || fate.identifier == identifier)
        {
            history.set(place.sequence, identifier, state);
            history.settle(&mut self.counters, now);
        }
    }
}

/// A removed peer's packets and repairs stay in memory until they are pushed out, unused.
#[derive(Default)]
pub(crate) struct Peers(Vec<Option<Box<Peer>>>);

impl Peers {
    pub(crate) fn add(&mut self) -> (PeerId, &mut Peer) {
        let at = self.0.len();
        self.0.push(None);
        (PeerId(at as u32), self.0[at].get_or_insert_default())
    }

    pub(crate) fn remove(&mut self, id: PeerId) -> Option<Box<Peer>> {
        self.0.get_mut(id.0 as usize)?.take()
    }

    pub(crate) fn get(&self, id: PeerId) -> Option<&Peer> {
        self.0.get(id.0 as usize)?.as_deref()
    }

    #[inline]
    pub(crate) fn get_mut(&mut self, id: PeerId) -> Option<&mut Peer> {
        self.0.get_mut(id.0 as usize)?.as_deref_mut()
    }

    pub(crate) fn evicted(&mut self, seen: &Seen) {
        if let Some(peer) = self.get_mut(seen.content.peer) {
            peer.blind(seen.at);
        }
    }

    pub(crate) fn iter_mut(&mut self) -> impl Iterator<Item = &mut Peer> {
        self.0.iter_mut().filter_map(|peer| peer.as_deref_mut())
    }
}
