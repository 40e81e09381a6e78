//! Sorts what the ports hand over, and leads it into the stages or to the peers' sessions.

use crate::session::Sessions;
use crate::ways::{Common, Stages, ways};
use etherparse::{icmpv4, icmpv6, ip_number};
use maelstrom_model::config::Config;
use maelstrom_model::merge::{Any, Merge};
use maelstrom_model::plan::Plan;
use maelstrom_model::port::{Diverted, Event, Frame, Hop, Link, Side, Sink, Unread, Via};
use maelstrom_model::status::{Counts, PeerStatus, Status};
use maelstrom_roles::class::{Class, Classes};
use maelstrom_roles::reply;
use maelstrom_roles::shared::Shared;
use maelstrom_roles::split::Relay;
use maelstrom_roles::stage::{Item, Next, Notice, Transit, Way};
use maelstrom_wire::{Datagram, Message, Packet};
use prefetch_index::prefetch_index;
use std::collections::HashMap;
use std::rc::Rc;
use std::time::Duration;

const CACHE_LINE: usize = 64;
/// The bytes that hold a usual recipe.
const RECIPE: usize = 128;
const LONGEST_SLEEP: Duration = Duration::from_secs(10);
/// A rack's leader takes less to tell a helper that is back which shards it has.
const REASSIGNMENT: Duration = Duration::from_secs(1);
/// The kernel takes less from tapping a frame to diverting it.
const DIVERTING: Duration = Duration::from_millis(2);

/// Times are those since the helper started.
pub struct Edge {
    plan: Plan,
    /// The plan before, and until when a diverted frame's copy may have been handled under that.
    former: Option<(Plan, Duration)>,
    shared: Shared,
    sessions: Sessions,
    classes: Classes,
    /// By the side that they lead from.
    ways: [Stages; 2],
}

impl Edge {
    pub fn new(
        plan: Plan,
        link: Box<dyn Link>,
        common: Common,
        relay: Option<Rc<dyn Relay>>,
        seed: u64,
        now: Duration,
    ) -> Self {
        let mut edge = Self {
            ways: ways(&plan, common, relay),
            shared: Shared::new(link, seed, now),
            sessions: Sessions::default(),
            classes: Classes::default(),
            former: None,
            plan,
        };
        edge.follow_plan(None, now);
        edge
    }

    /// Whatever the new plan leaves as it was keeps its state.
    pub fn configure(&mut self, plan: Plan, now: Duration) {
        let old = std::mem::replace(&mut self.plan, plan);
        self.follow_plan(Some(&old), now);
        self.former = Some((old, now + DIVERTING));
    }

    fn follow_plan(&mut self, old: Option<&Plan>, now: Duration) {
        self.shared.link.configure(&self.plan, old);
        self.sessions.configure(&self.plan, old, &mut self.shared);
        for step in self.ways.iter_mut().flatten() {
            step.stage.configure(&self.plan, old, &mut self.shared, now);
            step.heeds = step.stage.heeds(&self.plan);
        }
        self.classes = Classes::default();
        self.notify(Notice::Wake);
    }

    /// A switch gets this configuration before the edge does.
    pub fn announce(&mut self, coming: &Config, now: Duration) {
        self.notify(Notice::Coming(coming, now));
    }

    pub fn set_bypass(&mut self, bypass: bool, now: Duration) {
        if std::mem::replace(&mut self.shared.bypass, bypass) != bypass {
            self.sessions.speak_soon();
            self.notify(Notice::Missed(now));
            self.notify(Notice::Wake);
        }
    }

    /// Fires the part-filled bins of the channels to this peer.
    pub fn flush(&mut self, name: &str) {
        if let Some(peer) = self.plan.number_of(name) {
            self.notify(Notice::Flush(peer));
        }
    }

    /// The ports are new: nothing was seen before now, and the neighbours may be new too.
    pub fn attached(&mut self, now: Duration) {
        let now = self.shared.advance(Side::Wan, Via::Tap, now);
        self.shared.link.attached();
        [Notice::Missed(now), Notice::Attached, Notice::Wake]
            .into_iter()
            .for_each(|each| self.notify(each));
    }

    /// The ports are about to be opened anew.
    pub fn reopening(&mut self, now: Duration) {
        self.notify(Notice::Reopening(now));
    }

