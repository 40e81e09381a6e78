//! Reads frames for the edge, answers its neighbours, and keeps the way to each peer and host.

use super::discovery::{self, Discovery};
use super::header::{ARP, Addresses, IPV4, IPV6};
use super::hosts::Hosts;
use super::labels;
use super::next_hop::{LearnedHop, Resolver};
use super::waiting::Waiting;
use maelstrom_model::mac::Mac;
use maelstrom_model::plan::Plan;
use maelstrom_model::port::{Exit, Frame, Header, Hop, Link, Side, Sighting, Sink, Unread};
use maelstrom_model::status::Reasons;
use maelstrom_wire::framing::{Carriage, MPLS, TAG_TYPES};
use maelstrom_wire::{Family, Packet, be16};
use std::time::Duration;

const ICMPV6: u8 = 58;

#[derive(Default)]
pub struct Ethernet {
    gateway: Resolver,
    /// For each peer: the way to it, and how its traffic last went on into the LAN.
    peers: Vec<(LearnedHop, Option<Addresses>)>,
    hosts: Hosts,
    waiting: Waiting,
    announced: bool,
    labels_heard: u64,
    dropped: Reasons,
}

#[inline]
fn read<'a>(
    bytes: &'a [u8],
    (link, ether_type, payload): (Addresses, u16, &'a [u8]),
) -> Result<Frame<'a>, Unread> {
    match ether_type {
        IPV4 | IPV6 => {
            let packet = Packet::parse(payload)
                .ok()
                .filter(|packet| packet.family().ether_type() == ether_type);
            let header = &bytes[..bytes.len() - payload.len()];
            Ok(Frame {
                bytes,
                header,
                packet: packet.ok_or(Unread::Malformed)?,
                priority: link.priority(),
                is_wrapped: !link.wrapping.is_empty(),
            })
        }
        _ if ether_type == MPLS || TAG_TYPES.contains(&ether_type) => Err(Unread::Encapsulated),
        _ => Err(Unread::NotIp),
    }
}

/// Nearly all frames: IP that is no neighbour discovery, behind one tag at most.
#[inline(always)]
fn read_usual(bytes: &[u8]) -> Option<Frame<'_>> {
    let (start, priority) = match *bytes.get(12..15)? {
        [0x81, 0, tag] => (18, tag >> 4),
        _ => (14, 0),
    };
    let (header, payload) = bytes.split_at_checked(start)?;
    let packet = Packet::parse(payload).ok()?;
    (packet.family().ether_type() == be16(header, start - 2) && packet.protocol() != ICMPV6)
        .then_some(Frame { bytes, header, packet, priority, is_wrapped: false })
}

impl Ethernet {
    fn to_peer(&self, plan: &Plan, peer: usize) -> Option<Addresses> {
        let (edge, learned) = (&plan.config.edge, &self.peers[peer].0);
        let gateway = self.gateway.mac.filter(|_| !learned.is_wrapped());
        // A router may ignore ARP from outside its subnet.
        gateway.map(|mac| Addresses::new(mac, edge.mac, edge.vlan)).or_else(|| learned.link(edge))
    }

    fn hear(
        &mut self,
        plan: &Plan,
        side: Side,
        link: &Addresses,
        said: &Discovery,
        time: Duration,
        sink: &mut dyn Sink,
    ) {
        let edge = &plan.config.edge;
        let on_our_vlan = link.vlan() == edge.vlan;
        let vlan_is_learned =
            edge.vlan.is_none() && (edge.gateway.is_none() || !link.wrapping.is_empty());
        if (on_our_vlan || vlan_is_learned)
            && plan.leads
            && let Some(answer) = said.answer(edge, link)
        {
            sink.frame(side.into(), &[&answer]);
        }
        if said.address == edge.address {
            self.dropped.add("address_conflict", 1);
        } else if side == Side::Lan && plan.is_local(said.address) {
            if self.hosts.get(said.address).is_none_or(|known| known.destination != said.mac) {
                // The source is our own MAC, which no switch can learn on a wrong port.
                let back = Addresses { destination: said.mac, source: edge.mac, ..*link };
                self.hosts.learn(said.address, back.without_priority(), time);
            }
        } else if side == Side::Wan && on_our_vlan && link.wrapping.is_empty() {
            if Some(said.address) == edge.gateway {
                self.gateway.hear(said, time);
            } else if let Some(peer) = plan.peer_at(said.address) {
                self.peers[peer].0.resolver.hear(said, time);
            }
        }
    }
}

