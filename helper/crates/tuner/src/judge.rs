//! Tells congestion from the link's own loss, at the edge that receives.
//!
//! Senders must be told to slow down in three cases:
//! - A queue stands above the target.
//! - The loss surges or bursts out after a lull, as at a policer or a queue too short to show.
//! - The path is under pressure, and packets are lost only when it is. It is under pressure while
//!   there is some queue, or the traffic is back near the rate of the last surge.
//!
//! The first two are put to the test. A delay or a loss that outlasts the senders' slowing
//! down is the path's own. Times here are in seconds.

use std::collections::VecDeque;
use std::time::Duration;

use crate::clean_run::CleanRun;
use crate::queue::Queue;
use crate::sample::Sample;
use crate::surge::Surge;
use crate::suspicion::{Finding, Pace, Suspicion};

/// CUBIC backs off to 0.7. From a queue of this share of the round trip, that leaves the link
/// almost full.
const TARGET_SHARE: f64 = 0.37;
const TARGET: (f64, f64) = (0.01, 0.15);
/// A shorter queue is noise.
const SOME_QUEUE: f64 = 0.002;
/// Of the rate at which the loss has surged.
const NEAR: f64 = 0.5;
/// Loss is judged in stretches of this length, and stays in doubt for at most that long.
const STRETCH: f64 = 0.02;
const DOUBT: f64 = 1.0;
/// Evidence fades in this time, and once it has so many bursts.
const HALF_LIFE: f64 = 60.0;
const ENOUGH_BURSTS: f64 = 300.0;
/// Bursts, and the share that is lost.
const STEADY: (f64, f64) = (15.0, 0.003);
/// So many lost at once are an outage or an overflow. No code is chosen for either.
const OUTAGE: f64 = 64.0;
/// Slow start's overflow may also come in so many bursts, within that time.
const OVERSHOOT: (f64, f64) = (3.0, 0.25);
/// Senders that have been told so often without effect do not listen.
const TRIES: u32 = 4;
/// For so long a sign of congestion is reported.
const LATELY: f64 = 30.0;

/// The decoder's counts, from its start.
#[derive(Clone, Copy, Default)]
pub struct Progress {
    pub arrived: u64,
    /// Of all that has arrived, repairs too.
    pub bytes: u64,
    pub members: u64,
    pub lost: u64,
    pub bursts: u64,
}

/// The senders have been told to slow down, since a queue stands.
#[derive(Clone, Copy)]
struct QueueTrial {
    /// When they were last told, until their reaction has been judged. And how often.
    told: Option<f64>,
    tries: u32,
    /// The queue and the bytes a second at its start, and the shortest queue since.
    queue: f64,
    rate: f64,
    shortest: f64,
}

/// The same, since the loss has surged.
#[derive(Clone, Copy, Default)]
struct Trial {
    began: f64,
    /// The last time, and how many there were.
    told: f64,
    tries: u32,
    /// When it is over, unless the surge comes again.
    ends: f64,
    /// It began with a surge, and not with a lone loss.
    is_sure: bool,
    /// Between the surges.
    seen: Sample,
}

#[derive(Default)]
pub struct Judge {
    queue: Queue,
    /// Newest first.
    arrivals: VecDeque<(f64, Progress)>,
    /// That of the last surge.
    surge_rate: Option<f64>,
    is_pressed: bool,
    /// Without pressure, and under it.
    evidence: [Sample; 2],
    doubtful: [Sample; 2],
    doubtful_since: f64,
    clean_run: CleanRun,
    surge: Surge,
    suspicion: Suspicion,
    of_queue: Option<QueueTrial>,
    /// With the rate at its start, once that is known.
    of_surge: Option<(Trial, Option<f64>)>,
    told_at: f64,
    /// The last surge had no long queue to show for it, so the next may start with a lone loss.
    wary_until: f64,
    blamed: f64,
    congested_until: f64,
    queued_until: f64,
}

impl Judge {
    pub fn hear(&mut self, sent_at: u32, round_trip: Duration, now: Duration) {
        self.queue.sample(sent_at, round_trip.as_secs_f64(), now.as_secs_f64());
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
        3.0 * (self.queue.round_trip() + self.queue.standing(now)) + 0.1
    }

    fn target(&self) -> f64 {
        (TARGET_SHARE * self.queue.round_trip()).clamp(TARGET.0, TARGET.1)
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
        self.is_surging(now) || (self.is_pressed && self.pressure_drops(now))
    }

    fn is_surging(&self, now: f64) -> bool {
        self.of_surge.is_some_and(|(trial, _)| now < trial.told + self.reaction_at(now) * 2.0 / 3.0)
    }

