//! Lets the traffic pass directly for a while when the helper cannot keep up with it.

use std::time::Duration;

/// It has fallen behind once frames have waited this long for it, without a break for that long.
const LAG: Duration = Duration::from_millis(20);
const LASTING: Duration = Duration::from_millis(200);
/// Or once so many thousandths of its ring are filled.
const FILL: u32 = 500;
/// The rest doubles each time, until the helper has kept up for as long as the longest.
const REST: (Duration, Duration) = (Duration::from_secs(1), Duration::from_secs(64));

#[derive(Default)]
pub(super) struct Overload {
    behind_since: Option<Duration>,
    is_full: bool,
    rest: Duration,
    rests_until: Duration,
}

impl Overload {
    pub(super) fn backlog(&mut self, dropped: u64, fill: u32) {
        self.is_full |= dropped > 0 || fill >= FILL;
    }

    /// Frames have been `handled` up to that time.
    pub(super) fn holds(&mut self, handled: Duration, now: Duration) -> bool {
        self.behind_since = self.behind_since.or(Some(now)).filter(|_| now >= handled + LAG);
        let has_lasted = self.behind_since.is_some_and(|since| now >= since + LASTING);
        let is_behind = std::mem::take(&mut self.is_full) || has_lasted;
        if is_behind && now >= self.rests_until {
            let is_again = now < self.rests_until + REST.1;
            self.rest = if is_again { (2 * self.rest).clamp(REST.0, REST.1) } else { REST.0 };
            self.rests_until = now + self.rest;
        }
        now < self.rests_until
    }

    /// The same for a moment, while the ports change.
    pub(super) fn pause(&mut self, now: Duration) {
        self.rests_until = self.rests_until.max(now + REST.0 / 2);
    }
}
