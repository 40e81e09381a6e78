//! Each active role with several workers, and traffic in several shards.

use crate::roles::{Scripted, arriving, cross, is_original, is_parcel, some_of, sorted, titrating};
use crate::sieve::Sieve;
use crate::support::*;
use maelstrom_io::steering::Source;
use maelstrom_roles::split::Outcome;
use std::rc::Rc;

/// Workers and shards.
const SIZES: [(usize, usize); 3] = [(2, 1), (2, 8), (4, 4)];
const HOSTS: u8 = 8;

/// Edges that have found each other, and know none of the hosts below.
fn spread(configs: [Value; 2], (workers, shards): (usize, usize)) -> Pair {
    let mut pair = Pair::new([site(1), site(2)]);
    for (edge, config) in configs.into_iter().enumerate() {
        pair.restart(edge, peer_with(config, "shards", json!(shards)), &vec![None; workers]);
    }
    introduce(&mut pair);
    pair
}

/// Only the leader sends heartbeats, so it must be the one that learns the way.
fn introduce(pair: &mut Pair) {
    pair.feed(0, Side::Wan, &arp(ROUTER, [10, 2, 0, 253], [10, 1, 0, 253]));
    pair.run(1000);
    pair.sent = Default::default();
}

fn both(key: &str, value: Value) -> [Value; 2] {
    [1, 2].map(|own| peer_with(site(own), key, value.clone()))
}

/// UDP from each of the hosts in turn.
fn from_hosts(number: u32, length: usize) -> Vec<u8> {
    let from = [10, 1, 0, 1 + (number % u32::from(HOSTS)) as u8];
    let (mut packet, mut payload) = (Vec::new(), number.to_be_bytes().to_vec());
    payload.resize(length - 28, 0);
    (PacketBuilder::ipv4(from, [10, 2, 0, 1], 64).udp(40_000, 9))
        .write(&mut packet, &payload)
        .unwrap();
    OUTWARD.frame(IPV4, &packet)
}

/// How many of an edge's workers have a count above zero.
fn busy(pair: &mut Pair, edge: usize, workers: usize, pointer: &str) -> usize {
    let now = pair.now;
    let is_busy = |&worker: &usize| {
        json!(pair.worker(edge, worker).status(now)).pointer(pointer).is_some_and(|it| it != 0)
    };
    (0..workers).filter(is_busy).count()
}

#[test]
fn a_titrators_rate_holds_for_all_workers_together() {
    for size in SIZES {
        let mut pair = spread([titrating(site(1), 4_000_000), site(2)], size);
        for number in 0..1000 {
            pair.divert(0, Side::Lan, &from_hosts(number, 986));
            // No role gets a frame with two tags, but its repairs are titrated too.
            let tags = [0x88, 0xA8, 0, 1, 0x81, 0, 0, 2];
            let other = from_hosts(5000 + number, 986);
            pair.lose(&[&other[..12], &tags, &other[12..]].concat());
            pair.run(1);
        }
        let bits: usize = pair.sent[0].iter().map(|(_, frame)| 8 * frame.len()).sum();
        assert!(bits.abs_diff(4_000_000) < 80_000, "{bits}");
        assert_eq!(pair.count(0, "/titrator/rate_bps"), 4_000_000);
        assert_eq!(pair.count(0, "/peers/peer/sent/packets"), 2000, "each is encoded once");
    }
}

#[test]
fn a_titrator_is_charged_for_the_other_workers_requests() {
    let config = peer_with(site(1), "code", json!("slide:100ms:1.6%:8"));
    let mut pair =
        spread([peer_with(config, "budget_bps", json!(0)), titrating(site(2), 400_000)], (4, 4));
    let mut number = 0;
    pair.loses = Box::new(move |frame| {
        number += u32::from(is_original(frame));
        number % 200 >= 160
    });
    for number in 0..2000 {
        pair.divert(0, Side::Lan, &from_hosts(number, 100));
        pair.divert(1, Side::Lan, &packet(OUTWARD, "10.2.0.1", "10.1.0.1", number as u8, 200));
        pair.run(1);
    }
    assert_eq!(busy(&mut pair, 1, 4, "/peers/peer/received/asks"), 4);
    assert!(pair.received("asks") > 30, "they would exceed the allowance below");
    let outward = pair.sent[1].iter().filter(|(exit, _)| *exit != Exit::Lan);
    let bits: usize = outward.map(|(_, frame)| 8 * frame.len()).sum();
    assert!(bits.abs_diff(800_000) < 8000, "{bits}");
}

