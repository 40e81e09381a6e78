//! When an edge must not believe a message, or not inject what it has rebuilt.

use crate::support::*;

#[test]
fn sealed_repairs_fit_the_mtu_and_rebuild() {
    let mut pair = Pair::acquainted([keyed(1, "secret"), keyed(2, "secret")]);
    assert_eq!(injected(&mut pair, 0..200, 20), 10);
    let repairs = pair.take(0, Exit::Repairs);
    assert!((repairs.iter()).all(|frame| frame.len() <= 1514 && frame[56..58] == [1, 3]));

    pair.run(4000);
    pair.feed(1, Side::Wan, &repairs[0]);
    assert_eq!(pair.status(1, "/dropped/replayed"), 1);
}

#[test]
fn messages_without_the_key_are_refused() {
    for (sender, reason) in [(keyed(1, "other"), "bad_seal"), (site(1), "unsealed")] {
        let sender = peer_with(sender, "one_way", json!(true));
        let mut pair = Pair::acquainted([sender, keyed(2, "secret")]);
        assert_eq!(injected(&mut pair, 0..200, 20), 0);
        assert_eq!(pair.status(1, "/peers/peer/alive"), false);
        assert!(pair.status(1, &format!("/dropped/{reason}")).as_u64() >= Some(5));
    }
}

#[test]
fn observing_measures_and_injects_nothing() {
    let mut pair = Pair::acquainted([site(1), with(site(2), "/observe", json!(true))]);
    assert_eq!(injected(&mut pair, 0..200, 20), 0);
    assert_eq!(pair.status(1, "/dropped/observed"), 10);
    assert_eq!(pair.status(0, "/peers/peer/report/lost"), 10);
}

#[test]
fn bypass_at_either_edge_stops_both_and_ends_cleanly() {
    for edge in 0..2 {
        let mut pair = Pair::usual();
        pair.edges[edge].set_bypass(true, pair.now);
        pair.run(1);
        assert_eq!(injected(&mut pair, 0..200, 20), 0);
        assert_eq!(pair.take(0, Exit::Repairs).len(), 0);
        pair.edges[edge].set_bypass(false, pair.now);
        pair.run(100);
        assert_eq!(injected(&mut pair, 200..400, 20), 10);
    }
}

#[test]
fn originals_that_go_round_the_edge_are_not_made_twice_for_long() {
    for code in ["xor:8:1,19,41", "slide:100ms:30%:8"] {
        let mut pair = Pair::acquainted([peer_with(site(1), "code", json!(code)), site(2)]);
        assert!(injected(&mut pair, 0..1000, 5) < 120, "{code}");
        assert_eq!(pair.status(0, "/peers/peer/report/detour"), true);
        assert_eq!(injected(&mut pair, 1000..2000, 5), 0);
        injected(&mut pair, 2000..3000, 100);
        assert_eq!(injected(&mut pair, 3000..4000, 100), 10);
    }
}

#[test]
fn heavy_loss_is_no_detour() {
    let (mut pair, mut rng) = (Pair::usual(), fastrand::Rng::with_seed(1));
    for number in 0..20_000 {
        pair.connected = rng.f64() > 0.15;
        match rng.f64() > 0.15 {
            true => pair.carry(&numbered(number, 60), INWARD),
            false => pair.lose(&numbered(number, 60)),
        }
        pair.run(1);
    }
    assert!(pair.status(1, "/peers/peer/received/recovered").as_u64() > Some(2500));
    assert_eq!(pair.status(1, "/dropped/detour"), Value::Null);
}

/// One packet every `ms`, over a link that loses a quarter of them, and of the repairs.
fn lose_a_quarter(pair: &mut Pair, numbers: std::ops::Range<usize>, ms: u32) {
    let mut rng = fastrand::Rng::with_seed(numbers.start as u64);
    let mut own = rng.fork();
    pair.loses = Box::new(move |_| own.f64() < 0.25);
    for number in numbers {
        match rng.f64() < 0.25 {
            true => pair.lose(&numbered(number, 1000)),
            false => pair.carry(&numbered(number, 1000), INWARD),
        }
        pair.run(ms);
    }
}

fn without_flushes(code: &str) -> Value {
    peer_with(peer_with(site(1), "code", json!(code)), "budget_bps", json!(0))
}

#[test]
fn one_codes_repairs_are_not_weighed_against_anothers_losses() {
    let mut pair = Pair::acquainted([without_flushes("xor:8:1"), site(2)]);
    for (turn, code) in ["xor:8:1", "count", "slide:100ms:5%:4"].repeat(8).into_iter().enumerate() {
        pair.edges[0].configure(plan(without_flushes(code)), pair.now);
        lose_a_quarter(&mut pair, 500 * turn..500 * (turn + 1), 1);
    }
    assert!(pair.received("recovered") > 100);
    assert_eq!(pair.status(1, "/dropped/detour"), Value::Null);
}

#[test]
fn loss_ends_the_suspicion_of_a_detour_when_repairs_are_far_apart() {
    let mut pair = Pair::acquainted([without_flushes("xor:16:1"), site(2)]);
    injected(&mut pair, 0..3000, 4);
    assert_eq!(pair.status(1, "/peers/peer/path/detour"), true);
    lose_a_quarter(&mut pair, 3000..6000, 8);
    assert_eq!(pair.status(1, "/peers/peer/path/detour"), false);
}

#[test]
fn the_suspicion_of_a_detour_ends_soon_under_the_measuring_code() {
    let mut pair = Pair::acquainted([without_flushes("xor:8:1"), site(2)]);
    injected(&mut pair, 0..1000, 4);
    pair.edges[0].configure(plan(without_flushes("xor:64:1")), pair.now);
    assert_eq!(injected(&mut pair, 1000..8000, 9), 0);
    assert_eq!(pair.status(1, "/peers/peer/path/detour"), true);
    injected(&mut pair, 8000..9200, 100);
    assert_eq!(pair.status(1, "/peers/peer/path/detour"), false);
}

