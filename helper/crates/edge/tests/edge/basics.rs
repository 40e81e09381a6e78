//! Rebuilding, delivery, neighbours and ticks.

use crate::support::*;

#[test]
fn lost_packets_return_under_the_header_of_their_flow() {
    let jumbo = |n| with(site(n), "/edge/wan_mtu", json!(9216));
    let tagged = Link { tag: Some(0xA007), ..INWARD };
    for (from, to) in [("10.1.0.1", "10.2.0.1"), ("fd00:1::1", "fd00:2::1")] {
        let mut pair = Pair::acquainted([jumbo(1), jumbo(2)]);
        let mut lost = Vec::new();
        for number in 0..100 {
            let frame =
                packet(OUTWARD, from, to, number, [60, 1500, 9216][usize::from(number) % 3]);
            if number % 20 == 10 {
                pair.lose(&frame);
                lost.push(relinked(&frame, tagged));
            } else {
                pair.carry(&frame, tagged);
            }
            pair.run(1);
        }
        pair.run(100);
        assert_eq!(pair.take(1, Exit::Lan), lost);
        let repairs = pair.take(0, Exit::Repairs);
        assert!(repairs.iter().all(|frame| frame[15] == 8 << 2 && frame.len() <= 14 + 9216));
        let bytes: usize = repairs.iter().map(Vec::len).sum();
        assert_eq!(pair.status(0, "/peers/peer/sent/repair_bytes"), bytes);
        assert_eq!(pair.status(1, "/peers/peer/received/repair_bytes"), bytes);
    }
}

#[test]
fn whatever_passes_unprotected_is_counted_by_reason() {
    let ordinary = packet(OUTWARD, "10.1.0.1", "10.2.0.1", 0, 100);
    let mut bad_checksum = ordinary.clone();
    bad_checksum[24] ^= 1;
    let tagged = Link { tag: Some(7), ..OUTWARD };
    for (reason, frame) in [
        ("not_ip", OUTWARD.frame(0x8847, &[&[0, 0, 1, 64], &ordinary[..]].concat())),
        ("not_ip", OUTWARD.frame(0x88B5, &ordinary[14..])),
        ("malformed", ordinary[..80].to_vec()),
        ("malformed", OUTWARD.frame(IPV6, &ordinary[14..])),
        ("malformed", bad_checksum),
        ("no_channel", packet(OUTWARD, "10.3.0.1", "10.2.0.1", 0, 100)),
        ("no_channel", packet(OUTWARD, "10.1.0.1", "10.3.0.1", 0, 100)),
        ("excluded", packet(OUTWARD, "10.1.0.1", "10.2.0.253", 0, 100)),
        ("excluded", packet(OUTWARD, "10.1.0.1", "10.2.0.65", 0, 100)),
        ("excluded", datagram((1, 3784), &[])),
        ("too_long", packet(OUTWARD, "10.1.0.1", "10.2.0.1", 0, 1501)),
    ] {
        let mut pair = Pair::usual();
        pair.lose(&frame);
        assert_eq!(pair.status(0, &format!("/unprotected/{reason}")), 1, "{reason}");
        assert_eq!(pair.status(0, "/peers/peer/sent/packets"), 0, "{reason}");
    }
    let mut pair = Pair::usual();
    for frame in [datagram((1, 3785), &[]), packet(tagged, "10.1.0.1", "10.2.0.1", 0, 1500)] {
        pair.lose(&frame);
    }
    assert_eq!(pair.status(0, "/peers/peer/sent/packets"), 2);
}

#[test]
fn a_silent_peer_gets_only_heartbeats_and_its_first_is_answered_at_once() {
    let mut pair = Pair::usual();
    assert_eq!(pair.status(0, "/peers/peer/hears_us"), true);
    pair.connected = false;
    pair.run(10_000);
    assert_eq!(pair.take(0, Exit::Wan).len(), 40);
    pair.lose(&udp(9));
    pair.run(100);
    assert_eq!(pair.take(0, Exit::Repairs).len(), 0);
    assert_eq!(pair.status(0, "/peers/peer/alive"), false);

    let heartbeat = pair.take(1, Exit::Wan).pop().unwrap();
    pair.take(0, Exit::Wan);
    pair.feed(0, Side::Wan, &heartbeat);
    pair.run(1);
    assert_eq!(pair.take(0, Exit::Wan).len(), 1);
}

