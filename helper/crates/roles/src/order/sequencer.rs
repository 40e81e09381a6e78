//! Holds one shard's packets until the peer has named them, and none of their flow is missing in front.

use std::collections::VecDeque;
use std::time::Duration;

use foldhash::HashMap;
use maelstrom_fec::{Named, Presence};
use maelstrom_model::status::Releases;
use maelstrom_wire::{FlowTag, Identifier};

use super::frames::{Exit, Frames, Number, Place};
use super::line::{Line, Member};

/// Three size classes, each in an old and a new epoch.
const MAX_LINES: usize = 6;
/// A member further ahead than this gives up on those at the line's front.
const MAX_LINE: i64 = 32_768;
/// A frame that left unnamed is remembered for this long, so that its recipe waits for nothing.
const MEMORY: Duration = Duration::from_secs(1);
const MAX_REMEMBERED: u64 = 8192;
const MAX_AWAITED: usize = 8192;
/// A member that has come and is not here by then went past the helper.
const DIVERSION: Duration = Duration::from_millis(3);

/// How long a frame may wait. None is shorter than the one before.
#[derive(Clone, Copy, Default)]
pub struct Holds {
    pub light: Duration,
    /// For a heavy flow's frame that has no name, and no gap in front of it.
    pub unnamed: Duration,
    pub heavy: Duration,
}

#[derive(Default)]
pub struct Sequencer {
    pub holds: Holds,
    pub max_frames: usize,
    frames: Frames,
    /// For each of the holds, the first frame that has not reached it.
    young: [Number; 3],
    lines: VecDeque<Line>,
    /// With whether it was missing.
    awaited: HashMap<Identifier, (Place, bool)>,
    /// Those, oldest first. They are known for a while after they were given up.
    missing: VecDeque<(Identifier, Place)>,
    /// Those that have come, and when to stop expecting them.
    diverted: VecDeque<(Identifier, Place, Duration)>,
}

fn in_order(now: Duration, emit: &mut dyn FnMut(&[u8])) -> Exit<'_> {
    Exit { now, reason: |counts| &mut counts.in_order, emit }
}

fn line_of(lines: &mut VecDeque<Line>, context: u64) -> Option<&mut Line> {
    lines.iter_mut().find(|line| line.context == context)
}

impl Sequencer {
    pub fn counts(&self) -> Releases {
        self.frames.counts
    }

    /// Takes an original or a rebuilt packet, and whether to keep its flow's spacing. Call [`Self::release`] afterwards.
    pub fn hold(
        &mut self,
        (identifier, flow): (Identifier, FlowTag),
        frame: &[u8],
        is_spaced: bool,
        now: Duration,
        mut emit: impl FnMut(&[u8]),
    ) {
        let (place, was_missing) = self.awaited.remove(&identifier).unzip();
        let exit = &mut in_order(now, &mut emit);
        let line = place.and_then(|(context, sequence)| {
            let line = line_of(&mut self.lines, context)?;
            matches!(line.get(sequence)?, Member::Awaited(_)).then_some((line, sequence))
        });
        if place.is_some() && line.is_none() {
            self.frames.counts.too_late += 1;
            return (exit.emit)(frame);
        }
        let number = self.frames.push(
            (identifier, flow),
            (place, is_spaced && was_missing != Some(true)),
            frame,
            now,
        );
        if flow == FlowTag::UNORDERED {
            self.frames.send(number, exit);
        }
        if let Some((line, sequence)) = line {
            line.set(sequence, Member::Here(number, flow), &mut self.frames, exit);
        }
    }

    /// Counts a frame that has gone on at once. [`Self::name`] must be told that such a one `passes`.
    pub fn pass(&mut self) {
        self.frames.counts.in_order += 1;
    }

    pub fn name(
        &mut self,
        named: &Named,
        passes: bool,
        now: Duration,
        mut emit: impl FnMut(&[u8]),
    ) {
        let (place, identifier) = ((named.context, named.sequence), named.identifier);
        let exit = &mut in_order(now, &mut emit);
        let is_new = self.open_line(place, exit);
        let line = line_of(&mut self.lines, named.context).expect("it was opened");
        line.give_up(named.sequence - MAX_LINE, &mut self.frames, exit);
        line.extend_to(named.sequence);
        let is_missing = named.presence == Presence::Missing;
        let is_over = passes || named.presence == Presence::Gone;
        let new = match line.get(named.sequence) {
            Some(Member::Unnamed) => match self.frames.name(identifier, Some(place)) {
                Some(number) => {
                    // What came before a line's first member is of an epoch that has ended.
                    for older in (self.young[2]..number).filter(|_| is_new) {
                        if self.frames.get(older).is_some_and(|slot| slot.place.is_none()) {
                            self.frames.send(older, exit);
                        }
                    }
                    Member::Here(number, self.frames.get(number).expect("it was found").flow)
                }
                None if is_over => Member::Done,
                // Of several missing twins, only the first is waited for.
                None if self.awaited.entry(identifier).or_insert((place, is_missing)).0
                    != place =>
                {
                    Member::Done
                }
                None => {
                    match named.presence {
                        Presence::Came => {
                            self.diverted.push_back((identifier, place, now + DIVERSION))
                        }
                        _ => self.missing.push_back((identifier, place)),
                    }
                    Member::Awaited(named.flow)
                }
            },
            Some(Member::Awaited(_)) if is_over => {
                self.awaited.remove(&identifier);
                Member::Done
            }
            _ => return,
        };
        line.set(named.sequence, new, &mut self.frames, exit);
    }

