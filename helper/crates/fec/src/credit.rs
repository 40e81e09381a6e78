//! A token bucket that can go into debt: the flush budget and the injection cap.

use std::time::Duration;

/// Amounts are kept in billionths, so that every nanosecond earns a whole number of them.
const SCALE: i128 = 1_000_000_000;

#[derive(Debug)]
pub(crate) struct Credit {
    per_second: i128,
    cap: i128,
    balance: i128,
    updated: Duration,
}

impl Credit {
    /// Starts full.
    pub(crate) fn new(per_second: u64, cap: u64) -> Self {
        Self {
            per_second: per_second.into(),
            cap: i128::from(cap) * SCALE,
            balance: i128::from(cap) * SCALE,
            updated: Duration::ZERO,
        }
    }

    pub(crate) fn set_rate(&mut self, per_second: u64, cap: u64) {
        self.per_second = per_second.into();
        self.cap = i128::from(cap) * SCALE;
        self.balance = self.balance.min(self.cap);
    }

    pub(crate) fn cap(&self) -> u64 {
        (self.cap / SCALE) as u64
    }

    pub(crate) fn earn(&mut self, now: Duration) {
        let elapsed = now.saturating_sub(self.updated).as_nanos() as i128;
        let earned = elapsed.saturating_mul(self.per_second);
        self.balance = self.balance.saturating_add(earned).min(self.cap);
        self.updated = self.updated.max(now);
    }

    pub(crate) fn covers(&self, amount: u64) -> bool {
        self.balance >= i128::from(amount) * SCALE
    }

    /// The first moment at which the balance is above `level`, which must be below the cap.
    pub(crate) fn above_at(&self, level: u64) -> Option<Duration> {
        let short = i128::from(level) * SCALE - self.balance;
        if short < 0 {
            return Some(Duration::ZERO);
        }
        let wait = u64::try_from(short.checked_div(self.per_second)? + 1).ok()?;
        self.updated.checked_add(Duration::from_nanos(wait))
    }

    pub(crate) fn spend(&mut self, amount: u64) {
        self.balance -= i128::from(amount) * SCALE;
    }

    pub(crate) fn spend_without_debt(&mut self, amount: u64) {
        let floor = self.balance.min(0);
        self.spend(amount);
        self.balance = self.balance.max(floor);
    }
}
