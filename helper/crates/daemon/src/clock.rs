//! The helper's time: monotonic, and counted from its start.

use std::sync::LazyLock;
use std::time::{Duration, Instant};

pub fn now() -> Duration {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    START.elapsed()
}
