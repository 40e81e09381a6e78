//! Gives a peer's tuner what it needs, and keeps its choice.

use maelstrom_fec::{Code, Interleaving};
use maelstrom_model::config;
use maelstrom_model::merge::Any;
use maelstrom_model::plan::Plan;
use maelstrom_model::status::Tuning;
use maelstrom_roles::shared::Peer;
use maelstrom_tuner::layered::Room;
use maelstrom_tuner::loopbacks::{Loopbacks, Meter, Part, Rate};
use maelstrom_tuner::{Choice, Limits, Sent, Tuner};
use std::time::Duration;

/// What a switch encodes for each peer, and with which code if that is fixed.
pub struct Walks(Vec<(Rate, Option<Interleaving>)>);

impl Walks {
    pub fn read<'a>(
        plan: &Plan,
        meters: impl Iterator<Item = &'a mut Meter>,
        now: Duration,
    ) -> Self {
        let walks = meters.zip(&plan.config.peers).map(|(meter, peer)| {
            match (meter.read(now.as_secs_f64()), peer.code) {
                (rate, Code::Xor(code)) if !plan.encodes(peer) => {
                    (rate, peer.auto.is_none().then_some(code))
                }
                _ => (Rate::default(), None),
            }
        });
        // Only a Tofino has a use for them.
        let is_limited =
            |peer: &config::Peer| peer.auto.is_some_and(|it| it.loopback_bps.is_some());
        Self(if plan.config.peers.iter().any(is_limited) { walks.collect() } else { Vec::new() })
    }

    pub fn part(&self, peer: usize, settings: &config::Auto) -> Option<Part> {
        let ports =
            Loopbacks { bps: settings.loopback_bps?.get() as f64, resubmits: settings.resubmits };
        Some(Part::of(self.0.get(peer)?.0, self.0.iter().copied(), ports))
    }
}

#[derive(Default)]
pub struct Auto {
    tuner: Tuner,
    /// Since the last choice, and a bit for each shard that had any of it.
    pub sent: Sent,
    pub shards: u64,
    /// Its budget is one shard's.
    pub choice: Option<Choice>,
}

impl Auto {
    /// `encodes` unless a switch does. Returns whether the choice has changed.
    pub fn choose(
        &mut self,
        peer: Peer,
        settings: &config::Auto,
        loopbacks: Option<Part>,
        encodes: bool,
        now: Duration,
    ) -> bool {
        let busy = std::mem::take(&mut self.shards).count_ones().max(1) as usize;
        let shards = if encodes { busy } else { peer.config.shards };
        let room = Room { interleave: settings.max_interleave, cells: settings.cells, loopbacks };
        let limits = Limits {
            cap: f64::from(settings.max_overhead_ppm) / 1e6,
            floor_bps: peer.config.budget_bps.div_ceil(peer.config.shards as u64) * shards as u64,
            room: (!(encodes && settings.slides)).then_some(room),
            // Tallies mislead where the two edges do not count the same packets.
            counts: encodes
                && settings.slides
                && !peer.says(|last| last.exclusions != peer.contact.exclusions),
            shards,
        };
        let mut choice = self.tuner.choose(&limits, std::mem::take(&mut self.sent), peer.last, now);
        choice.budget_bps /= shards as u64;
        let coding = |it: Choice| (it.code, it.delayed, it.most_copies, it.budget_bps);
        self.choice.replace(choice).map(coding) != Some(coding(choice))
    }

    pub fn status(&self, shards: usize) -> Option<Tuning> {
        self.choice.map(|choice| Tuning {
            code: choice.code.to_string(),
            delayed: choice.delayed,
            budget_kbps: (choice.budget_bps * shards as u64).div_ceil(1000) as u32,
            muted: choice.muted,
            crowded_out: choice.crowded_out,
            measures: choice.measures,
            beyond_cap: Any(choice.beyond_cap),
            loss_ppm: choice.loss.map(|loss| (loss * 1e6).ceil() as u32),
        })
    }
}
