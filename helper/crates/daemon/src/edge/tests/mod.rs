//! Two edges and the WAN between them, in simulated time.

mod counting;
mod filters;
mod forgery;
mod mtu;
mod restraint;

use super::discovery::{Discovery, solicitation};
use super::ethernet::Link;
use super::*;
use crate::config::{Config, Identity};
use crate::share::Seat;
use etherparse::PacketBuilder;
use maelstrom_codec::Family;
use serde_json::{Value, json};
use std::net::IpAddr;

const MS: Duration = Duration::from_millis(1);
const ROUTER: Mac = Mac([2, 0, 0, 0, 0, 0xFE]);
const HOST: Mac = Mac([2, 0, 0, 0, 0, 1]);
const OUTWARD: Link = Link {
    destination: ROUTER,
    source: HOST,
    tag: None,
};
const INWARD: Link = Link {
    destination: HOST,
    source: ROUTER,
    tag: None,
};

struct Sink {
    now: Duration,
    frames: Vec<(Port, Vec<u8>)>,
}

fn sink(now: Duration) -> Sink {
    Sink {
        now,
        frames: Vec::new(),
    }
}

impl Output for Sink {
    fn now(&self) -> Duration {
        self.now
    }

    fn stamp(&self) -> u64 {
        self.now.as_millis() as u64
    }

    fn send(&mut self, port: Port, write: impl FnOnce(&mut Vec<u8>)) {
        let mut frame = Vec::new();
        write(&mut frame);
        self.frames.push((port, frame));
    }
}

/// The configuration of site 1 or 2, each the other's peer.
fn site(own: u8) -> Value {
    let other = 3 - own;
    let prefixes = |n| json!([format!("10.{n}.0.0/24"), format!("fd00:{n}::/64")]);
    json!({
        "digest": "",
        "attach": {"mode": "tap", "lan": "lan0", "wan": "wan0"},
        "edge": {"address": format!("10.{own}.0.253"), "mac": format!("02:6d:00:00:00:0{own}"),
                 "gateway": null, "vlan": null, "wan_mtu": 1500},
        "repairs": {"port": 6235, "dscp": 8, "source_ports": 1},
        "recovery": {"window_bytes": 4_000_000, "reorder_us": 6000, "jitter_us": 1000, "injection_pps": 100_000},
        "prefixes": prefixes(own),
        "exclude": [{"protocol": 17, "port": 3784}, {"prefix": "10.2.0.64/26", "dscp": 0}],
        "peers": [{"name": "peer", "channel": 1, "address": format!("10.{other}.0.253"),
                   "prefixes": prefixes(other), "code": "xor:8:1,19,41", "delayed": false,
                   "one_way": false, "flush_age_us": 10_000, "budget_bps": 1_000_000, "resets": 0}]
    })
}

fn with(mut config: Value, pointer: &str, value: Value) -> Value {
    *config.pointer_mut(pointer).unwrap() = value;
    config
}

fn plan(config: Value) -> Plan {
    Plan::new(
        serde_json::from_value::<Config>(config).unwrap(),
        Seat::ALONE,
    )
    .unwrap()
}

fn ip(text: &str) -> IpAddr {
    text.parse().unwrap()
}

/// A frame with an IP packet of `length` bytes, which `number` makes unique.
fn packet(link: Link, from: &str, to: &str, number: u8, length: usize) -> Vec<u8> {
    let header = Family::of(ip(from)).envelope_len() - 8;
    let packet = icmp::wrap(
        ip(from),
        ip(to),
        [vec![0; 4], vec![number; length - header - 4]].concat(),
    );
    link.frame(Family::of(ip(from)).ether_type(), &packet)
}

fn datagram(ports: (u16, u16), payload: &[u8]) -> Vec<u8> {
    let builder = PacketBuilder::ipv4([10, 1, 0, 1], [10, 2, 0, 1], 64).udp(ports.0, ports.1);
    let mut packet = Vec::new();
    builder.write(&mut packet, payload).unwrap();
    OUTWARD.frame(IPV4, &packet)
}

/// One of a single flow.
fn udp(number: u32) -> Vec<u8> {
    datagram((40_000, 9), &number.to_be_bytes())
}

