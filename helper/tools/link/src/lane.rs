//! One direction: a byte FIFO, a transmitter of a strict rate, then loss and delay in flight.

use std::collections::VecDeque;

use fastrand::Rng;
use serde::Serialize;

use crate::frame::resolves_neighbour;
use crate::loss::Dice;
use crate::settings::{Nanos, Settings};
use crate::trace::Trace;

/// Bounds the frames held, which no queue does when the rate is unlimited.
const MEMORY_LIMIT: usize = 512_000_000;
/// Scheduling noise stays below this on a machine that has a core to spare.
const LATE: Nanos = 2_000_000;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Counts {
    pub offered: u64,
    pub delivered: u64,
    pub delivered_bytes: u64,
    /// By the loss model.
    pub lost: u64,
    pub queue_drops: u64,
    pub policed: u64,
    pub memory_drops: u64,
    /// Delivered more than 2 ms after they were due.
    pub late: u64,
    pub max_late_us: u64,
}

pub struct Lane {
    /// Under a trace, as the last frame met them.
    settings: Settings,
    trace: Trace,
    trace_began: Nanos,
    stream: u64,
    dice: Dice,
    jitter: Rng,
    /// When each waiting frame's transmission starts, and its length.
    waiting: VecDeque<(Nanos, u64)>,
    waiting_bytes: u64,
    idle_at: Nanos,
    /// When the policer's bucket will be full again.
    refilled_at: Nanos,
    /// Every frame that will be delivered, waiting or in flight, and when, by its path.
    held: [VecDeque<(Nanos, Vec<u8>)>; 2],
    held_bytes: usize,
    last_due: Nanos,
    counts: Counts,
}

/// Jitter draws from its own generator, so that it leaves the pattern of loss alone.
fn generators(settings: &Settings, stream: u64) -> (Dice, Rng) {
    let mut root = Rng::with_seed(settings.seed ^ Rng::with_seed(stream).u64(..));
    (Dice::new(settings.loss, root.fork()), root.fork())
}

impl Lane {
    /// Lanes of one seed and different `stream` numbers lose frames independently.
    pub fn new(settings: Settings, stream: u64) -> Self {
        let (dice, jitter) = generators(&settings, stream);
        Self {
            settings,
            trace: Trace::default(),
            trace_began: 0,
            stream,
            dice,
            jitter,
            waiting: VecDeque::new(),
            waiting_bytes: 0,
            idle_at: 0,
            refilled_at: 0,
            held: Default::default(),
            held_bytes: 0,
            last_due: 0,
            counts: Counts::default(),
        }
    }

    pub fn settings(&self) -> Settings {
        self.settings
    }

    pub fn settings_at(&self, time: Nanos) -> Settings {
        self.trace.over(self.settings, time.saturating_sub(self.trace_began))
    }

    pub fn trace(&self) -> &Trace {
        &self.trace
    }

    /// The trace must have passed its `check`. One that is already being followed goes on.
    pub fn follow(&mut self, trace: Trace, now: Nanos) {
        if trace != self.trace {
            (self.trace, self.trace_began) = (trace, now);
        }
    }

    pub fn counts(&self) -> Counts {
        self.counts
    }

    /// Frames already accepted keep their times. A new loss or seed starts its pattern afresh.
    pub fn set(&mut self, settings: Settings) {
        if (settings.loss, settings.seed) != (self.settings.loss, self.settings.seed) {
            (self.dice, self.jitter) = generators(&settings, self.stream);
        }
        self.settings = settings;
    }

