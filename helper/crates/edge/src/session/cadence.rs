//! How often heartbeats go: seldom on an idle link, and often enough to follow a queue on a busy one.

use std::time::Duration;

const PERIOD: Duration = Duration::from_millis(250);
/// Two edges that have had nothing to do for the first time speak once in the second.
const QUIET: Duration = Duration::from_secs(5);
pub const IDLE_PERIOD: Duration = Duration::from_secs(4);
/// A peer is overdue this long after its heartbeat should have come.
const GRACE: Duration = Duration::from_secs(1);
/// An interim heartbeat follows so many packets, but no sooner than this.
const PACKETS: u32 = 96;
const SHORTEST: Duration = Duration::from_millis(20);

#[derive(Default)]
pub struct Cadence {
    pub due: Duration,
    regular_due: Duration,
    said_idle_at: Option<Duration>,
    is_stirred: bool,
    busy_until: Duration,
    /// Both ways, as of the last regular turn, and the time between interim ones since.
    packets: u64,
    interim: Duration,
}

pub enum Beat {
    Busy,
    /// It brings no probes of the MTU.
    Quiet {
        idle: bool,
    },
    Interim,
}

impl Cadence {
    /// There is news for the peer.
    pub fn stir(&mut self) {
        (self.due, self.regular_due, self.is_stirred) = (Duration::ZERO, Duration::ZERO, true);
    }

    /// Takes the turn that is due. `heard` is when the peer last spoke, and whether it was idle.
    pub fn turn(
        &mut self,
        packets: u64,
        is_settled: bool,
        heard: Option<(Duration, bool)>,
        now: Duration,
    ) -> Option<Beat> {
        let is_regular = now >= self.regular_due;
        if is_regular {
            let new = packets.abs_diff(std::mem::replace(&mut self.packets, packets));
            if std::mem::take(&mut self.is_stirred) || new > 0 || !is_settled {
                self.busy_until = now + QUIET;
            }
            self.interim = (PERIOD * PACKETS / new.clamp(1, 1 << 20) as u32).max(SHORTEST);
            self.regular_due = now + PERIOD;
        }
        let next = now + self.interim;
        self.due = if next + SHORTEST / 2 < self.regular_due { next } else { self.regular_due };

        // A peer answers at once unless it is told that all is idle.
        let is_busy = now < self.busy_until;
        let idle = !is_busy && heard.is_some_and(|(time, _)| now <= time + IDLE_PERIOD + GRACE);
        let both = idle && heard.is_some_and(|(_, idle)| idle);
        if both && self.said_idle_at.is_some_and(|time| now < time + IDLE_PERIOD) {
            return None;
        }
        self.said_idle_at = idle.then_some(now);
        Some(match is_regular {
            true if is_busy => Beat::Busy,
            true => Beat::Quiet { idle },
            false => Beat::Interim,
        })
    }
}
