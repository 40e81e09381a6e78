//! The fate of each recent member of one context: a peer's channel in one epoch.

use std::collections::VecDeque;
use std::time::Duration;

use super::counters::Tally;
use super::window::Tag;
use crate::code::{MAX_LAYERS, MAX_REACH};
use crate::identifier::Identifier;
use crate::repair::Header;

/// Every context remembers this many members, outside the shared budget.
const MIN_MEMBERS: usize = 1024;
/// While memory is plentiful it remembers this many, or more for a code with a long reach.
const AMPLE_MEMBERS: usize = 8192;

/// A member's number in its context, with the wraps of the wire's 32 bits undone.
pub(super) type Sequence = i64;

#[derive(Clone, Copy)]
pub(super) struct Place {
    pub(super) context: u64,
    pub(super) sequence: Sequence,
}

impl Place {
    pub(super) fn tag(self) -> Tag {
        Tag {
            context: self.context as u16,
            sequence: self.sequence as u32,
        }
    }
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum State {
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
    /// Absent, but no loss: its TTL ran out, or it is not ours to inject.
    Excused,
    Arrived,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Fate {
    pub(super) identifier: Identifier,
    pub(super) state: State,
    /// It arrived, and at the time that a repair's age confirms.
    pub(super) witness: bool,
}

/// The memory that all histories share, in members.
pub(super) struct Allowance {
    total: usize,
    free: usize,
}

impl Allowance {
    pub(super) fn new(budget: usize) -> Self {
        let total = budget / size_of::<Fate>();
        Self { total, free: total }
    }
}

pub(super) struct History {
    pub(super) context: u64,
    /// How many validated repairs it has seen, and when the last one.
    pub(super) repairs: u64,
    pub(super) used: Duration,
    /// How much later than its members the last repair came, at least.
    pub(super) lag: Duration,
    /// The newest member that is known to have been sent.
    pub(super) progress: Sequence,
    channel: u16,
    epoch: u16,
    reach: [u32; MAX_LAYERS],
    /// The first member that was heard of.
    origin: Sequence,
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
}

impl History {
    pub(super) fn new(context: u64, header: &Header) -> Self {
        let origin = Sequence::from(header.sequence);
        // An epoch's first repairs may be lost in the same burst as its first members.
        let base = (origin - MIN_MEMBERS as Sequence / 2).max(0);
        Self {
            context,
            repairs: 0,
            used: Duration::ZERO,
            lag: Duration::ZERO,
            progress: base,
            channel: header.channel,
            epoch: header.epoch,
            reach: [0; MAX_LAYERS],
            origin,
            fates: VecDeque::with_capacity(MIN_MEMBERS),
            base,
            capacity: MIN_MEMBERS,
            has_slid: false,
            settled: base,
            run: 0,
        }
    }

    /// A repair far ahead starts a context of its own. Were its sequence damaged, following it
    /// would make every true repair look like a replay.
    pub(super) fn accepts(&self, header: &Header) -> bool {
        let margin = Sequence::from(MAX_REACH);
        (self.channel, self.epoch) == (header.channel, header.epoch)
            && (self.origin - margin..self.end() + margin).contains(&self.unwrap(header.sequence))
    }

    pub(super) fn place(&self, sequence: Sequence) -> Place {
        Place {
            context: self.context,
            sequence,
        }
    }

    pub(super) fn unwrap(&self, sequence: u32) -> Sequence {
        self.end() + Sequence::from(sequence.wrapping_sub(self.end() as u32) as i32)
    }

    /// `None` if the member is too old to be remembered.
    pub(super) fn fate(&self, sequence: Sequence) -> Option<Fate> {
        self.fates.get(self.offset(sequence)?).copied()
    }

    pub(super) fn set(&mut self, sequence: Sequence, identifier: Identifier, state: State) {
        if let Some(fate) = self.offset(sequence).and_then(|at| self.fates.get_mut(at)) {
            *fate = Fate {
                identifier,
                state,
                witness: false,
            };
        }
    }

    pub(super) fn set_witness(&mut self, sequence: Sequence) {
        if let Some(fate) = self.offset(sequence).and_then(|at| self.fates.get_mut(at)) {
            fate.witness = true;
        }
    }

    /// Makes room for the members of a validated repair.
    pub(super) fn admit(
        &mut self,
        header: &Header,
        (oldest, newest): (Sequence, Sequence),
        allowance: &mut Allowance,
        tally: &mut Tally,
        now: Duration,
    ) {
        self.repairs += 1;
        self.used = now;
        // Halving forgets a damaged interleave soon, whether it was too large or too small.
        let reach = &mut self.reach[usize::from(header.layer)];
        *reach = header.reach().max(*reach / 2);
        let waited = header.delayed && !header.flushed;
        let delay = if waited { header.interleave } else { 0 };
        self.progress = self.progress.max(newest + Sequence::from(delay));

        while self.end() <= newest {
            if !self.has_room(allowance) {
                self.forget_oldest(tally, now);
            }
            self.fates.push_back(Fate::default());
        }
        while oldest < self.base && !self.has_slid && self.has_room(allowance) {
            self.fates.push_front(Fate::default());
            self.base -= 1;
        }
    }

    /// Counts bursts, in the sender's order, up to the first member whose fate may yet change.
    pub(super) fn settle(&mut self, tally: &mut Tally, now: Duration) {
        let unnamed_for_good = self.end() - self.horizon() as Sequence;
        while let Some(fate) = self.fate(self.settled) {
            match fate.state {
                State::Held => return,
                State::Unknown if self.settled >= unnamed_for_good => return,
                _ => self.settle_next(tally, now),
            }
        }
    }

    /// Settles every member and hands back the shared memory, when traffic has stopped.
    pub(super) fn rest(&mut self, allowance: &mut Allowance, tally: &mut Tally, now: Duration) {
        while self.settled < self.end() {
            self.settle_next(tally, now);
        }
        while self.fates.len() > MIN_MEMBERS {
            self.forget_oldest(tally, now);
        }
        self.fates.shrink_to(MIN_MEMBERS);
        allowance.free += std::mem::replace(&mut self.capacity, MIN_MEMBERS) - MIN_MEMBERS;
    }

    fn settle_next(&mut self, tally: &mut Tally, now: Duration) {
        match self.fate(self.settled).unwrap_or_default().state {
            State::Lost | State::Closed => {
                self.run += 1;
                tally.burst(self.run, now);
            }
            // Most likely the burst took all the repairs that named it.
            State::Unknown => {}
            _ if self.run == 0 => {}
            _ => (tally.received).count_finished_burst(std::mem::take(&mut self.run)),
        }
        self.settled += 1;
    }

    fn forget_oldest(&mut self, tally: &mut Tally, now: Duration) {
        if self.settled == self.base {
            self.settle_next(tally, now);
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

    fn end(&self) -> Sequence {
        self.base + self.fates.len() as Sequence
    }

    fn offset(&self, sequence: Sequence) -> Option<usize> {
        usize::try_from(sequence - self.base).ok()
    }
}
