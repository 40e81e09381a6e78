//! The recent packets of all peers, in canonical form, and which member each one stands for.
//!
//! Identical packets are twins. Each copy is claimed by one member, so their losses can be counted.
//! An identifier that matches two different packets is not used at all.

use std::time::Duration;

use maelstrom_wire::{Identifier, Marks, Packet};

use super::chains::{Chains, Slot};
use super::counters::Offer;
use super::index::Index;
use super::member::{Content, Tag};
use super::ring::{Position, Store};
use crate::vector::dispatch::identify_keeping;
use crate::vector::lines::LINE;

/// The budget holds one packet per this many bytes, however short the packets are.
const BUDGET_PER_PACKET: usize = 640;
/// How many identical packets are searched for the marks of a lost one.
const TWIN_SEARCH: usize = 256;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Owner {
    Nobody,
    /// Matched by a member that the helper may have missed, so it may belong to a later twin.
    Borrowed(Tag),
    /// The member got through, and should have come with these marks.
    Claimed(Tag, Marks),
    /// Rebuilt for the member, and not injected.
    Rebuilt(Tag),
}

impl Owner {
    /// The member that holds the copy for good.
    fn holder(self) -> Option<Tag> {
        match self {
            Self::Nobody | Self::Borrowed(_) => None,
            Self::Claimed(tag, _) | Self::Rebuilt(tag) => Some(tag),
        }
    }
}

pub(crate) struct Seen {
    pub(crate) content: Content,
    pub(crate) at: Duration,
    /// Its peer's count of packets, once it had come.
    pub(crate) ordinal: u32,
    pub(crate) owner: Owner,
    /// Its identifier also matched a packet with other bytes.
    pub(crate) ambiguous: bool,
    /// It was rebuilt, and this became of it.
    pub(crate) offered: Option<Offer>,
    /// No packet like it was in the window when it came.
    pub(crate) was_alone: bool,
    /// It has been in the window together with a packet of the same identifier.
    twinned: bool,
    pub(crate) protocol: u8,
    marks: Marks,
}

impl Seen {
    /// Whether no member has matched it, and no other packet is like it.
    pub(crate) fn is_new(&self) -> bool {
        !self.twinned && self.owner == Owner::Nobody
    }

    /// Whether it came over the WAN, and no other member has matched it.
    pub(crate) fn may_be(&self, tag: Tag) -> bool {
        match self.owner {
            Owner::Nobody => true,
            Owner::Borrowed(owner) | Owner::Claimed(owner, _) => owner.is(tag),
            Owner::Rebuilt(_) => false,
        }
    }
}

pub(crate) struct Window {
    store: Store<Seen>,
    by_content: Chains,
    /// The twinned ones, by content and holder. Copies without a holder share the content's own key.
    by_holder: Index,
    unindexed: Option<(Position, Slot)>,
}

impl Window {
    pub(crate) fn new(budget: usize) -> Self {
        let packets = budget / BUDGET_PER_PACKET;
        let indexes = Chains::BYTES_PER_ITEM + Index::BYTES_PER_ITEM;
        let bookkeeping = packets * (Store::<Seen>::BYTES_PER_ITEM + indexes);
        Self {
            store: Store::new(packets, budget - bookkeeping),
            by_content: Chains::new(packets),
            by_holder: Index::new(packets),
            unindexed: None,
        }
    }

    /// Copies a packet in, and identifies it. [`Self::insert`] must follow.
    #[inline]
    pub(crate) fn stage(&mut self, packet: &Packet, mut evicted: impl FnMut(&Seen)) -> Identifier {
        let width = packet.bytes().len().next_multiple_of(LINE);
        while let Some(old) = self.store.evict_for(width) {
            if self.store[old].twinned {
                self.by_holder.remove(old);
            }
            evicted(&self.store[old]);
        }
        // Stores that miss the cache would hold up the lookups behind them.
        self.store.prepare(width);
        identify_keeping(packet, self.store.reserved())
    }

    /// Keeps the packet that was staged. No lookup may come before [`Self::index`], by when its
    /// bucket will be in the cache.
    #[inline(always)]
    pub(crate) fn insert(
        &mut self,
        content: Content,
        packet: &Packet,
        owner: Owner,
        (ordinal, now): (u32, Duration),
    ) {
        debug_assert!(self.unindexed.is_none());
        let slot = self.slot(content);
        self.by_content.prepare(slot);
        let seen = Seen {
            content,
            at: now,
            ordinal,
            owner,
            ambiguous: false,
            offered: None,
            was_alone: true,
            twinned: false,
            protocol: packet.protocol(),
            marks: packet.marks(),
        };
        self.unindexed = Some((self.store.push(seen), slot));
    }

    /// Lets lookups find the last packet. If an earlier one has its content, returns the newest
    /// such, and it.
    #[inline]
    pub(crate) fn index(&mut self) -> Option<[&Seen; 2]> {
        let ((at, slot), held) = (self.unindexed.take()?, self.store.len() - 1);
        let is_twin = |&other: &Position| self.store[other].content == self.store[at].content;
        let twin = self.by_content.newest_first(slot, held).find(is_twin);
        self.by_content.add(slot, held);
        let twin = twin?;
        self.store[at].was_alone = false;
        self.store[at].ambiguous = self.store[twin].ambiguous || self.bytes(twin) != self.bytes(at);
        for each in [twin, at] {
            if !std::mem::replace(&mut self.store[each].twinned, true) {
                self.set_owner(each, self.store[each].owner);
            }
        }
        Some([&self.store[twin], &self.store[at]])
    }

