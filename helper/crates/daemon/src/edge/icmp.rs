//! The IP packets that the edge makes for its neighbours: ICMP, ICMPv6, and the cache's UDP.

use internet_checksum::Checksum;
use maelstrom_codec::{Family, Packet};
use std::net::IpAddr;

const ICMP: u8 = 1;
const UDP: u8 = 17;
const ICMPV6: u8 = 58;
/// Neighbour discovery accepts no other.
pub const HOP_LIMIT: u8 = 255;

/// The packet's ICMP message, unchecked, but at least a header long.
pub fn message<'a>(packet: &Packet<'a>) -> Option<&'a [u8]> {
    let protocol = if packet.family() == Family::V4 {
        ICMP
    } else {
        ICMPV6
    };
    Some(packet.payload()).filter(|payload| packet.protocol() == protocol && payload.len() >= 8)
}

pub fn is_intact(packet: &Packet) -> bool {
    checksum(
        packet.source(),
        packet.destination(),
        packet.protocol(),
        packet.payload(),
    ) == [0, 0]
}

/// The answer, as an IP packet, if this is a ping.
pub fn echo_reply(packet: &Packet) -> Option<Vec<u8>> {
    let (request, reply) = if packet.family() == Family::V4 {
        (8, 0)
    } else {
        (128, 129)
    };
    let message = message(packet).filter(|message| message[0] == request && is_intact(packet))?;
    let asker = packet.source();
    if asker.is_multicast() || asker.is_unspecified() {
        return None;
    }
    Some(wrap(
        packet.destination(),
        asker,
        [&[reply], &message[1..]].concat(),
    ))
}

/// Puts `message` in an IP packet, and fills in its checksum.
pub fn wrap(source: IpAddr, destination: IpAddr, mut message: Vec<u8>) -> Vec<u8> {
    let protocol = if source.is_ipv4() { ICMP } else { ICMPV6 };
    message[2..4].fill(0);
    let sum = checksum(source, destination, protocol, &message);
    message[2..4].copy_from_slice(&sum);
    with_header(source, destination, protocol, message)
}

/// The answer to a UDP packet, as an IP packet.
pub fn udp_reply(packet: &Packet, payload: &[u8]) -> Vec<u8> {
    let (source, destination, ports) = (packet.destination(), packet.source(), packet.payload());
    let length = (8 + payload.len() as u16).to_be_bytes();
    let mut message = [&ports[2..4], &ports[..2], &length, &[0, 0], payload].concat();
    let sum = checksum(source, destination, UDP, &message);
    message[6..8].copy_from_slice(if sum == [0, 0] { &[0xFF, 0xFF] } else { &sum });
    with_header(source, destination, UDP, message)
}

fn with_header(source: IpAddr, destination: IpAddr, protocol: u8, message: Vec<u8>) -> Vec<u8> {
    let length = message.len() as u16;
    let mut packet = match source {
        IpAddr::V4(_) => {
            let [high, low] = (20 + length).to_be_bytes();
            vec![0x45, 0, high, low, 0, 0, 0x40, 0, HOP_LIMIT, protocol, 0, 0]
        }
        IpAddr::V6(_) => {
            let [high, low] = length.to_be_bytes();
            vec![0x60, 0, 0, 0, high, low, protocol, HOP_LIMIT]
        }
    };
    for address in [source, destination] {
        match address {
            IpAddr::V4(address) => packet.extend(address.octets()),
            IpAddr::V6(address) => packet.extend(address.octets()),
        }
    }
    if source.is_ipv4() {
        let sum = internet_checksum::checksum(&packet);
        packet[10..12].copy_from_slice(&sum);
    }
    packet.extend(message);
    packet
}

fn checksum(source: IpAddr, destination: IpAddr, protocol: u8, message: &[u8]) -> [u8; 2] {
    let mut sum = Checksum::new();
    if protocol != ICMP {
        for address in [source, destination] {
            match address {
                IpAddr::V4(address) => sum.add_bytes(&address.octets()),
                IpAddr::V6(address) => sum.add_bytes(&address.octets()),
            }
        }
        sum.add_bytes(&(message.len() as u16).to_be_bytes());
        sum.add_bytes(&[0, protocol]);
    }
    sum.add_bytes(message);
    sum.checksum()
}

/// Whether a router is telling us that a packet exceeded the next link's MTU.
pub fn says_too_big(packet: &Packet) -> bool {
    matches!(
        (packet.protocol(), packet.payload()),
        (1, [3, 4, ..]) | (58, [2, ..])
    )
}
