//! The helper's time.

use std::sync::LazyLock;
use std::time::{Duration, Instant, SystemTime};

/// Monotonic, and counted from the helper's start.
pub fn now() -> Duration {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    START.elapsed()
}

pub fn nanos(time: Duration) -> u64 {
    time.as_nanos() as u64
}

/// Nanoseconds since 1970.
pub fn wall_nanos() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, nanos)
}

/// Milliseconds since 1970.
pub fn stamp() -> u64 {
    wall_nanos() / 1_000_000
}
