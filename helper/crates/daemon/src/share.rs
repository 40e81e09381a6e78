//! A helper's part in a rack, and a worker's in the helper.

use crate::config::{Config, Peer};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};

/// It is not saved: after a restart, another helper may have it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Share {
    /// It sends the edge's heartbeats and ticks, and answers its neighbours.
    pub speaks: bool,
    /// The switch's ports to the other helpers, which must hear what is said to the edge.
    pub colleagues: Vec<u16>,
    /// By peer.
    pub shards: BTreeMap<String, BTreeSet<u8>>,
}

/// One worker's place among all.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Seat {
    pub number: usize,
    pub workers: usize,
}

impl Seat {
    pub const ALONE: Self = Self {
        number: 0,
        workers: 1,
    };

    pub fn all(workers: usize) -> impl Iterator<Item = Self> {
        (0..workers).map(move |number| Self { number, workers })
    }

    /// Whether it alone speaks for the edge.
    pub fn leads(self, config: &Config) -> bool {
        self.number == 0 && (!config.in_rack || config.share.speaks)
    }
}

/// A bit for each of the peer's shards that this helper serves.
pub fn served(config: &Config, peer: &Peer) -> u64 {
    if !config.in_rack {
        return u64::MAX;
    }
    let shards = config.share.shards.get(&peer.name).into_iter().flatten();
    shards.fold(0, |bits, &shard| {
        bits | 1u64.checked_shl(shard.into()).unwrap_or(0)
    })
}
