//! Whether a peer's path keeps packets in order.
//!
//! If it does, a member's reorder window starts when a later member came, and not only when a repair
//! named it. That makes recovery sooner by up to the whole window.

use std::time::Duration;

/// How long a path must keep order at first, and again after it has not.
const AT_FIRST: Duration = Duration::from_secs(1);
const AGAIN: Duration = Duration::from_secs(60);
/// Being overtaken by up to the reorder window over this is only jitter, as between a NIC's queues.
const JITTER: u32 = 4;

#[derive(Default)]
pub(super) struct Order {
    kept_from: Duration,
}

impl Order {
    pub(super) fn watch_from(now: Duration) -> Self {
        Self {
            kept_from: now + AT_FIRST,
        }
    }

    /// An original came `by` after something that was sent behind it.
    pub(super) fn overtaken(&mut self, by: Duration, reorder: Duration, now: Duration) {
        if by > reorder / JITTER {
            self.kept_from = now + AGAIN;
        }
    }

    pub(super) fn is_kept(&self, now: Duration) -> bool {
        now >= self.kept_from
    }
}
