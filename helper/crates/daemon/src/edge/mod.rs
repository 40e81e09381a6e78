//! The edge's logic: frames and the time go in, and frames come out. No sockets, threads or clocks.
//!
//! A packet's way starts at [`Edge::receive`], or at [`Edge::diverted`]. Times are those since the helper started.

mod channel;
mod clamping;
mod colleagues;
mod cookies;
mod delivery;
mod detour;
mod discovery;
mod ethernet;
mod flows;
mod gate;
mod gauge;
mod hosts;
mod icmp;
mod inline;
mod inward;
mod losses;
mod next_hop;
mod outward;
mod own;
mod path_mtu;
mod peer;
mod plan;
mod prefixes;
mod pulse;
mod shard;
mod silence;
mod split;
#[cfg(test)]
mod tests;
mod ticks;
mod timers;

pub use ethernet::Mac;
pub use plan::Plan;
pub use split::{Counts as SplitCounts, Ends, Outcome, Request, Splitter};
pub use ticks::Tick;

use crate::status::{Status, Tally, Unprotected};
use channel::Outlet;
use clamping::Syns;
use delivery::Delivery;
use discovery::Discovery;
use ethernet::{ARP, ENCAPSULATIONS, IPV4, IPV6, Link};
use flows::Flows;
use gauge::Strain;
use maelstrom_codec::{Decoder, Packet};
use maelstrom_stages::Fifo;
use maelstrom_stages::cache::Cache;
use maelstrom_stages::sequencer::Sequencer;
use maelstrom_stages::titrator::Titrator;
use next_hop::Resolver;
use peer::Peer;
use silence::Silence;
use std::collections::HashMap;
use std::net::IpAddr;
use std::time::{Duration, SystemTime};

/// The numbers are those of the shim.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    Lan = 0,
    Wan = 1,
}

impl Side {
    pub fn other(self) -> Self {
        [Self::Wan, Self::Lan][self as usize]
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Port {
    Lan,
    Wan,
    /// The WAN, at low priority.
    Repairs,
}

pub trait Output {
    /// Sends the frame that `write` appends.
    fn send(&mut self, port: Port, write: impl FnOnce(&mut Vec<u8>));

    /// The time, as late as it can be told. Frames may be handled long after they arrived.
    fn now(&self) -> Duration;

    /// Milliseconds since 1970, for seals.
    fn stamp(&self) -> u64 {
        let since = SystemTime::UNIX_EPOCH.elapsed();
        since.map_or(0, |time| time.as_millis() as u64)
    }

    fn frame(&mut self, port: Port, frame: &[u8]) {
        self.send(port, |out| out.extend_from_slice(frame));
    }
}

pub struct Edge {
    plan: Plan,
    /// In the order of the configuration.
    peers: Vec<Peer>,
    decoder: Decoder,
    silence: Silence,
    gateway: Resolver,
    delivery: Delivery,
    /// For each side, the time up to which its frames have been handled. Encoders and decoders
    /// run on these, so that a backlog is not taken for silence.
    clocks: [Duration; 2],
    /// The same for the frames that are diverted.
    inline_clocks: [Duration; 2],
    titrator: Option<Titrator>,
    splitter: Option<Splitter>,
    cache: Option<Cache>,
    reports_load: bool,
    strain: Strain,
    /// Frames that sequencers have let go, and packets that the decoder has, with their peers and
    /// VLAN priorities.
    released: Fifo<()>,
    rebuilt: Fifo<(usize, u8)>,
    /// Room for a frame, and for a parcel or a packet out of one.
    frame: Vec<u8>,
    parcel: Vec<u8>,
    /// The peers whose packets are released in order.
    ordered: Vec<usize>,
    /// Those that are no longer wanted, until they have been drained.
    retired_sequencers: Vec<Sequencer>,
    deadline: Duration,
    /// Until then the peers need no attention, which keeps a turn's cost apart from their number.
    peers_due: Duration,
    next_tick: Duration,
    announced: bool,
    bypass: bool,
    syns: Syns,
    flows: Flows,
    stranger: Option<IpAddr>,
    unprotected: Unprotected,
    encapsulated: u64,
    dropped: Tally,
    rng: fastrand::Rng,
}

/// An IP packet and the frame around it.
pub struct Arrival<'a> {
    link: Link,
    packet: Packet<'a>,
    frame_len: usize,
    time: Duration,
}

impl<'a> Arrival<'a> {
    fn parse(frame: &'a [u8], time: Duration) -> Option<Self> {
        let (link, ether_type, payload) = Link::parse(frame)?;
        let packet = Packet::parse(payload).ok()?;
        (packet.family().ether_type() == ether_type).then_some(Self {
            link,
            packet,
            frame_len: frame.len(),
            time,
        })
    }
}

impl Edge {
    pub fn new(plan: Plan, rng: fastrand::Rng, now: Duration) -> Self {
        let mut edge = Self {
            decoder: Decoder::new(plan.decoder_config()),
            plan,
            peers: Vec::new(),
            silence: Silence::default(),
            gateway: Resolver::default(),
            delivery: Delivery::default(),
            clocks: [now; 2],
            inline_clocks: [now; 2],
            titrator: None,
            splitter: None,
            cache: None,
            reports_load: false,
            strain: Strain::default(),
            released: Fifo::default(),
            rebuilt: Fifo::default(),
            frame: Vec::new(),
            parcel: Vec::new(),
            ordered: Vec::new(),
            retired_sequencers: Vec::new(),
            deadline: now,
            peers_due: now,
            next_tick: now,
            announced: false,
            bypass: false,
            syns: Syns::default(),
            flows: Flows::default(),
            stranger: None,
            unprotected: Unprotected::default(),
            encapsulated: 0,
            dropped: Tally::default(),
            rng,
        };
        edge.configure_peers(now);
        edge
    }