#[test]
fn a_one_way_channel_needs_a_key_and_no_answer() {
    for (key, rebuilt) in [(json!("secret"), 1), (Value::Null, 0)] {
        let [near, far] = [1, 2].map(|own| peer_with(site(own), "key", key.clone()));
        let mut pair = Pair::new([peer_with(near, "one_way", json!(true)), far]);
        pair.connected = false;
        pair.run(500);
        pair.carry(&udp(9), INWARD);
        pair.lose(&udp(10));
        pair.run(11);
        for repair in pair.take(0, Exit::Repairs) {
            pair.feed(1, Side::Wan, &repair);
        }
        pair.run(10);
        assert_eq!(pair.take(1, Exit::Lan).len(), rebuilt);
    }
}

#[test]
fn the_first_packet_to_a_host_waits_for_its_answer() {
    let mut pair = Pair::usual();
    pair.carry(&packet(OUTWARD, "fd00:1::1", "fd00:2::7", 0, 100), INWARD);
    // The host is forgotten sooner than the sort of its traffic.
    pair.run_coarsely(330);
    let frame = packet(OUTWARD, "fd00:1::1", "fd00:2::7", 1, 100);
    pair.lose(&frame);
    pair.run(30);
    let [question] = &pair.take(1, Exit::Lan)[..] else { panic!("expected one solicitation") };
    assert_eq!(
        (question[54], ip("fd00:2::7")),
        (135, <[u8; 16]>::try_from(&question[62..78]).unwrap().into())
    );
    let answer = etherparse::Icmpv6Type::NeighborAdvertisement(
        etherparse::icmpv6::NeighborAdvertisementHeader::from_bytes([0; 4]),
    );
    pair.feed(1, Side::Lan, &nd(answer, "fd00:2::7", "fd00:2::7"));
    pair.run(1);
    let link = Link { source: mac_of(1), ..INWARD };
    assert_eq!(pair.take(1, Exit::Lan), [relinked(&frame, link)]);
}

#[test]
fn a_host_that_never_answers_is_reached_like_the_last_one() {
    let mut pair = Pair::usual();
    let frame = |host: &str, number| packet(OUTWARD, "10.1.0.1", host, number, 100);
    pair.carry(&frame("10.2.0.7", 1), INWARD);
    pair.run_coarsely(330);

    let site_router = Link { destination: Mac([2, 0, 0, 0, 0, 9]), ..INWARD };
    pair.carry(&frame("10.2.0.8", 2), site_router);
    pair.lose(&frame("10.2.0.7", 3));
    pair.run(100);
    assert_eq!(pair.take(1, Exit::Lan), [relinked(&frame("10.2.0.7", 3), site_router)]);
}

#[test]
fn repairs_are_not_a_way_in() {
    let wide = with(site(1), "/prefixes", json!(["10.1.0.0/24", "10.9.0.0/24"]));
    let mut pair = Pair::acquainted([wide, site(2)]);
    pair.carry(&udp(9), INWARD);
    pair.lose(&packet(OUTWARD, "10.9.0.1", "10.2.0.1", 1, 100));
    pair.run(100);
    assert_eq!(pair.status(1, "/dropped/vetoed"), 1);

    pair.connected = false;
    pair.take(0, Exit::Repairs);
    pair.lose(&udp(10));
    pair.run(11);
    let repair = pair.take(0, Exit::Repairs).remove(0);
    pair.feed(1, Side::Lan, &repair);
    pair.edges[1].configure(plan(with(site(2), "/peers/0/address", json!("10.1.0.252"))), pair.now);
    pair.feed(1, Side::Wan, &repair);
    pair.run(100);
    assert_eq!(pair.status(1, "/dropped/wrong_side"), 1);
    assert_eq!(pair.status(1, "/dropped/unknown_peer"), 1);
    assert_eq!(pair.take(1, Exit::Lan).len(), 0);
}

