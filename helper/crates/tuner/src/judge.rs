//! Tells congestion from the link's own loss, at the edge that receives.
//!
//! Senders must be told to slow down in three cases:
//! - A queue stands above the target.
//! - There is some queue, and far more is lost while there is than while there is none.
//! - The loss surges, as at a policer or a queue too short to show.
//!
//! The first and the last are put to the test. A delay or a loss that outlasts the senders' slowing
//! down is the path's own. Times here are in seconds.

use std::collections::VecDeque;
use std::time::Duration;

use crate::queue::Queue;
use crate::sample::Sample;
use crate::surge::Surge;

/// CUBIC backs off to 0.7. From a queue of this share of the round trip, that leaves the link
/// almost full.
const TARGET_SHARE: f64 = 0.3;
const TARGET: (f64, f64) = (0.01, 0.15);
/// A shorter queue is noise.
const SOME_QUEUE: f64 = 0.002;
/// Loss is judged in stretches of this length, and stays in doubt for at most that long.
const STRETCH: f64 = 0.02;
const DOUBT: f64 = 1.0;
/// Evidence fades in this time, and once it has so many bursts.
const HALF_LIFE: f64 = 60.0;
const ENOUGH_BURSTS: f64 = 400.0;
/// The loss has fallen if so many bursts in a row have failed to come.
const FAILED_TO_COME: f64 = 14.0;
/// Senders that have been told so often without effect do not listen.
const TRIES: u32 = 4;
/// For so long a sign of congestion is reported.
const LATELY: f64 = 30.0;

/// The decoder's counts, from its start.
#[derive(Clone, Copy, Default)]
pub struct Progress {
    pub arrived: u64,
    pub members: u64,
    pub lost: u64,
    pub bursts: u64,
}

/// The senders have been told to slow down.
#[derive(Clone, Copy)]
struct Trial {
    began: f64,
    /// The last time, and how many there were.
    told: f64,
    tries: u32,
    queue: f64,
}

#[derive(Default)]
pub struct Judge {
    queue: Queue,
    round_trip: f64,
    counted: Progress,
    /// Times, and the packets that had arrived; newest first.
    arrivals: VecDeque<(f64, u64)>,
    /// Without a queue, and with some.
    evidence: [Sample; 2],
    doubtful: [Sample; 2],
    doubtful_since: f64,
    without_loss: f64,
    surge: Surge,
    of_queue: Option<Trial>,
    /// With the rate at its start, once that is known.
    of_surge: Option<(Trial, Option<f64>)>,
    blamed: f64,
    congested_until: f64,
    queued_until: f64,
}

impl Judge {
    pub fn hear(&mut self, sent_at: u32, round_trip: Duration, now: Duration) {
        let (round_trip, now) = (round_trip.as_secs_f64(), now.as_secs_f64());
        self.queue.sample(sent_at, self.round_trip, now);
        self.round_trip = (round_trip - self.queue.longest(now)).max(round_trip / 2.0);
    }

    /// The peer's clock is another from now on.
    pub fn forget_delays(&mut self) {
        (self.queue, self.of_queue) = Default::default();
    }

    /// How long it takes until the senders' reaction to a loss has shown in the queue.
    pub fn reaction(&self, now: Duration) -> Duration {
        Duration::from_secs_f64(self.reaction_at(now.as_secs_f64()))
    }

    fn reaction_at(&self, now: f64) -> f64 {
        3.0 * (self.round_trip + self.queue.standing(now)) + 0.1
    }

    fn target(&self) -> f64 {
        (TARGET_SHARE * self.round_trip).clamp(TARGET.0, TARGET.1)
    }

    /// Whether the next loss is to be passed on.
    pub fn is_congested(&self, now: Duration) -> bool {
        let now = now.as_secs_f64();
        self.queue.standing(now) >= self.target() || self.overflows_at(now)
    }

    /// Whether packets are being dropped for congestion, so that more repairs would be no help.
    pub fn overflows(&self, now: Duration) -> bool {
        self.overflows_at(now.as_secs_f64())
    }

