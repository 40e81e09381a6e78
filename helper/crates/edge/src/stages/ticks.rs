//! The ticks by which a switch, which has no timers, flushes its bins.

use maelstrom_model::config::Peer;
use maelstrom_model::plan::Plan;
use maelstrom_model::port::Tick;
use maelstrom_roles::shared::Shared;
use maelstrom_roles::stage::{Next, Notice, Stage};
use std::time::Duration;

/// Keeps all channels together at 2,000 ticks a second.
const SPACING: Duration = Duration::from_micros(500);
/// The cap that the controller sets for a sweep.
const SWEEP_CREDIT: u32 = 1 << 20;

#[derive(Default)]
pub struct Ticks {
    peers: Vec<Ticker>,
    due: Duration,
}

#[derive(Default)]
struct Ticker {
    due: Duration,
    last: Duration,
    /// Earned but not yet handed over, in billionths of a bit.
    remainder: u128,
    count: u64,
    /// Ticks to go until every bin has had one.
    sweep: usize,
}

impl Ticker {
    /// A tick for the peer's next shard, if one is due. `sending` counts the channels that are being ticked.
    fn poll(&mut self, peer: &Peer, sending: u32, now: Duration) -> Option<Tick> {
        const BYTE: u128 = 8_000_000_000;
        let code = peer.interleaving()?;
        if now < self.due {
            return None;
        }
        let shards = peer.shards as u64;
        let sweeping = self.sweep > 0;
        self.sweep = self.sweep.saturating_sub(1);
        let period = match sweeping {
            true => SPACING,
            false => {
                (Duration::from_micros(peer.flush_age_us) / 2).max(SPACING * sending)
                    / shards as u32
            }
        };
        // Waking a little late must not slow the rate, and a long stall must not cause a burst.
        self.due = if now - self.due < period { self.due + period } else { now + period };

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

impl Stage for Ticks {
    fn configure(&mut self, plan: &Plan, old: Option<&Plan>, _: &mut Shared, _: Duration) {
        plan.realign(old, &mut self.peers);
        for (peer, ticker) in self.peers.iter_mut().enumerate() {
            if plan
                .former(old, peer)
                .is_some_and(|(before, _)| before.flush_age_us != plan.peer(peer).flush_age_us)
            {
                ticker.due = ticker.last;
            }
        }
    }

    fn poll(&mut self, now: Duration, next: &mut Next) -> Option<Duration> {
        let plan = next.plan;
        if now >= self.due {
            let is_ticked = |&peer: &usize| {
                let is_needed = plan.peer(peer).budget_bps > 0 || self.peers[peer].sweep > 0;
                plan.leads
                    && !plan.encodes(plan.peer(peer))
                    && is_needed
                    && next.peer(peer, now).wants_repairs()
            };
            let ticked: Vec<_> = (0..self.peers.len()).filter(is_ticked).collect();
            let channels = ticked.iter().map(|&peer| plan.peer(peer).shards as u32).sum();
            self.due = Duration::MAX;
            for peer in ticked {
                if let Some(tick) = self.peers[peer].poll(plan.peer(peer), channels, now) {
                    next.sink.tick(tick);
                }
                self.due = self.due.min(self.peers[peer].due);
            }
        }
        Some(self.due)
    }

    fn notify(&mut self, notice: Notice, plan: &Plan, _: &mut Shared) {
        match notice {
            Notice::Wake => self.due = Duration::ZERO,
            // A sweep visits every bin in quick succession, with credit to spare.
            Notice::Flush(number) => {
                let (peer, ticker) = (plan.peer(number), &mut self.peers[number]);
                let bins =
                    peer.interleaving().and_then(|code| code.interleaves().iter().copied().max());
                (ticker.sweep, ticker.due) =
                    (peer.shards * usize::from(bins.unwrap_or(0)), ticker.last);
                self.due = Duration::ZERO;
            }
            _ => {}
        }
    }
}