#[test]
fn any_workers_drops_slow_the_sender_to_what_all_of_them_manage() {
    // The milliseconds that one worker takes for a batch.
    for (size, batch) in SIZES.into_iter().zip([1, 1, 120]) {
        let configs = both("rate_control", json!("asynch")).map(|it| titrating(it, 100_000_000));
        let mut pair = spread(configs, size);
        for number in 0..600 {
            pair.stalled = (number % batch > 0).then_some(1);
            pair.divert(0, Side::Lan, &from_hosts(number, 986));
            let backlog = (Event::Backlog { dropped: u64::from(number >= 200), fill: 0 }, pair.now);
            pair.worker(1, 1).handle(&[backlog], &mut Sent::default());
            pair.run(1);
        }
        let rate = pair.count(0, "/titrator/rate_bps");
        assert!((6_000_000..=8_000_000).contains(&rate), "{rate}, where 8 Mbit/s get through");
        assert!(pair.count(0, "/peers/peer/rate_control/reports") <= 1600 / 50);
    }
}

#[test]
fn one_workers_full_ring_or_stall_warns_the_sender() {
    let configs = both("rate_control", json!("proactive")).map(|it| titrating(it, 100_000_000));
    let mut pair = spread(configs, (4, 4));
    pair.stalled = Some(2);
    pair.run(400);
    assert_eq!(pair.count(0, "/titrator/rate_bps"), 2_000_000);
    pair.stalled = None;
    pair.run(100);
    assert_eq!(pair.count(0, "/titrator/rate_bps"), 100_000_000);

    let backlog = (Event::Backlog { dropped: 0, fill: 500 }, pair.now);
    pair.worker(1, 3).handle(&[backlog], &mut Sent::default());
    pair.run(100);
    assert_eq!(pair.count(0, "/titrator/rate_bps"), 2_000_000);
}

#[test]
fn packets_of_all_shards_share_parcels_and_those_are_rebuilt() {
    for size in SIZES {
        let mut pair = spread(both("aggregation", json!({"longest": 200, "delay_us": 3500})), size);
        cross(&mut pair, &[from_hosts(u32::MAX, 1000)]);
        pair.loses = some_of(is_parcel);
        let frames: Vec<_> = (0..800).map(|number| from_hosts(number, 60)).collect();
        assert_eq!(sorted(cross(&mut pair, &frames)), sorted(arriving(&frames)));
        assert_eq!(pair.count(0, "/peers/peer/parcels/parcels_sent"), 200);
        assert_eq!(pair.received("recovered"), 10);
    }
}

#[test]
fn groups_cross_once_while_the_other_traffic_spreads() {
    for size @ (workers, shards) in SIZES {
        let [mut near, far] = both("groups", json!(["239.1.0.0/16"]));
        near["peers"][0]["prefixes"] = json!(["0.0.0.0/0"]);
        let mut pair = spread([near, far], size);
        pair.loses = some_of(is_parcel);
        let mut frames = Vec::new();
        for number in 0..100 {
            // Every other one needs two parcels.
            let (from, length) = (format!("10.1.0.{}", 1 + number % HOSTS), [100, 1500]);
            frames.push(packet(
                OUTWARD,
                &from,
                "239.1.0.5",
                number,
                length[usize::from(number % 2)],
            ));
        }
        for (number, frame) in (0..).zip(&frames) {
            pair.carry(&from_hosts(number, 100), INWARD);
            pair.divert(0, Side::Lan, frame);
            pair.run(1);
        }
        let payloads =
            |frames: &[Vec<u8>]| sorted(frames.iter().map(|frame| frame[26..].to_vec()).collect());
        assert_eq!(payloads(&cross(&mut pair, &[])), payloads(&frames));
        assert_eq!((pair.received("recovered"), pair.received("unrecovered")), (8, 0));
        assert_eq!(busy(&mut pair, 0, workers, "/peers/peer/sent/packets"), workers.min(shards));
    }
}