    fn overflows_at(&self, now: f64) -> bool {
        self.is_surging(now) || (self.queue_drops() && self.queue.longest(now) >= SOME_QUEUE)
    }

    fn is_surging(&self, now: f64) -> bool {
        self.of_surge.is_some_and(|(trial, _)| now < trial.told + self.reaction_at(now) * 2.0 / 3.0)
    }

    fn queue_drops(&self) -> bool {
        let [empty, queued] = self.evidence;
        queued.bursts >= 2.0 + 3.0 * empty.odds() * queued.members
    }

    /// A loss has been passed on.
    pub fn told(&mut self, now: Duration) {
        let now = now.as_secs_f64();
        let queue = self.queue.standing(now);
        if queue >= self.target() {
            self.of_queue.get_or_insert(Trial { began: now, told: now, tries: 1, queue });
        }
        (self.blamed, self.congested_until) = (self.blamed + 1.0, now + LATELY);
    }

    /// Call it often. `listens` says that there is a heavy flow whose sender might slow down.
    pub fn observe(&mut self, counts: Progress, listens: bool, now: Duration) {
        let now = now.as_secs_f64();
        let last = self.arrivals.front().map_or(0.0, |(time, _)| *time);
        if now < last + STRETCH {
            return;
        }
        self.arrivals.push_front((now, counts.arrived));
        self.arrivals.truncate(256);
        let old = self.counted;
        // A late original takes a loss back.
        self.counted = Progress { lost: counts.lost.max(old.lost), ..counts };
        let lost = (self.counted.lost - old.lost) as f64;
        let stretch = Sample {
            members: (counts.members - old.members) as f64,
            lost,
            bursts: (counts.bursts - old.bursts) as f64,
        };
        self.fade(now - last);
        if listens && self.queue.standing(now) >= self.target() / 2.0 {
            self.queued_until = now + LATELY;
        }
        self.try_queue(now);
        self.sort(stretch, listens, now);
    }

    fn fade(&mut self, seconds: f64) {
        let bursts = (self.evidence[0] + self.evidence[1]).bursts;
        let kept = 0.5f64.powf(seconds / HALF_LIFE).min(ENOUGH_BURSTS / bursts.max(1.0));
        self.evidence = self.evidence.map(|each| each * kept);
    }

    /// Packets a second, over the round trip that ended then.
    fn rate(&self, until: f64) -> f64 {
        let at = |time| self.arrivals.iter().find(|each| each.0 <= time).or(self.arrivals.back());
        match (at(until - self.round_trip.max(0.1)), at(until)) {
            (Some(from), Some(to)) => (to.1 - from.1) as f64 / (to.0 - from.0).max(STRETCH),
            _ => 0.0,
        }
    }

    /// A queue that is this traffic's keeps the rate up until it has drained.
    fn try_queue(&mut self, now: f64) {
        let Some(trial) = self.of_queue.filter(|it| now >= it.told + self.reaction_at(now)) else {
            return;
        };
        let (queue, has_slowed) =
            (self.queue.standing(now), self.rate(now) < 0.9 * self.rate(trial.began));
        let is_deaf = trial.tries >= TRIES && queue >= 0.9 * trial.queue;
        if has_slowed || is_deaf {
            self.queue.write_off();
        }
        self.of_queue = Some(Trial { told: now, tries: trial.tries + 1, ..trial })
            .filter(|_| self.queue.standing(now) >= self.target() && trial.tries < TRIES);
    }

