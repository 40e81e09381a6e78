//! Codes, packets, identifiers, envelopes and messages.

use std::collections::HashSet;

use fastrand::Rng;

use crate::support::*;

#[test]
fn codes_are_read_whatever_their_case_and_spaces() {
    for (text, spelled) in [
        (" XOR : 8 : 1, 19 ,41 ", "xor:8:1,19,41"),
        ("xor:64:1,2,3,512", "xor:64:1,2,3,512"),
        ("xor:2:16384", "xor:2:16384"),
        ("Off", "off"),
    ] {
        assert_eq!(text.parse::<Code>().unwrap().to_string(), spelled);
    }
}

#[test]
fn a_bad_code_is_refused_with_its_cause() {
    for (text, cause) in [
        ("", "is not a code"),
        ("xor:8", "is not a code"),
        ("off:1", "is not a code"),
        ("xor:1:1", "R must be 2 to 64"),
        ("xor:65:1", "R must be 2 to 64"),
        ("xor:x:1", "R must be a small whole number"),
        ("xor:8:", "interleave must be a small whole number"),
        ("xor:8:1,-2", "interleave must be a small whole number"),
        ("xor:8:0", "must be 1 to 4096"),
        ("xor:8:4097", "must be 1 to 4096"),
        ("xor:8:1,2,3,4,5", "1 to 4 interleaves"),
    ] {
        let error = text.parse::<Code>().unwrap_err().to_string();
        assert!(error.contains(cause), "{text}: {error}");
    }
}

#[test]
fn a_packet_ends_where_its_header_says() {
    for packet in [ipv4(b"abc"), ipv6(b"abc"), ipv6(b"")] {
        let padded = [&packet[..], &[0xee; 9]].concat();
        assert_eq!(view(&padded).bytes(), packet);
        for len in 1..packet.len() {
            assert_eq!(Packet::parse(&packet[..len]), Err(PacketError::Malformed));
        }
    }
    for first in [0x44, 0x46] {
        let packet = [&[first], &ipv4(b"abc")[1..]].concat();
        assert_eq!(Packet::parse(&packet), Err(PacketError::Malformed));
    }
    assert_eq!(Packet::parse(&[0x50; 60]), Err(PacketError::NotIp));
    assert_eq!(Packet::parse(&[]), Err(PacketError::NotIp));
    let long = ipv6(&[0; 65_496]);
    assert_eq!(Packet::parse(&long), Err(PacketError::TooLong));
}

#[test]
fn ports_are_read_only_where_a_switch_reads_them() {
    let udp = [0, 7, 0, 9, 0, 8, 0, 0];
    let changed = |at: usize, value| {
        let mut packet = ipv4(&udp);
        packet[at] = value;
        view(&packet).ports()
    };
    assert_eq!(view(&ipv6(&udp)).ports(), Some((7, 9)));
    assert_eq!(changed(6, 0x20), Some((7, 9)), "a first fragment");
    assert_eq!(changed(9, 132), Some((7, 9)), "SCTP");
    assert_eq!(changed(7, 1), None, "a later fragment");
    assert_eq!(changed(0, 0x46), None, "options");
    assert_eq!(changed(9, 1), None, "ICMP");
    assert_eq!(view(&ipv4(&udp[..3])).ports(), None);
}

#[test]
fn identifiers_follow_the_definition_at_every_length() {
    assert_eq!(reflected_crc(0xa001, 0, b"123456789"), 0xbb3d);
    assert_eq!(reflected_crc(0xedb8_8320, 0, b"123456789"), 0x2dfd_2d88);
    let mut rng = Rng::with_seed(1);
    for len in (20..=1600).chain([9000, 65_534, 65_535]) {
        let packet = random_packet(&mut rng, len);
        let mut canonical = marked(&packet, 0, 0);
        if view(&packet).family() == Family::V4 {
            canonical[10..12].fill(0);
        }
        let mut swapped = [&vec![0; len % 2][..], &canonical].concat();
        swapped.chunks_mut(2).for_each(<[u8]>::reverse);
        let expected = Identifier {
            length: len as u16,
            crc16: reflected_crc(0xa001, 0, &swapped) as u16,
            crc32: reflected_crc(0xedb8_8320, 0, &swapped),
        };
        assert_eq!(identify(&view(&packet)), expected);
    }
}

#[test]
fn payloads_that_end_in_their_own_crc_are_told_apart_and_rebuilt() {
    let mut rng = Rng::with_seed(2);
    for len in [100, 101] {
        let packet = |_| {
            let mut body = vec![0; len];
            rng.fill(&mut body);
            body.extend((!reflected_crc(0xedb8_8320, !0, &body)).to_le_bytes());
            ipv4(&body)
        };
        let packets: Vec<_> = (0..1000).map(packet).collect();
        let crcs = packets.iter().map(|each| identify(&view(each)).crc32);
        assert_eq!(crcs.collect::<HashSet<_>>().len(), packets.len());
        let wire = without(&send("xor:8:1,19,41", &packets), 500..510);
        let receiver = Receiver::new().run(&wire);
        assert_eq!(counts(&receiver.rebuilt), counts(&packets[500..510]));
    }
}