    pub(crate) fn get(&self, at: Position) -> &Seen {
        &self.store[at]
    }

    pub(crate) fn bytes(&self, at: Position) -> &[u8] {
        let lines = self.lines(at);
        &lines[lines.len() - usize::from(self.store[at].content.identifier.length)..]
    }

    /// The same, padded in front to whole lines.
    pub(crate) fn lines(&self, at: Position) -> &[u8] {
        self.store.bytes(at)
    }

    #[inline]
    pub(crate) fn newest(&self, content: Content) -> Option<Position> {
        self.copies(content).next()
    }

    /// Any copy. It needs no search if one is still where it was `last` found.
    pub(crate) fn find_again(&self, content: Content, last: Position) -> Option<Position> {
        let is_there = self.store.get(last).is_some_and(|seen| seen.content == content);
        if is_there { Some(last) } else { self.newest(content) }
    }

    pub(crate) fn is_ambiguous(&self, content: Content) -> bool {
        self.newest(content).is_some_and(|at| self.store[at].ambiguous)
    }

    /// The packet with this content, unless it has twins.
    pub(crate) fn only(&self, content: Content) -> Option<&Seen> {
        let mut copies = self.copies(content);
        let only = &self.store[copies.next()?];
        (!only.twinned || copies.next().is_none()).then_some(only)
    }

    /// The newest copy that this member has claimed, or that was rebuilt for it.
    pub(crate) fn held_by(&self, content: Content, tag: Tag) -> Option<Position> {
        let newest = self.newest(content)?;
        if !self.store[newest].twinned {
            return Some(newest).filter(|&at| self.is(at, content, Some(tag)));
        }
        self.by_holder
            .newest_first(content.member_key(tag))
            .find(|&at| self.is(at, content, Some(tag)))
    }

    /// Members take the oldest free copy. Were they to leave it, it could be evicted unclaimed
    /// while a later twin's member finds none, and a loss would be invented.
    pub(crate) fn oldest_free(&self, content: Content) -> Option<Position> {
        let newest = self.newest(content)?;
        if !self.store[newest].twinned {
            return Some(newest).filter(|&at| self.is(at, content, None));
        }
        self.by_holder.oldest_first(content.key()).find(|&at| self.is(at, content, None))
    }

    /// For one that [is new](Seen::is_new).
    #[inline]
    pub(crate) fn claim(&mut self, at: Position, tag: Tag, marks: Marks) -> &Seen {
        let seen = &mut self.store[at];
        seen.owner = Owner::Claimed(tag, marks);
        seen
    }

    pub(crate) fn set_owner(&mut self, at: Position, owner: Owner) {
        let seen = &mut self.store[at];
        seen.owner = owner;
        match owner.holder() {
            _ if !seen.twinned => {}
            // A free copy keeps its place in the line.
            None if self.by_holder.contains(at) => {}
            None => self.by_holder.insert(seen.content.key(), at),
            Some(tag) => {
                self.by_holder.remove(at);
                self.by_holder.insert(seen.content.member_key(tag), at);
            }
        }
    }

    /// Claims a rebuilt copy for its member, and returns the marks to send it with.
    ///
    /// Twins may differ in their marks, and the member left without a copy need not be the one
    /// that was lost. If another member took a copy with this one's marks, the two trade.
    pub(crate) fn release(&mut self, at: Position, tag: Tag, mut marks: Marks) -> Marks {
        let content = self.store[at].content;
        loop {
            let trade = self.copies(content).take(TWIN_SEARCH).find_map(|twin| {
                let seen = &self.store[twin];
                match seen.owner {
                    Owner::Claimed(other, wanted) if seen.marks == marks && wanted != marks => {
                        Some((twin, other, wanted))
                    }
                    _ => None,
                }
            });
            let Some((twin, other, wanted)) = trade else {
                break;
            };
            self.store[twin].owner = Owner::Claimed(other, marks);
            marks = wanted;
        }
        self.store[at].marks = marks;
        self.store[at].owner = Owner::Claimed(tag, marks);
        marks
    }

    pub(crate) fn set_offered(&mut self, at: Position, offer: Offer) {
        self.store[at].offered = Some(offer);
    }

    #[inline]
    fn slot(&self, content: Content) -> Slot {
        self.by_content.slot(content.key())
    }

    #[inline]
    fn copies(&self, content: Content) -> impl Iterator<Item = Position> {
        debug_assert!(self.unindexed.is_none());
        let candidates = self.by_content.newest_first(self.slot(content), self.store.len());
        candidates.filter(move |&at| self.store[at].content == content)
    }

    fn is(&self, at: Position, content: Content, holder: Option<Tag>) -> bool {
        let seen = &self.store[at];
        seen.content == content
            && match (seen.owner.holder(), holder) {
                (Some(a), Some(b)) => a.is(b),
                (a, b) => a == b,
            }
    }
}