    pub fn diverted(&self) -> Diverted<'_> {
        let mut stages = self.ways.iter().flatten();
        Diverted {
            for_roles: !self.shared.bypass
                || stages.any(|it| it.stage.is_diverting(&self.plan, &self.shared)),
            shards: &self.shared.ordered,
        }
    }

    /// Takes a batch from a port. [`Self::poll`] must follow.
    pub fn handle(&mut self, batch: &[(Event, Duration)], sink: &mut dyn Sink) {
        for (at, &(event, time)) in batch.iter().enumerate() {
            if let Some((Event::Frame(.., ahead) | Event::Intercepted(ahead), _)) =
                batch.get(at + 1)
            {
                self.fetch(ahead);
            }
            match event {
                Event::Frame(side, Via::Diversion, bytes) => {
                    self.take_diverted(side, bytes, time, sink)
                }
                Event::Frame(side, via, bytes) => {
                    if self.tapped((side, false), bytes, time, sink)
                        && via == Via::Tap
                        && self.plan.leads
                    {
                        (self.plan.placement.share.relay_ports.iter())
                            .for_each(|&port| sink.relay(port, side, bytes));
                    }
                }
                Event::Intercepted(bytes) => _ = self.tapped((Side::Wan, true), bytes, time, sink),
                Event::Oversized(side) => self.notify(Notice::Unread(side, Unread::TooLong)),
                Event::Gap(Side::Wan) => {
                    let time = self.shared.advance(Side::Wan, Via::Tap, time);
                    self.notify(Notice::Missed(time));
                }
                Event::Gap(Side::Lan) => {}
                Event::CaughtUp(side, via) => _ = self.shared.advance(side, via, time),
                Event::LeaseLapsed => {
                    let mut inward = self.ways[Side::Wan as usize].iter();
                    if inward.any(|it| it.stage.is_diverting(&self.plan, &self.shared)) {
                        self.handle(&[(Event::Gap(Side::Wan), time)], sink);
                    }
                }
                Event::ShardsForfeited => {
                    self.notify(Notice::Missed(time + REASSIGNMENT));
                    self.reopening(time);
                }
                Event::Backlog { dropped, fill } => self.notify(Notice::Backlog { dropped, fill }),
            }
        }
    }

    /// Has the next frame come into the cache meanwhile. Of a repair, mostly only the recipe at its
    /// end is read.
    #[inline]
    fn fetch(&self, bytes: &[u8]) {
        let frame = self.shared.link.open(bytes);
        let is_message = frame.is_ok_and(|frame| self.plan.is_for_edge(&frame.packet));
        let from = if is_message { bytes.len().saturating_sub(RECIPE) } else { 0 };
        (from..bytes.len() + CACHE_LINE)
            .step_by(CACHE_LINE)
            .for_each(|at| prefetch_index(bytes, at));
    }

    /// Does what is due, and returns when more will be unless frames come first.
    pub fn poll(&mut self, now: Duration, sink: &mut dyn Sink) -> Duration {
        let (plan, shared, to) = (&self.plan, &mut self.shared, Side::Wan);
        let deadlines = [
            self.sessions.poll(
                now,
                |peer| count(&self.ways, peer, now),
                &mut Next { stages: &mut [], to, plan, shared, sink },
            ),
            self.way(Side::Wan, sink).poll(now),
            self.way(Side::Lan, sink).poll(now),
            self.shared.link.poll(&self.plan, now, sink),
        ];
        deadlines.into_iter().flatten().fold(now + LONGEST_SLEEP, Duration::min)
    }

    fn way<'a>(&'a mut self, from: Side, sink: &'a mut dyn Sink) -> Next<'a> {
        let (stages, plan, shared) = (&mut self.ways[from as usize], &self.plan, &mut self.shared);
        Next { stages, to: from.other(), plan, shared, sink }
    }

    fn notify(&mut self, notice: Notice) {
        self.sessions.notify(notice);
        (self.ways.iter_mut().flatten())
            .for_each(|step| step.stage.notify(notice, &self.plan, &mut self.shared));
    }

    #[inline(always)]
    fn transit<'a>(
        &mut self,
        side: Side,
        frame: Frame<'a>,
        way: Way,
        time: Duration,
    ) -> Transit<'a> {
        let (route, class) = self.classes.of(&self.plan, &frame, (side.other(), way as u8), time);
        Transit { frame, route, class, way, time }
    }

    fn take_diverted(&mut self, side: Side, bytes: &[u8], time: Duration, sink: &mut dyn Sink) {
        let time = self.shared.advance(side, Via::Diversion, time);
        let Ok(frame) = self.shared.link.open(bytes) else {
            self.way(side, sink).push(&Item::Bytes(bytes, time));
            return;
        };
        let mut transit = self.transit(side, frame, Way::Diverted, time);
        if side == Side::Lan
            && (self.may_be_encoded(&frame.packet, time)
                || !self.way(side, sink).is_claimed(&transit))
        {
            transit.way = Way::Stray;
        }
        self.way(side, sink).push(&Item::Packet(transit));
    }

    /// Whether a packet's copy may have been encoded just before a role claimed such packets. The
    /// role must leave it alone, or the peer would miss one of the two and rebuild it.
    fn may_be_encoded(&self, packet: &Packet, time: Duration) -> bool {
        self.former.as_ref().filter(|(_, until)| time < *until).is_some_and(|(plan, _)| {
            let route = plan.route_of(packet, false);
            !self.ways[Side::Lan as usize].iter().any(|it| it.stage.claims(plan, packet, route))
        })
    }

    /// Returns whether the frame concerns the whole edge, as a heartbeat or a neighbour's word does.
    /// One that was `intercepted` goes through the stages as a copy, and then as itself.
    #[inline(always)]
    fn tapped(
        &mut self,
        (side, intercepted): (Side, bool),
        bytes: &[u8],
        arrived: Duration,
        sink: &mut dyn Sink,
    ) -> bool {
        let time = self.shared.advance(side, Via::Tap, arrived);
        let (frame, mut is_for_all) = self.shared.link.receive(&self.plan, side, bytes, time, sink);
        if is_for_all {
            self.notify(Notice::Wake);
        }
        let sees_all = !self.plan.placement.beside_switch;
        match frame {
            Ok(frame) if self.plan.is_for_edge(&frame.packet) => {
                let class = self.transit(side, frame, Way::Tapped, time).class;
                let result = self.addressed(side, &frame, class, time, sink);
                is_for_all =
                    result.inspect_err(|reason| self.shared.dropped.add(reason, 1)) == Ok(true);
            }
            Ok(frame) => {
                let mut item = Item::Packet(self.transit(side, frame, Way::Tapped, time));
                let mut next = self.way(side, sink);
                // One that is claimed also comes by the diversion, and is encoded then.
                if !(side == Side::Lan
                    && sees_all
                    && matches!(&item, Item::Packet(it) if next.is_claimed(it)))
                {
                    next.push(&item);
                }
                if let (Item::Packet(transit), true) = (&mut item, intercepted) {
                    transit.way = Way::Diverted;
                    transit.time = next.shared.advance(side, Via::Diversion, arrived);
                    next.push(&item);
                }
                next.shared.identifier = None;
                return is_for_all;
            }
            Err(cause) if sees_all => self.notify(Notice::Unread(side, cause)),
            Err(_) => {}
        }
        if intercepted {
            self.take_diverted(side, bytes, arrived, sink);
        }
        is_for_all
    }

    /// A packet for the edge's own address. Returns whether it is for all helpers, or why it was dropped.
    fn addressed(
        &mut self,
        side: Side,
        frame: &Frame,
        class: Class,
        time: Duration,
        sink: &mut dyn Sink,
    ) -> Result<bool, &'static str> {
        let (transit, packet) =
            (Transit { frame: *frame, route: None, class, way: Way::Tapped, time }, &frame.packet);
        let Datagram { source, port, hops, payload, .. } = match Datagram::open(packet) {
            Ok(datagram) => datagram,
            Err(_) if says_too_big(packet) => return Err("too_big"),
            Err(error) => {
                let back =
                    self.shared.link.header(&self.plan, Hop::Reply(frame.header), packet.family());
                let (back, echo) = back.zip(reply::echo(packet)).ok_or(error.reason())?;
                sink.frame(side.into(), &[&back, &echo]);
                return Ok(false);
            }
        };
        match side {
            Side::Lan
                if self.way(Side::Wan, sink).push(&Item::Request { transit, port, payload }) =>
            {
                return Ok(false);
            }
            _ if port != self.plan.config.repairs.port => return Err("wrong_port"),
            Side::Lan => return Err("wrong_side"),
            Side::Wan => {}
        }
        let (plan, shared) = (&self.plan, &mut self.shared);
        let next = &mut Next { stages: &mut [], to: Side::Wan, plan, shared, sink };
        match self.sessions.admit(source, payload, &transit, next)? {
            (_, Message::Heartbeat(heartbeat)) if heartbeat.probe => {}
            (peer, Message::Heartbeat(ref heartbeat)) => {
                let (seen, missing) =
                    self.sessions.peers[peer].whole(plan, count(&self.ways, peer, time), time);
                self.notify(Notice::Heartbeat { peer, heartbeat, seen, missing, time });
                self.notify(Notice::Wake);
                return Ok(true);
            }
            (peer, Message::Ask(ask)) => {
                self.notify(Notice::Ask { peer, ask });
                return Ok(true);
            }
            (_, Message::Hello(_)) => self.notify(Notice::Wake),
            (peer, message) => {
                _ = self.way(Side::Wan, sink).push(&Item::Message { transit, peer, message, hops })
            }
        }
        Ok(false)
    }

    /// This worker's part of each peer's heartbeat, in the order of the configuration.
    pub fn counts(&self) -> Vec<Counts> {
        let now = self.shared.tapped[Side::Wan as usize];
        (0..self.shared.peers.len()).map(|peer| count(&self.ways, peer, now)).collect()
    }

    /// Takes the sum of the other workers' [`Self::counts`].
    pub fn hear_of_workers(&mut self, counts: Vec<Counts>) {
        (self.sessions.peers.iter_mut().zip(counts))
            .for_each(|(session, counts)| session.other_workers = counts);
    }

    /// Takes what other helpers, or the switch, have counted since the controller's last such word.
    pub fn add_counts(&mut self, by_peer: &HashMap<String, Counts>, now: Duration) {
        for (name, &counts) in by_peer {
            if let Some(peer) = self.plan.number_of(name) {
                let session = &mut self.sessions.peers[peer];
                session.elsewhere.link.take_if(|_| counts.link.is_some());
                session.elsewhere.absorb(counts);
                session.told_at = Some(now);
                self.notify(Notice::Reported { peer, counts });
            }
        }
    }

    pub fn status(&self, now: Duration) -> Status {
        let (plan, stages) = (&self.plan, || self.ways.iter().flatten().map(|it| &it.stage));
        let mut status = Status {
            digest: Some(plan.config.digest.clone()),
            share: plan.config.in_rack.then(|| plan.placement.share.clone()),
            bypass: self.shared.bypass,
            stranger: self.sessions.stranger,
            dropped: self.shared.dropped.clone(),
            ..Status::default()
        };
        status.dropped.absorb(self.shared.link.dropped().clone());
        stages().for_each(|stage| stage.report(plan, &mut status));
        for (number, peer) in plan.config.peers.iter().enumerate() {
            let mut each = PeerStatus {
                next_hop: self.shared.link.next_hop(plan, number),
                counts: count(&self.ways, number, now),
                shard_packets: vec![0; peer.shards],
                ordering: Any(self.shared.peers[number].is_ordered),
                ..self.sessions.peers[number].status(self.shared.peer(plan, number, now), now)
            };
            stages().for_each(|stage| stage.report_peer(plan, number, &mut each));
            status.peers.insert(peer.name.clone(), each);
        }
        status
    }
}

/// Whether it is a router's word that a packet did not fit the path.
fn says_too_big(packet: &Packet) -> bool {
    use icmpv4::{CODE_DST_UNREACH_NEED_FRAG, TYPE_DEST_UNREACH};
    matches!(
        (packet.protocol().into(), packet.payload()),
        (ip_number::ICMP, [TYPE_DEST_UNREACH, CODE_DST_UNREACH_NEED_FRAG, ..])
            | (ip_number::IPV6_ICMP, [icmpv6::TYPE_PACKET_TOO_BIG, ..])
    )
}

fn count(ways: &[Stages], peer: usize, now: Duration) -> Counts {
    let mut counts = Counts::default();
    ways.iter().flatten().for_each(|step| step.stage.count(peer, &mut counts, now));
    counts
}