fn peer_with(mut config: Value, key: &str, value: Value) -> Value {
    config["peers"][0][key] = value;
    config
}

fn keyed(own: u8, key: &str) -> Value {
    peer_with(site(own), "key", json!(key))
}

fn relinked(frame: &[u8], link: Link) -> Vec<u8> {
    let (_, ether_type, payload) = Link::parse(frame).unwrap();
    link.frame(ether_type, payload)
}

/// Site 1 sends and site 2 receives.
struct Pair {
    edges: [Edge; 2],
    now: Duration,
    connected: bool,
    /// Longer packets between the edges vanish.
    mtu: usize,
    /// What each edge has sent, except ARP.
    sent: [Vec<(Port, Vec<u8>)>; 2],
}

impl Pair {
    fn new(configs: [Value; 2]) -> Self {
        let edge = |config| Edge::new(plan(config), fastrand::Rng::with_seed(1), Duration::ZERO);
        Self {
            edges: configs.map(edge),
            now: Duration::ZERO,
            connected: true,
            mtu: usize::MAX,
            sent: Default::default(),
        }
    }

    /// Edges that have found each other through one packet to a host of no further interest.
    fn acquainted(configs: [Value; 2]) -> Self {
        let mut pair = Self::new(configs);
        pair.lose(&packet(OUTWARD, "10.1.0.9", "10.2.0.9", 0, 60));
        pair.run(500);
        pair.sent = Default::default();
        pair
    }

    fn usual() -> Self {
        Self::acquainted([site(1), site(2)])
    }

    fn count(&self, edge: usize, pointer: &str) -> u64 {
        self.status(edge, pointer).as_u64().unwrap_or(0)
    }

    /// A count of what the far edge has received.
    fn received(&self, name: &str) -> u64 {
        self.count(1, &format!("/peers/peer/received/{name}"))
    }

    fn feed(&mut self, edge: usize, side: Side, frame: &[u8]) {
        let mut out = sink(self.now);
        self.edges[edge].receive(side, frame, self.now, &mut out);
        self.route(edge, out);
    }

    fn route(&mut self, from: usize, out: Sink) {
        for (port, frame) in out
            .frames
            .into_iter()
            .filter(|(_, frame)| Link::parse(frame).unwrap().1 != ARP)
        {
            if port != Port::Lan && self.connected && frame.len() - 14 <= self.mtu {
                let link = Link {
                    destination: self.identity(1 - from).mac,
                    ..INWARD
                };
                self.feed(1 - from, Side::Wan, &relinked(&frame, link));
            }
            self.sent[from].push((port, frame));
        }
    }

    fn run(&mut self, milliseconds: u32) {
        self.step(milliseconds, MS);
    }

    fn run_coarsely(&mut self, seconds: u32) {
        self.step(4 * seconds, 250 * MS);
    }

    fn step(&mut self, steps: u32, each: Duration) {
        for _ in 0..steps {
            self.now += each;
            for n in 0..2 {
                let (edge, mut out) = (&mut self.edges[n], sink(self.now));
                edge.caught_up(Side::Lan, self.now);
                edge.caught_up(Side::Wan, self.now);
                edge.caught_up_inline(Side::Lan, self.now);
                edge.caught_up_inline(Side::Wan, self.now);
                edge.run_timers(self.now, &mut out);
                assert!(edge.deadline() > self.now, "the helper would spin");
                self.route(n, out);
            }
        }
    }

    fn carry(&mut self, frame: &[u8], arriving: Link) {
        self.feed(1, Side::Wan, &relinked(frame, arriving));
        self.feed(0, Side::Lan, frame);
    }

    fn lose(&mut self, frame: &[u8]) {
        self.feed(0, Side::Lan, frame);
    }

    fn identity(&self, edge: usize) -> Identity {
        self.edges[edge].plan.config.edge
    }

    fn take(&mut self, edge: usize, port: Port) -> Vec<Vec<u8>> {
        self.sent[edge]
            .extract_if(.., |sent| sent.0 == port)
            .map(|sent| sent.1)
            .collect()
    }