#[test]
fn the_cache_holds_every_workers_packets_within_one_limit() {
    let cache =
        json!({"port": 6236, "bytes": 1 << 16, "max_age_us": 1_000_000, "queries_a_second": 1000});
    for size in SIZES {
        let mut pair = spread([site(1), with(site(2), "/cache", cache.clone())], size);
        (0..64).for_each(|number| pair.carry(&from_hosts(number, 1500), INWARD));
        // So many fit.
        let oldest = 64 - 34;
        for number in 0..64u32 {
            let sender = std::net::Ipv4Addr::new(10, 1, 0, 1 + number as u8 % HOSTS);
            let (port, sender) = (40_000u16.to_be_bytes(), sender.to_ipv6_mapped().octets());
            let query = [&b"MLC1\0\0"[..], &port, &[0, 9, 0, 0], &sender, &number.to_be_bytes()];
            let mut asked = Vec::new();
            let builder = PacketBuilder::ipv4([10, 2, 0, 1], [10, 2, 0, 253], 64);
            builder.udp(50_000, 6236).write(&mut asked, &query.concat()).unwrap();
            pair.feed(1, Side::Lan, &OUTWARD.frame(IPV4, &asked));
            let mut sent = pair.take(1, Exit::Lan);
            sent.pop().expect("the reply");
            assert_eq!(sent, arriving(&[from_hosts(number, 1500)][..(number >= oldest).into()]));
        }
        assert_eq!((pair.count(1, "/cache/stored"), pair.count(1, "/cache/hit")), (64, 34));
    }
}

/// Of the connection from this host of site 1: the client's, or else the server's.
fn segment(host: u8, is_clients: bool, sequence: u32) -> Vec<u8> {
    let mut ends = [([10, 1, 0, host], 40_000), ([10, 2, 0, 2], 80)];
    ends.rotate_left(usize::from(!is_clients));
    let [(from, from_port), (to, to_port)] = ends;
    let builder = PacketBuilder::ipv4(from, to, 64).tcp(from_port, to_port, sequence, 1);
    let mut packet = Vec::new();
    (if sequence == 0 { builder.syn() } else { builder.ack(1) }).write(&mut packet, &[]).unwrap();
    (if is_clients { OUTWARD } else { INWARD }).frame(IPV4, &packet)
}

#[test]
fn both_directions_of_a_split_connection_reach_the_relay_whichever_workers_get_them() {
    let split = json!({"ports": [80], "connections": HOSTS, "buffer": 65_536, "memory": 1 << 20, "congestion": null});
    for size @ (workers, shards) in SIZES {
        let mut pair = spread([site(1), site(2)], size);
        let relays: Vec<Rc<Scripted>> = (0..workers).map(|_| Rc::default()).collect();
        let ends: Vec<_> = relays.iter().map(|relay| Some(relay.clone() as _)).collect();
        let config = with(peer_with(site(1), "shards", json!(shards)), "/split", split.clone());
        let from_relay = Sieve::new(&pair.restart(0, config, &ends), Source::Relay);
        let say = |frame: &[u8]| {
            let [worker] = from_relay.workers(frame)[..] else { panic!("not just one gets it") };
            relays[worker].to_read.borrow_mut().push(frame[14..].to_vec());
        };
        introduce(&mut pair);
        let each = |is_clients, sequence| -> Vec<_> {
            (1..=HOSTS).map(|host| segment(host, is_clients, sequence)).collect()
        };

        let over = [segment(HOSTS + 1, true, 0)];
        assert_eq!(cross(&mut pair, &[&each(true, 0), &over[..]].concat()), arriving(&over));
        assert_eq!((pair.count(0, "/split/open"), pair.count(0, "/split/over_limit")), (8, 1));
        for (side, frames) in [(Side::Lan, each(true, 1)), (Side::Wan, each(false, 1))] {
            frames.iter().for_each(|frame| pair.divert(0, side, frame));
            let written = relays.iter().flat_map(|relay| relay.written.take()).collect();
            assert_eq!(
                sorted(written),
                sorted(frames.iter().map(|it| it[14..].to_vec()).collect())
            );
        }
        each(false, 2).iter().for_each(|frame| say(frame));
        pair.run(1);
        assert_eq!(sorted(pair.take(0, Exit::Lan)), sorted(each(false, 2)));

        // What is not split shares the encoders with what the relay sends.
        pair.loses = some_of(is_original);
        let frames: Vec<_> = (2..52).flat_map(|sequence| each(true, sequence)).collect();
        for (number, frame) in (0..).zip(&frames) {
            pair.carry(&from_hosts(number, 100), INWARD);
            say(frame);
            pair.run(1);
        }
        assert_eq!(sorted(cross(&mut pair, &[])), sorted(arriving(&frames)));
        assert_eq!((pair.received("recovered"), pair.received("unrecovered")), (20, 0));
        assert_eq!(busy(&mut pair, 0, workers, "/peers/peer/sent/packets"), workers.min(shards));

        let requests = relays.iter().flat_map(|relay| relay.opened.take());
        requests.for_each(|request| request.end(Outcome::Closed, pair.now));
        assert_eq!((pair.count(0, "/split/open"), pair.count(0, "/split/closed")), (0, 8));
    }
}