impl Link for Ethernet {
    fn configure(&mut self, plan: &Plan, old: Option<&Plan>) {
        plan.realign(old, &mut self.peers);
        let (Some(before), edge) = (old, &plan.config.edge) else {
            return;
        };
        if (&before.config.edge, before.leads) != (edge, plan.leads) {
            self.attached();
        }
        let rerouted =
            (before.config.edge.gateway, before.config.edge.vlan) != (edge.gateway, edge.vlan);
        if rerouted {
            self.gateway = Resolver::default();
        }
        for (peer, (hop, _)) in self.peers.iter_mut().enumerate() {
            if rerouted
                || plan
                    .former(old, peer)
                    .is_some_and(|(was, _)| was.address != plan.peer(peer).address)
            {
                *hop = LearnedHop::default();
            }
        }
    }

    fn attached(&mut self) {
        (self.announced, self.gateway.due) = (false, Duration::ZERO);
    }

    fn open<'a>(&self, bytes: &'a [u8]) -> Result<Frame<'a>, Unread> {
        read_usual(bytes)
            .map_or_else(|| read(bytes, Addresses::parse(bytes).ok_or(Unread::NotIp)?), Ok)
    }

    fn receive<'a>(
        &mut self,
        plan: &Plan,
        side: Side,
        bytes: &'a [u8],
        time: Duration,
        sink: &mut dyn Sink,
    ) -> (Result<Frame<'a>, Unread>, bool) {
        if let Some(frame) = read_usual(bytes)
            && (bytes[..6] != plan.config.edge.mac.0 || plan.is_to_own_address(&frame.packet))
        {
            return (Ok(frame), false);
        }
        let Some(parts @ (link, ether_type, payload)) = Addresses::parse(bytes) else {
            self.dropped.add("runt", 1);
            return (Err(Unread::Taken), false);
        };
        let (edge, frame) = (&plan.config.edge, read(bytes, parts));
        let said = match &frame {
            _ if link.wrapping.carriage != Carriage::Plain => None,
            Ok(frame) => Discovery::from_packet(link.source, &frame.packet),
            Err(_) if ether_type == ARP => Discovery::from_arp(payload),
            Err(_) => None,
        };
        if let Some(said) = said.as_ref().filter(|said| said.mac != edge.mac) {
            self.hear(plan, side, &link, said, time, sink);
        }
        let (is_word, for_mac) = (said.is_some(), link.destination == edge.mac);
        let for_address = frame.is_ok_and(|frame| frame.packet.destination() == edge.address);
        // Every worker gets words and what is not IP, and only the leader counts or codes them.
        let is_over = match is_word {
            true => {
                for_address
                    || for_mac
                    || !plan.leads
                    || (side == Side::Lan && plan.placement.beside_switch)
            }
            false => !plan.leads && !matches!(ether_type, IPV4 | IPV6),
        };
        let is_stray = !is_over && for_mac && !for_address;
        self.dropped.add("not_for_us", is_stray.into());
        (if is_over || is_stray { Err(Unread::Taken) } else { frame }, is_word)
    }

    fn learn(
        &mut self,
        plan: &Plan,
        peer: usize,
        sighting: Sighting,
        frame: &Frame,
        time: Duration,
    ) {
        let (link, ..) = Addresses::parse(frame.bytes).expect("it was read before");
        let (edge, packet, (hop, inward)) =
            (&plan.config.edge, &frame.packet, &mut self.peers[peer]);
        match sighting {
            Sighting::ToPeer => {
                // A label stands for addresses of one family.
                let is_labelled = link.wrapping.carriage == Carriage::Mpls;
                let serves = !is_labelled || packet.family() == Family::of(edge.address);
                if hop.learn_from_traffic(edge, serves.then_some(link), time) && is_labelled {
                    labels::tell([edge.address, plan.peer(peer).address], link);
                }
                if link.is_unicast()
                    && self.hosts.get(packet.source()).is_none()
                    && let Some(back) = link.reversed()
                {
                    self.hosts.learn(packet.source(), back.without_priority(), time);
                }
            }
            Sighting::FromPeer => {
                hop.learn_from_traffic(edge, link.reversed(), time);
                self.hosts.learn(packet.destination(), link, time);
                *inward = Some(link).filter(Addresses::is_unicast).or(*inward);
            }
            Sighting::FromEdge => {
                hop.learn_from_message(edge, &link, time);
                if link.destination != edge.mac && link.is_unicast() {
                    // The WAN's router sent it to the site's, as it does with the peer's originals.
                    inward.get_or_insert(link);
                }
            }
        }
    }

    fn header(&self, plan: &Plan, hop: Hop, family: Family) -> Option<Header> {
        let (edge, back) = (&plan.config.edge, |header| {
            Addresses::parse(header).filter(|it| it.1 != MPLS)?.0.reversed()
        });
        let link = match hop {
            Hop::Peer(peer) => self.to_peer(plan, peer)?,
            Hop::Host(host, priority) => self.hosts.get(host)?.with_priority(priority),
            Hop::Inward(peer) => self.peers[peer].1?,
            Hop::Group(group) => Addresses::new(Mac::of_group(group), edge.mac, edge.vlan),
            Hop::Reply(header) => {
                back(header).filter(|it| it.destination.is_unicast())?.sent_by(edge.mac)
            }
            Hop::Back(header) => back(header)?,
        };
        Some(link.header(family.ether_type()))
    }

    fn resolve(
        &mut self,
        plan: &Plan,
        peer: Option<usize>,
        packet: &Packet,
        priority: Option<u8>,
        sink: &mut dyn Sink,
    ) {
        if let Some(header) =
            self.header(plan, Hop::Host(packet.destination(), priority), packet.family())
        {
            sink.frame(Exit::Lan, &[&header, packet.bytes()]);
        } else if !self.waiting.add(
            packet,
            peer.and_then(|peer| self.peers[peer].1),
            priority,
            &plan.config.edge,
            sink,
        ) {
            self.dropped.add("neighbour_queue_full", 1);
        }
    }

    fn seek(
        &mut self,
        plan: &Plan,
        peer: usize,
        now: Duration,
        sink: &mut dyn Sink,
    ) -> Option<Duration> {
        let (edge, resolver) = (&plan.config.edge, &mut self.peers[peer].0.resolver);
        match edge.gateway {
            None => Some(resolver.poll(edge, plan.peer(peer).address, now, sink)),
            // Should it not answer, traffic may show the way.
            Some(_) => Some(self.gateway.due.max(now + Duration::from_millis(1))),
        }
    }

    fn poll(&mut self, plan: &Plan, now: Duration, sink: &mut dyn Sink) -> Option<Duration> {
        let edge = &plan.config.edge;
        if plan.leads && !std::mem::replace(&mut self.announced, true) {
            [Exit::Lan, Exit::Wan]
                .into_iter()
                .for_each(|exit| sink.frame(exit, &[&discovery::announcement(edge)]));
        }
        for ([own, far], way) in labels::news(&mut self.labels_heard) {
            if let Some(peer) = plan.peer_at(far).filter(|_| own == edge.address) {
                self.peers[peer].0.learn_from_labels(way);
            }
        }
        // The other workers overhear the answers, once they have had one.
        let is_idle = plan.config.in_rack && plan.placement.share.shards.is_empty();
        let gateway =
            edge.gateway.filter(|_| plan.leads || (self.gateway.mac.is_none() && !is_idle));
        let asked = gateway.map(|gateway| self.gateway.poll(edge, gateway, now, sink));
        self.hosts.age(now);
        self.waiting.poll(&self.hosts, now, &mut self.dropped, sink).into_iter().chain(asked).min()
    }

    fn next_hop(&self, plan: &Plan, peer: usize) -> Option<String> {
        self.to_peer(plan, peer).map(|link| link.destination.to_string())
    }

    fn dropped(&self) -> &Reasons {
        &self.dropped
    }
}
