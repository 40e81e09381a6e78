//! Keeps a channel's repairs within the cap, whatever its code was expected to cost.

/// Up to so many seconds' earnings are saved.
const SAVED: f64 = 0.5;
/// A code within the cap may run up this debt, as its staggered start or an answer needs.
const DEBT: f64 = 100_000.0;

/// In bytes.
#[derive(Default)]
pub(crate) struct Account(f64);

impl Account {
    pub(crate) fn settle(&mut self, earned: f64, spent: f64, seconds: f64) {
        self.0 = (self.0 + earned - spent).min((earned / seconds * SAVED).max(DEBT / 2.0));
    }

    pub(crate) fn is_in_debt(&self) -> bool {
        self.0 < -DEBT / 2.0
    }

    pub(crate) fn is_overdrawn(&self) -> bool {
        self.0 < -DEBT
    }
}
