//! Queueing delay: the one-way delay, whatever the clocks' offset, above the least of late.

use std::time::Duration;

/// The least delay is taken over one to two of these, so that the clocks' drift does not add up.
const BASE_PERIOD: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct Delay {
    /// The first delay seen, which the others are counted from.
    origin: Option<u32>,
    least: [i32; 2],
    period_ends: Duration,
    /// Newest first.
    recent: [u32; 2],
}

impl Delay {
    /// A loss is reported a little after it happened, so the sample before counts too.
    pub fn recent(&self) -> u32 {
        self.recent[0].max(self.recent[1])
    }

    pub fn sample(&mut self, sent_at: u32, now: Duration) {
        let apparent = (now.as_micros() as u32).wrapping_sub(sent_at);
        let delay = apparent.wrapping_sub(*self.origin.get_or_insert(apparent)) as i32;
        if now >= self.period_ends {
            (self.least, self.period_ends) = ([delay, self.least[0]], now + BASE_PERIOD);
        }
        self.least[0] = self.least[0].min(delay);
        let least = self.least[0].min(self.least[1]);
        self.recent = [delay.abs_diff(least), self.recent[0]];
    }
}
