//! Reads a recipe: which members got through, which are lost, and which cannot be told.
//!
//! A repair changes no state until it is validated: a member matches, or it rebuilds a packet that
//! passes its check. The helper is blind before it starts, up to a ring drop, and up to the arrival
//! of the last packet that left the window. An absent member is loss only if it was due later than
//! that, by the repair's age ([`Timing`]) or by an anchor: an earlier member without a twin, which
//! came at least a reorder window after the blind moment. The age assumes a steady delay.

use std::time::Duration;

use super::counters::{Counters, Drops};
use super::history::{History, State};
use super::member::{Content, Member, Origin, PeerId, Presence, Sequence};
use super::missing::{Absence, Missing};
use super::outcome::abandon_oldest;
use super::ring::Position;
use super::state::{DecoderConfig, Recovery};
use super::window::{Owner, Window};

/// How many members back an anchor is looked for, besides the recipe's own.
const ANCHOR_SEARCH: Sequence = 128;

pub(crate) enum Verdict {
    /// The repair has nothing to give.
    Spent,
    /// Nothing shows yet that it is intact, so it has changed no state.
    Unvalidated,
    /// Some member is worth rebuilding.
    Useful,
}

impl Recovery {
    /// Brings the state up to date with the recipe in `self.members`, and finds their copies.
    /// Doing so again changes nothing. `verified` says that the repair has rebuilt a member. Without
    /// that, a spent repair may leave some copies unfound.
    pub(crate) fn assess(&mut self, origin: &Origin, verified: bool, now: Duration) -> Verdict {
        let Some(peer) = self.peers.get(origin.peer) else {
            return Verdict::Spent;
        };
        let known = peer.find(origin);
        if known.is_some_and(|at| self.glance(origin, at, verified, now)) {
            return Verdict::Spent;
        }
        for member in &mut self.members {
            member.copy = self.window.newest(member.content);
        }
        if !verified && self.members.iter().all(|member| member.copy.is_none()) {
            return Verdict::Unvalidated;
        }

        while self.missing.room() < self.members.len() {
            abandon_oldest(self, now);
        }
        if let Some(idle) = self.config.stale_after {
            self.next_rest.get_or_insert(now + idle);
        }
        let peer = self.peers.get_mut(origin.peer).expect("found above");
        let at = known.unwrap_or_else(|| peer.open(origin, &mut self.allowance, now));
        let history = &mut peer.histories[at];
        let last = history.unwrap(origin.sequence);
        let sequence = |member: &Member| last - Sequence::from(member.behind);
        let span = (sequence(&self.members[0]), sequence(&self.members[self.members.len() - 1]));
        history.admit(origin, span, &mut self.allowance, &mut peer.counters, now);

        for member in &mut self.members {
            member.tag = history.place(sequence(member)).tag();
        }

        let timing = Timing::new(origin, &self.members, &self.window, history, &self.config);
        (peer.order).overtaken(timing.overtaken_by, self.config.jitter, now);
        let is_anchored = history.is_anchored(span.0, peer.blind_until + self.config.reorder);
        let mut review = Review {
            config: &self.config,
            window: &mut self.window,
            missing: &mut self.missing,
            drops: &mut self.drops,
            counters: &mut peer.counters,
            history,
            blind_until: peer.blind_until,
            watched: is_anchored || timing.watch_from > peer.blind_until,
            due: timing.due,
            hops: origin.hops,
            last,
            now,
        };
        let mut useful = false;
        for at in 0..self.members.len() {
            let (earlier, rest) = self.members.split_at_mut(at);
            let (member, later) = rest.split_first_mut().expect("`at` is within them");
            useful |= review.member(member, earlier, later) && member.copy.is_none();
            if at == 0 {
                review.confirm_oldest(member, timing.oldest_by);
            }
        }
        review.history.settle(review.counters, now);
        if peer.tells_order {
            self.named.extend(self.members.iter().filter_map(|member| {
                let (place, copy) = (history.place(sequence(member)), member.copy);
                let fate = history.fate_mut(place.sequence)?;
                let presence = match fate.state {
                    State::Arrived if fate.told => return None,
                    State::Arrived | State::Closed => Presence::Came,
                    State::Held | State::Lost => Presence::Missing,
                    State::Unknown | State::Unwatched | State::Excused => Presence::Gone,
                };
                fate.told = true;
                Some(member.named(place, presence, copy.map(|at| self.window.get(at).protocol)))
            }));
        }
        match useful {
            true => Verdict::Useful,
            false => Verdict::Spent,
        }
    }
}

