//! The helper's time.

use maelstrom_sys::clock::monotonic;
use std::sync::LazyLock;
use std::time::{Duration, SystemTime};

/// The helper's start, on the kernel's monotonic clock.
pub fn start() -> u64 {
    static START: LazyLock<u64> = LazyLock::new(monotonic);
    *START
}

/// Monotonic, and counted from the helper's start.
pub fn now() -> Duration {
    let start = start();
    Duration::from_nanos(monotonic() - start)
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
