//! The way to the LAN of what is diverted, rebuilt or unpacked: the sequencer, and then the relay.

use super::ethernet::{Link, Mac};
use super::{Arrival, Edge, Output, Port, Side};
use maelstrom_codec::{Datagram, Identifier, Message, Packet, Parcel};
use std::time::Duration;

impl Edge {
    pub(super) fn diverted_inward(&mut self, frame: &[u8], time: Duration, out: &mut impl Output) {
        if let Some(Arrival { packet, .. }) = Arrival::parse(frame, time)
            && let Some(route) = self.plan.route(packet.destination(), packet.source())
            && !route.of_an_edge
        {
            let peer = &mut self.peers[route.peer];
            peer.gauge.diverted_bytes += frame.len() as u64;
            if !self.plan.excludes(&packet) && self.hold(route.peer, &packet, frame, time) {
                return;
            }
        }
        self.send_inward(frame, time, out);
    }

    /// Gives a frame to its sequencer, if there is one. An empty frame only takes a member's place.
    pub(super) fn hold(
        &mut self,
        peer: usize,
        packet: &Packet,
        frame: &[u8],
        time: Duration,
    ) -> bool {
        let peer = &mut self.peers[peer];
        let Some(sequencer) = peer.holding(peer.shard_of(packet)) else {
            return false;
        };
        let write = |held: &mut Vec<u8>| held.extend_from_slice(frame);
        sequencer.hold(Identifier::of(packet), time, write, |frame| {
            self.released.push(frame, ())
        });
        true
    }

    pub(super) fn send_inward(&mut self, frame: &[u8], time: Duration, out: &mut impl Output) {
        let for_relay = self.splitter.is_some()
            && Arrival::parse(frame, time)
                .is_some_and(|arrival| self.split(Side::Wan, &arrival, frame));
        if !for_relay && !frame.is_empty() {
            out.frame(Port::Lan, frame);
        }
    }

    /// Sends on a packet from this peer that came without a frame: rebuilt with this VLAN
    /// priority, or out of a parcel.
    pub(super) fn deliver(
        &mut self,
        number: usize,
        packet: &Packet,
        rebuilt_with: Option<u8>,
        now: Duration,
        out: &mut impl Output,
    ) {
        if let Some(cache) = &mut self.cache {
            cache.store(packet, now);
        }
        let inward = self.peers[number].inward;
        let relayed = self.splitter.is_some() && self.plan.splits(Side::Wan, packet);
        let known = self.delivery.hosts.get(packet.destination());
        let Some(link) = known.or(inward.filter(|_| relayed)) else {
            let edge = &self.plan.config.edge;
            return (self.delivery).deliver(
                packet,
                (inward, rebuilt_with),
                edge,
                now,
                &mut self.dropped,
                out,
            );
        };
        let mut frame = std::mem::take(&mut self.frame);
        let link = rebuilt_with.map_or(link, |priority| link.with_priority(priority));
        link.enclose(packet, &mut frame);
        let time = self.clocks[Side::Wan as usize];
        if !(rebuilt_with.is_some() && self.hold(number, packet, &frame, time)) {
            self.send_inward(&frame, now, out);
        }
        self.frame = frame;
    }

    /// Opens a parcel that the decoder has rebuilt.
    pub(super) fn rebuilt_parcel(
        &mut self,
        number: usize,
        packet: &Packet,
        now: Duration,
        out: &mut impl Output,
    ) -> Result<(), &'static str> {
        let datagram = Datagram::open(packet).map_err(|error| error.reason())?;
        let key = self.plan.contacts[number].key.as_ref();
        match self.peers[number].admit(key, &datagram, || out.stamp()) {
            Err(refusal) => Err(refusal.reason()),
            Ok((Message::Parcel(parcel), _)) => {
                self.unpack(number, packet, &parcel, datagram.hops, now, out)
            }
            _ => Err("unwanted_parcel"),
        }
    }

    /// `outer` is the packet that carried it, across `hops` routers.
    pub(super) fn unpack(
        &mut self,
        number: usize,
        outer: &Packet,
        parcel: &Parcel,
        hops: u8,
        now: Duration,
        out: &mut impl Output,
    ) -> Result<(), &'static str> {
        if !self.peers[number].config.has_parcels() {
            return Err("unwanted_parcel");
        }
        self.hold(number, outer, &[], now);
        self.peers[number].parcels.parcels_received += 1;
        let mut unpacker = std::mem::take(&mut self.peers[number].unpacker);
        let mut aged = std::mem::take(&mut self.parcel);
        unpacker.unpack(parcel, now, |packet| {
            if let Err(reason) = self.unpacked(number, &packet, hops, &mut aged, now, out) {
                self.dropped.add(reason, 1);
            }
        });
        (self.peers[number].unpacker, self.parcel) = (unpacker, aged);
        Ok(())
    }

    fn unpacked(
        &mut self,
        number: usize,
        packet: &Packet,
        hops: u8,
        aged: &mut Vec<u8>,
        now: Duration,
        out: &mut impl Output,
    ) -> Result<(), &'static str> {
        let (to, peer) = (packet.destination(), &mut self.peers[number]);
        // A parcel is no more a way in than a repair is.
        let allowed = match to.is_multicast() {
            true => peer.config.has_group(to) && self.plan.is_of(number, packet.source()),
            false => self
                .plan
                .route(to, packet.source())
                .is_some_and(|route| route.peer == number && !route.of_an_edge),
        };
        if !allowed {
            return Err("vetoed");
        }
        // To multicast the whole WAN is one hop. Other packets lose what they would have on the way.
        let hops = if to.is_multicast() { 1 } else { hops };
        let packet = packet.aged(hops, aged).ok_or("ttl_expired")?;
        if !to.is_multicast() {
            peer.parcels.unpacked += 1;
            self.deliver(number, &packet, None, now, out);
            return Ok(());
        }
        peer.parcels.multicast_received += 1;
        let edge = &self.plan.config.edge;
        let link = Link {
            destination: Mac::of_group(to),
            source: edge.mac,
            tag: edge.vlan,
        };
        link.enclose(&packet, &mut self.frame);
        out.frame(Port::Lan, &self.frame);
        Ok(())
    }
}
