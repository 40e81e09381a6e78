//! Holds one peer's packets until recipes show that none in front is missing.
//!
//! The oldest held frame decides. Once a recipe has given its place, it leaves behind all earlier
//! members of its line, as soon as each of those has come or been rebuilt. At its deadline it
//! leaves in any case, behind those that have.

use std::collections::VecDeque;
use std::time::Duration;

use foldhash::HashMap;
use maelstrom_fec::Named;
use maelstrom_model::merge::{Merge, Peak};
use maelstrom_model::status::Releases as Counts;
use maelstrom_wire::Identifier;

/// Three size classes, each in an old and a new epoch.
const MAX_LINES: usize = 6;
/// A member further ahead than this gives up on those at the line's front.
const MAX_LINE: i64 = 32_768;
/// A frame that left unnamed is remembered for this long, so that its recipe waits for nothing.
const MEMORY: Duration = Duration::from_secs(1);
const MAX_REMEMBERED: usize = 8192;
const MAX_SKIPPED: usize = 1024;

/// Counts the frames that have come.
type Number = u64;
type Place = (u64, i64);

struct Slot {
    identifier: Identifier,
    arrived: Duration,
    /// `None` once it has left.
    frame: Option<Vec<u8>>,
    place: Option<Place>,
    /// The next unnamed frame with the same identifier.
    twin: Option<Number>,
}

#[derive(Clone, Copy, PartialEq)]
enum Member {
    Unnamed,
    Awaited(Identifier),
    Here(Number),
    /// Nothing will come of it.
    Absent,
}

/// The members of one context, from the next that is to leave.
struct Line {
    context: u64,
    next: i64,
    members: VecDeque<Member>,
}

#[derive(Default)]
pub struct Sequencer {
    hold: Duration,
    max_frames: usize,
    /// In order of arrival, from the number `first` on. Those before `oldest_held` have left.
    slots: VecDeque<Slot>,
    first: Number,
    oldest_held: Number,
    /// The first and last frame with this identifier that no recipe has named.
    unnamed: HashMap<Identifier, (Number, Number)>,
    awaited: HashMap<Identifier, Place>,
    /// Those in `awaited` that their line has passed.
    skipped: VecDeque<(Identifier, Place)>,
    lines: VecDeque<Line>,
    spare: Vec<Vec<u8>>,
    counts: Counts,
}

impl Sequencer {
    pub fn configure(&mut self, hold: Duration, max_frames: usize) {
        (self.hold, self.max_frames) = (hold, max_frames);
    }

    pub fn counts(&self) -> Counts {
        self.counts
    }

    /// Takes an original or a rebuilt packet, in the frame that `write` appends.
    pub fn hold(
        &mut self,
        identifier: Identifier,
        now: Duration,
        write: impl FnOnce(&mut Vec<u8>),
        mut emit: impl FnMut(&[u8]),
    ) {
        let mut frame = self.spare.pop().unwrap_or_default();
        frame.clear();
        write(&mut frame);
        let (number, place) = (self.end(), self.awaited.remove(&identifier));
        match place.map(|place| self.member(place)) {
            Some(Some(member)) => *member = Member::Here(number),
            Some(None) => {
                self.counts.too_late += 1;
                emit(&frame);
                return self.spare.push(frame);
            }
            None => {
                let ends = self.unnamed.entry(identifier).or_insert((number, number));
                let last = std::mem::replace(&mut ends.1, number);
                if last != number {
                    self.slot(last).twin = Some(number);
                }
            }
        }
        self.slots.push_back(Slot {
            identifier,
            arrived: now,
            frame: Some(frame),
            place,
            twin: None,
        });
        self.release(now, emit);
    }

    /// Call [`Self::release`] once a recipe's members have all been named.
    pub fn name(&mut self, named: &Named) {
        let (place, identifier) = ((named.context, named.sequence), named.identifier);
        self.extend_line(place);
        let new = match self.member(place).copied() {
            Some(Member::Unnamed) => match self.take_unnamed(identifier) {
                Some(number) => {
                    self.slot(number).place = Some(place);
                    Member::Here(number)
                }
                // Of several missing twins, only the first is waited for.
                None if named.expected
                    && *self.awaited.entry(identifier).or_insert(place) == place =>
                {
                    Member::Awaited(identifier)
                }
                None => Member::Absent,
            },
            Some(Member::Awaited(known)) if known == identifier && !named.expected => {
                self.awaited.remove(&identifier);
                Member::Absent
            }
            _ => return,
        };
        *self.member(place).expect("found above") = new;
    }

