//! The packets with which the edge itself answers a neighbour.

use etherparse::{Icmpv4Type, Icmpv6Type};
use etherparse::{IpHeaders, PacketBuilder, PacketBuilderStep, SlicedPacket, TransportSlice};
use maelstrom_wire::Packet;
use std::net::IpAddr;

fn back_to(asked: &Packet) -> Option<PacketBuilderStep<IpHeaders>> {
    match (asked.destination(), asked.source()) {
        (_, asker) if asker.is_multicast() || asker.is_unspecified() => None,
        (IpAddr::V4(own), IpAddr::V4(asker)) => {
            Some(PacketBuilder::ipv4(own.octets(), asker.octets(), 255))
        }
        (IpAddr::V6(own), IpAddr::V6(asker)) => {
            Some(PacketBuilder::ipv6(own.octets(), asker.octets(), 255))
        }
        _ => None,
    }
}

/// `None` unless this is an intact ping.
pub fn echo(asked: &Packet) -> Option<Vec<u8>> {
    let mut reply = Vec::new();
    match (
        SlicedPacket::from_ip(asked.bytes()).ok()?.transport?,
        asked.source(),
        asked.destination(),
    ) {
        (TransportSlice::Icmpv4(icmp), IpAddr::V4(_), _) => {
            let kind @ Icmpv4Type::EchoRequest(echo) = &icmp.icmp_type() else {
                return None;
            };
            let builder =
                back_to(asked).filter(|_| kind.calc_checksum(icmp.payload()) == icmp.checksum())?;
            (builder.icmpv4_echo_reply(echo.id, echo.seq)).write(&mut reply, icmp.payload())
        }
        (TransportSlice::Icmpv6(icmp), IpAddr::V6(from), IpAddr::V6(to)) => {
            let Icmpv6Type::EchoRequest(echo) = icmp.icmp_type() else {
                return None;
            };
            let builder =
                back_to(asked).filter(|_| icmp.is_checksum_valid(from.octets(), to.octets()))?;
            (builder.icmpv6_echo_reply(echo.id, echo.seq)).write(&mut reply, icmp.payload())
        }
        _ => return None,
    }
    .ok()?;
    Some(reply)
}

pub fn udp(asked: &Packet, payload: &[u8]) -> Option<Vec<u8>> {
    let (ports, mut reply) =
        (etherparse::UdpHeaderSlice::from_slice(asked.payload()).ok()?, Vec::new());
    let builder = back_to(asked)?.udp(ports.destination_port(), ports.source_port());
    builder.write(&mut reply, payload).ok()?;
    Some(reply)
}
