//! Decides whose packets are kept in order, and leads them through a sequencer for each shard.

use super::overload::Overload;
use super::sequencer::{Holds, Sequencer};
use crate::class::Class;
use crate::shared::{Peer, Shared};
use crate::stage::{Heeds, Item, Next, Notice, Stage, Way};
use etherparse::ip_number;
use maelstrom_fec::identify;
use maelstrom_model::config::{self, Order};
use maelstrom_model::merge::Merge;
use maelstrom_model::plan::Plan;
use maelstrom_model::port::Side;
use maelstrom_model::status::{Counts, PeerStatus};
use maelstrom_wire::FlowTag;
use std::time::Duration;

/// What all peers' held frames may take together.
const HELD_BYTES: usize = 12 << 20;
const MIN_HELD_FRAMES: usize = 64;
/// A call bears the first. A heavy flow loses far more by a gap than by waiting until the peer has
/// answered a request for more rows: a round trip, and the last of these.
const LIGHT: Duration = Duration::from_millis(25);
const UNNAMED: Duration = Duration::from_millis(60);
const ASKING: Duration = Duration::from_millis(120);
const LONGEST: Duration = Duration::from_secs(1);
/// With several layers, it waits until its sender has stalled, and the peer has saved up the credit
/// to flush the later ones: a round trip, and this.
const FLUSHING: Duration = Duration::from_millis(220);
/// The peer takes up to this long to say that it masks loss. It says so to all workers.
const CONFIRMATION: Duration = Duration::from_secs(2);
/// For so long the peer is told that a heavy flow waits for its repairs.
const HOLDING: Duration = Duration::from_secs(5);
/// If so many frames have come for so long without any name, none are held for that long.
const NAMELESS: (u32, Duration, Duration) = (8, Duration::from_millis(500), Duration::from_secs(5));

#[derive(Default)]
pub struct InOrder {
    peers: Vec<Ordered>,
    /// The peers that are kept in order now, or may be.
    active: Vec<usize>,
    is_stale: bool,
    /// Those that are no longer wanted, until they have been drained.
    retired: Vec<Sequencer>,
    overload: Overload,
}

#[derive(Default)]
struct Ordered {
    /// By shard.
    sequencers: Vec<Sequencer>,
    /// The frames that no name has followed, and when the first came.
    unnamed: Option<(u32, Duration)>,
    nameless_until: Duration,
    /// Until then, a heavy flow counts as being held.
    holds_until: Duration,
    /// The peer's code names each member's flow.
    has_flows: bool,
}

impl Ordered {
    /// Other codes wait for more packets before they rebuild one, and a sender whose packets are
    /// held sends none. TCP does better with its own patience for late ones.
    fn spares(&self, peer: &config::Peer, protocol: u8) -> bool {
        !self.has_flows && protocol == ip_number::TCP.0 && peer.in_order == Order::WhileMasking
    }
}

/// An empty frame has only kept a member's place.
fn pass_on(next: &mut Next, time: Duration) -> impl FnMut(&[u8]) {
    move |frame| _ = frame.is_empty() || next.push(&Item::Bytes(frame, time))
}

/// Waiting is of use only while something may be rebuilt.
fn is_wanted(peer: &Peer, now: Duration) -> bool {
    let may_repair = peer.is_active() && peer.objection().is_none() && !peer.says(|it| it.measures);
    match peer.config.in_order {
        _ if peer.config.is_off() => false,
        Order::Never => false,
        Order::Always => may_repair,
        Order::WhileMasking => {
            let has_begun = peer.state.rebuilt_at.is_some_and(|time| now < time + CONFIRMATION);
            // A titrator leaves out most recipes.
            may_repair && peer.says(|last| (last.masks || has_begun) && !last.titrates)
        }
    }
}