#[test]
fn what_the_helper_missed_is_not_loss() {
    let mut pair = Pair::usual();
    pair.carry(&udp(9), INWARD);
    pair.lose(&udp(10));
    pair.run(1);
    pair.tell(1, Event::Gap(Side::Wan), pair.now);
    pair.run(1000);
    assert_eq!(pair.take(1, Exit::Lan).len(), 0);
    assert_eq!(pair.status(1, "/peers/peer/received/lost"), 0);
}

#[test]
fn a_backlog_does_not_end_the_reorder_window() {
    let mut pair = Pair::usual();
    pair.carry(&udp(9), INWARD);
    pair.lose(&udp(10));
    pair.run(11);
    let mut out = sink(pair.now + 50 * MS);
    pair.edges[1].poll(out.now, &mut out);
    pair.route(1, out);
    pair.feed(1, Side::Wan, &relinked(&udp(10), INWARD));
    pair.run(100);
    assert_eq!(pair.take(1, Exit::Lan).len(), 0);
}

#[test]
fn a_senders_backlog_does_not_turn_what_the_peer_missed_into_loss() {
    let one_layer = with(site(1), "/peers/0/code", json!("xor:8:1"));
    let mut pair = Pair::acquainted([one_layer, site(2)]);
    pair.lose(&udp(9));
    let due = pair.now + 10 * MS;
    pair.tell(1, Event::Gap(Side::Wan), due);
    pair.now += 500 * MS;
    let mut out = sink(pair.now);
    pair.tell(0, Event::CaughtUp(Side::Lan, Via::Tap), due);
    pair.edges[0].poll(pair.now, &mut out);
    pair.route(0, out);
    assert_eq!(pair.take(0, Exit::Repairs).len(), 1);
    pair.run(100);
    assert_eq!(pair.status(1, "/peers/peer/received/lost"), 0);
}

#[test]
fn reconfiguring_keeps_what_did_not_change() {
    let mut pair = Pair::usual();
    let epoch = pair.status(0, "/peers/peer/sent/epoch");
    pair.carry(&udp(9), INWARD);
    pair.lose(&udp(10));
    for (edge, own) in pair.edges.iter_mut().zip([1, 2]) {
        edge.configure(plan(with(site(own), "/exclude", json!([]))), pair.now);
    }
    pair.run(30);
    assert_eq!(pair.take(1, Exit::Lan), [relinked(&udp(10), INWARD)]);

    let mut epochs = vec![epoch];
    assert_eq!(pair.status(0, "/peers/peer/sent/epoch"), epochs[0]);
    for (key, value) in [("code", json!("xor:4:1")), ("resets", json!(1)), ("delayed", json!(true))]
    {
        pair.edges[0].configure(plan(with(site(1), &format!("/peers/0/{key}"), value)), pair.now);
        let epoch = pair.status(0, "/peers/peer/sent/epoch");
        assert!(!epochs.contains(&epoch), "{key}");
        epochs.push(epoch);
    }
    assert_eq!(pair.status(0, "/peers/peer/sent/packets"), 2);
}

#[test]
fn the_gateway_is_asked_for_and_followed() {
    let mut pair = Pair::new([with(site(1), "/edge/gateway", json!("192.0.2.0")), site(2)]);
    let (gateway, mut out) = ([192, 0, 2, 0], sink(pair.now));
    for step in 0..2 {
        pair.edges[0].poll(step * 250 * MS, &mut out);
    }
    assert!(out.frames.contains(&(Exit::Wan, arp(mac_of(0), [10, 1, 0, 253], gateway))));
    for (side, mac, expected) in
        [(Side::Lan, HOST, None), (Side::Wan, ROUTER, Some(ROUTER)), (Side::Wan, HOST, Some(HOST))]
    {
        pair.feed(0, side, &arp(mac, gateway, gateway));
        assert_eq!(pair.status(0, "/peers/peer/next_hop"), json!(expected));
    }
}

