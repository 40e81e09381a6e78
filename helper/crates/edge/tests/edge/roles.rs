//! Each active role, with the frames that it needs diverted.

use crate::support::*;
use maelstrom_roles::split::{Outcome, Relay, Request};
use maelstrom_wire::Packet;
use std::cell::RefCell;
use std::rc::Rc;

pub fn titrating(config: Value, rate_bps: u64) -> Value {
    let titration = json!({"rate_bps": rate_bps, "overhead": 0, "shock_absorber": 20_000, "redundancy": 20_000,
        "residual": 20_000, "max_age_us": 100_000, "margin": 0, "express": []});
    with(config, "/titration", titration)
}

/// Edges that have found each other through one diverted packet.
fn inline(configs: [Value; 2]) -> Pair {
    let mut pair = Pair::new(configs);
    cross(&mut pair, &[packet(OUTWARD, "10.1.0.9", "10.2.0.65", 0, 60)]);
    pair.sent = Default::default();
    pair
}

fn both(key: &str, value: Value) -> Pair {
    inline([1, 2].map(|own| peer_with(site(own), key, value.clone())))
}

/// Sends a frame each millisecond, and returns what the far edge has then put on its LAN.
pub fn cross(pair: &mut Pair, frames: &[Vec<u8>]) -> Vec<Vec<u8>> {
    for frame in frames {
        pair.divert(0, Side::Lan, frame);
        pair.run(1);
    }
    pair.run(500);
    pair.take(1, Exit::Lan)
}

pub fn arriving(frames: &[Vec<u8>]) -> Vec<Vec<u8>> {
    frames.iter().map(|frame| relinked(frame, INWARD)).collect()
}

pub fn sorted(mut frames: Vec<Vec<u8>>) -> Vec<Vec<u8>> {
    frames.sort();
    frames
}

/// Every twentieth frame of those that `counts`.
pub fn some_of(counts: impl Fn(&[u8]) -> bool + 'static) -> Loses {
    let mut number = 0;
    Box::new(move |frame| {
        number += u32::from(counts(frame));
        counts(frame) && number % 20 == 10
    })
}

pub fn is_original(frame: &[u8]) -> bool {
    frame[33] != 253
}

pub fn is_parcel(frame: &[u8]) -> bool {
    !is_original(frame) && frame[57] == maelstrom_wire::Kind::Parcel as u8
}

#[test]
fn in_order_release_puts_rebuilt_packets_in_their_places() {
    let frames: Vec<_> = (0..400).map(udp).collect();
    for order in ["always", "never"] {
        let mut pair = both("in_order", json!(order));
        pair.loses = some_of(is_original);
        let came = cross(&mut pair, &frames);
        assert_eq!(came == arriving(&frames), order == "always");
        assert_eq!(sorted(came), sorted(arriving(&frames)));
        assert_eq!(pair.received("recovered"), 20);
    }
}

#[test]
fn beside_a_switch_tcp_passes_at_once_and_holds_no_other_flow_up() {
    let ordered = |own| peer_with(site(own), "in_order", json!("while_masking"));
    let mut pair = Pair::acquainted([site(1), beside_a_switch(ordered(2))]);
    let (mut sent, mut came) = (Vec::new(), Vec::new());
    for number in 0..3000u32 {
        let (mut frame, is_tcp) = (udp(number), number % 3 > 0);
        if is_tcp {
            frame = tcp((40_000, 80), false, true);
            frame[38..42].copy_from_slice(&number.to_be_bytes());
        }
        let (frame, is_lost) = (relinked(&frame, INWARD), number % 50 == 25);
        if !is_lost {
            pair.tell(1, Event::Intercepted(&frame), pair.now);
        }
        came.extend(pair.take(1, Exit::Lan));
        assert!(is_lost || !is_tcp || came.last() == Some(&frame), "{number}");
        pair.lose(&relinked(&frame, OUTWARD));
        pair.run(1);
        sent.push(frame);
    }
    pair.run(500);
    came.extend(pair.take(1, Exit::Lan));
    // Order is kept from the first loss on.
    let datagrams = |frames: &[Vec<u8>]| -> Vec<_> {
        frames.iter().filter(|frame| frame[23] == 17).skip(100).cloned().collect()
    };
    assert!(datagrams(&came) == datagrams(&sent));
    assert!(sorted(came) == sorted(sent));
    assert_eq!(pair.count(1, "/peers/peer/in_order/at_deadline"), 0);
}

