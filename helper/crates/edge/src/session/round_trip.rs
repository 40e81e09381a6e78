//! The round trip to a peer, and the jitter from it. Each heartbeat returns the other's last time, plus how long it stayed.

use maelstrom_wire::Heartbeat;
use std::time::Duration;

/// Anything longer is the time of an earlier helper.
const LONGEST_US: u32 = 30_000_000;

#[derive(Default)]
pub struct RoundTrip {
    /// In microseconds, or 0.
    pub smoothed: u32,
    /// The peer's epoch, and what its last heartbeat seemed to take.
    last: Option<(u16, u32)>,
    /// The mean step from one such delay to the next, in microseconds.
    pub jitter: Option<u32>,
}

impl RoundTrip {
    pub fn hear(&mut self, heartbeat: &Heartbeat, now: Duration) {
        let delay = (now.as_micros() as u32).wrapping_sub(heartbeat.sent_at);
        if let Some((epoch, last)) = self.last.replace((heartbeat.epoch, delay))
            && epoch == heartbeat.epoch
        {
            let step = (delay.wrapping_sub(last) as i32).unsigned_abs().min(LONGEST_US);
            self.jitter = Some(self.jitter.map_or(step, |old| (15 * old + step) / 16));
        }
        let sample = (now.as_micros() as u32).wrapping_sub(heartbeat.returned);
        if heartbeat.returned != 0 && sample < LONGEST_US {
            self.smoothed = match self.smoothed {
                0 => sample.max(1),
                old => (3 * old + sample).div_ceil(4),
            };
        }
    }

    pub fn returned(heard: Option<&(Duration, Heartbeat)>, now: Duration) -> u32 {
        let stayed = |time| now.saturating_sub(time).as_micros() as u32;
        heard.map_or(0, |(time, last)| last.sent_at.wrapping_add(stayed(*time)))
    }
}
