//! The helper's time: monotonic, and counted from its start.

use std::sync::LazyLock;
use std::time::{Duration, Instant};

/// Spins for as many microseconds as `MAELSTROM_HANDICAP_US` says. The lab sets it, to make a
/// receiver that is slower than its link.
pub fn handicap() {
    static SPAN: LazyLock<Option<Duration>> = LazyLock::new(|| {
        let text = std::env::var("MAELSTROM_HANDICAP_US").ok()?;
        Some(Duration::from_micros(text.parse().ok()?))
    });
    if let Some(span) = *SPAN {
        // Time in which the thread did not run is no work done.
        let (mut left, mut last) = (span, Instant::now());
        while !left.is_zero() {
            let step = std::mem::replace(&mut last, Instant::now());
            left = left.saturating_sub((last - step).min(Duration::from_micros(1)));
        }
    }
}

pub fn now() -> Duration {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    START.elapsed()
}