    fn pressure_drops(&self, now: f64) -> bool {
        let [calm, pressed] = self.evidence;
        pressed.bursts >= 2.0 + 3.0 * calm.odds() * pressed.members || self.is_wary(now)
    }

    fn is_wary(&self, now: f64) -> bool {
        let [calm, pressed] = self.evidence;
        let is_everywhere = 2.0 * calm.bursts * pressed.members >= pressed.bursts * calm.members;
        // Had so much been congestion's, the senders would have felt it. The calm may be too short to tell.
        let is_steady = pressed.bursts >= STEADY.0
            && pressed.loss() >= STEADY.1
            && calm.members * pressed.odds() <= 3.0 * calm.bursts + 4.0;
        now < self.wary_until && !(is_steady || (calm.bursts >= 3.5 && is_everywhere))
    }

    /// A loss has been passed on.
    pub fn told(&mut self, now: Duration) {
        let now = now.as_secs_f64();
        let queue = self.queue.standing(now);
        if queue >= self.target() {
            let rate = self.byte_rate(now);
            let first = QueueTrial { told: None, tries: 0, queue, rate, shortest: queue };
            let trial = self.of_queue.get_or_insert(first);
            if trial.told.is_none() {
                (trial.told, trial.tries) = (Some(now), trial.tries + 1);
            }
        }
        (self.blamed, self.congested_until) = (self.blamed + 1.0, now + LATELY);
    }

    /// Call it often. `listens` says that there is a heavy flow whose sender might slow down.
    pub fn observe(&mut self, counts: Progress, listens: bool, now: Duration) {
        let now = now.as_secs_f64();
        let (last, old) = self.arrivals.front().copied().unwrap_or_default();
        if now < last + STRETCH {
            return;
        }
        // A late original takes a loss back.
        self.clean_run.count(counts.lost, old.lost);
        let counts = Progress { lost: counts.lost.max(old.lost), ..counts };
        self.arrivals.push_front((now, counts));
        self.arrivals.truncate(256);
        let stretch = Sample {
            members: (counts.members - old.members) as f64,
            lost: (counts.lost - old.lost) as f64,
            bursts: (counts.bursts - old.bursts) as f64,
        };
        self.fade(now - last);
        if listens && self.queue.standing(now) >= self.target() / 2.0 {
            self.queued_until = now + LATELY;
        }
        self.queue.is_filled &= listens && self.queue.standing(now) >= self.target();
        let has_recovered = now >= self.told_at + 4.0 * self.reaction_at(now);
        let is_fast = self.surge_rate.is_some_and(|rate| self.rate(now) >= NEAR * rate);
        self.is_pressed = self.queue.longest(now) >= SOME_QUEUE || (has_recovered && is_fast);
        self.try_queue(now);
        self.sort(stretch, listens, now);
    }

    fn fade(&mut self, seconds: f64) {
        let kept = 0.5f64.powf(seconds / HALF_LIFE);
        self.evidence = self.evidence.map(|it| it * kept.min(ENOUGH_BURSTS / it.bursts.max(1.0)));
    }

    /// Packets a second, over the round trip that ended then.
    fn rate(&self, until: f64) -> f64 {
        self.growth(|counts| counts.arrived, self.queue.round_trip(), until)
    }

    /// Over two round trips through the queue. Fewer would be mostly noise on a slow link.
    fn byte_rate(&self, now: f64) -> f64 {
        let round_trip = self.queue.round_trip() + self.queue.standing(now);
        self.growth(|counts| counts.bytes, 2.0 * round_trip, now)
    }

    fn growth(&self, count: fn(&Progress) -> u64, seconds: f64, until: f64) -> f64 {
        let at = |time| self.arrivals.iter().find(|each| each.0 <= time).or(self.arrivals.back());
        match (at(until - seconds.max(0.1)), at(until)) {
            (Some(from), Some(to)) => {
                (count(&to.1) - count(&from.1)) as f64 / (to.0 - from.0).max(STRETCH)
            }
            _ => 0.0,
        }
    }

    /// A queue that is this traffic's keeps the rate up until it has drained, and shrinks when the
    /// senders are told. They can be told only when a packet is lost.
    fn try_queue(&mut self, now: f64) {
        let Some(mut trial) = self.of_queue else {
            return;
        };
        trial.shortest = trial.shortest.min(self.queue.standing(now));
        if trial.told.take_if(|told| now >= *told + self.reaction_at(now)).is_some() {
            let has_slowed = self.byte_rate(now) < 0.9 * trial.rate;
            let is_deaf = trial.tries >= TRIES && trial.shortest >= 0.9 * trial.queue;
            if has_slowed || is_deaf {
                self.queue.write_off(trial.shortest);
                trial.shortest = 0.0;
            }
        }
        let goes_on = self.queue.standing(now) >= self.target() && trial.tries < TRIES;
        self.of_queue = (trial.told.is_some() || goes_on).then_some(trial);
    }