    /// Whatever the new plan leaves as it was keeps its state.
    pub fn configure(&mut self, plan: Plan, now: Duration) {
        if (plan.config.edge, plan.leads) != (self.plan.config.edge, self.plan.leads) {
            self.announced = false;
            self.gateway.due = Duration::ZERO;
        }
        let (old, new) = (self.plan.config.edge, plan.config.edge);
        if (old.gateway, old.vlan) != (new.gateway, new.vlan) {
            self.gateway = Resolver::default();
            self.peers
                .iter_mut()
                .for_each(|peer| peer.hop = Default::default());
        }
        self.decoder.reconfigure(plan.decoder_config(), now);
        if plan.watches_more_than(&self.plan) {
            self.blind(now);
        }
        if (plan.leads, plan.config.workers) != (self.plan.leads, self.plan.config.workers) {
            self.peers.iter_mut().for_each(Peer::start_speaking);
        }
        self.plan = plan;
        self.configure_peers(now);
    }

    fn configure_peers(&mut self, now: Duration) {
        let config = &self.plan.config;
        let mut former: HashMap<_, _> = self
            .peers
            .drain(..)
            .map(|peer| (peer.config.name.clone(), peer))
            .collect();
        for (wanted, contact) in config.peers.iter().zip(&self.plan.contacts) {
            let mut peer = former
                .remove(&wanted.name)
                .unwrap_or_else(|| Peer::new(config, wanted, &mut self.rng));
            peer.configure(
                config,
                wanted,
                contact,
                &mut self.decoder,
                &mut self.rng,
                now,
            );
            peer.bypass = self.bypass;
            self.peers.push(peer);
        }
        for gone in former.into_values().flat_map(|peer| peer.shards) {
            self.decoder.remove_peer(gone.id);
            self.retired_sequencers.extend(gone.sequencer);
        }
        self.configure_stages();
        self.wake_peers();
    }

    /// In bypass, the edge only answers its neighbours and tells its peers so.
    pub fn set_bypass(&mut self, bypass: bool, now: Duration) {
        if std::mem::replace(&mut self.bypass, bypass) != bypass {
            self.blind(now);
            self.wake_peers();
            for peer in &mut self.peers {
                (peer.bypass, peer.pulse.due) = (bypass, now);
            }
        }
    }

    /// Fires the part-filled bins of the channels to these peers.
    pub fn flush(&mut self, names: &[String]) {
        let peers = self.peers.iter_mut();
        (peers.filter(|peer| names.contains(&peer.config.name))).for_each(Peer::flush_soon);
        self.wake_peers();
    }

    fn wake_peers(&mut self) {
        (self.peers_due, self.next_tick) = (Duration::ZERO, Duration::ZERO);
    }

    /// The ports are new: nothing was seen before now, and the neighbours may be new too.
    pub fn attached(&mut self, now: Duration) {
        self.missed(Side::Wan, now);
        self.silence = Silence::default();
        self.announced = false;
        self.gateway.due = now;
        self.wake_peers();
    }

