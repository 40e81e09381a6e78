//! Decides which frames are lost in flight. The pattern depends on the seed alone, not on timing.

use fastrand::Rng;

use crate::settings::{Loss, LossModel};

pub struct Dice {
    loss: Loss,
    rng: Rng,
    burst_left: u32,
    bad: bool,
}

impl Dice {
    pub fn new(loss: Loss, rng: Rng) -> Self {
        Self { loss, rng, burst_left: 0, bad: false }
    }

    /// The draws go on where they are, so a trace that repeats does not repeat its losses.
    pub(crate) fn set_fraction(&mut self, fraction: f64) {
        self.loss.fraction = fraction;
    }

    pub fn loses_next(&mut self) -> bool {
        match self.loss.model {
            _ if self.loss.fraction == 0.0 => false,
            LossModel::Fixed => self.fixed(),
            LossModel::GilbertElliott => self.gilbert_elliott(),
        }
    }

    fn fixed(&mut self) -> bool {
        let (fraction, burst) = (self.loss.fraction, f64::from(self.loss.burst));
        // No burst starts inside another, so the odds are a little above fraction / burst.
        if self.burst_left == 0 && self.rng.f64() < fraction / (burst - (burst - 1.0) * fraction) {
            self.burst_left = self.loss.burst;
        }
        let lost = self.burst_left > 0;
        self.burst_left -= u32::from(lost);
        lost
    }

    fn gilbert_elliott(&mut self) -> bool {
        let leave_bad = 1.0 / f64::from(self.loss.burst);
        let share = self.loss.bad_share();
        let enter_bad = leave_bad * share / (1.0 - share);
        self.bad ^= self.rng.f64() < if self.bad { leave_bad } else { enter_bad };
        let odds = if self.bad { self.loss.in_bad } else { self.loss.in_good };
        self.rng.f64() < odds
    }
}
