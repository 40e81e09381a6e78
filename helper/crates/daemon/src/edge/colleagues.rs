//! What the one who speaks for the edge has to do with the other workers and helpers.

use super::peer::Share;
use super::{Edge, Side};
use crate::status::Counts;
use std::collections::HashMap;
use std::time::Duration;

impl Edge {
    /// The ports to relay to.
    pub fn colleagues(&self) -> &[u16] {
        match self.plan.leads {
            true => &self.plan.config.share.colleagues,
            false => &[],
        }
    }

    /// Each peer's loss report, in the order of the configuration.
    pub fn reports(&mut self) -> Vec<Share> {
        let now = self.clocks[Side::Wan as usize];
        self.peers
            .iter()
            .map(|peer| peer.share(&self.decoder, now))
            .collect()
    }

    /// Takes the other workers' [`Self::reports`].
    pub fn hear_of(&mut self, workers: &[Vec<Share>]) {
        for (number, peer) in self.peers.iter_mut().enumerate() {
            let reports = workers
                .iter()
                .filter_map(|reports| reports.get(number).copied());
            peer.others = reports.fold(Share::default(), Share::plus);
        }
    }

    /// Takes what other helpers, or the switch, have counted since the controller's last such word.
    pub fn add_counts(&mut self, by_peer: &HashMap<String, Counts>, now: Duration) {
        for peer in &mut self.peers {
            if let Some(&more) = by_peer.get(&peer.config.name) {
                (peer.elsewhere, peer.told_at) = (peer.elsewhere.plus(more), Some(now));
            }
        }
    }
}
