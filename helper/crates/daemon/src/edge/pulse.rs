//! Heartbeats to and from one peer, and what they show of the path.

use maelstrom_codec::Heartbeat;
use std::time::Duration;

const PERIOD: Duration = Duration::from_millis(250);
const SILENCE: Duration = Duration::from_secs(10);
/// The least delay is taken over one to two of these, so that the clocks' drift does not add up.
const BASE_PERIOD: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct Pulse {
    pub due: Duration,
    /// Drawn whenever the counts start from zero.
    epoch: u16,
    sequence: u32,
    last_heard: Option<(Duration, Heartbeat)>,
    delay: Delay,
}

/// Queueing delay: the one-way delay, whatever the clocks' offset, above the least of late.
#[derive(Default)]
struct Delay {
    /// The first delay seen, which the others are counted from.
    origin: Option<u32>,
    least: [i32; 2],
    period_ends: Duration,
    /// Newest first.
    recent: [u32; 2],
}

impl Delay {
    fn sample(&mut self, sent_at: u32, now: Duration) {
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

impl Pulse {
    pub fn new(epoch: u16) -> Self {
        Self {
            epoch,
            ..Self::default()
        }
    }

    /// Tells the peer that our counts start afresh.
    pub fn new_epoch(&mut self) {
        self.epoch = self.epoch.wrapping_add(1);
    }

    pub fn forget_peer(&mut self) {
        *self = Self {
            sequence: self.sequence,
            ..Self::new(self.epoch)
        };
    }

    /// The peer's last word, unless it has fallen silent.
    pub fn last(&self, now: Duration) -> Option<&Heartbeat> {
        let (time, heartbeat) = self.last_heard.as_ref()?;
        (now < *time + SILENCE).then_some(heartbeat)
    }

    pub fn heard_within(&self, span: Duration, now: Duration) -> bool {
        self.last_heard.is_some_and(|(time, _)| now < time + span)
    }

    pub fn is_alive(&self, now: Duration) -> bool {
        self.last(now).is_some()
    }

    pub fn says(&self, now: Duration, what: impl FnOnce(&Heartbeat) -> bool) -> bool {
        self.last(now).is_some_and(what)
    }

    /// Returns false for one that was overtaken or replayed.
    pub fn hear(&mut self, heartbeat: Heartbeat, now: Duration) -> bool {
        match self.last(now).filter(|last| last.epoch == heartbeat.epoch) {
            Some(last) if heartbeat.sequence.wrapping_sub(last.sequence) as i32 <= 0 => {
                return false;
            }
            Some(_) => {}
            // The peer protects nothing until it hears us.
            None => (self.due, self.delay) = (now, Delay::default()),
        }
        self.delay.sample(heartbeat.sent_at, now);
        self.last_heard = Some((now, heartbeat));
        true
    }

    /// The heartbeat to send now, with what `report` says of the traffic and the edge.
    pub fn beat(&mut self, report: Heartbeat, now: Duration) -> Heartbeat {
        let heartbeat = Heartbeat {
            epoch: self.epoch,
            heard: self.is_alive(now),
            sequence: self.sequence,
            sent_at: now.as_micros() as u32,
            // A loss is reported a little after it happened, so the sample before counts too.
            delay: self.delay.recent[0].max(self.delay.recent[1]),
            ..report
        };
        self.sequence = self.sequence.wrapping_add(1);
        self.due = now + PERIOD;
        heartbeat
    }
}
