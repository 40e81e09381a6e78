//! The members of one context, in the sender's order.
//!
//! They are taken from the front as long as it is known whose they are. Each then leaves, or waits
//! behind a missing member of its own flow. One whose flow is not known holds up all behind it.

use std::collections::VecDeque;

use foldhash::HashMap;
use maelstrom_wire::FlowTag;

use super::frames::{Exit, Frames, Number};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Member {
    Unnamed,
    Awaited(Option<FlowTag>),
    Here(Number, FlowTag),
    /// It has left, or nothing will come of it.
    Done,
}

pub(super) struct Line {
    pub(super) context: u64,
    /// The numbers of `members[0]`, and of the first that has not been taken.
    first: i64,
    taken: i64,
    members: VecDeque<Member>,
    waiting: HashMap<FlowTag, VecDeque<i64>>,
}

impl Line {
    pub(super) fn new(context: u64, first: i64) -> Self {
        Self { context, first, taken: first, members: VecDeque::new(), waiting: HashMap::default() }
    }

    pub(super) fn end(&self) -> i64 {
        self.first + self.members.len() as i64
    }

    /// Whether this flow's next member would wait, for a lost member or a lost recipe.
    pub(super) fn holds_up(&self, flow: FlowTag) -> bool {
        self.taken < self.end() || self.waiting.contains_key(&flow)
    }

    pub(super) fn extend_to(&mut self, sequence: i64) {
        let len = usize::try_from(sequence + 1 - self.first).unwrap_or(0);
        self.members.resize(len.max(self.members.len()), Member::Unnamed);
    }

    pub(super) fn get(&self, sequence: i64) -> Option<Member> {
        self.members.get(usize::try_from(sequence - self.first).ok()?).copied()
    }

    /// Sends what that sets free.
    pub(super) fn set(&mut self, sequence: i64, new: Member, frames: &mut Frames, exit: &mut Exit) {
        let old = std::mem::replace(&mut self.members[(sequence - self.first) as usize], new);
        if let Member::Awaited(Some(flow)) = old
            && sequence < self.taken
        {
            self.release(flow, i64::MIN, frames, exit);
        }
        self.take(i64::MIN, frames, exit);
    }

    /// Takes members, and gives up those up to `forced` that would hold up all others.
    pub(super) fn take(&mut self, forced: i64, frames: &mut Frames, exit: &mut Exit) {
        while let Some(member) = self.members.get_mut((self.taken - self.first) as usize) {
            match *member {
                Member::Unnamed | Member::Awaited(None) if self.taken > forced => break,
                Member::Here(number, flow) if !self.waiting.contains_key(&flow) => {
                    frames.send(number, exit);
                    *member = Member::Done;
                }
                Member::Here(_, flow) | Member::Awaited(Some(flow)) => {
                    self.waiting.entry(flow).or_default().push_back(self.taken)
                }
                _ => *member = Member::Done,
            }
            self.taken += 1;
        }
        while self.first < self.taken && self.members[0] == Member::Done {
            self.members.pop_front();
            self.first += 1;
        }
    }

    /// Sends what waits of a flow, up to its first missing member behind `forced`.
    fn release(&mut self, flow: FlowTag, forced: i64, frames: &mut Frames, exit: &mut Exit) {
        let Some(queue) = self.waiting.get_mut(&flow) else { return };
        while let Some(&sequence) = queue.front() {
            let at = usize::try_from(sequence - self.first).ok();
            if let Some(member) = at.map(|at| &mut self.members[at]) {
                match *member {
                    Member::Awaited(_) if sequence > forced => return,
                    Member::Here(number, _) => frames.send(number, exit),
                    _ => {}
                }
                *member = Member::Done;
            }
            queue.pop_front();
        }
        self.waiting.remove(&flow);
    }

    /// Sends all of a flow that is here up to this member. The other flows wait on.
    pub(super) fn pass(&mut self, flow: FlowTag, last: i64, frames: &mut Frames, exit: &mut Exit) {
        self.release(flow, last, frames, exit);
        for sequence in self.taken..=last {
            if let Some(Member::Here(number, _)) = self.get(sequence).filter(|it| it.is_of(flow)) {
                frames.send(number, exit);
                self.members[(sequence - self.first) as usize] = Member::Done;
            }
        }
    }

    /// Stops waiting for anything up to this member.
    pub(super) fn give_up(&mut self, last: i64, frames: &mut Frames, exit: &mut Exit) {
        if last >= self.first {
            self.take(last, frames, exit);
            let is_due = |(_, queue): &(_, &VecDeque<i64>)| queue[0] <= last;
            for flow in
                self.waiting.iter().filter(is_due).map(|(&flow, _)| flow).collect::<Vec<_>>()
            {
                self.release(flow, last, frames, exit);
            }
            self.take(i64::MIN, frames, exit);
        }
    }
}

impl Member {
    fn is_of(&self, flow: FlowTag) -> bool {
        matches!(*self, Self::Here(_, own) if own == flow)
    }
}