fn envelopes() -> [Envelope; 2] {
    [("10.1.0.253", "10.2.0.253"), ("fd00:1::fd", "fd00:2::fd")]
        .map(|(from, to)| Envelope::new(from.parse().unwrap(), to.parse().unwrap(), 6235, 8, 4))
        .map(Result::unwrap)
}

#[test]
fn a_heartbeat_survives_routers_but_not_damage() {
    let heartbeat = Heartbeat {
        epoch: 1,
        heard: true,
        sequence: 5 * 256,
        members: 3,
        lost: 4,
        recovered: 5,
        bursts: 6,
        longest_burst: 7,
        measures: true,
        delay: 8,
        ..Heartbeat::default()
    };
    for envelope in envelopes() {
        let mut buffer = Vec::new();
        envelope.append(&Message::Heartbeat(heartbeat), None, 0, &mut buffer);
        let len = buffer.len();
        assert_eq!(view(&buffer).ports(), Some((49151, 6235)));
        assert_eq!(view(&buffer).dscp(), 8);
        let routed = marked(&buffer[..len], 250, 3);
        let datagram = Datagram::open(&view(&routed)).unwrap();
        assert_eq!((datagram.hops, datagram.port), (5, 6235));
        let longer = [datagram.payload, b"more"].concat();
        assert_eq!(Message::parse(&longer), Ok(Message::Heartbeat(heartbeat)));
        for at in 8..len {
            let mut damaged = routed.clone();
            damaged[at] ^= 4;
            assert!(Datagram::open(&view(&damaged)).is_err(), "byte {at}");
        }
    }
}

#[test]
fn a_seal_holds_only_for_its_key_its_bytes_and_its_direction() {
    let (key, message) = (Key::new(b"one"), Message::Heartbeat(Heartbeat::default()));
    for envelope in envelopes() {
        let mut packet = Vec::new();
        envelope.append(&message, Some((&key, 1 << 45)), 0, &mut packet);
        let datagram = Datagram::open(&view(&packet)).unwrap();
        let ends = [datagram.source, datagram.destination];
        let opened = key.open(ends, datagram.payload).unwrap();
        assert_eq!(opened.stamp, 1 << 45);
        assert_eq!(Message::parse(opened.message), Ok(message));

        assert!(Key::new(b"two").open(ends, datagram.payload).is_none());
        assert!(key.open([ends[1], ends[0]], datagram.payload).is_none());
        for at in 0..datagram.payload.len() {
            let mut damaged = datagram.payload.to_vec();
            damaged[at] ^= 1;
            for payload in [&damaged[..], &datagram.payload[..at]] {
                assert!(key.open(ends, payload).is_none());
            }
        }
    }
}

#[test]
fn envelopes_refuse_what_the_format_forbids() {
    let (v4, v6) = ("10.0.0.1".parse().unwrap(), "fd00::1".parse().unwrap());
    assert!(Envelope::new(v4, v6, 1, 0, 1).is_err());
    assert!(Envelope::new(v4, v4, 1, 64, 1).is_err());
    for source_ports in [0, 3, 512] {
        assert!(Envelope::new(v4, v4, 1, 0, source_ports).is_err());
    }
    let mut fragment = ipv4(&[0, 7, 0, 9, 0, 8, 0, 0]);
    fragment[6] = 0x20;
    seal(&mut fragment);
    let opened = Datagram::open(&view(&fragment));
    assert_eq!(opened, Err(EnvelopeError::Fragment));
}

#[test]
fn messages_are_refused_by_reason() {
    let good = send("xor:2:1", &all_numbered(2)).pop().unwrap().bytes;
    let refusal = |bytes: &[u8]| match Message::parse(bytes) {
        Ok(Message::Repair(repair)) => outline(&repair).err(),
        other => other.err(),
    };
    let changed = |at: usize, value| {
        let mut bytes = good.clone();
        bytes[at] = value;
        refusal(&bytes)
    };
    assert_eq!(changed(0, 2), Some(MessageError::UnknownVersion));
    assert_eq!(changed(1, 99), Some(MessageError::UnknownType));
    assert_eq!(changed(7, 0xf0), None, "unknown flags are ignored");
    for (at, value) in [(6, 0x11), (6, 0x50), (12, 65), (13, 0), (13, 3), (15, 0)] {
        assert_eq!(changed(at, value), Some(MessageError::Malformed), "{at}");
    }
    for len in 0..good.len() {
        assert_eq!(refusal(&good[..len]), Some(MessageError::Malformed));
    }
}
