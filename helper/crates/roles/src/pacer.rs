//! Turns a receiving edge's reports of its load into a rate for the titrator.
//!
//! The schemes are those of "Making a Case for Proactive Flow Control in Optical Circuit-Switched
//! Networks".

use std::time::Duration;

use maelstrom_model::config::RateControl as Scheme;
use maelstrom_model::status::RateChanges as Counts;
use maelstrom_wire::Load;

/// Between two reports.
pub const INTERVAL: Duration = Duration::from_millis(50);
/// So many reports make a round.
const ROUND: u32 = 40;
/// ASYNCH's k: so many clean reports in a row allow a rise.
const CLEAN: u32 = 4;
const RISE: f64 = 1.08;
/// A cut goes to this share of what the receiver managed.
const CUT: f64 = 0.97;
/// Shares of the receiver's ring. From the first on it is known to work flat out; at the second,
/// it has work in hand for the next rise in its speed, and room for the next fall.
const BUSY: f64 = 0.02;
const TARGET_FILL: f64 = 0.12;
const GAIN: f64 = 1.5;
/// A receiver that is silent for this long has stalled, and after the next is dead.
const STALL: Duration = Duration::from_millis(200);
const DEATH: Duration = Duration::from_secs(1);
/// The rate never falls below this share of the link's.
const FLOOR: f64 = 0.02;

/// What the receiver did over some reports.
#[derive(Clone, Copy, Default)]
struct Stretch {
    reports: u32,
    microseconds: u64,
    bytes: u64,
    dropped: u64,
}

impl Stretch {
    fn with(self, load: &Load) -> Self {
        Self {
            reports: self.reports + 1,
            microseconds: self.microseconds + u64::from(load.interval_us),
            bytes: self.bytes + u64::from(load.bytes),
            dropped: self.dropped + u64::from(load.dropped),
        }
    }

    fn rate(&self) -> f64 {
        8e6 * self.bytes as f64 / self.microseconds.max(1) as f64
    }
}

pub struct Pacer {
    scheme: Scheme,
    /// In bit/s, while that is below the link's rate.
    limit: f64,
    last: Option<(Duration, Load)>,
    round: Stretch,
    clean: u32,
    counts: Counts,
}

impl Pacer {
    pub fn new(scheme: Scheme) -> Self {
        Self {
            scheme,
            limit: f64::INFINITY,
            last: None,
            round: Stretch::default(),
            clean: 0,
            counts: Counts::default(),
        }
    }

    pub fn scheme(&self) -> Scheme {
        self.scheme
    }

    pub fn counts(&self) -> Counts {
        self.counts
    }

    /// The rate to keep to, on a link of `link_bps`.
    pub fn rate(&self, link_bps: u64, now: Duration) -> u64 {
        let silence = self.last.map_or(DEATH, |(at, _)| now.saturating_sub(at));
        let limit = match self.scheme {
            // Its edge now forwards without it.
            _ if silence >= DEATH => f64::INFINITY,
            Scheme::Proactive if silence >= STALL => 0.0,
            _ => self.limit,
        };
        let link = link_bps as f64;
        limit.clamp(FLOOR * link, link) as u64
    }

    /// When [`Self::rate`] next changes, unless a report comes first.
    pub fn next_change(&self, now: Duration) -> Option<Duration> {
        let (at, _) = self.last?;
        [at + STALL, at + DEATH].into_iter().find(|&time| time > now)
    }

    pub fn hear(&mut self, load: Load, link_bps: u64, now: Duration) {
        let before = self.last.filter(|&(at, _)| now < at + DEATH).map(|(_, load)| load);
        if before.is_some_and(|before| load.sequence.wrapping_sub(before.sequence) as i32 <= 0) {
            return;
        }
        self.last = Some((now, load));
        self.counts.reports += 1;
        let (link, before) = (link_bps as f64, before.unwrap_or_default());
        self.limit = self.limit.clamp(FLOOR * link, link);
        let both = Stretch::default().with(&before).with(&load);
        let fill = f64::from(load.fill) / 1000.0;

        match self.scheme {
            Scheme::Rounds => {
                self.round = self.round.with(&load);
                if self.round.reports == ROUND {
                    let round = std::mem::take(&mut self.round);
                    match round.dropped {
                        0 => self.rise(link),
                        _ => self.cut(round.rate()),
                    }
                }
            }
            Scheme::Proactive if fill >= BUSY => {
                let factor = (1.0 + GAIN * (TARGET_FILL - fill)).max(0.25);
                let wanted = both.rate() * factor;
                self.counts.warnings += u64::from(wanted < self.limit);
                (self.limit, self.clean) = (wanted, CLEAN);
            }
            _ if load.dropped > 0 => {
                self.clean = 0;
                if before.dropped > 0 {
                    self.cut(both.rate());
                }
            }
            _ => {
                self.clean += 1;
                // With a warning to count on, it need not be as wary.
                if self.clean >= CLEAN || self.scheme == Scheme::Proactive {
                    self.clean = 0;
                    self.rise(link);
                }
            }
        }
    }

    fn cut(&mut self, managed: f64) {
        self.counts.cuts += 1;
        self.limit = self.limit.min(CUT * managed);
    }

    fn rise(&mut self, link: f64) {
        self.counts.rises += u64::from(self.limit < link);
        self.limit *= RISE;
    }
}
