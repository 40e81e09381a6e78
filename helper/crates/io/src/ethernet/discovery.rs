//! ARP (RFC 826) and IPv6 neighbour discovery (RFC 4861), behind one interface.

use super::header::{ARP, Addresses, IPV6};
use etherparse::icmpv6::NeighborAdvertisementHeader;
use etherparse::{
    ArpEthIpv4Packet, ArpOperation, ArpPacket, Icmpv6Slice, Icmpv6Type, PacketBuilder, ip_number,
};
use maelstrom_model::config::Identity;
use maelstrom_model::mac::Mac;
use maelstrom_wire::Packet;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

/// Neighbour discovery accepts no other.
const HOP_LIMIT: u8 = 255;
const SOURCE_MAC_OPTION: u8 = 1;
const TARGET_MAC_OPTION: u8 = 2;
const ALL_NODES: Ipv6Addr = Ipv6Addr::new(0xFF02, 0, 0, 0, 0, 0, 0, 1);

/// What a neighbour said: where it is, and perhaps whom it seeks.
pub struct Discovery {
    /// Unspecified in a probe for duplicates.
    pub address: IpAddr,
    pub mac: Mac,
    pub seeks: Option<IpAddr>,
}

impl Discovery {
    pub fn from_arp(payload: &[u8]) -> Option<Self> {
        let arp = ArpPacket::from_slice(payload).ok()?.try_eth_ipv4().ok()?;
        let (address, mac, target) =
            (arp.sender_ipv4.into(), Mac(arp.sender_mac), arp.target_ipv4.into());
        // A request for the sender's own address only announces it.
        let seeks = (arp.operation == ArpOperation::REQUEST && target != address).then_some(target);
        mac.is_unicast().then_some(Self { address, mac, seeks })
    }

    #[inline]
    pub fn from_packet(from: Mac, packet: &Packet) -> Option<Self> {
        let icmp = (packet.protocol() == ip_number::IPV6_ICMP.0)
            .then(|| Icmpv6Slice::from_slice(packet.payload()))?
            .ok()?;
        let (IpAddr::V6(source), IpAddr::V6(destination)) = (packet.source(), packet.destination())
        else {
            return None;
        };
        let (&target, options) = icmp.payload().split_first_chunk::<16>()?;
        let (address, seeks, option) = match icmp.icmp_type() {
            Icmpv6Type::NeighborSolicitation => {
                (source.into(), Some(target.into()), SOURCE_MAC_OPTION)
            }
            Icmpv6Type::NeighborAdvertisement(_) => (target.into(), None, TARGET_MAC_OPTION),
            _ => return None,
        };
        let mac = mac_option(options, option).unwrap_or(from);
        let is_intact = icmp.is_checksum_valid(source.octets(), destination.octets());
        (packet.marks().ttl == HOP_LIMIT && is_intact && mac.is_unicast()).then_some(Self {
            address,
            mac,
            seeks,
        })
    }

    /// The frame that answers it, if it seeks this edge.
    pub fn answer(&self, edge: &Identity, asked: &Addresses) -> Option<Vec<u8>> {
        let sought = self
            .seeks
            .filter(|&sought| sought == edge.address || sought == link_local(edge.mac))?;
        let back = Addresses { destination: self.mac, source: edge.mac, ..*asked };
        match (sought, self.address) {
            (IpAddr::V4(own), IpAddr::V4(asker)) => {
                Some(arp(back, ArpOperation::REPLY, own, self.mac, asker))
            }
            (IpAddr::V6(own), IpAddr::V6(Ipv6Addr::UNSPECIFIED)) => {
                Some(advertise(edge.mac, asked.tag, own))
            }
            (IpAddr::V6(own), IpAddr::V6(asker)) => {
                Some(nd(back, own, asker, advertisement(true), own))
            }
            _ => None,
        }
    }
}

