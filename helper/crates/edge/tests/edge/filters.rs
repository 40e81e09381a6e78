//! What a filter between the edges drops stays dropped, and what it lets through is rebuilt.

use crate::support::*;

/// UDP over IPv6, behind destination options.
fn behind_options(port: u16) -> Vec<u8> {
    let mut packet = wrap("fd00:1::1", "fd00:2::1", &[0; 16]);
    packet[6] = 60;
    packet[40..48].copy_from_slice(&[17, 0, 1, 4, 0, 0, 0, 0]);
    packet[48..52].copy_from_slice([40_000, port].map(u16::to_be_bytes).as_flattened());
    OUTWARD.frame(IPV6, &packet)
}

fn is_rebuilt(came: &[Vec<u8>], lost: &[u8]) -> bool {
    let mut pair = Pair::usual();
    for frame in came {
        pair.carry(frame, INWARD);
        pair.run(200);
    }
    pair.lose(lost);
    pair.run(100);
    pair.take(1, Exit::Lan) == [relinked(lost, INWARD)]
}

#[test]
fn a_lost_packet_needs_a_precedent() {
    let udp = |from, to| datagram((from, to), b"came");
    let lost = |from, to| datagram((from, to), b"lost");
    let from_another_host = packet(OUTWARD, "10.1.0.2", "10.2.0.1", 0, 60);
    let syn = |from, to| tcp((from, to), true, false);
    let ack = |from, to| tcp((from, to), false, true);
    for (name, came, lost, rebuilt) in [
        ("its own flow", vec![udp(123, 123)], lost(123, 123), true),
        ("a query", vec![udp(40_000, 53)], lost(50_000, 53), true),
        ("a resolver's query", vec![udp(2000, 53)], lost(3000, 53), true),
        ("a reply", vec![udp(53, 40_000)], lost(53, 50_000), true),
        (
            "a reply from a user port",
            vec![udp(5353, 40_000), udp(5353, 41_000)],
            lost(5353, 50_000),
            true,
        ),
        ("a SYN", vec![syn(40_000, 443)], syn(50_000, 443), true),
        ("the ACK behind a SYN", vec![syn(40_000, 443)], ack(40_000, 443), true),
        ("a SYN-ACK", vec![tcp((443, 40_000), true, true)], tcp((443, 50_000), true, true), true),
        ("nothing before", vec![], lost(40_000, 2323), false),
        ("another port", vec![udp(40_000, 2324)], lost(40_000, 2323), false),
        ("another source port", vec![udp(40_000, 53)], lost(2323, 53), false),
        ("posing as a reply", vec![udp(53, 40_000)], lost(53, 2323), false),
        ("one socket to two high ports", vec![udp(5000, 40_000)], lost(5000, 40_001), false),
        ("another protocol", vec![syn(40_000, 2323)], lost(40_000, 2323), false),
        ("a SYN among replies", vec![ack(443, 40_000)], syn(443, 40_000), false),
        (
            "another host",
            vec![packet(OUTWARD, "10.1.0.1", "10.2.0.1", 0, 60)],
            from_another_host,
            false,
        ),
        ("hidden behind options", vec![behind_options(53)], behind_options(2323), false),
    ] {
        assert_eq!(is_rebuilt(&came, &lost), rebuilt, "{name}");
    }
}

#[test]
fn a_blocked_port_gets_nothing_and_is_no_loss() {
    let mut pair = Pair::usual();
    for number in 0..2000 {
        match number % 100 {
            10 | 30 | 50 | 70 => pair.lose(&datagram((40_000, 2323), &u32::to_be_bytes(number))),
            90 => pair.lose(&udp(number)),
            _ => pair.carry(&udp(number), INWARD),
        }
        pair.run(1);
    }
    pair.run(6000);
    let rebuilt: Vec<_> = (90..2000).step_by(100).map(|n| relinked(&udp(n), INWARD)).collect();
    assert_eq!(pair.take(1, Exit::Lan), rebuilt);
    assert_eq!((pair.count(1, "/dropped/filtered"), pair.received("lost")), (80, 20));
}

#[test]
fn a_new_rule_soon_holds_and_an_old_precedent_lapses() {
    let mut pair = Pair::usual();
    pair.carry(&udp(0), INWARD);
    let mut lose = |numbers: std::ops::Range<u32>| {
        for number in numbers {
            pair.lose(&udp(number));
            pair.run(50);
        }
        pair.take(1, Exit::Lan).len()
    };
    assert!((8..=20).contains(&lose(1..30)));
    assert_eq!(lose(30..100), 0);

    for (seconds, rebuilt) in [(590, 1), (610, 0)] {
        pair.carry(&udp(seconds), INWARD);
        pair.run_coarsely(seconds);
        pair.lose(&udp(seconds + 1));
        pair.run(100);
        assert_eq!(pair.take(1, Exit::Lan).len(), rebuilt);
    }
}

#[test]
fn a_rebuilt_packet_has_the_vlan_priority_of_its_flow() {
    let link = |port: u16| Link { tag: Some((port % 8) << 13 | 7), ..INWARD };
    let (mut pair, mut lost) = (Pair::usual(), Vec::new());
    for number in 0..600u16 {
        let port = [5000, 5003, 5005][usize::from(number) % 3];
        let frame = datagram((40_000, port), &number.to_be_bytes());
        if number % 20 == 10 {
            pair.lose(&frame);
            lost.push(relinked(&frame, link(port)));
        } else {
            pair.carry(&frame, link(port));
        }
        pair.run(1);
    }
    pair.run(100);
    assert_eq!(pair.take(1, Exit::Lan), lost);
}