#[test]
fn held_packets_leave_when_the_role_ends_or_bypass_begins() {
    for bypass in [false, true] {
        let mut pair = both("in_order", json!("always"));
        cross(&mut pair, &[udp(9), udp(8)]);
        pair.divert(0, Side::Lan, &udp(0));
        assert_eq!(pair.take(1, Exit::Lan).len(), 0);
        match bypass {
            true => pair.edges[1].set_bypass(true, pair.now),
            false => pair.edges[1].configure(plan(site(2)), pair.now),
        }
        pair.run(1);
        assert_eq!(pair.take(1, Exit::Lan), arriving(&[udp(0)]));
        assert!(pair.edges[1].diverted().shards.is_empty());
    }
}

#[test]
fn a_role_that_begins_between_a_packets_copy_and_itself_does_not_double_it() {
    let aggregating =
        |own| peer_with(site(own), "aggregation", json!({"longest": 200, "delay_us": 3500}));
    for [near, far] in [[titrating(site(1), 10_000_000), site(2)], [1, 2].map(aggregating)] {
        let mut pair = inline([site(1), far]);
        let frames: Vec<_> = (0..100).map(udp).collect();
        frames[..50].iter().for_each(|frame| pair.divert(0, Side::Lan, frame));
        pair.feed(0, Side::Lan, &frames[50]);
        pair.edges[0].configure(plan(near), pair.now);
        pair.tell(0, Event::Frame(Side::Lan, Via::Diversion, &frames[50]), pair.now);
        cross(&mut pair, &frames[51..]);
        assert_eq!((pair.received("lost"), pair.received("recovered")), (0, 0));
    }
}

#[test]
fn a_titrator_keeps_to_its_rate_and_sends_repairs_only_into_spare_room() {
    for (rate_bps, is_full) in [(4_000_000, true), (40_000_000, false)] {
        let mut pair = inline([titrating(site(1), rate_bps), site(2)]);
        for number in 0..1000 {
            pair.divert(0, Side::Lan, &numbered(number, 986));
            pair.run(1);
        }
        let bits: usize = pair.sent[0].iter().map(|(_, frame)| 8 * frame.len()).sum();
        let outcome = |name| pair.count(0, &format!("/titrator/outcomes/{name}"));
        match is_full {
            true => assert!(
                bits.abs_diff(4_000_000) < 80_000 && outcome("original_dropped") > 450,
                "{bits}"
            ),
            false => {
                assert_eq!((outcome("original_sent"), outcome("original_dropped")), (1 + 1000, 0))
            }
        }
        assert_eq!(outcome("repair_sent"), pair.count(0, "/peers/peer/sent/repair_segments"));
        assert_eq!(pair.count(0, "/peers/peer/sent/packets"), 1000, "each is encoded once");
    }
}

#[test]
fn a_burst_that_the_titrator_cuts_is_rebuilt() {
    let sender = peer_with(titrating(site(1), 40_000_000), "code", json!("rs:60:10"));
    let mut pair = inline([sender, site(2)]);
    let frames: Vec<_> = (0..44).map(|number| numbered(number, 986)).collect();
    frames.iter().for_each(|frame| pair.divert(0, Side::Lan, frame));
    assert_eq!(sorted(cross(&mut pair, &[])), arriving(&frames));
    assert_eq!(pair.received("recovered"), pair.count(0, "/titrator/outcomes/original_dropped"));
    assert_eq!(pair.received("recovered"), 3, "each queue holds 20, and one is on the wire");
}

