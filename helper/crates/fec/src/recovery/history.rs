//! The fate of each recent member of one context: a peer's channel in one epoch.
//!
//! A member is injected once at most, and never if it is too old to be remembered. So duplicated
//! and replayed repairs do nothing.

use std::collections::VecDeque;
use std::time::Duration;

use maelstrom_wire::Identifier;

use super::counters::{Counters, Received};
use super::member::{MAX_LAYERS, MAX_REACH, Origin, Place, Sequence};

/// Every context remembers this many members, outside the shared budget.
const MIN_MEMBERS: usize = 1024;
/// While memory is plentiful it remembers this many, or more for a code with a long reach.
const AMPLE_MEMBERS: usize = 8192;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum State {
    /// No recipe has named it.
    #[default]
    Unknown,
    /// Absent, with no proof yet that the helper was watching.
    Unwatched,
    /// Absent, within the reorder window.
    Held,
    /// Counted as lost, and still wanted.
    Lost,
    /// Counted as lost, and never to be injected (again).
    Closed,
    /// Absent, but no loss: its TTL ran out, or it is not ours to inject. One whose TTL ran out
    /// still helps to rebuild others.
    Excused,
    Arrived,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Fate {
    pub(crate) identifier: Identifier,
    pub(crate) state: State,
    /// It arrived, and at the time that a repair's age confirms.
    pub(crate) anchor: bool,
    /// It has been [named](super::member::Named) in this state.
    pub(crate) told: bool,
}

/// The memory that all histories share, in members.
pub(crate) struct Allowance {
    total: usize,
    free: usize,
}

impl Allowance {
    pub(crate) fn new(budget: usize) -> Self {
        let total = budget / size_of::<Fate>();
        Self { total, free: total }
    }
}

pub(crate) struct History {
    pub(crate) context: u64,
    /// How many validated repairs it has seen, and when the last one.
    pub(crate) repairs: u64,
    pub(crate) used: Duration,
    /// How much later than its members the last repair came, at least.
    pub(crate) lag: Duration,
    /// The newest member that is known to have been sent.
    pub(crate) progress: Sequence,
    /// With the time when it came.
    pub(crate) last_anchor: Option<(Sequence, Duration)>,
    channel: u16,
    epoch: u16,
    reach: [u32; MAX_LAYERS],
    /// The first member that was heard of.
    first: Sequence,
    /// The fates of the members from `base` on.
    fates: VecDeque<Fate>,
    base: Sequence,
    capacity: usize,
    /// Members in front of `base` have been forgotten, rather than not yet named.
    has_slid: bool,
    /// Members in front of this one have been counted into bursts.
    settled: Sequence,
    /// Lost members directly in front of it.
    run: u64,
    /// So many more must come before a loss starts a new cluster.
    cluster_ends: u8,
}

impl History {
    pub(crate) fn new(context: u64, origin: &Origin) -> Self {
        let first = Sequence::from(origin.sequence);
        // An epoch's first repairs may be lost in the same burst as its first members.
        let base = (first - MIN_MEMBERS as Sequence / 2).max(0);
        Self {
            context,
            repairs: 0,
            used: Duration::ZERO,
            lag: Duration::ZERO,
            progress: base,
            last_anchor: None,
            channel: origin.channel,
            epoch: origin.epoch,
            reach: [0; MAX_LAYERS],
            first,
            fates: VecDeque::with_capacity(MIN_MEMBERS),
            base,
            capacity: MIN_MEMBERS,
            has_slid: false,
            settled: base,
            run: 0,
            cluster_ends: 0,
        }
    }

    /// A repair far ahead starts a context of its own. Were its sequence damaged, following it
    /// would make every true repair look like a replay.
    pub(crate) fn accepts(&self, origin: &Origin) -> bool {
        let margin = Sequence::from(MAX_REACH);
        (self.channel, self.epoch) == (origin.channel, origin.epoch)
            && (self.first - margin..self.end() + margin).contains(&self.unwrap(origin.sequence))
    }

    pub(crate) fn place(&self, sequence: Sequence) -> Place {
        Place { context: self.context, sequence }
    }

    pub(crate) fn unwrap(&self, sequence: u32) -> Sequence {
        self.end() + Sequence::from(sequence.wrapping_sub(self.end() as u32) as i32)
    }

    /// `None` if the member is too old to be remembered.
    pub(crate) fn fate(&self, sequence: Sequence) -> Option<Fate> {
        self.fates.get(self.offset(sequence)?).copied()
    }

    pub(crate) fn fate_mut(&mut self, sequence: Sequence) -> Option<&mut Fate> {
        self.fates.get_mut(self.offset(sequence)?)
    }

    pub(crate) fn set(&mut self, sequence: Sequence, identifier: Identifier, state: State) {
        if let Some(fate) = self.fate_mut(sequence) {
            *fate = Fate { identifier, state, anchor: false, told: false };
        }
    }

    /// Whether the last anchor is in front of this member, and came after that time.
    #[inline]
    pub(crate) fn is_anchored(&self, sequence: Sequence, after: Duration) -> bool {
        self.last_anchor.is_some_and(|(anchor, came_at)| anchor < sequence && came_at > after)
    }

    pub(crate) fn set_anchor(&mut self, sequence: Sequence, came_at: Duration) {
        if let Some(fate) = self.fate_mut(sequence) {
            fate.anchor = true;
            self.last_anchor = Some((sequence, came_at));
        }
    }

    /// Makes room for the members of a validated repair.
    pub(crate) fn admit(
        &mut self,
        origin: &Origin,
        (oldest, newest): (Sequence, Sequence),
        allowance: &mut Allowance,
        counters: &mut Counters,
        now: Duration,
    ) {
        self.repairs += 1;
        self.used = now;
        // Halving forgets a damaged interleave soon, whether it was too large or too small.
        let reach = &mut self.reach[usize::from(origin.layer)];
        *reach = origin.reach.max(*reach / 2);
        self.progress = self.progress.max(newest + Sequence::from(origin.ahead));

        while self.end() <= newest {
            if !self.has_room(allowance) {
                self.forget_oldest(counters, now);
            }
            self.fates.push_back(Fate::default());
        }
        while oldest < self.base && !self.has_slid && self.has_room(allowance) {
            self.fates.push_front(Fate::default());
            self.base -= 1;
        }
    }

    /// Counts bursts, in the sender's order, up to the first member whose fate may yet change.
    pub(crate) fn settle(&mut self, counters: &mut Counters, now: Duration) {
        let unnamed_for_good = self.end() - self.horizon() as Sequence;
        while let Some(fate) = self.fate(self.settled) {
            match fate.state {
                State::Held => return,
                State::Unknown if self.settled >= unnamed_for_good => return,
                _ => self.settle_next(counters, now),
            }
        }
    }

    /// Settles every member and hands back the shared memory, when traffic has stopped.
    pub(crate) fn rest(
        &mut self,
        allowance: &mut Allowance,
        counters: &mut Counters,
        now: Duration,
    ) {
        while self.settled < self.end() {
            self.settle_next(counters, now);
        }
        while self.fates.len() > MIN_MEMBERS {
            self.forget_oldest(counters, now);
        }
        self.fates.shrink_to(MIN_MEMBERS);
        allowance.free += std::mem::replace(&mut self.capacity, MIN_MEMBERS) - MIN_MEMBERS;
    }

    fn settle_next(&mut self, counters: &mut Counters, now: Duration) {
        let state = self.fate(self.settled).unwrap_or_default().state;
        self.cluster_ends = self.cluster_ends.saturating_sub((state == State::Arrived).into());
        match state {
            State::Lost | State::Closed => {
                counters.received.clusters += u64::from(self.cluster_ends == 0);
                self.cluster_ends = Received::CLUSTER_GAP;
                self.run += 1;
                counters.burst(self.run, now);
            }
            // Most likely the burst took all the repairs that named it.
            State::Unknown => {}
            _ if self.run == 0 => {}
            _ => (counters.received).count_finished_burst(std::mem::take(&mut self.run)),
        }
        self.settled += 1;
    }

    fn forget_oldest(&mut self, counters: &mut Counters, now: Duration) {
        if self.settled == self.base {
            self.settle_next(counters, now);
        }
        self.fates.pop_front();
        self.base += 1;
        self.has_slid = true;
    }

    /// Grows if it may. Half of the allowance is kept for codes that cannot do without.
    fn has_room(&mut self, allowance: &mut Allowance) -> bool {
        if self.fates.len() < self.capacity {
            return true;
        }
        let reserve = if self.capacity < self.horizon() {
            0
        } else if self.capacity < AMPLE_MEMBERS.max(4 * self.horizon()) {
            allowance.total / 2
        } else {
            return false;
        };
        let granted = allowance.free >= reserve + self.capacity;
        if granted {
            allowance.free -= self.capacity;
            self.fates.reserve_exact(self.capacity);
            self.capacity *= 2;
        }
        granted
    }

    /// This many members later, every repair that names a member has been sent.
    fn horizon(&self) -> usize {
        // The floor stands in for layers that have not been heard from yet.
        let reach = self.reach.iter().max().map_or(0, |&reach| reach as usize);
        (2 * reach).max(MIN_MEMBERS / 2)
    }

    pub(crate) fn end(&self) -> Sequence {
        self.base + self.fates.len() as Sequence
    }

    fn offset(&self, sequence: Sequence) -> Option<usize> {
        usize::try_from(sequence - self.base).ok()
    }
}