fn holds(peer: &Peer) -> Holds {
    if let Some(hold) = peer.config.hold_us.map(Duration::from_micros) {
        return Holds { light: hold, unnamed: hold, heavy: hold };
    }
    let round_trip = Duration::from_micros(peer.last.map_or(0, |last| last.round_trip.into()));
    // Behind a long queue, a gap that outlasts the first layers is mostly an overflow's.
    let awaits_flush = peer.state.is_layered && !peer.state.is_congested;
    let repair = round_trip + if awaits_flush { FLUSHING } else { ASKING };
    let heavy = if peer.state.overflows { UNNAMED } else { repair.min(LONGEST) };
    Holds { light: LIGHT, unnamed: UNNAMED, heavy }
}

impl Stage for InOrder {
    fn configure(&mut self, plan: &Plan, old: Option<&Plan>, _: &mut Shared, _: Duration) {
        let (peers, gone) = (&plan.config.peers, plan.realign(old, &mut self.peers));
        self.retired.extend(gone.into_iter().flat_map(|each| each.sequencers));
        let shards = peers.iter().filter(|it| it.in_order != Order::Never).map(|it| it.shards);
        let frames = HELD_BYTES / plan.config.edge.wan_mtu / shards.sum::<usize>().max(1);
        for (Ordered { sequencers, .. }, peer) in self.peers.iter_mut().zip(peers) {
            match peer.in_order {
                Order::Never => self.retired.append(sequencers),
                _ => sequencers.resize_with(peer.shards.max(sequencers.len()), Sequencer::default),
            }
            sequencers.iter_mut().for_each(|each| each.max_frames = frames.max(MIN_HELD_FRAMES));
        }
        (self.active, self.is_stale) = ((0..peers.len()).collect(), true);
    }

    fn is_diverting(&self, _: &Plan, shared: &Shared) -> bool {
        self.active.iter().any(|&peer| shared.peers[peer].is_ordered)
    }

    fn heeds(&self, _: &Plan) -> Heeds {
        Heeds::FRAMES
    }

    fn push(&mut self, item: &Item, next: &mut Next) -> bool {
        let (peer, packet, class, frame, time) = match *item {
            Item::Named { peer, shard, named } => {
                let (ordered, time) =
                    (&mut self.peers[peer], next.shared.tapped[Side::Wan as usize]);
                ordered.unnamed = None;
                for named in named {
                    // A member that was missing is named once more, without its flow.
                    if named.is_from_recipe {
                        ordered.has_flows = named.flow.is_some();
                    }
                    let passes = named.flow == Some(FlowTag::UNORDERED)
                        || named
                            .protocol
                            .is_some_and(|it| ordered.spares(next.plan.peer(peer), it));
                    if let Some(sequencer) = ordered.sequencers.get_mut(shard) {
                        sequencer.name(named, passes, time, pass_on(next, time));
                    }
                }
                return true;
            }
            Item::Consumed { peer, packet, time } => {
                (Some(peer), packet, Class::of(next.plan, &packet, next.to).1, &[][..], time)
            }
            Item::Packet(ref transit) if transit.way == Way::Diverted => (
                transit.peer(),
                transit.frame.packet,
                transit.class,
                transit.frame.bytes,
                transit.time,
            ),
            _ => return next.push(item),
        };
        let begins = |peer: usize| {
            !next.shared.peers[peer].is_ordered && is_wanted(&next.peer(peer, time), time)
        };
        self.is_stale |= peer.is_some_and(begins);
        let is_member = |&peer: &usize| {
            let state = &next.shared.peers[peer];
            let mtu = state.heard.as_ref().map_or(0, |(_, last)| usize::from(last.search.mtu));
            state.is_ordered && (mtu == 0 || packet.bytes().len() <= mtu) && !class.is_excluded
        };
        let Some(peer) = peer.filter(is_member) else {
            return next.push(item);
        };
        let (ordered, shard) = (&mut self.peers[peer], usize::from(class.shard));
        let is_spared = ordered.spares(next.plan.peer(peer), packet.protocol());
        let sequencer = ordered.sequencers.get_mut(shard);
        let Some(sequencer) = sequencer.filter(|_| next.plan.contacts[peer].serves(shard)) else {
            return next.push(item);
        };
        let (count, since) = ordered.unnamed.get_or_insert((0, time));
        *count += 1;
        if *count >= NAMELESS.0 && time > *since + NAMELESS.1 {
            (ordered.unnamed, ordered.nameless_until) = (None, time + NAMELESS.2);
        }
        let flow = if is_spared { FlowTag::UNORDERED } else { class.tag };
        // Its name will say as much, so it need not keep a place.
        if is_spared || (ordered.has_flows && flow == FlowTag::UNORDERED) {
            sequencer.pass();
            return next.push(item);
        }
        // Nothing of its flow is in front of a SYN, and a router may have changed it beyond naming.
        let flow = if packet.is_syn() { FlowTag::UNORDERED } else { flow };
        let state = &next.shared.peers[peer];
        // Whoever has set the longest wait gets no longer one.
        let is_heavy = state.flows.is_heavy(flow, time);
        let is_spaced =
            is_heavy && state.is_answered(&packet, time) && next.plan.peer(peer).hold_us.is_none();
        if is_heavy {
            ordered.holds_until = time + HOLDING;
        }
        let identifier = next.shared.identifier.unwrap_or_else(|| identify(&packet));
        sequencer.hold((identifier, flow), frame, is_spaced, time, pass_on(next, time));
        true
    }