#[test]
fn a_receiver_that_drops_frames_slows_its_sender() {
    let paced = |own| peer_with(titrating(site(own), 100_000_000), "rate_control", json!("asynch"));
    let mut pair = inline([paced(1), paced(2)]);
    for number in 0..400 {
        pair.divert(0, Side::Lan, &numbered(number, 986));
        assert!(number > 200 || pair.count(0, "/titrator/rate_bps") == 100_000_000);
        pair.tell(1, Event::Backlog { dropped: u64::from(number >= 200), fill: 0 }, pair.now);
        pair.run(1);
    }
    assert!(pair.count(0, "/titrator/rate_bps") <= 8_000_000, "it gets 8 Mbit/s through");
}

#[test]
fn aggregated_packets_all_arrive_although_parcels_are_lost() {
    let mut pair = both("aggregation", json!({"longest": 200, "delay_us": 3500}));
    pair.carry(&udp(u32::MAX), INWARD);
    pair.loses = some_of(is_parcel);
    let frames: Vec<_> = (0..800).map(udp).collect();
    assert_eq!(sorted(cross(&mut pair, &frames)), sorted(arriving(&frames)));
    assert_eq!(pair.count(0, "/peers/peer/parcels/parcels_sent"), 200);
    assert_eq!(
        (pair.count(1, "/peers/peer/parcels/unpacked"), pair.received("recovered")),
        (800, 10)
    );
}

#[test]
fn packets_go_bare_to_a_peer_that_does_not_unpack() {
    let sender = peer_with(site(1), "aggregation", json!({"longest": 200, "delay_us": 3500}));
    let (mut pair, frames) = (inline([sender, site(2)]), [udp(0), udp(1)]);
    assert_eq!(cross(&mut pair, &frames), arriving(&frames));
    assert_eq!(pair.count(0, "/peers/peer/parcels/parcels_sent"), 0);
}

#[test]
fn parcels_are_still_taken_while_their_sender_has_yet_to_hear_that_they_are_unwanted() {
    let mut pair = both("aggregation", json!({"longest": 200, "delay_us": 3500}));
    let frames: Vec<_> = (0..100).map(udp).collect();
    pair.edges[1].configure(plan(site(2)), pair.now);
    frames.iter().for_each(|frame| pair.divert(0, Side::Lan, frame));
    let parcel = pair.sent[0].iter().find(|(_, frame)| is_parcel(frame)).unwrap().1.clone();
    assert_eq!(sorted(cross(&mut pair, &[])), sorted(arriving(&frames)));

    pair.run_coarsely(5);
    pair.route(0, Sent { frames: vec![(Exit::Wan, parcel)], ..sink(pair.now) });
    assert_eq!(pair.count(1, "/dropped/unwanted_parcel"), 1);
}

#[test]
fn only_the_chosen_groups_cross_and_lose_one_hop() {
    let mut pair = both("groups", json!(["239.1.0.0/16"]));
    pair.loses = some_of(is_parcel);
    let frames: Vec<_> =
        (0..100).map(|number| packet(OUTWARD, "10.1.0.1", "239.1.0.5", number, 100)).collect();
    let came = cross(&mut pair, &frames);
    let payloads =
        |frames: &[Vec<u8>]| sorted(frames.iter().map(|frame| frame[26..].to_vec()).collect());
    assert_eq!(payloads(&came), payloads(&frames));
    assert!(came.iter().all(|frame| (&frame[..6], frame[22]) == (&[1, 0, 0x5E, 1, 0, 5], 63)));
    assert_eq!(pair.received("recovered"), 5);

    cross(&mut pair, &[packet(OUTWARD, "10.1.0.1", "239.2.0.5", 0, 100)]);
    assert_eq!(pair.count(0, "/peers/peer/parcels/multicast_sent"), 100);
}

