//! What the one who speaks for the edge has to do with the other workers and helpers.

use super::{Edge, Side};
use maelstrom_codec::Heartbeat;
use serde::Deserialize;
use std::collections::HashMap;

/// What other helpers have counted of a peer's traffic since the last such word.
#[derive(Clone, Copy, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Losses {
    members: u32,
    lost: u32,
    recovered: u32,
    bursts: u32,
}

impl Edge {
    /// The ports to relay to.
    pub fn colleagues(&self) -> &[u16] {
        match self.plan.leads {
            true => &self.plan.config.share.colleagues,
            false => &[],
        }
    }

    /// Each peer's loss report, in the order of the configuration.
    pub fn reports(&mut self) -> Vec<Heartbeat> {
        let now = self.clocks[Side::Wan as usize];
        self.peers
            .iter()
            .map(|peer| peer.report(&self.decoder, now))
            .collect()
    }

    /// Takes the other workers' [`Self::reports`].
    pub fn hear_of(&mut self, workers: &[Vec<Heartbeat>]) {
        for (number, peer) in self.peers.iter_mut().enumerate() {
            let reports = workers
                .iter()
                .filter_map(|reports| reports.get(number).copied());
            peer.others = reports.fold(Heartbeat::default(), Heartbeat::plus);
        }
    }

    pub fn add_losses(&mut self, by_peer: &HashMap<String, Losses>) {
        for peer in &mut self.peers {
            if let Some(more) = by_peer.get(&peer.config.name) {
                peer.elsewhere = peer.elsewhere.plus(Heartbeat {
                    members: more.members,
                    lost: more.lost,
                    recovered: more.recovered,
                    bursts: more.bursts,
                    ..Heartbeat::default()
                });
            }
        }
    }
}