#[test]
fn a_known_flow_follows_a_new_plan_and_a_new_router_at_once() {
    let mut pair = Pair::usual();
    let next_hop = |pair: &Pair| pair.status(0, "/peers/peer/next_hop");
    pair.connected = false;
    pair.run(2100);
    let before = pair.count(0, "/peers/peer/sent/packets");
    for router in [ROUTER, HOST, ROUTER] {
        (0..2).for_each(|n| pair.lose(&relinked(&udp(n), Link { destination: router, ..OUTWARD })));
        assert_eq!(next_hop(&pair), router.to_string());
    }
    let excluding = with(site(1), "/exclude", json!([{"port": 9}]));
    pair.edges[0].configure(plan(excluding), pair.now);
    pair.lose(&udp(2));
    assert_eq!(pair.count(0, "/peers/peer/sent/packets"), before + 6);
}

#[test]
fn clamping_is_learned_from_one_syn_and_done_to_those_that_are_lost() {
    let syn = |port: u16, mss: u16| {
        let builder = PacketBuilder::ipv4([10, 1, 0, 1], [10, 2, 0, 1], 64).tcp(port, 80, 1, 1);
        // Behind one byte, so that it is not aligned with the checksum's words.
        let mss = etherparse::TcpOptionElement::MaximumSegmentSize(mss);
        let options = [etherparse::TcpOptionElement::Noop, mss];
        let (options, mut packet) = (&options[usize::from(port % 2)..], Vec::new());
        (builder.syn().options(options).unwrap()).write(&mut packet, &[]).unwrap();
        OUTWARD.frame(IPV4, &packet)
    };
    let mut pair = Pair::usual();
    for port in 40_000..40_020 {
        pair.feed(1, Side::Wan, &relinked(&syn(port, 1360), INWARD));
        pair.lose(&syn(port, 1460));
        pair.run(100);
    }
    assert_eq!(pair.take(1, Exit::Lan).len(), 0);
    assert_eq!(pair.status(1, "/dropped/mss_clamped"), 1);
    assert_eq!(pair.status(1, "/peers/peer/counts/lost"), 1);
    for (port, left, comes) in [(41_000, 1460, 1360), (41_001, 1460, 1360), (41_002, 536, 536)] {
        pair.lose(&syn(port, left));
        pair.run(100);
        assert_eq!(pair.take(1, Exit::Lan), [relinked(&syn(port, comes), INWARD)]);
    }
}

#[test]
fn a_wide_prefix_covers_no_multicast_and_yields_to_a_longer_one() {
    let branch = with(site(1), "/peers/0/prefixes", json!(["0.0.0.0/0"]));
    let mut pair = Pair::acquainted([branch, site(2)]);
    let before = pair.count(0, "/peers/peer/sent/packets");
    for to in ["8.8.8.8", "10.1.0.2", "224.0.0.251", "255.255.255.255", "169.254.0.1"] {
        pair.lose(&packet(OUTWARD, "10.1.0.1", to, 1, 100));
    }
    assert_eq!(pair.count(0, "/peers/peer/sent/packets"), before + 1);
}

#[test]
fn bins_by_size_recover_as_much_for_fewer_bytes() {
    let [mixed, by_size] = [false, true].map(|by_size| {
        let sender = with(site(1), "/peers/0/code", json!("xor:8:1"));
        let sender = with(sender, "/peers/0/flush_age_us", json!(100_000));
        let mut pair = Pair::acquainted([peer_with(sender, "by_size", json!(by_size)), site(2)]);
        assert_eq!(injected(&mut pair, 0..1000, 50), 20);
        pair.status(0, "/peers/peer/sent/repair_bytes").as_f64().unwrap()
    });
    assert!(by_size < 0.55 * mixed, "{by_size} of {mixed}");
}

#[test]
fn a_new_code_or_an_order_flushes_what_is_in_the_bins() {
    let unflushed = || with(site(1), "/peers/0/budget_bps", json!(0));
    let mut pair =
        Pair::acquainted([with(unflushed(), "/peers/0/code", json!("xor:64:1")), site(2)]);
    assert_eq!(injected(&mut pair, 0..5, 5), 0);
    pair.edges[0].flush("peer");
    assert_eq!(injected(&mut pair, 5..10, 5), 1);
    pair.edges[0].configure(plan(unflushed()), pair.now);
    assert_eq!(injected(&mut pair, 0..0, 5), 1);
}

#[test]
fn what_a_switch_stops_mirroring_before_the_helper_is_told_is_not_rebuilt() {
    let far = || beside_a_switch(site(2));
    let narrower = peer_with(far(), "prefixes", json!(["10.1.0.128/25"]));
    let unconcerned = peer_with(far(), "code", json!("xor:4:1"));
    let off = peer_with(far(), "code", json!("off"));
    let gone = with(far(), "/peers", json!([]));
    for (coming, rebuilt) in [(narrower, 0), (off, 0), (gone, 0), (unconcerned, 10)] {
        let mut pair = Pair::acquainted([site(1), far()]);
        assert_eq!(injected(&mut pair, 0..200, 20), 10);
        pair.edges[1].announce(&plan(coming).config, pair.now);
        assert_eq!(injected(&mut pair, 200..400, 20), rebuilt);
        // The switch has refused it.
        pair.run(5000);
        assert_eq!(injected(&mut pair, 400..600, 20), 10);
    }
}