    /// Returns whether it had to.
    fn open_line(&mut self, (context, sequence): Place, exit: &mut Exit) -> bool {
        let is_new = line_of(&mut self.lines, context).is_none();
        if is_new {
            self.lines.push_back(Line::new(context, sequence));
        }
        if self.lines.len() > MAX_LINES
            && let Some(mut oldest) = self.lines.pop_front()
        {
            oldest.give_up(oldest.end(), &mut self.frames, exit);
        }
        is_new
    }

    /// Sends what has waited long enough. Every frame that was diverted before `now` must be here.
    pub fn release(
        &mut self,
        now: Duration,
        is_heavy: impl Fn(FlowTag) -> bool,
        mut emit: impl FnMut(&[u8]),
    ) {
        let exit = &mut in_order(now, &mut emit);
        while let Some(&(identifier, place, _)) = self.diverted.front().filter(|it| it.2 <= now) {
            self.diverted.pop_front();
            self.stop_awaiting(identifier, place, exit);
        }
        for _ in MAX_AWAITED..self.missing.len() {
            let (identifier, place) = self.missing.pop_front().expect("there are more");
            self.stop_awaiting(identifier, place, exit);
        }

        exit.reason = |counts| &mut counts.at_deadline;
        let Holds { light, unnamed, heavy } = self.holds;
        for (stage, hold) in [light, unnamed, heavy].into_iter().enumerate() {
            while let Some(slot) =
                self.frames.get(self.young[stage]).filter(|it| it.arrived + hold <= now)
            {
                let waits_on = match stage {
                    0 => is_heavy(slot.flow),
                    1 => {
                        slot.place.is_some()
                            || self.lines.back().is_some_and(|line| line.holds_up(slot.flow))
                    }
                    _ => false,
                };
                if !waits_on {
                    self.expel(self.young[stage], stage == 2, exit);
                }
                self.young[stage] += 1;
            }
        }

        exit.reason = |counts| &mut counts.overflow;
        self.frames.emit_spaced(now, exit);
        let is_crowded =
            |this: &Self| this.frames.end() - this.young[2] > 4 * this.max_frames as u64;
        while self.frames.held > self.max_frames || is_crowded(self) {
            if self.young[2] < self.frames.end() {
                self.expel(self.young[2], true, exit);
                self.young = self.young.map(|each| each.max(self.young[2] + 1));
            }
            self.frames.emit_spaced(Duration::MAX, exit);
        }
        while let Some(oldest) = self.frames.get(self.frames.first)
            && let gone @ 1.. = self.young[2] - self.frames.first
            && (oldest.place.is_some()
                || gone > MAX_REMEMBERED
                || now >= oldest.arrived + heavy + MEMORY)
        {
            self.frames.forget_oldest();
        }
    }

    fn stop_awaiting(&mut self, identifier: Identifier, place: Place, exit: &mut Exit) {
        if self.awaited.get(&identifier).is_some_and(|awaited| awaited.0 == place) {
            self.awaited.remove(&identifier);
            let is_awaited =
                |line: &&mut Line| matches!(line.get(place.1), Some(Member::Awaited(_)));
            if let Some(line) = line_of(&mut self.lines, place.0).filter(is_awaited) {
                line.set(place.1, Member::Done, &mut self.frames, exit);
            }
        }
    }

    /// Sends a frame behind what is here of its flow. With `all`, no flow waits on in front of it.
    fn expel(&mut self, number: Number, all: bool, exit: &mut Exit) {
        let slot = self.frames.get(number).expect("it has not reached the last hold");
        if let (Some((context, sequence)), flow) = (slot.place, slot.flow)
            && let Some(line) = line_of(&mut self.lines, context)
        {
            if all {
                line.give_up(sequence, &mut self.frames, exit);
            } else if self.frames.is_held(number) {
                line.pass(flow, sequence, &mut self.frames, exit);
            }
        }
        self.frames.send(number, exit);
    }

    /// Emits all that is held, and forgets the lines.
    pub fn drain(&mut self, now: Duration, emit: impl FnMut(&[u8])) {
        let max_frames = std::mem::take(&mut self.max_frames);
        self.release(now, |_| false, emit);
        let counts = self.counts();
        *self = Self { holds: self.holds, max_frames, ..Self::default() };
        self.frames.counts = counts;
    }

    /// When [`Self::release`] next has something to send, unless a packet comes first.
    pub fn next_deadline(&self) -> Option<Duration> {
        let Holds { light, unnamed, heavy } = self.holds;
        let young = self.young.into_iter().zip([light, unnamed, heavy]);
        let ages = young.filter_map(|(number, hold)| Some(self.frames.get(number)?.arrived + hold));
        let others = [self.diverted.front().map(|it| it.2), self.frames.next_spaced()];
        ages.chain(others.into_iter().flatten()).min().filter(|_| self.frames.held > 0)
    }
}
