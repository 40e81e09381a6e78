//! In-order release: a peer's packets, rebuilt ones too, wait in a sequencer for each shard.

use crate::sequencer::Sequencer;
use crate::shared::Shared;
use crate::stage::{Item, Next, Stage, Way};
use maelstrom_fec::identify;
use maelstrom_model::merge::Merge;
use maelstrom_model::plan::Plan;
use maelstrom_model::port::Side;
use maelstrom_model::status::PeerStatus;
use std::time::Duration;

/// What all peers' held frames may take together.
const HELD_BYTES: usize = 12 << 20;
const MIN_HELD_FRAMES: usize = 64;

#[derive(Default)]
pub struct InOrder {
    /// By peer and shard.
    sequencers: Vec<Vec<Sequencer>>,
    /// The peers that have any.
    ordered: Vec<usize>,
    /// Those that are no longer wanted, until they have been drained.
    retired: Vec<Sequencer>,
}

/// An empty frame has only kept a member's place.
fn pass_on(next: &mut Next, time: Duration) -> impl FnMut(&[u8]) {
    move |frame| _ = frame.is_empty() || next.push(&Item::Bytes(frame, time))
}

impl Stage for InOrder {
    fn configure(&mut self, plan: &Plan, old: Option<&Plan>, shared: &mut Shared, _: Duration) {
        let (peers, gone) = (&plan.config.peers, plan.realign(old, &mut self.sequencers));
        self.retired.extend(gone.into_iter().flatten());
        self.ordered = (0..peers.len()).filter(|&n| peers[n].hold_us.is_some()).collect();
        let shards: usize = self.ordered.iter().map(|&n| peers[n].shards).sum();
        let frames = (HELD_BYTES / plan.config.edge.wan_mtu / shards.max(1)).max(MIN_HELD_FRAMES);
        for ((sequencers, peer), state) in
            self.sequencers.iter_mut().zip(peers).zip(&mut shared.peers)
        {
            let Some(hold) = peer.hold_us.map(Duration::from_micros) else {
                state.is_ordered = false;
                self.retired.append(sequencers);
                continue;
            };
            sequencers.resize_with(peer.shards.max(sequencers.len()), Sequencer::default);
            (sequencers.iter_mut()).for_each(|each| each.configure(hold, frames));
        }
    }

    fn is_diverting(&self, _: &Plan, shared: &Shared) -> bool {
        !self.ordered.is_empty() && !shared.bypass
    }

    fn push(&mut self, item: &Item, next: &mut Next) -> bool {
        let (peer, packet, frame, time) = match *item {
            _ if self.ordered.is_empty() => return next.push(item),
            Item::Named { peer, shard, named } => {
                (self.sequencers[peer].get_mut(shard).into_iter())
                    .for_each(|each| each.name(&named));
                return true;
            }
            Item::Consumed { peer, packet, time } => (Some(peer), packet, &[][..], time),
            Item::Packet(transit)
                if transit.way == Way::Diverted && !next.plan.excludes(&transit.frame.packet) =>
            {
                (transit.peer(), transit.frame.packet, transit.frame.bytes, transit.time)
            }
            _ => return next.push(item),
        };
        let Some(peer) = peer.filter(|&peer| next.shared.peers[peer].is_ordered) else {
            return next.push(item);
        };
        let sequencer = &mut self.sequencers[peer][next.plan.shard_of(peer, &packet)];
        let write = |held: &mut Vec<u8>| held.extend_from_slice(frame);
        sequencer.hold(identify(&packet), time, write, pass_on(next, time));
        true
    }

    fn poll(&mut self, now: Duration, next: &mut Next) -> Option<Duration> {
        for mut retired in self.retired.drain(..) {
            retired.drain(now, pass_on(next, now));
        }
        let (mut deadline, time) = (None, next.shared.diverted[Side::Wan as usize]);
        for &number in &self.ordered {
            // Waiting is of use only while something may be rebuilt.
            let peer = next.peer(number, now);
            let useful = peer.is_active() && peer.objection().is_none();
            let was_useful = std::mem::replace(&mut next.shared.peers[number].is_ordered, useful);
            for sequencer in &mut self.sequencers[number] {
                match was_useful && !useful {
                    true => sequencer.drain(now, pass_on(next, now)),
                    false => sequencer.release(time, pass_on(next, now)),
                }
                deadline = deadline.into_iter().chain(sequencer.next_deadline()).min();
            }
        }
        deadline
    }

    fn report_peer(&self, _: &Plan, peer: usize, status: &mut PeerStatus) {
        for sequencer in &self.sequencers[peer] {
            status.in_order.absorb(Some(sequencer.counts()));
        }
    }
}
