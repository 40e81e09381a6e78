//! One shard of the traffic to and from a peer: a channel each way, with bins of its own.

use super::channel::Channel;
use super::detour::Detour;
use maelstrom_codec::PeerId;
use maelstrom_stages::sequencer::Sequencer;

pub struct Shard {
    /// The decoder takes each shard for a peer.
    pub id: PeerId,
    /// By this helper.
    pub served: bool,
    /// The originals that were handled, both ways.
    pub packets: u64,
    pub detour: Detour,
    pub sequencer: Option<Sequencer>,
    /// It outlasts its use, for the sake of its counters.
    pub channel: Option<Channel>,
}

impl Shard {
    pub fn new(id: PeerId) -> Self {
        Self {
            id,
            served: false,
            packets: 0,
            detour: Detour::default(),
            sequencer: None,
            channel: None,
        }
    }
}