/// What a repair's age says about all of its members. Zero stands for "cannot tell".
struct Timing {
    /// No member can have come before this, even allowing for error.
    watch_from: Duration,
    /// When the oldest was due, at the earliest and at the latest.
    due: Duration,
    oldest_by: Duration,
    /// The most that a member came after a later one.
    overtaken_by: Duration,
}

impl Timing {
    fn new(
        origin: &Origin,
        members: &[Member],
        window: &Window,
        history: &mut History,
        config: &DecoderConfig,
    ) -> Self {
        // The wire format allows an error of 5% and 2 ms.
        let age_ms = u64::from(origin.age_ms);
        let least_age = Duration::from_micros((age_ms * 952).saturating_sub(2000));
        let age = match origin.age_ms {
            u16::MAX => Duration::MAX,
            _ => Duration::from_micros(age_ms * 1053 + 2000),
        };
        let opened = origin.at.saturating_sub(age);
        // Repairs yield to originals and may have queued, which their age does not show. The
        // arrival of a member does, as no other can be more than the age older.
        let matched = members.iter().filter_map(|member| {
            let seen = window.get(member.copy?);
            seen.may_be(member.tag).then_some(seen)
        });
        let (mut newest, mut overtaken_by) = (None, Duration::ZERO);
        // One that has an owner has been looked at before, or was rebuilt.
        let mut newest_unowned = Duration::ZERO;
        for seen in matched {
            newest = newest.max(Some(seen.at));
            if seen.owner == Owner::Nobody {
                overtaken_by = overtaken_by.max(newest_unowned.saturating_sub(seen.at));
                newest_unowned = newest_unowned.max(seen.at);
            }
        }
        let (reference, due) = match newest {
            Some(newest) => {
                history.lag = opened.saturating_sub(newest);
                (newest.min(origin.at), newest.min(opened))
            }
            None => (origin.at.saturating_sub(history.lag), opened),
        };
        let margin = age.saturating_add(config.reorder + config.slack);
        Self {
            watch_from: reference.saturating_sub(margin),
            due,
            oldest_by: origin.at.saturating_sub(least_age),
            overtaken_by,
        }
    }
}

/// One pass over a validated recipe, from its oldest member on.
struct Review<'a> {
    config: &'a DecoderConfig,
    window: &'a mut Window,
    missing: &'a mut Missing,
    drops: &'a mut Drops,
    counters: &'a mut Counters,
    history: &'a mut History,
    blind_until: Duration,
    /// The helper provably saw whatever came of this member, and so of all later ones.
    watched: bool,
    due: Duration,
    hops: u8,
    /// The repair's sequence.
    last: Sequence,
    now: Duration,
}

