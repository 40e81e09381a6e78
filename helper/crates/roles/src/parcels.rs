//! Aggregation and multicast: packets cross the WAN inside parcels, which are members like any other.

use crate::packer::{Packer, Unpacker};
use crate::shared::Shared;
use crate::stage::{Heeds, Item, Next, Stage, Transit, Way};
use maelstrom_model::merge::Merge;
use maelstrom_model::plan::{Plan, Route};
use maelstrom_model::port::{Exit, Hop, Side};
use maelstrom_model::status::{Parcels, PeerStatus};
use maelstrom_wire::{Cookie, Datagram, Message, Packet, Parcel};
use std::time::Duration;

/// A packet with fewer hops to live may be meant to expire on the way, as traceroute's are.
const LEAST_PACKED_TTL: u8 = 32;
/// Parcels are not sent into a longer silence than this: three heartbeats, and some slack.
const SILENCE: Duration = Duration::from_millis(900);
/// A peer takes less to hear that its parcels are no longer wanted, also over a satellite.
const NOTICE: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct Pack {
    peers: Vec<(Packer, Parcels)>,
    /// Those that get parcels, or have one waiting.
    used: Vec<usize>,
    frame: Vec<u8>,
}

/// Sends what a packer has filled.
fn post(
    peer: usize,
    frame: &mut Vec<u8>,
    time: Duration,
    counts: &mut Parcels,
    next: &mut Next,
) -> impl FnMut(Parcel, u8) {
    move |parcel, dscp| {
        let Some((header, cookie)) = next.header_to(peer).zip(next.peer(peer, time).cookie())
        else {
            return next.discard("no_next_hop");
        };
        counts.parcels_sent += 1;
        let contact = &next.plan.contacts[peer];
        let seal = contact.key.as_ref().map(|key| (key, next.sink.stamp()));
        header[..].clone_into(frame);
        (contact.envelope.with_dscp(dscp).with_cookie(cookie)).append(
            &Message::Parcel(parcel),
            seal,
            0,
            frame,
        );
        let transit = next.open(frame, Way::Own, time).expect("it was just written");
        next.push(&Item::Packet(transit));
    }
}

impl Pack {
    fn pack(&mut self, number: usize, transit: &Transit, due: Duration, next: &mut Next) -> bool {
        let peer = next.peer(number, transit.time);
        let is_willing = peer.says(|last| last.unpacks && last.heard)
            && peer.state.heard_within(SILENCE, transit.time)
            && !peer.state.mtu_is_too_small;
        let headers = peer.contact.envelope.family().envelope_len() + peer.contact.wrapping_len();
        let room = peer.state.mtu - headers - Parcel::HEADER_LEN;
        let (packer, counts) = &mut self.peers[number];
        is_willing
            && next.header_to(number).is_some()
            && packer.add(
                &transit.frame.packet,
                room,
                due,
                post(number, &mut self.frame, transit.time, counts, next),
            )
    }

    fn flush(&mut self, peer: usize, time: Duration, next: &mut Next) {
        let (packer, counts) = &mut self.peers[peer];
        packer.flush(post(peer, &mut self.frame, time, counts, next));
    }

    fn aggregate(&mut self, transit: &Transit, next: &mut Next) -> bool {
        let (packet, plan) = (&transit.frame.packet, next.plan);
        let Some((peer, limits)) =
            transit.peer().and_then(|peer| Some((peer, plan.peer(peer).aggregation?)))
        else {
            return false;
        };
        let packed = packet.bytes().len() <= limits.longest
            && packet.marks().ttl >= LEAST_PACKED_TTL
            && packet.has_intact_header()
            && !plan.excludes(packet)
            && self.pack(
                peer,
                transit,
                transit.time + Duration::from_micros(limits.delay_us),
                next,
            );
        match packed {
            true => self.peers[peer].1.aggregated += 1,
            // What came before it leaves before it.
            false => self.flush(peer, transit.time, next),
        }
        packed
    }

    fn multicast(&mut self, transit: &Transit, next: &mut Next) -> bool {
        let (packet, plan, mut carried) = (&transit.frame.packet, next.plan, false);
        // What came from a peer is never sent on, so it cannot go round in a loop.
        if !plan.is_local(packet.source()) || packet.marks().ttl <= 1 {
            return false;
        }
        for peer in
            (0..self.peers.len()).filter(|&peer| plan.peer(peer).has_group(packet.destination()))
        {
            let packed = self.pack(peer, transit, transit.time, next);
            self.peers[peer].1.multicast_sent += u64::from(packed);
            self.peers[peer].1.multicast_held += u64::from(!packed);
            carried |= packed;
        }
        carried
    }
}

impl Stage for Pack {
    fn configure(&mut self, plan: &Plan, old: Option<&Plan>, _: &mut Shared, _: Duration) {
        plan.realign(old, &mut self.peers);
        let is_used = |&n: &usize| plan.peer(n).has_parcels() || self.peers[n].0.due().is_some();
        self.used = (0..self.peers.len()).filter(is_used).collect();
    }

