//! The link layer of a router or a host. The kernel finds the neighbours, so there is little to it.

use maelstrom_model::plan::Plan;
use maelstrom_model::port::{Frame, Header, Hop, Link, Side, Sighting, Sink, Unread};
use maelstrom_model::status::Reasons;
use maelstrom_wire::{Family, Packet};
use std::time::Duration;

/// Every frame has an Ethernet header, also where the interface has none.
pub const HEADER_LEN: usize = 14;
/// The return port's address. It tells a frame that the helper has sent in from one that arrived.
pub const RETURNED: [u8; 6] = [0x02, 0x6D, 0x61, 0x65, 0x6C, 0];

#[derive(Default)]
pub struct Routed {
    /// Where the peers' traffic last came from, for a firewall that looks at that.
    source: [u8; 6],
    dropped: Reasons,
}

/// What every worker gets, and no router passes on.
fn is_neighbour_discovery(packet: &Packet) -> bool {
    matches!((packet.protocol(), packet.payload()), (58, [135 | 136, ..]))
}

impl Link for Routed {
    fn configure(&mut self, _: &Plan, _: Option<&Plan>) {}

    fn attached(&mut self) {}

    fn open<'a>(&self, bytes: &'a [u8]) -> Result<Frame<'a>, Unread> {
        let (header, rest) = bytes.split_at_checked(HEADER_LEN).ok_or(Unread::NotIp)?;
        let packet = Packet::parse(rest).map_err(|_| Unread::Malformed)?;
        Ok(Frame { bytes, header, packet, priority: 0, is_wrapped: false })
    }

    fn receive<'a>(
        &mut self,
        plan: &Plan,
        side: Side,
        bytes: &'a [u8],
        _: Duration,
        _: &mut dyn Sink,
    ) -> (Result<Frame<'a>, Unread>, bool) {
        let is_no_traffic = |packet: &Packet| {
            let to_peer = || plan.peer_at(packet.destination()).is_some();
            is_neighbour_discovery(packet)
                || (side == Side::Lan && plan.is_message(packet) && to_peer())
        };
        match self.open(bytes) {
            Ok(frame) if is_no_traffic(&frame.packet) => (Err(Unread::Taken), false),
            other => (other, false),
        }
    }

    fn learn(&mut self, _: &Plan, _: usize, sighting: Sighting, frame: &Frame, _: Duration) {
        if matches!(sighting, Sighting::FromPeer) {
            self.source.copy_from_slice(&frame.header[6..12]);
        }
    }

    fn header(&self, _: &Plan, _: Hop, family: Family) -> Option<Header> {
        let macs = RETURNED.into_iter().chain(self.source);
        Some(macs.chain(family.ether_type().to_be_bytes()).collect())
    }

    fn resolve(&mut self, _: &Plan, _: Option<usize>, _: &Packet, _: Option<u8>, _: &mut dyn Sink) {
    }

    fn seek(&mut self, _: &Plan, _: usize, _: Duration, _: &mut dyn Sink) -> Option<Duration> {
        None
    }

    fn poll(&mut self, _: &Plan, _: Duration, _: &mut dyn Sink) -> Option<Duration> {
        None
    }

    fn next_hop(&self, _: &Plan, _: usize) -> Option<String> {
        Some("routed".into())
    }

    fn dropped(&self) -> &Reasons {
        &self.dropped
    }
}