    fn poll(&mut self, now: Duration, next: &mut Next) -> Option<Duration> {
        for mut retired in self.retired.drain(..) {
            retired.drain(now, pass_on(next, now));
        }
        let mut has_changed = std::mem::take(&mut self.is_stale);
        if has_changed {
            let is_active =
                |&n: &usize| next.shared.peers[n].is_ordered || is_wanted(&next.peer(n, now), now);
            self.active = (0..self.peers.len()).filter(is_active).collect();
        }
        let (mut deadline, time) = (None, next.shared.diverted[Side::Wan as usize]);
        let (plan, is_overloaded) = (next.plan, self.overload.holds(time, now));
        for &number in &self.active {
            let (peer, ordered) = (next.peer(number, now), &mut self.peers[number]);
            let wanted = is_wanted(&peer, now) && !is_overloaded && now >= ordered.nameless_until;
            let (holds, state) = (holds(&peer), &mut next.shared.peers[number]);
            let was_wanted = std::mem::replace(&mut state.is_ordered, wanted);
            let rates = std::mem::take(&mut state.flows);
            has_changed |= wanted != was_wanted;
            for sequencer in &mut ordered.sequencers {
                sequencer.holds = holds;
                let is_heavy = |flow| rates.is_heavy(flow, time);
                match was_wanted && !wanted {
                    true => sequencer.drain(now, pass_on(next, now)),
                    false => sequencer.release(time, is_heavy, pass_on(next, now)),
                }
                deadline = deadline.into_iter().chain(sequencer.next_deadline()).min();
            }
            next.shared.peers[number].flows = rates;
        }
        if has_changed {
            let peers = self.active.iter().filter(|&&peer| next.shared.peers[peer].is_ordered);
            let shards = peers.flat_map(|&peer| {
                let own = (0..plan.peer(peer).shards).filter(move |&it| plan.works_on(peer, it));
                own.map(move |shard| [plan.peer(peer).channel as u8, shard as u8])
            });
            next.shared.ordered = shards.collect();
        }
        deadline
    }

    fn notify(&mut self, notice: Notice, _: &Plan, _: &mut Shared) {
        match notice {
            Notice::Wake => self.is_stale = true,
            Notice::Backlog { dropped, fill } => self.overload.backlog(dropped, fill),
            Notice::Reopening(now) => self.overload.pause(now),
            _ => {}
        }
    }

    fn count(&self, peer: usize, counts: &mut Counts, now: Duration) {
        if let Some(link) = &mut counts.link {
            link.holds = now < self.peers[peer].holds_until;
        }
    }

    fn report_peer(&self, _: &Plan, peer: usize, status: &mut PeerStatus) {
        for sequencer in &self.peers[peer].sequencers {
            status.in_order.absorb(Some(sequencer.counts()));
        }
    }
}
