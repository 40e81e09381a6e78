//! ARP (RFC 826) and IPv6 neighbour discovery (RFC 4861), behind one interface.

use super::ethernet::{ARP, IPV6, Link, Mac};
use super::icmp;
use crate::config::Identity;
use maelstrom_codec::{Family, Packet};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

const ARP_FOR_IPV4_ON_ETHERNET: [u8; 7] = [0, 1, 8, 0, 6, 4, 0];
const ARP_REQUEST: u8 = 1;
const ARP_REPLY: u8 = 2;

const SOLICITATION: u8 = 135;
const ADVERTISEMENT: u8 = 136;
const SOLICITED: u8 = 0x40;
const OVERRIDE: u8 = 0x20;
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
        let (&operation, rest) = payload
            .strip_prefix(&ARP_FOR_IPV4_ON_ETHERNET)?
            .split_first()?;
        let (mac, rest) = rest.split_first_chunk()?;
        let (sender, rest) = rest.split_first_chunk::<4>()?;
        let target = rest.get(6..)?.first_chunk::<4>()?;
        // A request for the sender's own address only announces it.
        let seeks = (operation == ARP_REQUEST && target != sender).then_some((*target).into());
        Some(Self {
            address: (*sender).into(),
            mac: Mac(*mac),
            seeks,
        })
        .filter(|said| said.mac.is_unicast())
    }

    pub fn from_packet(link: &Link, packet: &Packet) -> Option<Self> {
        let message = icmp::message(packet).filter(|_| packet.family() == Family::V6)?;
        let (target, options) = message[8..].split_first_chunk::<16>()?;
        let (address, seeks, option) = match message[..2] {
            [SOLICITATION, 0] => (packet.source(), Some((*target).into()), SOURCE_MAC_OPTION),
            [ADVERTISEMENT, 0] => ((*target).into(), None, TARGET_MAC_OPTION),
            _ => return None,
        };
        let mac = mac_option(options, option).unwrap_or(link.source);
        let valid =
            packet.marks().ttl == icmp::HOP_LIMIT && icmp::is_intact(packet) && mac.is_unicast();
        valid.then_some(Self {
            address,
            mac,
            seeks,
        })
    }

    /// The frame that answers it, if it seeks this edge.
    pub fn answer(&self, edge: &Identity, tag: Option<u16>) -> Option<Vec<u8>> {
        let sought = self
            .seeks
            .filter(|&sought| sought == edge.address || sought == link_local(edge.mac))?;
        let link = Link {
            destination: self.mac,
            source: edge.mac,
            tag,
        };
        match (sought, self.address) {
            (IpAddr::V4(own), IpAddr::V4(asker)) => {
                Some(arp(link, ARP_REPLY, own, self.mac, asker))
            }
            (IpAddr::V6(own), IpAddr::V6(Ipv6Addr::UNSPECIFIED)) => {
                Some(advertise(edge.mac, tag, own))
            }
            (IpAddr::V6(own), IpAddr::V6(asker)) => Some(nd(
                link,
                own,
                asker,
                ADVERTISEMENT,
                SOLICITED | OVERRIDE,
                own,
            )),
            _ => None,
        }
    }
}

/// The frame that tells everyone where the edge is.
pub fn announcement(edge: &Identity) -> Vec<u8> {
    let link = Link {
        destination: Mac::BROADCAST,
        source: edge.mac,
        tag: edge.vlan,
    };
    match edge.address {
        IpAddr::V4(own) => arp(link, ARP_REQUEST, own, Mac([0; 6]), own),
        IpAddr::V6(own) => advertise(edge.mac, edge.vlan, own),
    }
}

/// The frame that asks where `target` is.
///
/// It never comes from 0.0.0.0. To a neighbour that is testing its own address (RFC 5227), that
/// would be a rival's claim.
pub fn solicitation(edge: &Identity, tag: Option<u16>, target: IpAddr) -> Vec<u8> {
    let to = |destination| Link {
        destination,
        source: edge.mac,
        tag,
    };
    match target {
        IpAddr::V4(target) => {
            let own = match edge.address {
                IpAddr::V4(own) => own,
                // Link-local, within the range of RFC 3927.
                IpAddr::V6(_) => Ipv4Addr::new(169, 254, 1 + edge.mac.0[4] % 254, edge.mac.0[5]),
            };
            arp(to(Mac::BROADCAST), ARP_REQUEST, own, Mac([0; 6]), target)
        }
        IpAddr::V6(target) => {
            const SOLICITED_NODES: u128 = 0xFF02 << 112 | 0x01_FF00_0000;
            let group = Ipv6Addr::from(SOLICITED_NODES | target.to_bits() & 0xFF_FFFF);
            nd(
                to(Mac::of_group(group.into())),
                link_local(edge.mac),
                group,
                SOLICITATION,
                0,
                target,
            )
        }
    }
}

/// The edge asks from this address, since its own may be IPv4, or off the link.
fn link_local(Mac([a, b, c, d, e, f]): Mac) -> Ipv6Addr {
    Ipv6Addr::from([
        0xFE,
        0x80,
        0,
        0,
        0,
        0,
        0,
        0,
        a ^ 2,
        b,
        c,
        0xFF,
        0xFE,
        d,
        e,
        f,
    ])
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

fn arp(link: Link, operation: u8, own: Ipv4Addr, target_mac: Mac, target: Ipv4Addr) -> Vec<u8> {
    let fields: [&[u8]; 6] = [
        &ARP_FOR_IPV4_ON_ETHERNET,
        &[operation],
        &link.source.0,
        &own.octets(),
        &target_mac.0,
        &target.octets(),
    ];
    link.frame(ARP, &fields.concat())
}

fn advertise(mac: Mac, tag: Option<u16>, own: Ipv6Addr) -> Vec<u8> {
    let link = Link {
        destination: Mac::of_group(ALL_NODES.into()),
        source: mac,
        tag,
    };
    nd(link, own, ALL_NODES, ADVERTISEMENT, OVERRIDE, own)
}

fn nd(link: Link, from: Ipv6Addr, to: Ipv6Addr, kind: u8, flags: u8, target: Ipv6Addr) -> Vec<u8> {
    let option = if kind == SOLICITATION {
        SOURCE_MAC_OPTION
    } else {
        TARGET_MAC_OPTION
    };
    let fields: [&[u8]; 4] = [
        &[kind, 0, 0, 0, flags, 0, 0, 0],
        &target.octets(),
        &[option, 1],
        &link.source.0,
    ];
    link.frame(IPV6, &icmp::wrap(from.into(), to.into(), fields.concat()))
}