    fn sort(&mut self, mut stretch: Sample, listens: bool, now: f64) {
        let (queue, usual) = (self.queue.longest(now), self.evidence[0] + self.evidence[1]);
        if self.is_surging(now) {
            return self.blamed += stretch.lost;
        }
        if let Some((trial, None)) = self.of_surge {
            let rate = self.rate(trial.began + self.queue.round_trip().max(0.1));
            self.of_surge = Some((trial, Some(rate)));
            if trial.is_sure {
                self.surge_rate = Some(rate);
            }
        }
        self.of_surge.take_if(|(trial, _)| now >= trial.ends);
        if !self.surge.may_begin() {
            self.doubtful_since = now;
        }
        let mut is_surge = self.surge.add(stretch, usual);
        if stretch.lost > OUTAGE + 2.0 * usual.loss() * stretch.members {
            // Slow start ends so at a policer. An outage lets nothing through meanwhile.
            is_surge |= listens && usual.bursts < STEADY.0 && stretch.lost < 0.9 * stretch.members;
            self.blamed += if is_surge || self.was_congested_at(now) { stretch.lost } else { 0.0 };
            stretch = Sample::default();
        }
        if listens && now >= self.queued_until {
            is_surge |= stretch.lost > 0.0 && self.overshoots(usual, now);
            is_surge |= self.suspect(stretch, is_surge.then_some(usual), now);
        } else {
            self.suspicion.pause(now);
        }
        if queue < self.target() {
            self.doubtful[usize::from(self.is_pressed)] += stretch;
        } else {
            // The link's own loss cannot be told from that of a queue which may be full.
            // It is taken to go on as before. The few members under pressure may not show it yet.
            let before = if self.pressure_drops(now) { self.evidence[1] } else { usual };
            self.evidence[1] += before.scaled_to(stretch.members);
            if stretch.lost > 0.0 && !self.link_at(now).is_lossy() {
                (self.blamed, self.congested_until) = (self.blamed + stretch.lost, now + LATELY);
            }
        }
        let is_suspect = listens
            && (self.is_pressed || self.of_surge.is_some_and(|(trial, _)| trial.is_sure))
            && self.is_wary(now);
        if is_surge || (is_suspect && stretch.lost > 0.0) {
            self.try_surge(is_surge, listens, now);
        } else if self.of_surge.is_none()
            && (!self.surge.may_begin() || now >= self.doubtful_since + DOUBT)
        {
            self.admit(now);
        }
    }

    fn overshoots(&self, usual: Sample, now: f64) -> bool {
        let lately = |count| self.growth(count, OVERSHOOT.1, now) * OVERSHOOT.1;
        usual.bursts < STEADY.0
            && lately(|counts| counts.bursts) >= OVERSHOOT.0
            && lately(|counts| counts.lost)
                > OUTAGE + 2.0 * usual.loss() * lately(|counts| counts.members)
    }

    /// Returns whether the loss so far is taken for a bottleneck's from now on.
    fn suspect(&mut self, stretch: Sample, surged_over: Option<Sample>, now: f64) -> bool {
        let round_trip = self.queue.round_trip();
        // Flights come a round trip apart, so fewer would be mostly noise.
        let rate = self.growth(|counts| counts.members, 5.0 * round_trip, now);
        let (pace, is_wary) = (Pace { rate, round_trip }, self.is_wary(now));
        let finding = self.suspicion.add(stretch, surged_over, pace, is_wary, now);
        match finding {
            Some(Finding::Suspected) => self.evidence = Default::default(),
            // If the loss grows with the traffic after all, that shows beside what was seen so far.
            Some(Finding::Cleared) => {
                self.evidence = [self.evidence[0] + self.evidence[1], Sample::default()];
                (self.wary_until, self.of_surge) = (now, None);
            }
            None => {}
        }
        finding == Some(Finding::Suspected)
    }

