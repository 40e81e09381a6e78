//! The queue in the way of a peer's traffic: its heartbeats' delay, above that of an empty path.
//!
//! Only differences count, so the two clocks need not agree. Times here are in seconds.

use std::collections::VecDeque;

/// The least delay is taken over one to two of these, so that the clocks' drift does not add up.
const PERIOD: f64 = 30.0;
/// Unless the traffic has kept a queue filled all that time. The least then rises only by 100 ppm.
const DRIFT: f64 = PERIOD * 1e-4;
/// A queue stands if no heartbeat has found it shorter for a round trip, or for this long.
const SHORTEST_STAND: f64 = 0.06;
const STALE: f64 = 1.0;
/// Heartbeats this far apart come with light traffic, and what varies between them is jitter.
const LIGHT: f64 = 0.2;
const JITTERS: usize = 15;
/// Dense traffic is as late as the latest of its recent packets. With even jitter that is this many
/// median steps above the least delay.
const STEPS: f64 = 3.0;

#[derive(Default)]
pub(crate) struct Queue {
    /// The first delay, which the others are counted from, in microseconds.
    origin: Option<u32>,
    least: [f64; 2],
    /// The least over the same periods, or 0.
    round_trips: [f64; 2],
    period_ends: f64,
    /// The judge clears this whenever no long queue stands, or no heavy flow may be its cause.
    pub(crate) is_filled: bool,
    /// Times and delays, newest first.
    recent: VecDeque<(f64, f64)>,
    steps: VecDeque<f64>,
    jitter: f64,
    /// The shortest and the longest that the queue has just been.
    span: (f64, f64),
}

impl Queue {
    pub(crate) fn sample(&mut self, sent_at: u32, round_trip: f64, now: f64) {
        let apparent = ((now * 1e6) as u64 as u32).wrapping_sub(sent_at);
        let delay =
            f64::from(apparent.wrapping_sub(*self.origin.get_or_insert(apparent)) as i32) / 1e6;
        if now >= self.period_ends {
            let (least, shortest) = match std::mem::replace(&mut self.is_filled, true) {
                true => (self.least[0].min(self.least[1] + DRIFT), self.round_trip()),
                false => (self.least[0], self.round_trips[0]),
            };
            (self.least, self.period_ends) = ([delay, least], now + PERIOD);
            self.round_trips = [round_trip, shortest];
        }
        self.least[0] = self.least[0].min(delay);
        self.round_trips = self.round_trips.map(|it| if it > 0.0 { it } else { round_trip });
        self.round_trips[0] = self.round_trips[0].min(round_trip);
        if let Some(&(_, last)) = self.recent.front().filter(|(time, _)| now >= time + LIGHT) {
            self.steps.truncate(JITTERS - 1);
            self.steps.push_front((delay - last).abs());
            let mut sorted = Vec::from(self.steps.clone());
            sorted.sort_by(f64::total_cmp);
            self.jitter = STEPS * sorted[(sorted.len() - 1) / 2];
        }
        self.recent.push_front((now, delay));
        let since = now - self.round_trip().clamp(SHORTEST_STAND, STALE);
        // One from before that time stays, so that they span all of it.
        let kept = self.recent.iter().take_while(|(time, _)| *time > since).count() + 1;
        self.recent.truncate(kept);

        let empty = self.least[0].min(self.least[1]) + self.jitter;
        let queues = self.recent.iter().map(|(_, delay)| (delay - empty).max(0.0));
        self.span = (queues.clone().fold(f64::MAX, f64::min), queues.fold(0.0, f64::max));
    }

    /// Over an empty path.
    pub(crate) fn round_trip(&self) -> f64 {
        self.round_trips[0].min(self.round_trips[1])
    }

    fn span(&self, now: f64) -> (f64, f64) {
        let is_fresh = self.recent.front().is_some_and(|(time, _)| now < time + STALE);
        if is_fresh { self.span } else { (0.0, 0.0) }
    }

    pub(crate) fn standing(&self, now: f64) -> f64 {
        self.span(now).0
    }

    pub(crate) fn longest(&self, now: f64) -> f64 {
        self.span(now).1
    }

    /// So much of it is none of this traffic's doing, and counts as an empty path from here on.
    pub(crate) fn write_off(&mut self, queue: f64) {
        self.least = [self.least[0].min(self.least[1]) + queue; 2];
        self.round_trips = [self.round_trip() + queue; 2];
        self.span = (self.span.0 - queue, self.span.1 - queue);
    }
}