#[test]
fn no_arp_request_looks_like_a_claim_to_the_address_that_it_seeks() {
    let by_ipv6 = with(site(1), "/edge/address", json!("fd00:1::fd"));
    let by_ipv6 = with(by_ipv6, "/peers/0/address", json!("fd00:2::fd"));
    for config in [site(1), by_ipv6] {
        let config = with(config, "/edge/gateway", json!("192.0.2.0"));
        let mut edge = edge(config, None, Duration::ZERO);
        let mut out = sink(Duration::ZERO);
        (0..40).for_each(|step| _ = edge.poll(step * 250 * MS, &mut out));
        let asked = out.frames.iter().filter_map(|(_, frame)| read_arp(frame));
        let asked: Vec<_> = asked.filter(|said| said.target_ipv4 == [192, 0, 2, 0]).collect();
        assert!(asked.len() > 10 && asked.iter().all(|said| said.sender_ipv4 != [0; 4]));
    }
}

#[test]
fn a_gateway_that_ignores_arp_is_found_from_the_traffic() {
    let deaf = |own| with(site(own), "/edge/gateway", json!("192.0.2.0"));
    let pair = Pair::acquainted([deaf(1), deaf(2)]);
    assert_eq!(pair.status(0, "/peers/peer/next_hop"), json!(ROUTER));
    assert_eq!(pair.status(0, "/peers/peer/hears_us"), true);
}

#[test]
fn what_a_restarting_switch_did_not_mirror_is_not_loss() {
    let mut pair = Pair::acquainted([site(1), beside_a_switch(site(2))]);
    pair.carry(&udp(9), INWARD);
    pair.connected = false;
    pair.run(2000);
    pair.lose(&udp(10));
    pair.connected = true;
    pair.run(1000);
    assert_eq!(pair.take(1, Exit::Lan).len(), 0);
    pair.lose(&udp(11));
    pair.run(30);
    assert_eq!(pair.take(1, Exit::Lan).len(), 1);
}

#[test]
fn ticks_carry_the_budget_and_share_one_limit() {
    for (channels, budget, expected_ticks) in
        [(1, 1_000_001, 200), (64, 1_000_001, 2000), (1, 0, 0)]
    {
        let peer = |n: u16| {
            let mut peer = site(1)["peers"][0].clone();
            (peer["name"], peer["channel"]) = (json!(n.to_string()), json!(n));
            (peer["address"], peer["prefixes"]) = (json!(format!("10.2.{n}.1")), json!([]));
            (peer["one_way"], peer["budget_bps"]) = (json!(true), json!(budget));
            peer["key"] = json!("secret");
            peer
        };
        let config = with(beside_a_switch(site(1)), "/peers", (1..=channels).map(peer).collect());
        let mut edge = edge(config, None, Duration::ZERO);
        let (mut due, mut out) =
            (edge.poll(Duration::ZERO, &mut sink(Duration::ZERO)), sink(Duration::ZERO));
        while due <= Duration::from_secs(8) {
            due = edge.poll(due, &mut out);
        }
        let (ticks, credit) =
            (out.ticks.len(), out.ticks.iter().map(|tick| tick.credit).sum::<u32>());
        assert_eq!((ticks, credit), (8 * expected_ticks, budget * u32::from(channels)));
    }
}

