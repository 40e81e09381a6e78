//! Notices that far more is being lost than usual, by the CUSUM test of "Continuous Inspection
//! Schemes".

use crate::sample::Sample;

/// A surge is loss at this many times the usual rate, and that much more.
const TIMES: f64 = 2.5;
const MORE: f64 = 0.004;
/// The log-likelihood ratio at which it counts as one.
const THRESHOLD: f64 = 10.0;
/// Congestion lasts until the senders react, and a fade on the link does not. So no single stretch
/// of time weighs more than this.
const MOST: f64 = 6.5;
/// A policer takes the end of each flight in one piece. Bursts count by their length from this many
/// times the usual one.
const LONG: f64 = 2.0;
/// Until the link has shown some, they may well be this long.
const UNKNOWN_BURST: f64 = 20.0;

#[derive(Default)]
pub(crate) struct Surge(f64);

impl Surge {
    /// Returns whether there is one, and then starts afresh.
    pub(crate) fn add(&mut self, stretch: Sample, usual: Sample) -> bool {
        // A false alarm costs more than a late one, so thin evidence gets the benefit of two bursts.
        let odds = Sample { bursts: usual.bursts + 2.0, ..usual }.odds();
        let surging = TIMES * odds + MORE;
        let long = LONG * usual.burst().max(UNKNOWN_BURST / (1.0 + usual.bursts));
        let bursts = stretch.bursts.max(stretch.lost / long);
        let weight = bursts * (surging / odds).ln() - stretch.members * (surging - odds);
        self.0 = (self.0 + weight.min(MOST)).max(0.0);
        let is_one = self.0 >= THRESHOLD;
        if is_one {
            self.0 = 0.0;
        }
        is_one
    }

    /// Whether the last stretches may turn out to be the start of one.
    pub(crate) fn may_begin(&self) -> bool {
        self.0 > 0.0
    }
}