    /// Frames that came in on `side` before `time` may not have been handed over.
    pub fn missed(&mut self, side: Side, time: Duration) {
        let time = self.advance(side, time);
        if side == Side::Wan {
            self.blind(time);
        }
    }

    fn blind(&mut self, time: Duration) {
        self.decoder.blind(time);
        self.peers.iter_mut().for_each(|peer| peer.gaps += 1);
    }

    /// Every frame that came in on `side` before `time` has been handed over.
    pub fn caught_up(&mut self, side: Side, time: Duration) {
        self.advance(side, time);
    }

    fn advance(&mut self, side: Side, time: Duration) -> Duration {
        let clock = &mut self.clocks[side as usize];
        *clock = time.max(*clock);
        *clock
    }

    /// A frame too long to capture, and so also too long to be a member.
    pub fn oversized(&mut self, side: Side) {
        match side {
            Side::Lan => self.unprotected.too_long += 1,
            Side::Wan => {
                self.dropped.add("too_long", 1);
                self.peers.iter_mut().for_each(|peer| peer.gaps += 1);
            }
        }
    }

    /// Takes a frame that came in on `side` at `time`. Call [`Self::run_timers`] after a batch.
    ///
    /// Returns whether it concerns the whole edge, as a heartbeat or a neighbour's word does.
    pub fn receive(
        &mut self,
        side: Side,
        frame: &[u8],
        time: Duration,
        out: &mut impl Output,
    ) -> bool {
        let time = self.advance(side, time);
        let Some((link, ether_type, payload)) = Link::parse(frame) else {
            self.dropped.add("runt", 1);
            return false;
        };
        let is_ip = matches!(ether_type, IPV4 | IPV6);
        let arrival = Arrival::parse(frame, time);
        let packet = arrival.as_ref().map(|arrival| arrival.packet);

        let said = match &packet {
            Some(packet) => Discovery::from_packet(&link, packet),
            None if ether_type == ARP => Discovery::from_arp(payload),
            None => None,
        };
        if let Some(said) = &said {
            self.neighbour_said(side, &link, said, time, out);
        }

        let edge = &self.plan.config.edge;
        let for_address = packet.is_some_and(|packet| packet.destination() == edge.address);
        let for_edge = for_address || link.destination == edge.mac;
        let outbound = side == Side::Lan && self.plan.config.is_tapped();
        match arrival {
            _ if for_edge && said.is_some() => {}
            // Every worker gets these, and only the leader counts or codes them.
            _ if !self.plan.leads && (said.is_some() || !is_ip) => {}
            Some(arrival) if for_address => match self.addressed(side, &arrival, out) {
                Ok(is_heartbeat) => return is_heartbeat,
                Err(reason) => self.dropped.add(reason, 1),
            },
            _ if for_edge => self.dropped.add("not_for_us", 1),
            Some(arrival) if side == Side::Wan => self.inbound(&arrival),
            // It is encoded when it comes by the other way.
            Some(arrival)
                if outbound && !self.bypass && self.plan.diverts_outward(&arrival.packet) => {}
            Some(arrival) if outbound || said.is_none() => self.outbound(&arrival, false, out),
            None if outbound && is_ip => self.unprotected.malformed += 1,
            None if outbound => {
                self.unprotected.not_ip += 1;
                self.encapsulated += u64::from(ENCAPSULATIONS.contains(&ether_type));
            }
            _ => {}
        }
        said.is_some()
    }

    /// An original on its way to the WAN, unless the titrator has `dropped` it.
    fn outbound(&mut self, arrival: &Arrival, dropped: bool, out: &mut impl Output) {
        let &Arrival {
            link,
            ref packet,
            time,
            ..
        } = arrival;
        let (edge, unprotected) = (&self.plan.config.edge, &mut self.unprotected);
        // The next router will discard it, and a repair would bring it back with a good checksum.
        if !has_intact_header(packet) {
            return unprotected.malformed += 1;
        }
        let Some(route) = self.plan.route(packet.source(), packet.destination()) else {
            return unprotected.no_channel += 1;
        };
        let peer = &mut self.peers[route.peer];
        peer.hop
            .learn_from_traffic(edge, link.destination, link.vlan(), time);
        if link.is_unicast() && self.delivery.hosts.get(packet.source()).is_none() {
            let back = Link {
                tag: link.vlan(),
                ..link.reversed()
            };
            self.delivery.hosts.learn(packet.source(), back, time);
        }

        if route.of_an_edge || self.plan.excludes(packet) {
            unprotected.excluded += 1;
        } else if packet.bytes().len() > peer.mtu.get() {
            unprotected.too_long += 1;
        } else {
            self.encode(route.peer, arrival, dropped, out);
        }
    }

