//! Finds a datagram's stream, and bounds what all streams hold.

use std::collections::BTreeMap;
use std::time::Duration;

use maelstrom_wire::{Ask, Repair};

use super::message::Datagram;
use super::stream::Stream;
use crate::recovery::member::{Origin, PeerId};
use crate::recovery::state::Recovery;
use crate::scheme::Solve;

/// For each peer. An old and a new epoch overlap, and a damaged header may start a third.
const STREAMS: usize = 3;

#[derive(Default)]
pub(super) struct Solver {
    streams: BTreeMap<PeerId, Vec<Stream>>,
    /// The peers with a stream that lacks something, and the bytes that those hold.
    troubled: BTreeMap<PeerId, usize>,
}

impl Solve for Solver {
    fn take(&mut self, state: &mut Recovery, origin: Origin, repair: &Repair) -> Option<()> {
        let datagram = Datagram::parse(repair)?;
        if state.peers.get(origin.peer).is_none() {
            return Some(());
        }
        let streams = self.streams.entry(origin.peer).or_default();
        let at = streams.iter().position(|each| each.accepts(&origin)).unwrap_or_else(|| {
            streams.sort_by_key(|each| std::cmp::Reverse(each.origin.at));
            streams.truncate(STREAMS - 1);
            streams.push(Stream::new(origin, &datagram));
            streams.len() - 1
        });
        streams[at].take(state, origin, &datagram);
        if streams[at].lacks_something() {
            self.troubled.insert(origin.peer, streams.iter().map(Stream::bytes).sum());
            if self.troubled.values().sum::<usize>() > state.config.equation_bytes() {
                streams.iter_mut().for_each(|each| each.give_up_before(i64::MAX));
                self.troubled.remove(&origin.peer);
                state.drops.unused_repair += 1;
            }
        }
        Some(())
    }

    fn ask(
        &mut self,
        state: &mut Recovery,
        round_trip: &dyn Fn(PeerId) -> Option<Duration>,
        now: Duration,
        emit: &mut dyn FnMut(PeerId, Ask),
    ) -> bool {
        self.troubled.retain(|&peer, _| {
            let mut lacks = false;
            for stream in self.streams.get_mut(&peer).into_iter().flatten() {
                if let Some(ask) = stream.ask(state, round_trip(peer), now) {
                    emit(peer, ask);
                }
                lacks |= stream.lacks_something();
            }
            lacks
        });
        !self.troubled.is_empty()
    }

    fn remove_peer(&mut self, peer: PeerId) {
        self.streams.remove(&peer);
    }
}
