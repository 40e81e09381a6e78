//! The short way through a recipe with nothing missing, on a path that keeps order.
//!
//! It comes to what `assess` would, and leaves all else to that.

use std::time::Duration;

use super::history::{Fate, State};
use super::member::{Member, Origin, Presence, Sequence};
use super::state::Recovery;

/// After so many members, a recipe goes the long way for the sake of a new anchor.
const ANCHOR_SPACING: Sequence = 128;

impl Recovery {
    /// Returns true if each member is known to have come or has just come, and settles the latter.
    /// With `all`, each gets its copy.
    #[inline]
    pub(super) fn glance(
        &mut self,
        origin: &Origin,
        history: usize,
        all: bool,
        now: Duration,
    ) -> bool {
        let peer = self.peers.get_mut(origin.peer).expect("it has a history");
        let (history, tells) = (&mut peer.histories[history], peer.tells_order);
        let last = history.unwrap(origin.sequence);
        let sequence = |member: &Member| last - Sequence::from(member.behind);

        let (mut first_new, mut ordinal) = (None, None);
        for (at, member) in self.members.iter_mut().enumerate() {
            match history.fate(sequence(member)) {
                Some(Fate { state: State::Arrived, identifier, told, .. })
                    if identifier == member.content.identifier && (told || !tells) && !all =>
                {
                    continue;
                }
                Some(Fate { state: State::Unknown, .. }) => {}
                None if sequence(member) >= history.end() => {}
                _ => return false,
            }
            member.copy = self.window.newest(member.content);
            let Some(seen) = member.copy.map(|at| self.window.get(at)) else {
                return false;
            };
            // That also keeps two identical members from taking one copy.
            let before = ordinal.replace(seen.ordinal);
            let follows = before.is_none_or(|before| seen.ordinal.wrapping_sub(before) as i32 > 0);
            if !(follows && seen.is_new()) || member.after(origin.hops).1 {
                return false;
            }
            first_new.get_or_insert(at);
        }
        let Some(new) = first_new.map(|at| &self.members[at..]) else {
            return true;
        };
        let span = (sequence(&self.members[0]), sequence(&new[new.len() - 1]));
        let is_due = |(anchor, _)| anchor + ANCHOR_SPACING < span.0;
        if !history.is_anchored(sequence(&new[0]), peer.blind_until + self.config.reorder)
            || (first_new == Some(0) && history.last_anchor.is_some_and(is_due))
            || (self.next_rest.is_none() && self.config.stale_after.is_some())
        {
            return false;
        }

        history.admit(origin, span, &mut self.allowance, &mut peer.counters, now);
        for member in new {
            let place = history.place(sequence(member));
            if let Some((at, fate)) = member.copy.zip(history.fate_mut(place.sequence)) {
                let identifier = member.content.identifier;
                *fate = Fate { identifier, state: State::Arrived, anchor: false, told: tells };
                let seen = self.window.claim(at, place.tag(), member.after(origin.hops).0);
                peer.counters.received.members += 1;
                if tells {
                    self.named.push(member.named(place, Presence::Came, Some(seen.protocol)));
                }
            }
        }
        history.settle(&mut peer.counters, now);
        true
    }
}
