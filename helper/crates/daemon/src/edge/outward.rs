//! A diverted frame's way to the WAN: the relay, parcels, the titrator, and then the encoder.

use super::peer::Peer;
use super::{Arrival, Edge, Output, Port, Side};
use maelstrom_codec::{Family, Message, Packet, Parcel};
use maelstrom_stages::titrator::Kind;
use std::time::Duration;

/// A packet with fewer hops to live may be meant to expire on the way, as traceroute's are.
const LEAST_PACKED_TTL: u8 = 32;

impl Edge {
    pub(super) fn diverted_outward(&mut self, frame: &[u8], time: Duration, out: &mut impl Output) {
        let Some(arrival) = Arrival::parse(frame, time) else {
            self.transmit(frame, 0, time, out);
            return;
        };
        if self.split(Side::Lan, &arrival, frame) {
            return;
        }
        // Any other is one that a tap is encoding, or that was diverted for a role now gone.
        if self.bypass || !self.plan.diverts_outward(&arrival.packet) {
            return out.frame(Port::Wan, frame);
        }
        self.send_outward(frame, &arrival, out);
    }

    /// For a host's frame, or the relay's.
    pub(super) fn send_outward(&mut self, frame: &[u8], arrival: &Arrival, out: &mut impl Output) {
        let packed = match arrival.packet.destination().is_multicast() {
            true => self.multicast(arrival, out),
            false => self.aggregate(arrival, out),
        };
        if !packed {
            let sent = self.transmit(frame, arrival.packet.dscp(), arrival.time, out);
            self.outbound(arrival, !sent, out);
        }
    }

    /// Returns false if the titrator drops it.
    fn transmit(&mut self, frame: &[u8], dscp: u8, time: Duration, out: &mut impl Output) -> bool {
        let Some(titrator) = self.titrator.as_mut().filter(|_| !self.bypass) else {
            out.frame(Port::Wan, frame);
            return true;
        };
        titrator.release(time, out.now(), to_wan(&mut self.peers, out));
        titrator.original(frame, dscp, time)
    }

    fn aggregate(&mut self, arrival: &Arrival, out: &mut impl Output) -> bool {
        let Arrival {
            ref packet, time, ..
        } = *arrival;
        let route = self.plan.route(packet.source(), packet.destination());
        let Some(number) = route
            .filter(|route| !route.of_an_edge)
            .map(|route| route.peer)
        else {
            return false;
        };
        let Some(aggregation) = self.peers[number].config.aggregation else {
            return false;
        };
        let suits = packet.bytes().len() <= aggregation.longest
            && packet.marks().ttl >= LEAST_PACKED_TTL
            && super::has_intact_header(packet)
            && !self.plan.excludes(packet);
        let due = time + Duration::from_micros(aggregation.delay_us);
        let packed = suits && self.pack(number, packet, due, time, out);
        match packed {
            true => self.peers[number].parcels.aggregated += 1,
            // What came before it leaves before it.
            false => self.send_parcel(number, time, out),
        }
        packed
    }

    fn multicast(&mut self, arrival: &Arrival, out: &mut impl Output) -> bool {
        let Arrival {
            ref packet, time, ..
        } = *arrival;
        // What came from a peer is never sent on, so it cannot go round in a loop.
        if !self.plan.is_local(packet.source()) || packet.marks().ttl <= 1 {
            return false;
        }
        let mut carried = false;
        for number in 0..self.peers.len() {
            if self.peers[number].config.has_group(packet.destination()) {
                let packed = self.pack(number, packet, time, time, out);
                let counts = &mut self.peers[number].parcels;
                counts.multicast_sent += u64::from(packed);
                counts.multicast_held += u64::from(!packed);
                carried |= packed;
            }
        }
        carried
    }

    fn pack(
        &mut self,
        number: usize,
        packet: &Packet,
        due: Duration,
        time: Duration,
        out: &mut impl Output,
    ) -> bool {
        let (edge, contact) = (&self.plan.config.edge, &self.plan.contacts[number]);
        let peer = &mut self.peers[number];
        if !peer.takes_parcels(time) || peer.next_hop(edge, &self.gateway).is_none() {
            return false;
        }
        let headers = Family::of(edge.address).envelope_len() + contact.wrapping_len();
        let room = peer.mtu.get() - headers - Parcel::HEADER_LEN;
        let mut packer = std::mem::take(&mut peer.packer);
        let packed = packer.add(packet, room, due, |parcel, dscp| {
            self.post(number, parcel, dscp, time, out)
        });
        self.peers_due = self.peers_due.min(packer.due().unwrap_or(Duration::MAX));
        self.peers[number].packer = packer;
        packed
    }

    /// Sends the peer's part-filled parcel, if there is one.
    pub(super) fn send_parcel(&mut self, number: usize, time: Duration, out: &mut impl Output) {
        let mut packer = std::mem::take(&mut self.peers[number].packer);
        packer.flush(|parcel, dscp| self.post(number, parcel, dscp, time, out));
        self.peers[number].packer = packer;
    }

    /// A parcel is a member like any packet.
    fn post(
        &mut self,
        number: usize,
        parcel: Parcel,
        dscp: u8,
        time: Duration,
        out: &mut impl Output,
    ) {
        let (peer, contact) = (&mut self.peers[number], &self.plan.contacts[number]);
        let link = peer.next_hop(&self.plan.config.edge, &self.gateway);
        let Some(link) = link else {
            return self.dropped.add("no_next_hop", 1);
        };
        peer.parcels.parcels_sent += 1;
        let mut frame = std::mem::take(&mut self.parcel);
        frame.clear();
        link.write(contact.envelope.family().ether_type(), &mut frame);
        let seal = contact.key.as_ref().map(|key| (key, out.stamp()));
        let cookie = peer.cookie(time).unwrap_or_default();
        (contact.envelope.with_dscp(dscp).with_cookie(cookie)).append(
            &Message::Parcel(parcel),
            seal,
            0,
            &mut frame,
        );
        let sent = self.transmit(&frame, dscp, time, out);
        let arrival = Arrival::parse(&frame, time).expect("it was just written");
        self.encode(number, &arrival, !sent, out);
        self.parcel = frame;
    }
}

/// Sends what a titrator releases. Its repairs count as sent only now.
pub(super) fn to_wan(peers: &mut [Peer], out: &mut impl Output) -> impl FnMut(&[u8], Kind) {
    move |frame, kind| {
        if let Kind::Repair { channel } = kind
            && let Some(peer) = peers.iter_mut().find(|peer| peer.config.channel == channel)
        {
            peer.sent.count_segment(frame.len());
        }
        out.frame(Port::Wan, frame);
    }
}
