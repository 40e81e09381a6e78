//! Takes rare bursts of loss for a bottleneck's, until one comes at a lower rate.
//!
//! A policer or a short queue drops in bursts, as a link that fades does. If other flows make way each
//! time, those never grow into a surge, and masking them starves these flows. But a bottleneck drops
//! nothing while the senders climb back, so its bursts follow a lull. Times here are in seconds.

use crate::sample::Sample;

/// A lull has so many members. A link that loses 1% in bursts of 20 seldom has one.
const LULL: f64 = 4000.0;
/// A burst takes so many at least, within that time.
const BURST: (f64, f64) = (3.0, 0.25);
/// Loss is in bursts from this mean length. So few of them may all have been a bottleneck's.
const BURSTY: f64 = 2.0;
const FEW: f64 = 30.0;
/// Of the highest rate at which any was lost. CUBIC has just backed off if it is below this.
const SLOWED: f64 = 0.75;
/// The link's own bursts are then masked for so long, and each time for twice as long.
const TRUST: (f64, f64) = (20.0, 640.0);

#[derive(Debug, PartialEq)]
pub(crate) enum Finding {
    Suspected,
    Cleared,
}

/// The protected traffic.
#[derive(Clone, Copy)]
pub(crate) struct Pace {
    /// Members a second.
    pub(crate) rate: f64,
    pub(crate) round_trip: f64,
}

impl Pace {
    /// The time that CUBIC takes to regain this rate (K in RFC 9438).
    fn climb(self) -> f64 {
        (0.75 * self.rate * self.round_trip).cbrt()
    }
}

#[derive(Default)]
pub(crate) struct Suspicion {
    /// When the last member was lost, and those that have come since.
    last_loss: (f64, f64),
    /// When a lull has ended, and those that have been lost since.
    after_lull: Option<(f64, f64)>,
    /// While there is one, the highest rate at which any was lost.
    top: Option<f64>,
    trusted_for: f64,
    trusted_until: f64,
}

impl Suspicion {
    /// No sender listens, or a deep queue shows where the limit is.
    pub(crate) fn pause(&mut self, now: f64) {
        (self.last_loss, self.after_lull) = ((now, 0.0), None);
    }

    /// `surged_over` is what was known of the link, if this stretch is a surge. A suspicion begins
    /// only while the judge is not wary, and lasts only while it is.
    pub(crate) fn add(
        &mut self,
        stretch: Sample,
        surged_over: Option<Sample>,
        pace: Pace,
        is_wary: bool,
        now: f64,
    ) -> Option<Finding> {
        self.top.take_if(|_| !is_wary);
        let ends_a_lull = self.ends_a_lull(stretch, pace, now);
        let misled = |usual: Sample| usual.true_burst() >= BURSTY && usual.bursts < FEW;
        match &mut self.top {
            None if !is_wary
                && now >= self.trusted_until
                && (ends_a_lull || surged_over.is_some_and(misled)) =>
            {
                self.top = Some(pace.rate);
                Some(Finding::Suspected)
            }
            Some(top) if stretch.lost >= BURST.0 => {
                *top = top.max(pace.rate);
                (pace.rate < SLOWED * *top).then(|| {
                    self.clear(now);
                    Finding::Cleared
                })
            }
            _ => None,
        }
    }

    fn ends_a_lull(&mut self, stretch: Sample, pace: Pace, now: f64) -> bool {
        self.last_loss.1 += stretch.members;
        if stretch.lost == 0.0 {
            return false;
        }
        let (since, members) = std::mem::replace(&mut self.last_loss, (now, 0.0));
        if members >= LULL && now >= since + pace.climb() {
            self.after_lull = Some((now, 0.0));
        }
        self.after_lull = (self.after_lull.filter(|(ended, _)| now <= ended + BURST.1))
            .map(|(ended, lost)| (ended, lost + stretch.lost));
        self.after_lull.take_if(|(_, lost)| *lost >= BURST.0).is_some()
    }

    /// The loss has proved to be the link's own.
    pub(crate) fn clear(&mut self, now: f64) {
        if self.top.take().is_some() {
            let last = if now < self.trusted_until + TRUST.1 { self.trusted_for } else { 0.0 };
            self.trusted_for = (2.0 * last).clamp(TRUST.0, TRUST.1);
            self.trusted_until = now + self.trusted_for;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::{Finding::*, *};

    /// After so many seconds without loss at this rate, which CUBIC regains in 4 to 6 s.
    fn lose(it: &mut Suspicion, lost: f64, seconds: f64, rate: f64) -> Option<Finding> {
        let (now, is_wary) = (it.last_loss.0 + seconds, it.top.is_some());
        let stretch = Sample { members: seconds * rate, lost, bursts: 1.0 };
        it.add(stretch, None, Pace { rate, round_trip: 0.1 }, is_wary, now)
    }

    #[test]
    fn only_a_burst_after_a_lull_is_suspected() {
        let it = &mut Suspicion::default();
        assert_eq!(lose(it, 20.0, 5.0, 3000.0), None);
        assert_eq!(lose(it, 20.0, 10.0, 300.0), None);
        assert_eq!(lose(it, 1.0, 7.0, 3000.0), None);
        assert_eq!(lose(it, 2.0, 1.0, 3000.0), None);
        assert_eq!(lose(it, 1.0, 7.0, 3000.0), None);
        assert_eq!(lose(it, 2.0, 0.1, 3000.0), Some(Suspected));
    }

    #[test]
    fn a_burst_at_a_lower_rate_clears_the_link_for_longer_each_time() {
        let it = &mut Suspicion::default();
        for trust in [20.0, 40.0, 80.0] {
            assert_eq!(lose(it, 20.0, 7.0, 3000.0), Some(Suspected));
            assert_eq!(lose(it, 20.0, 3.0, 2800.0), None);
            assert_eq!(lose(it, 1.0, 1.0, 2000.0), None);
            assert_eq!(lose(it, 20.0, 1.0, 2000.0), Some(Cleared));
            assert_eq!(lose(it, 20.0, trust - 1.0, 3000.0), None);
        }
    }
}