impl Review<'_> {
    /// Decides a member's fate, and says whether it would be of use to rebuild it.
    fn member(&mut self, member: &mut Member, earlier: &[Member], later: &[Member]) -> bool {
        let Member { content, tag, .. } = *member;
        let sequence = self.sequence(member);
        let Some(fate) = self.history.fate(sequence) else {
            return false;
        };
        // Two recipes disagree on this member, so one of them is damaged.
        let disputed = fate.state != State::Unknown && fate.identifier != content.identifier;
        let state = if disputed { State::Unknown } else { fate.state };
        if matches!(state, State::Arrived | State::Closed) {
            return false;
        }
        let own = self.window.held_by(content, tag);
        let new_state = if self.missing.find(content, tag).is_some() {
            member.copy = own;
            // If it is new to this context, another is already seeing to it.
            (state == State::Unknown).then_some(State::Excused)
        } else if state == State::Excused {
            None
        } else if own.is_some_and(|at| matches!(self.window.get(at).owner, Owner::Claimed(..))) {
            Some(State::Arrived)
        } else {
            Some(self.judge(member, earlier, later, own, state, disputed))
        };

        if disputed && new_state == Some(State::Arrived) {
            let wrong = Content { identifier: fate.identifier, ..content };
            if let Some(at) = self.missing.find(wrong, tag) {
                self.missing.get(at).doubtful = true;
            }
        }
        if let Some(state) = new_state.filter(|&state| !disputed || state == State::Arrived) {
            self.history.set(sequence, content.identifier, state);
        }
        true
    }

    /// Finds an unaccounted member a copy of its own, or else decides what its absence means.
    fn judge(
        &mut self,
        member: &mut Member,
        earlier: &[Member],
        later: &[Member],
        rebuilt: Option<Position>,
        state: State,
        disputed: bool,
    ) -> State {
        let Member { content, tag, .. } = *member;
        let (marks, expired) = member.after(self.hops);
        self.watched = self.watched || self.not_before(member, earlier, true) > self.blind_until;
        let expected = self.watched && !expired;

        if let Some(at) = self.window.oldest_free(content) {
            let owner = self.window.get(at).owner;
            let counted = matches!(owner, Owner::Borrowed(by) if by.is(tag));
            if expected || counted || (owner == Owner::Nobody && !expired) {
                let owner = match expected {
                    true => Owner::Claimed(tag, marks),
                    false => Owner::Borrowed(tag),
                };
                self.window.set_owner(at, owner);
                self.counters.received.members += u64::from(!counted);
                return State::Arrived;
            }
        }
        if !expected {
            let news = u64::from(state == State::Unknown && member.copy.is_none());
            let (count, state) = match expired {
                true => (&mut self.drops.ttl_expired, State::Excused),
                false => (&mut self.drops.unwatched, State::Unwatched),
            };
            *count += news;
            self.counters.received.excused += news * u64::from(expired);
            return state;
        }

        let not_before = self.not_before(member, earlier, false);
        let expected = self.due.max(not_before + self.config.reorder);
        // The age is the sender's, and misleads where the path has stretched a burst.
        let passed_at = match not_before {
            Duration::ZERO => self.passed_at(later, expected),
            _ => self.passed_at(later, not_before + self.config.reorder),
        };
        let at = self.missing.insert(Absence {
            content,
            place: self.history.place(self.sequence(member)),
            marks,
            noticed: self.now,
            passed_at,
            due: self.due.max(not_before),
            expected,
            rebuilt: None,
            overdue: false,
            counted: false,
            doubtful: disputed,
        });
        member.copy = rebuilt;
        if rebuilt.is_some() {
            self.missing.set_rebuilt(at, self.history.progress, self.now);
        }
        State::Held
    }

    /// When the next of the `later` members came. One that came before the absent member was
    /// `expected` may be an older twin.
    fn passed_at(&self, later: &[Member], expected: Duration) -> Option<Duration> {
        let next = later.iter().find(|each| each.copy.is_some())?;
        let seen = self.window.only(next.content)?;
        (seen.may_be(next.tag) && seen.at >= expected).then_some(seen.at)
    }

    /// A member that the helper missed may have matched a later twin. The oldest in a recipe has
    /// not, if its packet came as long ago as the age says. That makes it an anchor in time.
    fn confirm_oldest(&mut self, oldest: &Member, latest: Duration) {
        let sequence = self.sequence(oldest);
        let arrival = self.arrival(oldest.content.peer, sequence, false);
        if let Some(at) = arrival.filter(|&at| at <= latest) {
            self.history.set_anchor(sequence, at);
        }
    }

    /// The earliest that a member can have come, going by one sent before it; or zero.
    fn not_before(&self, member: &Member, earlier: &[Member], anchored: bool) -> Duration {
        let sequence = self.sequence(member);
        let neighbours = (sequence - ANCHOR_SEARCH..sequence).rev();
        let same_bin = earlier.iter().rev().map(|each| self.sequence(each));
        let arrival = neighbours
            .chain(same_bin)
            .find_map(|before| self.arrival(member.content.peer, before, anchored));
        arrival.unwrap_or_default().saturating_sub(self.config.reorder)
    }

    /// When a member came, if it is in the window and has no twins there.
    fn arrival(&self, peer: PeerId, sequence: Sequence, anchor: bool) -> Option<Duration> {
        let fate = self.history.fate(sequence)?;
        let usable = fate.state == State::Arrived && (fate.anchor || !anchor);
        let identifier = usable.then_some(fate.identifier)?;
        let seen = self.window.only(Content { peer, identifier })?;
        seen.may_be(self.history.place(sequence).tag()).then_some(seen.at)
    }

    fn sequence(&self, member: &Member) -> Sequence {
        self.last - Sequence::from(member.behind)
    }
}
