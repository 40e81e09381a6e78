//! The two edges that a file's repairs travel between, in the documentation ranges.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use maelstrom_wire::{DEFAULT_PORT, Envelope, Family, Packet};

fn edges(family: Family) -> (IpAddr, IpAddr) {
    let v6 = |site| Ipv6Addr::new(0x2001, 0xdb8, 0x6235, site, 0, 0, 0, 0xfd).into();
    match family {
        Family::V4 => {
            (Ipv4Addr::new(192, 0, 2, 235).into(), Ipv4Addr::new(198, 51, 100, 235).into())
        }
        Family::V6 => (v6(1), v6(2)),
    }
}

pub fn envelope(family: Family) -> Envelope {
    let (source, destination) = edges(family);
    Envelope::new(source, destination, DEFAULT_PORT, 0, 1).expect("the arguments are in range")
}

/// Goes by addresses and port alone, so that a damaged repair is not taken for an original.
pub fn is_repair(packet: &Packet) -> bool {
    (packet.source(), packet.destination()) == edges(packet.family())
        && packet.ports().is_some_and(|(_, port)| port == DEFAULT_PORT)
}
