//! What can be set for one direction, and the limits.

use serde::{Deserialize, Serialize};

/// Nanoseconds since any fixed moment.
pub type Nanos = u64;

const MAX_DELAY_US: u64 = 10_000_000;
const MAX_QUEUE: u64 = 128_000_000;
const MIN_RATE: u64 = 1_000;
/// Below this, a short link's queue could not take TCP's initial window and a few jumbo frames.
const MIN_DEFAULT_QUEUE: u64 = 64_000;

/// The default is a plain wire.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// Counts Ethernet frames without their check sequence. Zero is unlimited.
    pub rate_bps: u64,
    pub delay_us: u64,
    /// Each frame's delay is drawn evenly from this far on both sides of `delay_us`.
    pub jitter_us: u64,
    /// Half of the frames, at random, take a second path that is this much longer.
    pub second_path_us: u64,
    pub queue_bytes: Option<u64>,
    /// A token bucket in front of the queue, which drops what exceeds it. Zero is none.
    pub policer_bps: u64,
    /// What idle time may earn, which makes the transmitter a token bucket.
    pub bucket_bytes: u64,
    pub loss: Loss,
    pub seed: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Loss {
    pub model: LossModel,
    /// The share of all frames that is lost, under either model.
    pub fraction: f64,
    /// Frames in a burst: exactly, or on average in the bad state.
    pub burst: u32,
    /// The shares lost within Gilbert-Elliott's two states.
    pub in_good: f64,
    pub in_bad: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum LossModel {
    /// With a burst of 1, every frame is lost on its own account.
    Fixed,
    GilbertElliott,
}

impl Default for Loss {
    fn default() -> Self {
        Self { model: LossModel::Fixed, fraction: 0.0, burst: 1, in_good: 0.0, in_bad: 1.0 }
    }
}

impl Settings {
    /// Unless it is set, the queue holds one round trip's bytes: CUBIC then keeps the link full
    /// after it backs off.
    pub fn queue_limit(&self) -> u64 {
        let round_trip = self.rate_bps.saturating_mul(2 * self.delay_us) / 8_000_000;
        self.queue_bytes.unwrap_or(round_trip.clamp(MIN_DEFAULT_QUEUE, MAX_QUEUE))
    }

    /// A tenth of a second's worth, as routers have by default.
    pub fn policer_depth(&self) -> u64 {
        (self.policer_bps / 80).max(MIN_DEFAULT_QUEUE)
    }

    pub fn check(&self) -> Result<(), String> {
        let rates = [self.rate_bps, self.policer_bps];
        if rates.iter().any(|rate| (1..MIN_RATE).contains(rate)) {
            Err("the rate must be at least 1kbit/s, or 0 for no limit".into())
        } else if self.delay_us.saturating_add(self.second_path_us) > MAX_DELAY_US {
            Err("the delay must be at most 10s".into())
        } else if self.jitter_us > self.delay_us {
            Err("the jitter must not exceed the delay".into())
        } else if self.queue_limit().max(self.bucket_bytes) > MAX_QUEUE {
            Err("the queue and the bucket must be at most 128MB".into())
        } else {
            self.loss.check()
        }
    }
}

impl Loss {
    /// The share of frames that must meet the bad state for `fraction` of all to be lost.
    pub(crate) fn bad_share(&self) -> f64 {
        (self.fraction - self.in_good) / (self.in_bad - self.in_good)
    }

    fn check(&self) -> Result<(), String> {
        let shares = [self.fraction, self.in_good, self.in_bad];
        if !shares.iter().all(|share| (0.0..=1.0).contains(share)) {
            return Err("a loss must be 0% to 100%".into());
        }
        if self.burst == 0 {
            return Err("a burst must be at least 1 frame".into());
        }
        if self.model == LossModel::Fixed || self.fraction == 0.0 {
            return Ok(());
        }
        if self.in_good >= self.in_bad {
            return Err("the bad state must lose more than the good state".into());
        }
        // A stay in the good state lasts at least one frame.
        let burst = f64::from(self.burst);
        let most = self.in_good + (self.in_bad - self.in_good) * burst / (burst + 1.0);
        if (self.in_good..=most).contains(&self.fraction) {
            return Ok(());
        }
        Err(format!(
            "with these Gilbert-Elliott states and bursts of {burst}, \
             the loss must be {:.2}% to {:.2}%",
            100.0 * self.in_good,
            100.0 * most
        ))
    }
}