    fn sort(&mut self, stretch: Sample, listens: bool, now: f64) {
        let queue = self.queue.longest(now);
        if self.is_surging(now) {
            return self.blamed += stretch.lost;
        }
        if let Some((trial, rate @ None)) = self.of_surge {
            let rate = rate.or(Some(self.rate(trial.began + self.round_trip.max(0.1))));
            self.of_surge = Some((trial, rate));
        }
        if !self.surge.may_begin() {
            self.doubtful_since = now;
        }
        let usual = self.link();
        if queue >= self.target() {
            // The link's own loss cannot be told from that of a queue which may be full.
            let own = usual.scaled_to(stretch.members);
            self.evidence[1] += self.evidence[1].scaled_to(stretch.members);
            if stretch.lost > 0.0 && !usual.is_lossy() {
                self.congested_until = now + LATELY;
                self.blamed += (stretch.lost - own.lost).max(0.0);
            }
        } else {
            self.doubtful[usize::from(queue >= SOME_QUEUE)] += stretch;
        }
        if self.surge.add(stretch, usual) {
            return self.try_surge(listens, now);
        }
        if !self.surge.may_begin() || now >= self.doubtful_since + DOUBT {
            self.admit(now);
        }
    }

    /// At a policer the same rate comes through, however much the senders offer above it.
    fn try_surge(&mut self, listens: bool, now: f64) {
        let patience = self.reaction_at(now) + (500.0 / self.rate(now).max(1.0)).clamp(1.0, 10.0);
        let running = self.of_surge.filter(|(trial, _)| now < trial.told + patience);
        let is_the_links = running.is_some_and(|(trial, rate)| {
            trial.tries >= TRIES || rate.is_some_and(|rate| self.rate(now) < 0.8 * rate)
        });
        let (surge, is_full) = (std::mem::take(&mut self.doubtful), self.queue.longest(now) >= self.target());
        if (is_the_links || !listens) && !is_full {
            (self.evidence, self.of_surge) = ([surge[0] + surge[1], Sample::default()], None);
            return self.without_loss = 0.0;
        }
        let first = (Trial { began: now, told: now, tries: 0, queue: 0.0 }, None);
        let (trial, rate) = running.unwrap_or(first);
        self.of_surge = Some((Trial { told: now, tries: trial.tries + 1, ..trial }, rate));
        self.blamed += (surge[0] + surge[1]).lost;
        self.congested_until = now + LATELY;
    }

    fn admit(&mut self, now: f64) {
        let [empty, queued] = std::mem::take(&mut self.doubtful);
        self.evidence = [self.evidence[0] + empty, self.evidence[1] + queued];
        self.doubtful_since = now;
        if self.queue_drops() && queued.lost > 0.0 {
            (self.blamed, self.congested_until) = (self.blamed + queued.lost, now + LATELY);
        }
        let (both, link) = (empty + queued, self.link());
        self.without_loss = if both.lost > 0.0 { 0.0 } else { self.without_loss + both.members };
        if self.without_loss * link.bursts >= FAILED_TO_COME * link.members && link.is_lossy() {
            let clean = Sample { members: self.without_loss, ..Sample::default() };
            self.evidence = [clean, Sample::default()];
        }
    }

    /// The link's own loss.
    pub fn link(&self) -> Sample {
        let [empty, queued] = self.evidence;
        match self.queue_drops() {
            true => empty.scaled_to(empty.members + queued.members),
            false => empty + queued,
        }
    }

    /// Whether there is loss that no queue explains, and that may yet prove to be the link's.
    pub fn is_in_doubt(&self, now: Duration) -> bool {
        let now = now.as_secs_f64();
        let has_loss = self.is_surging(now) || (self.doubtful[0] + self.doubtful[1]).lost > 0.0;
        has_loss && self.queue.longest(now) < self.target()
    }

    pub fn standing_queue(&self, now: Duration) -> Duration {
        Duration::from_secs_f64(self.queue.standing(now.as_secs_f64()))
    }

    pub fn was_congested(&self, now: Duration) -> bool {
        now.as_secs_f64() < self.congested_until
    }

    pub fn was_queued(&self, now: Duration) -> bool {
        now.as_secs_f64() < self.queued_until
    }

    /// The losses that have been passed on, or put down to congestion.
    pub fn blamed(&self) -> u64 {
        self.blamed as u64
    }
}