    /// At a policer the same rate comes through, however much the senders offer above it.
    fn try_surge(&mut self, is_sure: bool, listens: bool, now: f64) {
        let [calm, pressed] = std::mem::take(&mut self.doubtful);
        let is_the_links = self.of_surge.is_some_and(|(trial, rate)| {
            let has_slowed = rate.is_some_and(|rate| self.rate(now) < 0.7 * rate);
            trial.tries > TRIES || (trial.tries > 1 && has_slowed)
        });
        let seen =
            self.of_surge.map_or(Sample::default(), |(trial, _)| trial.seen) + calm + pressed;
        if (is_the_links || !listens) && self.queue.longest(now) < self.target() {
            self.suspicion.clear(now);
            (self.evidence, self.of_surge) = ([seen, Sample::default()], None);
            return self.clean_run.end(seen);
        }
        // Loss at the least rate of a surge must have time to show again.
        let ends = now + self.reaction_at(now) + (500.0 / self.rate(now).max(1.0)).clamp(0.7, 10.0);
        let (trial, rate) =
            self.of_surge.unwrap_or((Trial { began: now, is_sure, ..Trial::default() }, None));
        self.of_surge =
            Some((Trial { told: now, ends, seen, tries: trial.tries + 1, ..trial }, rate));
        (self.told_at, self.congested_until) = (now, now + LATELY);
        if (is_sure || self.evidence[0].bursts < 1.5) && self.queue.longest(now) < self.target() {
            self.wary_until = now + LATELY;
        }
        self.blamed += calm.lost + pressed.lost;
        self.evidence[1] +=
            Sample { members: 1.0, lost: 1.0, bursts: 1.0 } * f64::from(self.is_wary(now));
    }

    fn admit(&mut self, now: f64) {
        let [calm, pressed] = std::mem::take(&mut self.doubtful);
        // The decoder may count an overflow's bursts long after its losses, which were left out.
        self.evidence = [self.evidence[0] + calm, self.evidence[1] + pressed]
            .map(|it| Sample { bursts: it.bursts.min(it.lost), ..it });
        self.doubtful_since = now;
        if self.pressure_drops(now) && pressed.lost > 0.0 {
            (self.blamed, self.congested_until) = (self.blamed + pressed.lost, now + LATELY);
        }
        if let Some(clean) = self.clean_run.add(calm + pressed, self.link_at(now)) {
            self.evidence = [clean, Sample::default()];
        }
    }

    /// The link's own loss.
    pub fn link(&self, now: Duration) -> Sample {
        self.link_at(now.as_secs_f64())
    }

    fn link_at(&self, now: f64) -> Sample {
        let [calm, pressed] = self.evidence;
        let members = calm.members + pressed.members;
        match self.pressure_drops(now) {
            // One may have been a surge that passed unnoticed.
            true if calm.bursts < 1.5 && self.is_wary(now) => {
                Sample { members, ..Sample::default() }
            }
            true => calm.scaled_to(members),
            false => calm + pressed,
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
        self.was_congested_at(now.as_secs_f64())
    }

    fn was_congested_at(&self, now: f64) -> bool {
        now < self.congested_until
    }

    pub fn was_queued(&self, now: Duration) -> bool {
        now.as_secs_f64() < self.queued_until
    }

    /// The losses that have been passed on, or put down to congestion.
    pub fn blamed(&self) -> u64 {
        self.blamed as u64
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The least and the last loss reported, from the 30,000th member on. 1% are lost until then
    /// at least, and from then on 30 come late in every `period`th stretch.
    fn after_late_bursts(lossy_members: u64, period: u64) -> (f64, f64) {
        let (mut judge, mut least, mut last) = (Judge::default(), 1.0f64, 0.0);
        for step in 1..1500 {
            let (now, members) = (Duration::from_millis(21 * step), 30 * step);
            let lost = members.min(lossy_members) / 100;
            let late = 30 * u64::from(step >= 1000 && step % period == 0);
            let counts =
                Progress { members, lost: lost + late, bursts: lost, ..Progress::default() };
            judge.observe(counts, false, now);
            last = judge.link(now).loss();
            least = if step >= 1000 { least.min(last) } else { least };
        }
        (least, last)
    }

    #[test]
    fn a_queue_that_fills_at_once_does_not_dilute_the_links_loss() {
        let (mut judge, mut lost) = (Judge::default(), 0);
        for step in 1..200u64 {
            let (now, members) = (Duration::from_millis(21 * step), 100 * step);
            let queue_ms = if step < 30 { 0 } else { 30 * (step - 29).min(2) };
            judge.hear(1000 * (21 * step - queue_ms) as u32, Duration::from_millis(100), now);
            // None happens to be lost while the queue grows.
            lost += u64::from(!(30..38).contains(&step));
            judge.observe(Progress { members, lost, bursts: lost, ..<_>::default() }, false, now);
        }
        let loss = judge.link(Duration::from_millis(21 * 200)).loss();
        assert!(loss > 0.007, "{loss}");
    }

    #[test]
    fn losses_that_make_up_for_late_originals_are_no_clean_run() {
        let (least, _) = after_late_bursts(u64::MAX, 200);
        assert!(least > 0.008, "{least}");
    }

    #[test]
    fn a_link_proves_clean_in_spite_of_late_originals() {
        assert_eq!(after_late_bursts(30_000, 10).1, 0.0);
        assert_eq!(after_late_bursts(31_000, 1000).1, 0.0);
    }
}
