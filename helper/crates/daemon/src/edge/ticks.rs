//! The ticks by which a switch, which has no timers, flushes its bins.

use crate::config::Peer;
use maelstrom_codec::Interleaving;
use std::time::Duration;

/// Keeps all channels together at 2,000 ticks a second.
const SPACING: Duration = Duration::from_micros(500);
/// The cap that the controller sets for a sweep.
const SWEEP_CREDIT: u32 = 1 << 20;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tick {
    pub channel: u16,
    pub credit: u32,
    pub bins: [u16; 4],
}

#[derive(Default)]
pub struct Ticker {
    due: Duration,
    last: Duration,
    /// Earned but not yet handed over, in billionths of a bit.
    remainder: u128,
    count: u64,
    /// Ticks to go until every bin has had one.
    sweep: usize,
}

impl Ticker {
    pub fn due(&self) -> Duration {
        self.due
    }

    /// Makes the next tick due at once.
    pub fn hurry(&mut self) {
        self.due = self.last;
    }

    /// Visits every bin in quick succession, with credit to spare.
    pub fn sweep(&mut self, code: &Interleaving, shards: usize) {
        self.sweep = shards * usize::from(code.interleaves().iter().copied().max().unwrap_or(0));
        self.hurry();
    }

    pub fn is_sweeping(&self) -> bool {
        self.sweep > 0
    }

    /// A tick for the peer's next shard, if one is due. `sending` counts the channels that are being ticked.
    pub fn poll(&mut self, peer: &Peer, sending: u32, now: Duration) -> Option<Tick> {
        const BYTE: u128 = 8_000_000_000;
        let code = peer.interleaving()?;
        if now < self.due {
            return None;
        }
        let shards = peer.shards as u64;
        let sweeping = self.is_sweeping();
        self.sweep = self.sweep.saturating_sub(1);
        let period = match sweeping {
            true => SPACING,
            false => {
                (Duration::from_micros(peer.flush_age_us) / 2).max(SPACING * sending)
                    / shards as u32
            }
        };
        // Waking a little late must not slow the rate, and a long stall must not cause a burst.
        self.due = if now - self.due < period {
            self.due + period
        } else {
            now + period
        };

        let earned = self.remainder + u128::from(peer.budget_bps) * (now - self.last).as_nanos();
        let cap = (peer.budget_bps / 8 / 4).clamp(8192, u32::MAX.into());
        (self.last, self.remainder) = (now, earned % BYTE);

        let mut bins = [0; 4];
        for (bin, &interleave) in bins.iter_mut().zip(code.interleaves()) {
            *bin = (self.count / shards % u64::from(interleave)) as u16;
        }
        let shard = (self.count % shards) as usize;
        self.count += 1;
        Some(Tick {
            channel: (shard.checked_sub(1)).map_or(peer.channel, |more| peer.more_channels[more]),
            credit: match sweeping {
                true => SWEEP_CREDIT,
                false => (earned / BYTE).min(cap.into()) as u32,
            },
            bins,
        })
    }
}
