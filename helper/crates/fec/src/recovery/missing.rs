//! Members that a recipe has named and that have not come, in the order they were missed.

use std::collections::VecDeque;
use std::time::Duration;

use maelstrom_wire::Marks;

use super::index::Index;
use super::member::{Content, Named, Place, Presence, Sequence, Tag};
use super::ring::{Position, Ring};

#[derive(Clone, Copy)]
pub(crate) struct Absence {
    pub(crate) content: Content,
    pub(crate) place: Place,
    /// Those it would have come with.
    pub(crate) marks: Marks,
    pub(crate) noticed: Duration,
    /// When a later member came.
    pub(crate) passed_at: Option<Duration>,
    /// The earliest that it can have been due.
    pub(crate) due: Duration,
    /// The same without a margin for reordering.
    pub(crate) expected: Duration,
    pub(crate) rebuilt: Option<Rebuild>,
    /// Its reorder window has passed.
    pub(crate) overdue: bool,
    /// It has been counted as lost.
    pub(crate) counted: bool,
    /// Its recipe entry may be damaged, so it counts only once it is rebuilt.
    pub(crate) doubtful: bool,
}

impl Absence {
    pub(crate) fn named(&self, presence: Presence, protocol: Option<u8>) -> Named {
        let (Content { peer, identifier }, Place { context, sequence }) =
            (self.content, self.place);
        Named {
            peer,
            context,
            sequence,
            identifier,
            flow: None,
            protocol,
            presence,
            is_from_recipe: false,
        }
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Rebuild {
    pub(crate) at: Duration,
    /// Members sent after it, by then.
    pub(crate) late: u32,
}

/// An absence is open until it is closed, and keeps its room until it is the oldest.
pub(crate) struct Missing {
    ring: Ring<Absence>,
    by_content: Index,
    by_member: Index,
    /// How many of the oldest are closed, or have passed their reorder window.
    overdue: usize,
    /// Those rebuilt after that.
    ready: VecDeque<Position>,
}

impl Missing {
    pub(crate) fn new(budget: usize) -> Self {
        let each = size_of::<Absence>() + 2 * Index::BYTES_PER_ITEM + size_of::<Position>();
        let capacity = budget / each;
        Self {
            ring: Ring::new(capacity),
            by_content: Index::new(capacity),
            by_member: Index::new(capacity),
            overdue: 0,
            ready: VecDeque::with_capacity(capacity),
        }
    }

    pub(crate) fn room(&self) -> usize {
        self.ring.room()
    }

    pub(crate) fn insert(&mut self, absence: Absence) -> Position {
        let at = self.ring.push(absence);
        let member = absence.content.member_key(absence.place.tag());
        self.by_content.insert(absence.content.key(), at);
        self.by_member.insert(member, at);
        at
    }

    pub(crate) fn get(&mut self, at: Position) -> &mut Absence {
        &mut self.ring[at]
    }

    /// The absence, if it was still open.
    pub(crate) fn close(&mut self, at: Position) -> Option<Absence> {
        self.by_member.remove(at);
        let absence = self.by_content.remove(at).then(|| self.ring[at]);
        self.skip_closed();
        absence
    }

    fn skip_closed(&mut self) {
        while (self.ring.nth(self.overdue)).is_some_and(|at| !self.by_content.contains(at)) {
            self.overdue += 1;
        }
    }

    /// The member at `place` has come behind its repair, and may have passed the first that is held.
    pub(crate) fn passed_by(&mut self, place: Place, now: Duration) {
        if let Some(at) = self.ring.nth(self.overdue) {
            let held = &mut self.ring[at];
            if held.place.context == place.context && held.place.sequence < place.sequence {
                held.passed_at.get_or_insert(now);
            }
        }
    }

    pub(crate) fn find(&self, content: Content, tag: Tag) -> Option<Position> {
        self.by_member
            .newest_first(content.member_key(tag))
            .find(|&at| self.ring[at].content == content && self.ring[at].place.tag().is(tag))
    }

    /// Of several missing twins, the one whose reorder window ends first.
    pub(crate) fn oldest_with(&self, content: Content) -> Option<Position> {
        self.by_content.oldest_first(content.key()).find(|&at| self.ring[at].content == content)
    }

    /// `progress` is the newest member that its context is known to have sent.
    pub(crate) fn set_rebuilt(&mut self, at: Position, progress: Sequence, now: Duration) {
        let absence = &mut self.ring[at];
        if absence.rebuilt.is_none() {
            let late = (progress - absence.place.sequence).try_into().unwrap_or(0);
            absence.rebuilt = Some(Rebuild { at: now, late });
            if absence.overdue {
                self.ready.push_back(at);
            }
        }
    }

    /// When the first of those that are ready for injection was rebuilt.
    pub(crate) fn ready_since(&self) -> Option<Duration> {
        Some(self.ring[*self.ready.front()?].rebuilt?.at)
    }

    pub(crate) fn take_ready(&mut self) -> Option<Position> {
        self.ready.pop_front()
    }

    /// The first whose reorder window is still open. Those behind it wait their turn.
    pub(crate) fn first_held(&self) -> Option<&Absence> {
        Some(&self.ring[self.ring.nth(self.overdue)?])
    }

    /// Ends the reorder window of that absence, and returns it.
    pub(crate) fn end_hold(&mut self) -> Option<Position> {
        let at = self.ring.nth(self.overdue)?;
        self.overdue += 1;
        self.ring[at].overdue = true;
        self.skip_closed();
        Some(at)
    }

    /// When the oldest absence was noticed.
    pub(crate) fn oldest_since(&self) -> Option<Duration> {
        Some(self.ring[self.ring.nth(0)?].noticed)
    }

    /// Frees the room of the oldest absence, and returns it if it was still open.
    pub(crate) fn pop(&mut self) -> Option<Absence> {
        let at = self.ring.pop();
        self.overdue = self.overdue.saturating_sub(1);
        if self.ring[at].rebuilt.is_some() {
            self.ready.retain(|&ready| ready != at);
        }
        self.close(at)
    }
}