    fn status(&self, edge: usize, pointer: &str) -> Value {
        let status = json!(self.edges[edge].status(self.now));
        status.pointer(pointer).cloned().unwrap_or_default()
    }
}

#[test]
fn lost_packets_return_under_the_header_of_their_flow() {
    let jumbo = |n| with(site(n), "/edge/wan_mtu", json!(9216));
    let tagged = Link {
        tag: Some(0xA007),
        ..INWARD
    };
    for (from, to) in [("10.1.0.1", "10.2.0.1"), ("fd00:1::1", "fd00:2::1")] {
        let mut pair = Pair::acquainted([jumbo(1), jumbo(2)]);
        let mut lost = Vec::new();
        for number in 0..100 {
            let frame = packet(
                OUTWARD,
                from,
                to,
                number,
                [60, 1500, 9216][usize::from(number) % 3],
            );
            if number % 20 == 10 {
                pair.lose(&frame);
                lost.push(relinked(&frame, tagged));
            } else {
                pair.carry(&frame, tagged);
            }
            pair.run(1);
        }
        pair.run(100);
        assert_eq!(pair.take(1, Port::Lan), lost);
        let repairs = pair.take(0, Port::Repairs);
        assert!(
            repairs
                .iter()
                .all(|frame| frame[15] == 8 << 2 && frame.len() <= 14 + 9216)
        );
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
    let tagged = Link {
        tag: Some(7),
        ..OUTWARD
    };
    for (reason, frame) in [
        ("not_ip", OUTWARD.frame(0x8847, &ordinary[14..])),
        (
            "not_ip",
            tagged.frame(0x8100, &relinked(&ordinary, tagged)[14..]),
        ),
        ("malformed", ordinary[..80].to_vec()),
        ("malformed", OUTWARD.frame(IPV6, &ordinary[14..])),
        ("malformed", bad_checksum),
        (
            "no_channel",
            packet(OUTWARD, "10.3.0.1", "10.2.0.1", 0, 100),
        ),
        (
            "no_channel",
            packet(OUTWARD, "10.1.0.1", "10.3.0.1", 0, 100),
        ),
        (
            "excluded",
            packet(OUTWARD, "10.1.0.1", "10.2.0.253", 0, 100),
        ),
        ("excluded", packet(OUTWARD, "10.1.0.1", "10.2.0.65", 0, 100)),
        ("excluded", datagram((1, 3784), &[])),
        ("too_long", packet(OUTWARD, "10.1.0.1", "10.2.0.1", 0, 1501)),
    ] {
        let mut pair = Pair::usual();
        pair.lose(&frame);
        assert_eq!(
            pair.status(0, &format!("/unprotected/{reason}")),
            1,
            "{reason}"
        );
        assert_eq!(pair.status(0, "/peers/peer/sent/packets"), 0, "{reason}");
    }
    let mut pair = Pair::usual();
    for frame in [
        datagram((1, 3785), &[]),
        packet(tagged, "10.1.0.1", "10.2.0.1", 0, 1500),
    ] {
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
    assert_eq!(pair.take(0, Port::Wan).len(), 40);
    pair.lose(&udp(9));
    pair.run(100);
    assert_eq!(pair.take(0, Port::Repairs).len(), 0);
    assert_eq!(pair.status(0, "/peers/peer/alive"), false);

    let heartbeat = pair.take(1, Port::Wan).pop().unwrap();
    pair.take(0, Port::Wan);
    pair.feed(0, Side::Wan, &heartbeat);
    pair.run(1);
    assert_eq!(pair.take(0, Port::Wan).len(), 1);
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
        for repair in pair.take(0, Port::Repairs) {
            pair.feed(1, Side::Wan, &repair);
        }
        pair.run(10);
        assert_eq!(pair.take(1, Port::Lan).len(), rebuilt);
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
    let [question] = &pair.take(1, Port::Lan)[..] else {
        panic!("expected one solicitation")
    };
    let (link, _, payload) = Link::parse(question).unwrap();
    let asked = Discovery::from_packet(&link, &Packet::parse(payload).unwrap()).unwrap();
    let host = Identity {
        address: ip("fd00:2::7"),
        mac: HOST,
        ..pair.identity(1)
    };
    pair.feed(1, Side::Lan, &asked.answer(&host, None).unwrap());
    pair.run(1);
    let link = Link {
        source: pair.identity(1).mac,
        ..INWARD
    };
    assert_eq!(pair.take(1, Port::Lan), [relinked(&frame, link)]);
}

#[test]
fn a_host_that_never_answers_is_reached_like_the_last_one() {
    let mut pair = Pair::usual();
    let frame = |host: &str, number| packet(OUTWARD, "10.1.0.1", host, number, 100);
    pair.carry(&frame("10.2.0.7", 1), INWARD);
    pair.run_coarsely(330);

    let site_router = Link {
        destination: Mac([2, 0, 0, 0, 0, 9]),
        ..INWARD
    };
    pair.carry(&frame("10.2.0.8", 2), site_router);
    pair.lose(&frame("10.2.0.7", 3));
    pair.run(100);
    assert_eq!(
        pair.take(1, Port::Lan),
        [relinked(&frame("10.2.0.7", 3), site_router)]
    );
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
    pair.take(0, Port::Repairs);
    pair.lose(&udp(10));
    pair.run(11);
    let repair = pair.take(0, Port::Repairs).remove(0);
    pair.feed(1, Side::Lan, &repair);
    pair.edges[1].configure(
        plan(with(site(2), "/peers/0/address", json!("10.1.0.252"))),
        pair.now,
    );
    pair.feed(1, Side::Wan, &repair);
    pair.run(100);
    assert_eq!(pair.status(1, "/dropped/wrong_side"), 1);
    assert_eq!(pair.status(1, "/dropped/unknown_peer"), 1);
    assert_eq!(pair.take(1, Port::Lan).len(), 0);
}

#[test]
fn what_the_helper_missed_is_not_loss() {
    let mut pair = Pair::usual();
    pair.carry(&udp(9), INWARD);
    pair.lose(&udp(10));
    pair.run(1);
    pair.edges[1].missed(Side::Wan, pair.now);
    pair.run(1000);
    assert_eq!(pair.take(1, Port::Lan).len(), 0);
    assert_eq!(pair.status(1, "/peers/peer/received/lost"), 0);
}

#[test]
fn a_backlog_does_not_end_the_reorder_window() {
    let mut pair = Pair::usual();
    pair.carry(&udp(9), INWARD);
    pair.lose(&udp(10));
    pair.run(11);
    let mut out = sink(pair.now + 50 * MS);
    pair.edges[1].run_timers(out.now, &mut out);
    pair.route(1, out);
    pair.feed(1, Side::Wan, &relinked(&udp(10), INWARD));
    pair.run(100);
    assert_eq!(pair.take(1, Port::Lan).len(), 0);
}

#[test]
fn a_senders_backlog_does_not_turn_what_the_peer_missed_into_loss() {
    let one_layer = with(site(1), "/peers/0/code", json!("xor:8:1"));
    let mut pair = Pair::acquainted([one_layer, site(2)]);
    pair.lose(&udp(9));
    let due = pair.now + 10 * MS;
    pair.edges[1].missed(Side::Wan, due);
    pair.now += 500 * MS;
    let mut out = sink(pair.now);
    pair.edges[0].caught_up(Side::Lan, due);
    pair.edges[0].run_timers(pair.now, &mut out);
    pair.route(0, out);
    assert_eq!(pair.take(0, Port::Repairs).len(), 1);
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
    assert_eq!(pair.take(1, Port::Lan), [relinked(&udp(10), INWARD)]);

    let mut epochs = vec![epoch];
    assert_eq!(pair.status(0, "/peers/peer/sent/epoch"), epochs[0]);
    for (key, value) in [
        ("code", json!("xor:4:1")),
        ("resets", json!(1)),
        ("delayed", json!(true)),
    ] {
        pair.edges[0].configure(
            plan(with(site(1), &format!("/peers/0/{key}"), value)),
            pair.now,
        );
        let epoch = pair.status(0, "/peers/peer/sent/epoch");
        assert!(!epochs.contains(&epoch), "{key}");
        epochs.push(epoch);
    }
    assert_eq!(pair.status(0, "/peers/peer/sent/packets"), 2);
}

#[test]
fn the_gateway_is_asked_for_and_followed() {
    let mut pair = Pair::new([with(site(1), "/edge/gateway", json!("192.0.2.0")), site(2)]);
    let (own, mut out) = (pair.identity(0), sink(pair.now));
    for step in 0..2 {
        pair.edges[0].run_timers(step * 250 * MS, &mut out);
    }
    assert!(
        out.frames
            .contains(&(Port::Wan, solicitation(&own, None, ip("192.0.2.0"))))
    );
    for (side, mac, expected) in [
        (Side::Lan, HOST, None),
        (Side::Wan, ROUTER, Some(ROUTER)),
        (Side::Wan, HOST, Some(HOST)),
    ] {
        let gateway = Identity {
            address: ip("192.0.2.0"),
            mac,
            ..own
        };
        pair.feed(0, side, &discovery::announcement(&gateway));
        assert_eq!(pair.status(0, "/peers/peer/next_hop"), json!(expected));
    }
}

#[test]
fn no_arp_request_looks_like_a_claim_to_the_address_that_it_seeks() {
    let by_ipv6 = with(site(1), "/edge/address", json!("fd00:1::fd"));
    let by_ipv6 = with(by_ipv6, "/peers/0/address", json!("fd00:2::fd"));
    for config in [site(1), by_ipv6] {
        let config = with(config, "/edge/gateway", json!("192.0.2.0"));
        let mut edge = Edge::new(plan(config), fastrand::Rng::with_seed(1), Duration::ZERO);
        let mut out = sink(Duration::ZERO);
        (0..40).for_each(|step| edge.run_timers(step * 250 * MS, &mut out));
        let asked = out
            .frames
            .iter()
            .filter_map(|(_, frame)| Discovery::from_arp(&frame[14..]));
        let asked: Vec<_> = asked
            .filter(|said| said.seeks == Some(ip("192.0.2.0")))
            .collect();
        assert!(asked.len() > 10 && asked.iter().all(|said| !said.address.is_unspecified()));
    }
}

#[test]
fn a_gateway_that_ignores_arp_is_found_from_the_traffic() {
    let deaf = |own| with(site(own), "/edge/gateway", json!("192.0.2.0"));
    let pair = Pair::acquainted([deaf(1), deaf(2)]);
    assert_eq!(pair.status(0, "/peers/peer/next_hop"), json!(ROUTER));
    assert_eq!(pair.status(0, "/peers/peer/hears_us"), true);
}

fn beside_a_switch(config: Value) -> Value {
    with(
        config,
        "/attach",
        json!({"mode": "switch", "interface": "helper0", "tick_bytes": 1514}),
    )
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
    assert_eq!(pair.take(1, Port::Lan).len(), 0);
    pair.lose(&udp(11));
    pair.run(30);
    assert_eq!(pair.take(1, Port::Lan).len(), 1);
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
        let config = with(
            beside_a_switch(site(1)),
            "/peers",
            (1..=channels).map(peer).collect(),
        );
        let mut edge = Edge::new(plan(config), fastrand::Rng::with_seed(1), Duration::ZERO);
        edge.ticks(Duration::ZERO, |_| {});
        let (mut ticks, mut credit) = (0, 0);
        while edge.next_tick() <= Duration::from_secs(8) {
            edge.ticks(edge.next_tick(), |tick| {
                ticks += 1;
                credit += tick.credit;
            });
        }
        assert_eq!(
            (ticks, credit),
            (8 * expected_ticks, budget * u32::from(channels))
        );
    }
}

#[test]
fn damaged_frames_never_panic() {
    let mut pair = Pair::usual();
    pair.carry(&udp(9), INWARD);
    pair.run(300);
    let mut samples: Vec<_> = pair.sent[0].iter().map(|sent| sent.1.clone()).collect();
    for target in ["10.2.0.253", "fd00:2::1"] {
        samples.push(solicitation(&pair.identity(0), Some(7), ip(target)));
    }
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
    assert!(
        pair.take(1, Port::Lan)
            .iter()
            .all(|frame| frame.ends_with(&udp(9)[14..]))
    );
}