#[test]
fn damaged_frames_never_panic() {
    let mut pair = Pair::usual();
    pair.carry(&udp(9), INWARD);
    pair.run(300);
    let mut samples: Vec<_> = pair.sent[0].iter().map(|sent| sent.1.clone()).collect();
    samples.push(arp(HOST, [10, 2, 0, 1], [10, 2, 0, 253]));
    samples.push(nd(etherparse::Icmpv6Type::NeighborSolicitation, "fd00:2::1", "fd00:2::fd"));
    let mut rng = fastrand::Rng::with_seed(2);
    pair.connected = false;
    for _ in 0..50_000 {
        let mut frame = rng.choice(&samples).unwrap().clone();
        let at = rng.usize(..frame.len());
        frame[at] = rng.u8(..);
        frame.truncate(rng.usize(..4 * frame.len()));
        pair.feed(1, if rng.bool() { Side::Lan } else { Side::Wan }, &frame);
    }
    pair.run(300);
    assert!(pair.take(1, Exit::Lan).iter().all(|frame| frame.ends_with(&udp(9)[14..])));
}

#[test]
fn the_edge_answers_arp_and_pings_on_either_side() {
    let mut ping = Vec::new();
    let builder = PacketBuilder::ipv4([10, 1, 0, 1], [10, 1, 0, 253], 64);
    builder.icmpv4_echo_request(1, 2).write(&mut ping, b"ping").unwrap();
    let frames = [arp(HOST, [10, 1, 0, 1], [10, 1, 0, 253]), OUTWARD.frame(IPV4, &ping)];
    for side in [Side::Lan, Side::Wan] {
        let (mut edge, mut out) = (edge(site(1), None, MS), sink(MS));
        edge.handle(
            &frames.each_ref().map(|frame| (Event::Frame(side, Via::Tap, frame), MS)),
            &mut out,
        );
        let [(_, answer), (_, pong)] = &out.frames[..] else { panic!("{:?}", out.frames) };
        assert!(
            out.frames.iter().all(|(exit, frame)| (*exit, &frame[..6]) == (side.into(), &HOST.0))
        );
        assert_eq!(read_arp(answer).unwrap().sender_mac, mac_of(0).0);
        assert_eq!((pong[34], &pong[38..]), (0, &b"\0\x01\0\x02ping"[..]));
    }
}

#[test]
fn a_link_that_loses_repairs_too_delivers_every_packet_once() {
    for code in ["xor:8:1,19,41", "rs:30:6"] {
        let mut pair = Pair::acquainted([peer_with(site(1), "code", json!(code)), site(2)]);
        let mut rng = fastrand::Rng::with_seed(3);
        pair.loses = Box::new(move |_| rng.f64() < 0.02);
        pair.carry(&udp(u32::MAX), INWARD);
        for number in 0..3000 {
            pair.divert(0, Side::Lan, &udp(number));
            pair.run(1);
        }
        pair.run(1000);
        let mut came = pair.take(1, Exit::Lan);
        came.sort_by_key(|frame| frame[42..].to_vec());
        assert!(came.into_iter().eq((0..3000).map(|n| relinked(&udp(n), INWARD))), "{code}");
        assert!((40..80).contains(&pair.received("recovered")), "about 2% were lost");
    }
}

#[test]
fn originals_on_a_path_that_is_5_ms_longer_are_not_made_twice() {
    let mut pair = Pair::usual();
    for number in 0..2005 {
        match number % 4 {
            _ if number >= 2000 => {}
            0 => pair.lose(&udp(number)),
            _ => pair.carry(&udp(number), INWARD),
        }
        if number >= 5 && number % 4 == 1 {
            pair.feed(1, Side::Wan, &relinked(&udp(number - 5), INWARD));
        }
        pair.run(1);
    }
    pair.run(1000);
    assert_eq!((pair.take(1, Exit::Lan).len(), pair.received("lost")), (0, 0));
}

#[test]
fn each_lone_packet_is_rebuilt_from_a_flush() {
    let mut pair = Pair::usual();
    for number in (0..40).step_by(2) {
        pair.carry(&udp(number), INWARD);
        pair.run(600);
        pair.lose(&udp(number + 1));
        pair.run(17);
        assert_eq!(pair.take(1, Exit::Lan), [relinked(&udp(number + 1), INWARD)]);
    }
}