#[test]
fn the_cache_gives_a_host_its_own_packet_again_and_no_other_host() {
    let cache =
        json!({"port": 6236, "bytes": 1 << 20, "max_age_us": 1_000_000, "queries_a_second": 100});
    let mut pair = inline([site(1), with(site(2), "/cache", cache)]);
    (0..3).for_each(|number| pair.carry(&udp(number), INWARD));
    let sender = std::net::Ipv4Addr::new(10, 1, 0, 1).to_ipv6_mapped().octets();
    let query =
        [&b"MLC1\0\x07"[..], &40_000u16.to_be_bytes(), &[0, 9, 0, 0], &sender, &[0, 0, 0, 1]]
            .concat();
    for (host, found) in [(1, true), (2, false)] {
        let mut asked = Vec::new();
        let builder = PacketBuilder::ipv4([10, 2, 0, host], [10, 2, 0, 253], 64);
        builder.udp(50_000, 6236).write(&mut asked, &query).unwrap();
        pair.feed(1, Side::Lan, &OUTWARD.frame(IPV4, &asked));
        let mut sent = pair.take(1, Exit::Lan);
        assert_eq!(sent.pop().unwrap()[42..], [b"MLC2\0\x07", &[found.into(), 0][..]].concat());
        assert_eq!(sent, arriving(&[udp(1)][..found.into()]));
    }
}

/// It keeps what it is given, and says what the test tells it to.
#[derive(Default)]
pub struct Scripted {
    pub opened: RefCell<Vec<Request>>,
    pub written: RefCell<Vec<Vec<u8>>>,
    pub to_read: RefCell<Vec<Vec<u8>>>,
}

impl Relay for Scripted {
    fn open(&self, request: Request) {
        self.opened.borrow_mut().push(request);
    }

    fn write(&self, packet: &Packet) {
        self.written.borrow_mut().push(packet.bytes().to_vec());
    }

    fn exchange(&self, take: &mut dyn FnMut(&Packet)) -> bool {
        self.to_read.take().iter().for_each(|packet| take(&Packet::parse(packet).unwrap()));
        false
    }
}

fn splitting() -> (Pair, Rc<Scripted>) {
    let split = json!({"ports": [80], "connections": 1, "buffer": 65_536, "memory": 1 << 20, "congestion": null});
    let (mut pair, relay) = (Pair::usual(), Rc::<Scripted>::default());
    pair.edges[0] = edge(with(site(1), "/split", split), Some(relay.clone()), pair.now);
    pair.run(1000);
    (pair, relay)
}

#[test]
fn a_split_connection_passes_the_relay_and_the_others_do_not() {
    let (mut pair, relay) = splitting();
    let (syn, ack) = (tcp((40_000, 80), true, false), tcp((40_000, 80), false, true));
    // Another port, a connection that began before, and one over the limit.
    let others = [
        tcp((40_000, 22), true, false),
        tcp((40_001, 80), false, true),
        tcp((40_002, 80), true, false),
    ];
    assert_eq!(
        cross(&mut pair, &[&[syn.clone(), ack.clone()], &others[..]].concat()),
        arriving(&others)
    );
    assert_eq!((relay.opened.borrow().len(), relay.written.take()), (1, vec![ack[14..].to_vec()]));
    assert_eq!((pair.count(0, "/split/open"), pair.count(0, "/split/over_limit")), (1, 1));

    relay.to_read.borrow_mut().push(syn[14..].to_vec());
    pair.loses = Box::new(is_original);
    assert_eq!(cross(&mut pair, &[]), arriving(&[syn]), "the relay's own packets are protected");
    pair.edges[0].set_bypass(true, pair.now);
    assert!(pair.edges[0].diverted().for_roles, "it runs out in bypass");
}

#[test]
fn a_syn_goes_on_by_itself_if_the_relay_reaches_no_server() {
    let ((mut pair, relay), syn) = (splitting(), [tcp((40_000, 80), true, false)]);
    assert_eq!(cross(&mut pair, &syn).len(), 0);
    let request = relay.opened.take().remove(0);
    request.end(Outcome::Unreached, pair.now);
    let own = tcp((40_000, 80), false, true)[14..].to_vec();
    relay.to_read.replace(vec![own, request.syn]);
    assert_eq!(cross(&mut pair, &[]), arriving(&syn));
    assert_eq!((pair.count(0, "/split/open"), pair.count(0, "/split/unreached")), (0, 1));
}
