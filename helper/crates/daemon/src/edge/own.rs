//! What is said to the edge itself: its peers' messages, queries, pings, ARP and ND.

use super::discovery::Discovery;
use super::ethernet::Link;
use super::peer::Refusal;
use super::shard::Shard;
use super::timers::send_message;
use super::{Arrival, Edge, Output, Port, Side, icmp};
use maelstrom_codec::{Cookie, Datagram, Message, Packet};
use std::time::Duration;

impl Edge {
    /// A packet for the edge's own address. Returns whether it was a heartbeat, or why it was dropped.
    pub(super) fn addressed(
        &mut self,
        side: Side,
        arrival: &Arrival,
        out: &mut impl Output,
    ) -> Result<bool, &'static str> {
        let &Arrival {
            link,
            ref packet,
            frame_len,
            time,
        } = arrival;
        let config = &self.plan.config;
        if link.source.is_unicast()
            && let Some(reply) = icmp::echo_reply(packet)
        {
            let back = Link {
                destination: link.source,
                source: config.edge.mac,
                tag: link.tag,
            };
            out.frame(
                side.into(),
                &back.frame(packet.family().ether_type(), &reply),
            );
            return Ok(false);
        }

        if icmp::says_too_big(packet) {
            return Err("too_big");
        }
        let datagram = Datagram::open(packet).map_err(|error| error.reason())?;
        if let Some(cache) = &self.cache
            && (side, datagram.port) == (Side::Lan, cache.settings().port)
        {
            return self
                .answer_query(arrival, datagram.payload, out)
                .map(|()| false);
        }
        if datagram.port != config.repairs.port {
            return Err("wrong_port");
        }
        if side == Side::Lan {
            return Err("wrong_side");
        }
        let Some(number) = self.plan.peer_at(datagram.source) else {
            if Cookie::split(datagram.payload).is_some() {
                self.stranger = Some(datagram.source);
            }
            return Err("unknown_peer");
        };
        let (peer, contact) = (&mut self.peers[number], &self.plan.contacts[number]);
        let (message, cookie) = match peer.admit(contact.key.as_ref(), &datagram, || out.stamp()) {
            Ok(admitted) => admitted,
            Err(refusal) => {
                match refusal {
                    Refusal::Outdated => peer.outdated_at = Some(time),
                    // Only an edge that sees this answer can use it, so nothing is believed yet.
                    Refusal::Cookie(Some(given)) if self.plan.leads && peer.needs_hello(time) => {
                        let back = Link {
                            source: config.edge.mac,
                            ..link.reversed()
                        };
                        let link = peer.next_hop(&config.edge, &self.gateway).unwrap_or(back);
                        let hello = Message::Hello(peer.cookies.to_give(out.stamp()));
                        send_message(hello, 0, link, (contact, given), out);
                    }
                    _ => {}
                }
                return Err(refusal.reason());
            }
        };
        peer.hop.learn_from_message(&config.edge, &link, time);
        if link.destination != config.edge.mac && link.is_unicast() {
            // The WAN's router sent it to the site's, as it does with the peer's originals.
            peer.inward.get_or_insert(link);
        }
        match message {
            Message::Hello(given) => {
                peer.cookies.take(given);
                peer.pulse.due = time;
                self.wake_peers();
            }
            Message::Heartbeat(probe) if probe.probe => {
                peer.mtu.hear_probe(&probe, packet.bytes().len());
            }
            Message::Heartbeat(heartbeat) => {
                if !peer.pulse.hear(heartbeat, time) {
                    return Err("replayed");
                }
                peer.hear(&heartbeat, cookie, contact, time);
                if self.plan.leads {
                    peer.take_census(&heartbeat, config, contact, &self.decoder, time);
                }
                self.wake_peers();
                self.peer_frame_came(time);
                self.silence.heartbeat(time);
                return Ok(true);
            }
            Message::Load(load) => {
                if let (Some(pacer), Some(titration)) = (&mut peer.pacer, &config.titration) {
                    pacer.hear(load, titration.rate_bps, time);
                    self.peers_due = Duration::ZERO;
                }
            }
            Message::Parcel(parcel) => {
                if !self.bypass {
                    self.member_came(number, arrival);
                }
                self.unpack(number, packet, &parcel, datagram.hops, time, out)?;
            }
            Message::Repair(_) if self.bypass => {}
            Message::Repair(segment) => {
                let header = segment.header();
                if 1 << header.shard_bits != peer.config.shards
                    || header.shard() >= peer.config.shards
                {
                    return Err("shards_differ");
                }
                if !peer.shards[header.shard()].served {
                    return Err("shard_moved");
                }
                let Shard {
                    id, ref mut detour, ..
                } = peer.shards[header.shard()];
                peer.received.count_segment(frame_len);
                // A titrator sends repairs just when originals are absent.
                match peer.pulse.says(time, |last| last.titrates) {
                    true => detour.suspected = false,
                    false => detour.repair(header, time, || self.decoder.received(id)),
                }
                self.peer_frame_came(time);
                self.decoder.repair(id, &segment, datagram.hops, time);
                self.pass_on_order();
            }
        }
        Ok(false)
    }

    fn answer_query(
        &mut self,
        arrival: &Arrival,
        query: &[u8],
        out: &mut impl Output,
    ) -> Result<(), &'static str> {
        let (asker, edge) = (arrival.packet.source(), &self.plan.config.edge);
        let cache = self
            .cache
            .as_mut()
            .filter(|_| !self.bypass)
            .ok_or("bypass")?;
        let may_ask = self.plan.is_local(asker) && arrival.link.source.is_unicast();
        let Some(answer) = may_ask
            .then(|| cache.query(asker, query, arrival.time))
            .flatten()
        else {
            return if may_ask { Ok(()) } else { Err("not_for_us") };
        };
        let back = Link {
            source: edge.mac,
            ..arrival.link.reversed()
        };
        let ether_type = arrival.packet.family().ether_type();
        // It goes the way of that host's traffic, whoever asked in its name.
        if let Some(packet) = answer
            .packet
            .as_deref()
            .and_then(|bytes| Packet::parse(bytes).ok())
        {
            (self.delivery).deliver(
                &packet,
                (None, None),
                edge,
                arrival.time,
                &mut self.dropped,
                out,
            );
        }
        out.frame(
            Port::Lan,
            &back.frame(ether_type, &icmp::udp_reply(&arrival.packet, &answer.reply)),
        );
        Ok(())
    }

    pub(super) fn peer_frame_came(&mut self, time: Duration) {
        if !self.plan.config.is_tapped() && self.silence.ends_at(time) {
            self.decoder.blind(time);
        }
    }

    pub(super) fn neighbour_said(
        &mut self,
        side: Side,
        link: &Link,
        said: &Discovery,
        time: Duration,
        out: &mut impl Output,
    ) {
        let edge = &self.plan.config.edge;
        if said.mac == edge.mac {
            return;
        }
        let on_our_vlan = link.vlan() == edge.vlan;
        let vlan_is_learned = edge.vlan.is_none() && edge.gateway.is_none();
        self.peers_due = Duration::ZERO;
        if (on_our_vlan || vlan_is_learned)
            && self.plan.leads
            && let Some(answer) = said.answer(edge, link.tag)
        {
            out.frame(side.into(), &answer);
        }

        if said.address == edge.address {
            self.dropped.add("address_conflict", 1);
        } else if side == Side::Lan && self.plan.is_local(said.address) {
            let hosts = &mut self.delivery.hosts;
            if hosts
                .get(said.address)
                .is_none_or(|known| known.destination != said.mac)
            {
                // The source is our own MAC, which no switch can learn on a wrong port.
                hosts.learn(
                    said.address,
                    Link {
                        destination: said.mac,
                        source: edge.mac,
                        tag: link.vlan(),
                    },
                    time,
                );
            }
        } else if side == Side::Wan && on_our_vlan {
            if Some(said.address) == edge.gateway {
                self.gateway.hear(said, time);
            } else if let Some(peer) = self.plan.peer_at(said.address) {
                self.peers[peer].hop.resolver.hear(said, time);
            }
        }
    }
}