/// The frame that tells everyone where the edge is.
pub fn announcement(edge: &Identity) -> Vec<u8> {
    match edge.address {
        IpAddr::V4(_) => solicitation(edge, edge.vlan, edge.address),
        IpAddr::V6(own) => advertise(edge.mac, edge.vlan, own),
    }
}

/// The frame that asks where `target` is.
///
/// It never comes from 0.0.0.0. To a neighbour that is testing its own address (RFC 5227), that
/// would be a rival's claim.
pub fn solicitation(edge: &Identity, tag: Option<u16>, target: IpAddr) -> Vec<u8> {
    let to = |destination| Addresses::new(destination, edge.mac, tag);
    match target {
        IpAddr::V4(target) => {
            let own = match edge.address {
                IpAddr::V4(own) => own,
                // Link-local, within the range of RFC 3927.
                IpAddr::V6(_) => Ipv4Addr::new(169, 254, 1 + edge.mac.0[4] % 254, edge.mac.0[5]),
            };
            arp(to(Mac::BROADCAST), ArpOperation::REQUEST, own, Mac([0; 6]), target)
        }
        IpAddr::V6(target) => {
            const SOLICITED_NODES: u128 = 0xFF02 << 112 | 0x01_FF00_0000;
            let group = Ipv6Addr::from(SOLICITED_NODES | target.to_bits() & 0xFF_FFFF);
            nd(
                to(Mac::of_group(group.into())),
                link_local(edge.mac),
                group,
                Icmpv6Type::NeighborSolicitation,
                target,
            )
        }
    }
}

/// The edge asks from this address, since its own may be IPv4, or off the link.
fn link_local(Mac([a, b, c, d, e, f]): Mac) -> Ipv6Addr {
    let interface = u64::from_be_bytes([a ^ 2, b, c, 0xFF, 0xFE, d, e, f]);
    (0xFE80 << 112 | u128::from(interface)).into()
}

fn mac_option(mut options: &[u8], wanted: u8) -> Option<Mac> {
    loop {
        match *options {
            [kind, 1, a, b, c, d, e, f, ..] if kind == wanted => {
                return Some(Mac([a, b, c, d, e, f]));
            }
            [_, words @ 1..=255, ..] => options = options.get(8 * usize::from(words)..)?,
            _ => return None,
        }
    }
}

fn arp(
    to: Addresses,
    operation: ArpOperation,
    own: Ipv4Addr,
    Mac(target_mac): Mac,
    target: Ipv4Addr,
) -> Vec<u8> {
    let arp = ArpEthIpv4Packet {
        operation,
        sender_mac: to.source.0,
        sender_ipv4: own.octets(),
        target_mac,
        target_ipv4: target.octets(),
    };
    to.frame(ARP, &arp.to_bytes())
}

fn advertisement(solicited: bool) -> Icmpv6Type {
    Icmpv6Type::NeighborAdvertisement(NeighborAdvertisementHeader {
        router: false,
        solicited,
        r#override: true,
    })
}

fn advertise(mac: Mac, tag: Option<u16>, own: Ipv6Addr) -> Vec<u8> {
    let to = Addresses::new(Mac::of_group(ALL_NODES.into()), mac, tag);
    nd(to, own, ALL_NODES, advertisement(false), own)
}

fn nd(
    link: Addresses,
    from: Ipv6Addr,
    to: Ipv6Addr,
    kind: Icmpv6Type,
    target: Ipv6Addr,
) -> Vec<u8> {
    let option = if kind == Icmpv6Type::NeighborSolicitation {
        SOURCE_MAC_OPTION
    } else {
        TARGET_MAC_OPTION
    };
    let (mut frame, body) =
        (link.frame(IPV6, &[]), [&target.octets()[..], &[option, 1], &link.source.0].concat());
    let builder = PacketBuilder::ipv6(from.octets(), to.octets(), HOP_LIMIT).icmpv6(kind);
    builder.write(&mut frame, &body).expect("it is short");
    frame
}
