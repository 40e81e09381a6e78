//! The helper's time.

use std::sync::LazyLock;
use std::time::{Duration, Instant, SystemTime};

/// Monotonic, and counted from the helper's start.
pub fn now() -> Duration {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    START.elapsed()
}

/// Milliseconds since 1970.
pub fn stamp() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, |time| time.as_millis() as u64)
}