    fn encode(&mut self, number: usize, arrival: &Arrival, dropped: bool, out: &mut impl Output) {
        let (peer, packet, time) = (&mut self.peers[number], &arrival.packet, arrival.time);
        let link = peer.next_hop(&self.plan.config.edge, &self.gateway);
        let (shard, encoding) = (peer.shard_of(packet), peer.is_encoding(time));
        let cookie = peer.cookie(time).unwrap_or_default();
        let shard = &mut peer.shards[shard];
        peer.originals_sent += u64::from(shard.served);
        let Some(channel) = shard.channel.as_mut().filter(|_| encoding && shard.served) else {
            return self.unprotected.held += 1;
        };
        shard.packets += 1;
        peer.sent.count_original(arrival.frame_len);
        let outlet = Outlet {
            link,
            contact: &self.plan.contacts[number],
            cookie,
            muted: peer.config.muted,
            titrator: self.titrator.as_mut(),
            traffic: &mut peer.sent,
            dropped: &mut self.dropped,
            out,
        };
        channel.encode(packet, dropped, time, outlet);
        // No bin that this opened is due sooner.
        let due = time + Duration::from_micros(peer.config.flush_age_us);
        self.peers_due = self.peers_due.min(due);
    }

    /// An original from the WAN.
    fn inbound(&mut self, arrival: &Arrival) {
        let &Arrival {
            link,
            ref packet,
            time,
            ..
        } = arrival;
        let Some(route) = self.plan.route(packet.destination(), packet.source()) else {
            return;
        };
        let peer = &mut self.peers[route.peer];
        peer.hop
            .learn_from_traffic(&self.plan.config.edge, link.source, link.vlan(), time);
        self.delivery.hosts.learn(packet.destination(), link, time);
        if link.is_unicast() {
            peer.inward = Some(link);
        }
        if !route.of_an_edge && !self.bypass {
            self.syns.arrived(packet);
            if let Some(cache) = &mut self.cache {
                cache.store(packet, time);
            }
            self.member_came(route.peer, arrival);
        }
    }

    fn member_came(&mut self, number: usize, arrival: &Arrival) {
        let (peer, packet) = (&mut self.peers[number], &arrival.packet);
        peer.received.count_original(arrival.frame_len);
        // Counting too many hides a little loss, whereas too few would invent some.
        if peer.exclusions_differ || !self.plan.excludes(packet) {
            peer.arrived += 1;
            peer.fragments += u64::from(packet.is_fragment());
        }
        self.flows
            .arrived(packet, arrival.link.priority(), arrival.time);
        let shard = peer.shard_of(packet);
        peer.shards[shard].packets += 1;
        let id = peer.shards[shard].id;
        self.peer_frame_came(arrival.time);
        self.decoder.original(id, packet, arrival.time);
        self.pass_on_order();
    }

    pub fn status(&self, now: Duration) -> Status {
        let config = &self.plan.config;
        let mut status = Status {
            digest: Some(config.digest.clone()),
            share: config.in_rack.then(|| config.share.clone()),
            bypass: self.bypass,
            stranger: self.stranger,
            unprotected: self.unprotected,
            encapsulated: self.encapsulated,
            dropped: self.dropped.clone(),
            titrator: self.titrator.as_ref().map(Into::into),
            split: config
                .split
                .as_ref()
                .and(self.splitter.as_ref())
                .map(Splitter::counts),
            cache: self.cache.as_ref().map(Cache::counts),
            ..Status::default()
        };
        for (reason, count) in self.decoder.drops().by_reason() {
            status.dropped.add(reason, count);
        }
        for (peer, contact) in self.peers.iter().zip(&self.plan.contacts) {
            let next_hop = peer.next_hop(&config.edge, &self.gateway);
            status.peers.insert(
                peer.config.name.clone(),
                peer.status(next_hop, contact, &self.decoder, now),
            );
        }
        status
    }
}

impl From<Side> for Port {
    fn from(side: Side) -> Self {
        match side {
            Side::Lan => Self::Lan,
            Side::Wan => Self::Wan,
        }
    }
}

fn has_intact_header(packet: &Packet) -> bool {
    let header = &packet.bytes()[..packet.bytes().len() - packet.payload().len()];
    packet.source().is_ipv6() || internet_checksum::checksum(header) == [0, 0]
}
