//! Whether a peer's path keeps packets in order, and so how long an absent member is waited for.
//!
//! If it does, the wait starts when a later member came, and not only when a repair named it. If it
//! is also losing packets, the wait is only for jitter: a late packet then costs TCP more than the
//! few duplicates that a sudden detour would cause.
//!
//! An original that comes after its rebuilt copy breaks the order too. The wait never ends later
//! than a reorder window after the repair, which is all that a recipe's last member has to go by.

use std::time::Duration;

/// How long a path must keep order at first, and again after it has not.
const AT_FIRST: Duration = Duration::from_secs(1);
const AGAIN: Duration = Duration::from_secs(60);
/// A path is losing packets after this many, each within that time of the one before.
const LOSSES: u32 = 10;
const BETWEEN_LOSSES: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(crate) struct Order {
    kept_from: Duration,
    losses: u32,
    last_loss: Duration,
}

impl Order {
    pub(crate) fn watch_from(now: Duration) -> Self {
        Self { kept_from: now + AT_FIRST, ..Self::default() }
    }

    /// An original came `by` after something that was sent behind it.
    pub(crate) fn overtaken(&mut self, by: Duration, jitter: Duration, now: Duration) {
        if by > jitter {
            self.broken(now);
        }
    }

    pub(crate) fn broken(&mut self, now: Duration) {
        self.kept_from = now + AGAIN;
    }

    pub(crate) fn lost(&mut self, now: Duration) {
        let before = if self.lost_lately(now) { self.losses } else { 0 };
        (self.losses, self.last_loss) = (LOSSES.min(before + 1), now);
    }

    /// How long a member is waited for once a later one has come, if the path keeps order.
    pub(crate) fn hold(
        &self,
        reorder: Duration,
        jitter: Duration,
        now: Duration,
    ) -> Option<Duration> {
        (now >= self.kept_from).then(|| match self.losses == LOSSES && self.lost_lately(now) {
            true => jitter.min(reorder),
            false => reorder,
        })
    }

    fn lost_lately(&self, now: Duration) -> bool {
        now <= self.last_loss + BETWEEN_LOSSES
    }
}
