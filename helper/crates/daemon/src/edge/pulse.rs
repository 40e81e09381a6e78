//! Heartbeats to and from one peer.

use maelstrom_codec::Heartbeat;
use std::time::Duration;

const PERIOD: Duration = Duration::from_millis(250);
const SILENCE: Duration = Duration::from_secs(10);

pub struct Pulse {
    pub due: Duration,
    /// Drawn whenever the counts start from zero.
    epoch: u16,
    sequence: u32,
    last_heard: Option<(Duration, Heartbeat)>,
}

impl Pulse {
    pub fn new(epoch: u16) -> Self {
        Self {
            due: Duration::ZERO,
            epoch,
            sequence: 0,
            last_heard: None,
        }
    }

    pub fn forget_peer(&mut self) {
        self.last_heard = None;
        self.due = Duration::ZERO;
    }

    pub fn is_alive(&self, now: Duration) -> bool {
        self.last_heard
            .is_some_and(|(time, _)| now < time + SILENCE)
    }

    pub fn hears_us(&self, now: Duration) -> bool {
        self.is_alive(now)
            && self
                .last_heard
                .is_some_and(|(_, heartbeat)| heartbeat.heard)
    }

    pub fn hear(&mut self, heartbeat: Heartbeat, now: Duration) {
        let restarted = self
            .last_heard
            .is_some_and(|(_, last)| last.epoch != heartbeat.epoch);
        if restarted || !self.is_alive(now) {
            // The peer protects nothing until it hears us.
            self.due = now;
        }
        self.last_heard = Some((now, heartbeat));
    }

    /// The heartbeat to send now, with the counts of `report`.
    pub fn beat(&mut self, report: Heartbeat, now: Duration) -> Heartbeat {
        let heartbeat = Heartbeat {
            epoch: self.epoch,
            heard: self.is_alive(now),
            sequence: self.sequence,
            ..report
        };
        self.sequence = self.sequence.wrapping_add(1);
        self.due = now + PERIOD;
        heartbeat
    }
}