    pub fn release(&mut self, now: Duration, mut emit: impl FnMut(&[u8])) {
        while let Some(slot) = self.slots.get((self.oldest_held - self.first) as usize) {
            let (number, place) = (self.oldest_held, slot.place);
            let overdue = now >= slot.arrived + self.hold;
            let forced = overdue || (self.end() - number) as usize > self.max_frames;
            if slot.frame.is_none() {
                self.oldest_held += 1;
                continue;
            }
            let whole = place.is_some_and(|place| self.advance(place, forced, now, &mut emit));
            if !whole && !forced {
                break;
            }
            self.send(number, now, &mut emit);
            *match (whole, overdue) {
                (true, _) => &mut self.counts.in_order,
                (false, true) => &mut self.counts.at_deadline,
                (false, false) => &mut self.counts.overflow,
            } += 1;
        }
        self.forget(now);
    }

    /// Emits all that is held, and forgets the lines.
    pub fn drain(&mut self, now: Duration, emit: impl FnMut(&[u8])) {
        let max_frames = std::mem::take(&mut self.max_frames);
        self.release(now, emit);
        *self = Self { hold: self.hold, max_frames, counts: self.counts, ..Self::default() };
    }

    /// When [`Self::release`] next has something to do, unless a packet comes first.
    pub fn next_deadline(&self) -> Option<Duration> {
        let oldest = self.slots.get((self.oldest_held - self.first) as usize)?;
        Some(oldest.arrived + self.hold)
    }

    /// Emits the members in front of a place, and says whether none was missing.
    fn advance(
        &mut self,
        (context, sequence): Place,
        forced: bool,
        now: Duration,
        emit: &mut impl FnMut(&[u8]),
    ) -> bool {
        let Some(at) = self.lines.iter().position(|line| line.context == context) else {
            return true;
        };
        let mut whole = true;
        while self.lines[at].next < sequence {
            match self.lines[at].members[0] {
                Member::Here(number) => {
                    self.counts.in_order += u64::from(self.send(number, now, emit))
                }
                Member::Absent => {}
                _ if forced => whole = false,
                _ => return false,
            }
            self.pass_front(at);
        }
        whole
    }

    fn pass_front(&mut self, at: usize) {
        let line = &mut self.lines[at];
        if let Some(Member::Awaited(identifier)) = line.members.pop_front() {
            self.skipped.push_back((identifier, (line.context, line.next)));
        }
        line.next += 1;
        if self.skipped.len() > MAX_SKIPPED
            && let Some((identifier, place)) = self.skipped.pop_front()
            && self.awaited.get(&identifier) == Some(&place)
        {
            self.awaited.remove(&identifier);
        }
    }

    /// Says whether the frame was still held.
    fn send(&mut self, number: Number, now: Duration, emit: &mut impl FnMut(&[u8])) -> bool {
        let slot = (number.checked_sub(self.first)).map(|at| &mut self.slots[at as usize]);
        let Some((frame, arrived)) = slot.and_then(|slot| Some((slot.frame.take()?, slot.arrived)))
        else {
            return false;
        };
        let delay = now.saturating_sub(arrived).as_micros() as u64;
        self.counts.delay_us += delay;
        self.counts.longest_delay_us.absorb(Peak(delay));
        emit(&frame);
        self.spare.push(frame);
        true
    }

    fn forget(&mut self, now: Duration) {
        while self.first < self.oldest_held {
            let slot = &self.slots[0];
            if slot.place.is_none() {
                let crowded = (self.oldest_held - self.first) as usize > MAX_REMEMBERED;
                if !crowded && now < slot.arrived + self.hold + MEMORY {
                    return;
                }
                self.take_unnamed(slot.identifier);
            }
            self.slots.pop_front();
            self.first += 1;
        }
    }

    fn take_unnamed(&mut self, identifier: Identifier) -> Option<Number> {
        let (first, last) = self.unnamed.remove(&identifier)?;
        if let Some(twin) = self.slot(first).twin {
            self.unnamed.insert(identifier, (twin, last));
        }
        Some(first)
    }

    fn extend_line(&mut self, (context, sequence): Place) {
        let known = self.lines.iter().position(|line| line.context == context);
        let at = known.unwrap_or_else(|| {
            if self.lines.len() == MAX_LINES {
                while !self.lines[0].members.is_empty() {
                    self.pass_front(0);
                }
                self.lines.pop_front();
            }
            self.lines.push_back(Line { context, next: sequence, members: VecDeque::new() });
            self.lines.len() - 1
        });
        while sequence - self.lines[at].next >= MAX_LINE {
            self.pass_front(at);
        }
        let line = &mut self.lines[at];
        let len = usize::try_from(sequence - line.next + 1).unwrap_or(0);
        line.members.resize(len.max(line.members.len()), Member::Unnamed);
    }

    /// `None` if its line has passed it.
    fn member(&mut self, (context, sequence): Place) -> Option<&mut Member> {
        let line = self.lines.iter_mut().find(|line| line.context == context)?;
        line.members.get_mut(usize::try_from(sequence - line.next).ok()?)
    }

    fn slot(&mut self, number: Number) -> &mut Slot {
        &mut self.slots[(number - self.first) as usize]
    }

    fn end(&self) -> Number {
        self.first + self.slots.len() as Number
    }
}
