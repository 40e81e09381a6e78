//! The cache and parcels, at their limits. The lab's tests have their ordinary use.

use maelstrom_model::config::Cache as Settings;
use maelstrom_roles::packer::{Packer, Unpacker};
use maelstrom_roles::recent::Recent;
use maelstrom_wire::{Packet, Parcel};

use crate::{START, us};

/// From 10.1.0.1, port 1, to 10.2.0.1, port 2.
fn udp(number: u32, len: u16) -> Vec<u8> {
    let mut packet = vec![
        0x45, 0, 0, 0, 0, 0, 0, 0, 64, 17, 0, 0, 10, 1, 0, 1, 10, 2, 0, 1, 0, 1, 0, 2, 0, 0, 0, 0,
    ];
    packet[2..4].copy_from_slice(&len.to_be_bytes());
    packet.extend(number.to_be_bytes());
    packet.resize(len.into(), number as u8);
    packet
}

#[test]
fn the_cache_forgets_by_size_and_by_age() {
    let mut cache = Recent::new(Settings {
        port: 6237,
        bytes: 100_000,
        max_age_us: 1_000_000,
        queries_a_second: 1000,
    });
    for number in 0..1000 {
        cache.store(&Packet::parse(&udp(number, 1000)).unwrap(), None, START);
    }
    let mut fetch = |number: u32, now| {
        let sender = std::net::Ipv4Addr::new(10, 1, 0, 1).to_ipv6_mapped().octets();
        let query = [&b"MLC1\0\0\0\x01\0\x02\0\0"[..], &sender, &number.to_be_bytes()].concat();
        cache.query([10, 2, 0, 1].into(), &query, now).unwrap().packet.map(|(_, bytes)| bytes)
    };
    assert_eq!(fetch(930, START), Some(udp(930, 1000)));
    assert_eq!(fetch(899, START), None);
    assert_eq!(fetch(999, START + us(1_000_001)), None);
    assert!(cache.query([10, 2, 0, 1].into(), b"MLC1", START).is_none());
    assert_eq!(cache.counts().malformed, 1);
}

#[test]
fn parcels_in_any_order_give_back_every_packet() {
    let mut rng = fastrand::Rng::with_seed(1);
    let mut sent: Vec<_> =
        (0..60).map(|number| udp(number, [rng.u16(32..400), 1500][rng.usize(..2)])).collect();
    let (mut packer, mut parcels) = (Packer::default(), Vec::new());
    let mut keep =
        |parcel: Parcel, _| parcels.push((parcel.number, parcel.piece, parcel.bytes.to_vec()));
    for packet in &sent {
        assert!(packer.add(&Packet::parse(packet).unwrap(), 1400, START, &mut keep));
    }
    assert!(!packer.add(&Packet::parse(&udp(0, 2801)).unwrap(), 1400, START, &mut keep));
    packer.flush(keep);
    assert!(parcels.iter().all(|parcel| parcel.2.len() <= 1400));

    rng.shuffle(&mut parcels);
    let (mut unpacker, mut came) = (Unpacker::default(), Vec::new());
    for &(number, piece, ref bytes) in &parcels {
        unpacker.unpack(&Parcel { number, piece, bytes }, START, |packet| {
            came.push(packet.bytes().to_vec())
        });
    }
    came.sort();
    sent.sort();
    assert_eq!(came, sent);
}
