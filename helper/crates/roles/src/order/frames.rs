//! The frames that a sequencer holds, and those that have just left, in the order of their arrival.

use std::collections::VecDeque;
use std::time::Duration;

use foldhash::HashMap;
use maelstrom_model::merge::{Merge, Peak};
use maelstrom_model::status::Releases;
use maelstrom_wire::{FlowTag, Identifier};

use super::spacing::Spacing;

/// Counts the frames that have come.
pub(super) type Number = u64;
/// A context, and a member's number in it.
pub(super) type Place = (u64, i64);

pub(super) struct Slot {
    identifier: Identifier,
    pub(super) flow: FlowTag,
    pub(super) arrived: Duration,
    pub(super) place: Option<Place>,
    /// It keeps its distance from the last of its flow.
    is_spaced: bool,
    /// `None` once it has left.
    frame: Option<Vec<u8>>,
    /// The next unnamed frame with the same identifier.
    twin: Option<Number>,
}

/// Where frames leave to, and why they do.
pub(super) struct Exit<'a> {
    pub(super) now: Duration,
    pub(super) reason: fn(&mut Releases) -> &mut u64,
    pub(super) emit: &'a mut dyn FnMut(&[u8]),
}

#[derive(Default)]
pub(super) struct Frames {
    slots: VecDeque<Slot>,
    pub(super) first: Number,
    pub(super) held: usize,
    /// The first and last frame with this identifier that no recipe has named.
    unnamed: HashMap<Identifier, (Number, Number)>,
    /// Free to leave, each with the time of its arrival. They still count as held.
    spacing: Spacing<(Vec<u8>, Duration)>,
    spare: Vec<Vec<u8>>,
    pub(super) counts: Releases,
}

impl Frames {
    pub(super) fn end(&self) -> Number {
        self.first + self.slots.len() as Number
    }

    pub(super) fn get(&self, number: Number) -> Option<&Slot> {
        self.slots.get(number.checked_sub(self.first)? as usize)
    }

    pub(super) fn is_held(&self, number: Number) -> bool {
        self.get(number).is_some_and(|slot| slot.frame.is_some())
    }

    pub(super) fn push(
        &mut self,
        (identifier, flow): (Identifier, FlowTag),
        (place, is_spaced): (Option<Place>, bool),
        bytes: &[u8],
        arrived: Duration,
    ) -> Number {
        let number = self.end();
        if place.is_none() {
            let ends = self.unnamed.entry(identifier).or_insert((number, number));
            let last = std::mem::replace(&mut ends.1, number);
            if last != number {
                self.slots[(last - self.first) as usize].twin = Some(number);
            }
        }
        let mut frame = self.spare.pop().unwrap_or_default();
        bytes.clone_into(&mut frame);
        let frame = Some(frame);
        self.slots.push_back(Slot {
            identifier,
            flow,
            arrived,
            place,
            is_spaced,
            frame,
            twin: None,
        });
        self.held += 1;
        number
    }

    /// Gives this place to the oldest such frame that has none.
    pub(super) fn name(&mut self, identifier: Identifier, place: Option<Place>) -> Option<Number> {
        let (first, last) = self.unnamed.remove(&identifier)?;
        let slot = &mut self.slots[(first - self.first) as usize];
        slot.place = place;
        self.unnamed.extend(slot.twin.map(|twin| (identifier, (twin, last))));
        Some(first)
    }

    pub(super) fn send(&mut self, number: Number, exit: &mut Exit) {
        let Some(at) = number.checked_sub(self.first) else { return };
        let slot = &mut self.slots[at as usize];
        let Some(frame) = slot.frame.take() else { return };
        *(exit.reason)(&mut self.counts) += 1;
        let (flow, arrived) = (slot.flow, slot.is_spaced.then_some(slot.arrived));
        if let Some(free) = self.spacing.admit(flow, arrived, (frame, slot.arrived), exit.now) {
            self.emit(free, exit);
        }
    }

    /// Emits the frames that have only waited for their spacing, as far as is due `by` then.
    pub(super) fn emit_spaced(&mut self, by: Duration, exit: &mut Exit) {
        let mut spacing = std::mem::take(&mut self.spacing);
        spacing.release(by, |free| self.emit(free, exit));
        self.spacing = spacing;
    }

    pub(super) fn next_spaced(&self) -> Option<Duration> {
        self.spacing.next_deadline()
    }

    fn emit(&mut self, (frame, arrived): (Vec<u8>, Duration), exit: &mut Exit) {
        let delay = exit.now.saturating_sub(arrived).as_micros() as u64;
        self.counts.delay_us += delay;
        self.counts.longest_delay_us.absorb(Peak(delay));
        (exit.emit)(&frame);
        self.spare.push(frame);
        self.held -= 1;
    }

    /// The oldest must have left.
    pub(super) fn forget_oldest(&mut self) {
        if let Slot { place: None, identifier, .. } = self.slots[0] {
            self.name(identifier, None);
        }
        self.slots.pop_front();
        self.first += 1;
    }
}