    fn claims(&self, plan: &Plan, packet: &Packet, route: Option<Route>) -> bool {
        !self.used.is_empty()
            && match packet.destination() {
                group if group.is_multicast() => {
                    plan.config.peers.iter().any(|peer| peer.has_group(group))
                }
                _ => route.is_some_and(|route| plan.peer(route.peer).aggregation.is_some()),
            }
    }

    fn push(&mut self, item: &Item, next: &mut Next) -> bool {
        let packed = match item {
            Item::Packet(transit) if transit.way == Way::Diverted => {
                match transit.frame.packet.destination().is_multicast() {
                    true => self.multicast(transit, next),
                    false => self.aggregate(transit, next),
                }
            }
            _ => false,
        };
        packed || next.push(item)
    }

    fn poll(&mut self, now: Duration, next: &mut Next) -> Option<Duration> {
        for at in 0..self.used.len() {
            if self.peers[self.used[at]].0.due().is_some_and(|due| due <= now) {
                self.flush(self.used[at], next.shared.diverted[Side::Lan as usize], next);
            }
        }
        self.used.iter().filter_map(|&peer| self.peers[peer].0.due()).min()
    }

    fn report_peer(&self, plan: &Plan, peer: usize, status: &mut PeerStatus) {
        (status.parcels).absorb(plan.peer(peer).has_parcels().then_some(self.peers[peer].1));
    }
}

#[derive(Default)]
pub struct Unpack {
    peers: Vec<(Unpacker, Parcels)>,
    aged: Vec<u8>,
}

/// The parcel in a rebuilt packet, and the routers that it crossed. Its repair had our cookie.
fn reopen<'a>(packet: &Packet<'a>, peer: usize, plan: &Plan) -> Option<(Parcel<'a>, u8)> {
    let (datagram, contact) = (Datagram::open(packet).ok()?, &plan.contacts[peer]);
    let (_, mut message) = Cookie::split(datagram.payload)?;
    if let Some(key) = &contact.key {
        message = key.open(contact.ends, message)?.message;
    }
    match Message::parse(message) {
        Ok(Message::Parcel(parcel)) => Some((parcel, datagram.hops)),
        _ => None,
    }
}

impl Stage for Unpack {
    fn configure(&mut self, plan: &Plan, old: Option<&Plan>, shared: &mut Shared, now: Duration) {
        plan.realign(old, &mut self.peers);
        for (state, peer) in shared.peers.iter_mut().zip(&plan.config.peers) {
            state.unpacked_until = match peer.has_parcels() {
                true => Duration::MAX,
                false => state.unpacked_until.min(now + NOTICE),
            };
        }
    }

    fn heeds(&self, _: &Plan) -> Heeds {
        Heeds::NONE
    }

    fn push(&mut self, item: &Item, next: &mut Next) -> bool {
        let plan = next.plan;
        let (peer, outer, opened, time) = match *item {
            Item::Message { peer, transit, message: Message::Parcel(parcel), hops } => {
                (peer, transit.frame.packet, Some((parcel, hops)), transit.time)
            }
            Item::Bare { peer, packet, time, .. } if plan.is_for_edge(&packet) => {
                (peer, packet, reopen(&packet, peer, plan), time)
            }
            _ => return next.push(item),
        };
        let Some((parcel, hops)) = opened.filter(|_| time < next.shared.peers[peer].unpacked_until)
        else {
            next.discard("unwanted_parcel");
            return false;
        };
        next.push(&Item::Consumed { peer, packet: outer, time });
        let (unpacker, counts) = &mut self.peers[peer];
        counts.parcels_received += 1;
        unpacker.unpack(&parcel, time, |packet| {
            let (from, to) = (packet.source(), packet.destination());
            // A parcel may hold only what the peer's channel covers, and its groups.
            if !match to.is_multicast() {
                true => plan.peer(peer).has_group(to) && plan.is_of(peer, from),
                false => plan.route(to, from) == Some(Route { peer, of_an_edge: false }),
            } {
                return next.discard("vetoed");
            }
            // To multicast the whole WAN is one hop. Other packets lose what they would have.
            let Some(packet) =
                packet.aged(if to.is_multicast() { 1 } else { hops }, &mut self.aged)
            else {
                return next.discard("ttl_expired");
            };
            if !to.is_multicast() {
                counts.unpacked += 1;
                next.push(&Item::Bare { peer, packet, rebuilt: None, time });
            } else if let Some(header) = next.header(Hop::Group(to), packet.family()) {
                counts.multicast_received += 1;
                next.sink.frame(Exit::Lan, &[&header, packet.bytes()]);
            }
        });
        true
    }

    fn report_peer(&self, plan: &Plan, peer: usize, status: &mut PeerStatus) {
        (status.parcels).absorb(plan.peer(peer).has_parcels().then_some(self.peers[peer].1));
    }
}
