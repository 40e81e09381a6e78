//! Some members, and what was lost of them.

use std::ops::{Add, AddAssign, Mul};

use maelstrom_fec::Received;
use maelstrom_wire::Evidence;

/// Below this, CUBIC fills 100 Mbit/s over a round trip of 100 ms unaided.
const NEGLIGIBLE: f64 = 5e-6;
/// With no evidence at all, one member in so many is taken to be lost.
const PRIOR: f64 = 30.0;
/// The logarithm of the odds against a run without loss, for a sample of one burst and of very many.
const SURPRISE: (f64, f64) = (4.0, 14.0);
const UNIT: f64 = 16.0;

/// The counts are not whole, since old members weigh less.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Sample {
    pub members: f64,
    pub lost: f64,
    /// Clusters of lost members, with only a few others between them.
    pub bursts: f64,
}

impl Sample {
    pub fn loss(&self) -> f64 {
        self.lost / self.members.max(1.0)
    }

    /// The mean length. A few long ones prove little.
    pub fn burst(&self) -> f64 {
        ((self.lost + 2.0) / (self.bursts + 2.0)).max(1.0)
    }

    /// The same without what chance alone brings together, so that independent losses have 1.
    pub fn true_burst(&self) -> f64 {
        (self.burst() * (1.0 - self.loss()).powi(Received::CLUSTER_GAP.into())).max(1.0)
    }

    /// Bursts for each member. Thin evidence may have shown too few, so this errs on the high side.
    pub fn odds(&self) -> f64 {
        (self.bursts + self.bursts.sqrt() + 1.0) / (self.members + PRIOR)
    }

    pub fn is_lossy(&self) -> bool {
        self.lost >= 0.25 && self.loss() >= NEGLIGIBLE
    }

    /// Whether so many members in a row without loss show that the link is not like this.
    ///
    /// A few bursts are soon refuted, since they may well have been an overflow's. The test is made
    /// after each burst, so it grows stricter with their number.
    pub(crate) fn is_refuted_by(&self, members: f64) -> bool {
        let bursts = self.bursts.max(1.0);
        let surprise = bursts * (members / (self.members + PRIOR)).ln_1p();
        self.is_lossy() && surprise >= (SURPRISE.0 + 2.0 * bursts.ln()).min(SURPRISE.1)
    }

    /// So many members, with the same shares.
    pub(crate) fn scaled_to(self, members: f64) -> Self {
        Self { members, ..self * (members / self.members.max(1.0)) }
    }
}

impl Add for Sample {
    type Output = Self;

    fn add(self, more: Self) -> Self {
        Self {
            members: self.members + more.members,
            lost: self.lost + more.lost,
            bursts: self.bursts + more.bursts,
        }
    }
}

impl AddAssign for Sample {
    fn add_assign(&mut self, more: Self) {
        *self = *self + more;
    }
}

impl Mul<f64> for Sample {
    type Output = Self;

    fn mul(self, by: f64) -> Self {
        Self { members: self.members * by, lost: self.lost * by, bursts: self.bursts * by }
    }
}

impl From<Evidence> for Sample {
    fn from(Evidence { members, lost, bursts }: Evidence) -> Self {
        Self { members: members.into(), lost: lost.into(), bursts: bursts.into() } * (1.0 / UNIT)
    }
}

impl From<Sample> for Evidence {
    fn from(sample: Sample) -> Self {
        let Sample { members, lost, bursts } = sample * UNIT;
        Self { members: members as u32, lost: lost as u32, bursts: bursts as u32 }
    }
}

#[test]
fn a_few_bursts_are_soon_refuted_and_a_steady_loss_is_not_by_chance() {
    let overflow = Sample { members: 1000.0, lost: 90.0, bursts: 3.0 };
    assert!(!overflow.is_refuted_by(3000.0) && overflow.is_refuted_by(10_000.0));
    let steady = Sample { members: 30_000.0, lost: 300.0, bursts: 300.0 };
    assert!(!steady.is_refuted_by(1300.0) && steady.is_refuted_by(1500.0));
}