    pub fn offer(&mut self, frame: &[u8], now: Nanos) {
        self.counts.offered += 1;
        // A frame meets the path as it is when the frame leaves the queue.
        self.advance(self.idle_at.max(now));
        let length = frame.len() as u64;
        let on_wire = self.time_for(length);
        if !self.conforms(length, now) {
            self.counts.policed += 1;
        } else if !self.transmit(length, on_wire, now) {
            self.counts.queue_drops += 1;
        } else if !resolves_neighbour(frame) && self.dice.loses_next() {
            self.counts.lost += 1;
        } else if self.held_bytes + frame.len() > MEMORY_LIMIT {
            self.counts.memory_drops += 1;
        } else {
            let jitter = self.settings.jitter_us * 1000;
            let flight = self.settings.delay_us * 1000 - jitter + self.jitter.u64(..=2 * jitter);
            // Jitter neither reorders frames nor packs them closer than the rate allows.
            let spacing = Nanos::from(self.settings.bucket_bytes == 0) * on_wire;
            self.last_due = (self.idle_at.max(now) + flight).max(self.last_due + spacing);
            self.held_bytes += frame.len();
            let longer = self.settings.second_path_us > 0 && self.jitter.bool();
            let due = self.last_due + Nanos::from(longer) * self.settings.second_path_us * 1000;
            let path = &mut self.held[usize::from(longer)];
            let ahead = path.back().map_or(0, |&(due, _)| due);
            path.push_back((due.max(ahead), frame.to_vec()));
        }
    }

    fn advance(&mut self, time: Nanos) {
        let next = self.settings_at(time);
        // On a path that has become shorter, frames close up behind those still on the old one.
        // If they kept their spacing, a full link would never see the shorter delay.
        let shorter_us = self.settings.delay_us.saturating_sub(next.delay_us);
        self.last_due = self.last_due.saturating_sub(shorter_us * 1000);
        self.dice.set_fraction(next.loss.fraction);
        self.settings = next;
    }

    fn time_for(&self, bytes: u64) -> Nanos {
        match self.settings.rate_bps {
            0 => 0,
            rate => (bytes * 8_000_000_000).div_ceil(rate),
        }
    }

    fn conforms(&mut self, length: u64, now: Nanos) -> bool {
        let rate = u128::from(self.settings.policer_bps);
        if rate == 0 {
            return true;
        }
        let to_earn = |bytes: u64| (u128::from(bytes) * 8_000_000_000 / rate) as Nanos;
        let refilled_at = self.refilled_at.max(now) + to_earn(length);
        let conforms = refilled_at <= now + to_earn(self.settings.policer_depth());
        if conforms {
            self.refilled_at = refilled_at;
        }
        conforms
    }

    /// Books the transmitter, unless the frame would have to wait in a queue that has no room.
    fn transmit(&mut self, length: u64, on_wire: Nanos, now: Nanos) -> bool {
        while let Some(&(start, bytes)) = self.waiting.front()
            && start <= now
        {
            self.waiting.pop_front();
            self.waiting_bytes -= bytes;
        }
        if self.idle_at > now {
            if self.waiting_bytes + length > self.settings.queue_limit() {
                return false;
            }
            self.waiting.push_back((self.idle_at, length));
            self.waiting_bytes += length;
        }
        // On a true link, idle time earns no credit.
        let credit = self.time_for(self.settings.bucket_bytes);
        self.idle_at = self.idle_at.max(now.saturating_sub(credit)) + on_wire;
        true
    }

    pub fn next_due(&self) -> Option<Nanos> {
        self.next().map(|(due, _)| due)
    }

    fn next(&self) -> Option<(Nanos, usize)> {
        (0..2).filter_map(|path| Some((self.held[path].front()?.0, path))).min()
    }

    pub fn take_due(&mut self, now: Nanos) -> Option<Vec<u8>> {
        let (due, path) = self.next()?;
        let late = now.checked_sub(due)?;
        let (_, frame) = self.held[path].pop_front()?;
        self.held_bytes -= frame.len();
        self.counts.delivered += 1;
        self.counts.delivered_bytes += frame.len() as u64;
        self.counts.late += u64::from(late > LATE);
        self.counts.max_late_us = self.counts.max_late_us.max(late / 1000);
        Some(frame)
    }
}
