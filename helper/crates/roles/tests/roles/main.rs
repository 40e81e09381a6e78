//! The stages' tests, in simulated time. All randomness is seeded.

mod keeping;
mod pacing;
mod sequencer;
mod titrator;

use std::time::Duration;

const START: Duration = Duration::from_secs(100);

fn us(count: u64) -> Duration {
    Duration::from_micros(count)
}
