//! `auto` on its defaults, for each kind of traffic.

use crate::network::*;
use crate::support::*;
use maelstrom_fec::{Code, Interleaving};
use maelstrom_link::{LossModel, Settings};
use maelstrom_model::status::Counts;
use maelstrom_tuner::layered::Room;
use maelstrom_tuner::loopbacks::{Loopbacks, Rate, load};

const DELAY: Duration = Duration::from_millis(50);

fn code(network: &Network) -> String {
    network.status(0, "/tuning/code").as_str().unwrap().into()
}

#[test]
fn a_bulk_flow_fills_a_lossy_link_and_keeps_its_queue_short() {
    for (loss, burst, least, most_overhead) in [
        (0.0001, 1, 0.94, 0.03),
        (0.01, 1, 0.92, 0.05),
        (0.1, 1, 0.7, 0.22),
        (0.01, 20, 0.85, 0.14),
    ] {
        let mut network = Network::new("auto", link(100, loss, burst));
        network.stream(20, &[84]);
        network.run(3.0);
        network.flow(true);
        network.run(22.0);
        let from = network.streams[0].sent_at.len();
        let (shares, overhead) = network.measure(15.0);
        assert!(
            shares[0] >= least && overhead <= most_overhead,
            "{loss} {burst}: {shares:?} {overhead}"
        );
        assert!(network.streams[0].share_later_than(DELAY + 35 * MS, from) < 0.5 || loss < 0.01);
    }
}

#[test]
fn fades_are_not_taken_for_congestion() {
    let mut network = Network::new("auto", link(50, 0.01, 20));
    network.set(|link| (link.loss.model, link.loss.in_bad) = (LossModel::GilbertElliott, 0.5));
    network.flow(true);
    network.run(25.0);
    let (shares, _) = network.measure(20.0);
    assert!(shares[0] > 0.75, "{shares:?}");
}

#[test]
fn mixed_sizes_cost_under_16_percent_and_come_in_order() {
    let mut network = Network::new("auto", link(100, 0.01, 1));
    network.stream(5000, &[[40; 7].as_slice(), &[576; 4], &[1500]].concat());
    network.run(3.0);
    assert!(network.measure(5.0).1 <= 0.16);
    let stream = &network.streams[0];
    assert!(stream.arrived[5000..].is_sorted_by(|one, next| one.0 + 1 == next.0));
    assert!(stream.share_later_than(DELAY + 10 * MS, 5000) < 0.5);
}

#[test]
fn a_call_is_on_time_from_a_cold_start() {
    for loss in [0.03, 0.05] {
        let mut network = Network::new("auto", link(20, loss, 1));
        network.stream(50, &[200]);
        let overhead = network.measure(60.0).1;
        assert!(network.count(1, "/received/recovered") > 60.0);
        assert!(network.streams[0].share_later_than(DELAY + 40 * MS, 0) < 0.001);
        assert!(overhead * 50.0 * 214.0 * 8.0 < 500_000.0, "{overhead}");
    }
}

#[test]
fn lone_packets_are_rebuilt() {
    let mut network = Network::new("auto", link(20, 0.1, 1));
    network.stream(2, &[70]);
    network.run(100.0);
    assert!(network.count(1, "/received/recovered") > 10.0);
    assert_eq!(network.streams[0].share_later_than(DELAY + 40 * MS, 1), 0.0);
}

#[test]
fn a_clean_link_is_only_counted_until_it_loses_packets() {
    let mut network = Network::new("auto", link(100, 0.0, 1));
    network.stream(2000, &[1500]);
    network.run(10.0);
    assert!(network.measure(5.0).1 < 0.005);
    assert_eq!((code(&network).as_str(), network.diverted), ("count", 0));
    assert_eq!(network.status(0, "/tuning/loss_ppm"), 0);

    network.set(|link| link.loss.fraction = 0.01);
    network.run(1.0);
    let protected_from = network.streams[0].sent_at.len();
    network.run(6.0);
    assert_eq!(network.streams[0].share_later_than(DELAY + 40 * MS, protected_from), 0.0);
    assert!((7000.0..14_000.0).contains(&network.count(0, "/tuning/loss_ppm")));

    network.set(|link| link.loss.fraction = 0.0);
    network.run(12.0);
    let (stream, diverted) = (&network.streams[0], network.diverted);
    let never_came = stream.arrived.last().unwrap().0 + 1 - stream.arrived.len();
    assert!(never_came > 0 && code(&network) == "count");
    // Those between the last tally and the first announcement are too few for the heartbeats to show.
    assert!(
        (never_came - 1..=never_came)
            .contains(&(network.count(1, "/received/unrecovered") as usize))
    );
    network.run(1.0);
    assert_eq!(network.diverted, diverted);
}

#[test]
fn an_idle_link_carries_under_10_megabytes_a_day_and_protects_the_next_packet() {
    let carried =
        |it: &Network| it.lanes.iter().map(|lane| lane.counts().delivered_bytes).sum::<u64>();
    let mut network = Network::new("auto", link(20, 0.01, 1));
    network.stream(1, &[200]);
    network.run(3.0);
    network.streams[0].due += 610 * 1000 * MS;
    network.run(9.0);
    let before = carried(&network);
    network.run(600.0);
    assert!((carried(&network) - before) * 144 < 10_000_000);
    assert_eq!([0, 1].map(|edge| network.status(edge, "/alive")), [true, true]);

    network.loses_originals = true;
    network.run(1.5);
    assert_eq!(network.streams[0].arrived.len(), network.streams[0].sent_at.len());
}

#[test]
fn loss_beyond_the_cap_is_only_measured_until_the_cap_is_raised() {
    let mut network = Network::new("auto", link(100, 0.22, 1));
    network.stream(2000, &[1500]);
    network.run(3.0);
    assert!(network.measure(10.0).1 < 0.01);
    assert_eq!(network.status(0, "/tuning/beyond_cap"), true);

    let generous = with(usual_site(1, "auto"), "/peers/0/auto/max_overhead_ppm", json!(1_000_000));
    network.edges[0].configure(plan(generous), network.now);
    network.run(3.0);
    let from = network.streams[0].sent_at.len();
    assert!(network.measure(4.0).1 < 1.0);
    assert!(network.streams[0].share_later_than(DELAY + 40 * MS, from) < 0.01);
}

#[test]
fn the_cap_holds_above_its_floor() {
    for (a_second, length) in [(500, 1500), (8000, 60), (200, 1500)] {
        let mut network = Network::new("auto", link(100, 0.1, 1));
        network.stream(a_second, &[length]);
        network.run(2.0);
        let data = f64::from(a_second) * (length + 14) as f64 * 8.0;
        let repairs = network.measure(25.0).1 * data;
        assert!(repairs <= 1.05 * (0.25 * data).max(1e6), "{a_second}: {repairs}");
    }
}

#[test]
fn only_what_is_behind_a_gap_in_its_own_flow_waits() {
    let mut network = Network::new("slide:100ms:2%:2", link(100, 0.01, 1));
    network.stream(2000, &[1500]);
    network.stream(200, &[100]);
    network.run(10.0);
    let late = [0, 1].map(|at| network.streams[at].share_later_than(DELAY + 8 * MS, 200));
    assert!(late[0] > 0.1 && late[1] < late[0] / 3.0, "{late:?}");
}

#[test]
fn nothing_is_diverted_where_order_is_off() {
    let passive = [1, 2].map(|own| peer_with(usual_site(own, "auto"), "in_order", json!("never")));
    let mut network = Network::between(passive, link(20, 0.02, 1));
    network.stream(1000, &[1000]);
    network.run(5.0);
    assert_eq!(network.streams[0].share_later_than(DELAY + 250 * MS, 10), 0.0);
    assert_eq!(network.diverted, 0);
}

#[test]
fn a_helper_that_falls_behind_lets_the_traffic_pass_for_a_while() {
    let mut network = Network::new("auto", link(20, 0.02, 1));
    network.stream(1000, &[1000]);
    network.run(2.0);
    assert_eq!(network.edges[1].diverted().shards, [[1, 0]]);
    let backlog = (Event::Backlog { dropped: 0, fill: 600 }, network.now);
    network.edges[1].handle(&[backlog], &mut sink(network.now));
    network.run(0.5);
    assert_eq!(network.status(1, "/ordering"), false);
    network.run(2.0);
    assert_eq!(network.status(1, "/ordering"), true);
    assert_eq!(network.streams[0].share_later_than(DELAY + 250 * MS, 10), 0.0);
}

#[test]
fn with_xors_alone_it_chooses_by_the_deadline_for_thin_traffic_and_by_cost_for_bulk() {
    let mut network = Network::new("auto xor", link(20, 0.01, 1));
    network.stream(200, &[252]);
    network.stream(165, &[1500]);
    network.run(20.0);
    let late = network.streams[0].share_later_than(DELAY + 30 * MS, 0);
    assert!(late < 0.005, "{late}");

    network.streams.clear();
    network.flow(true).is_udp = true;
    network.run(15.0);
    let (shares, overhead) = network.measure(15.0);
    assert!(
        code(&network).starts_with("xor:") && shares[0] > 0.72 && overhead < 0.26,
        "{shares:?} {overhead}"
    );
}

#[test]
fn with_xors_alone_a_flow_that_minds_every_gap_climbs_to_the_links_rate() {
    let shares = [1, 2, 3, 4, 5, 6].map(|seed| {
        let mut network = Network::new("auto xor", Settings { seed, ..link(20, 0.02, 1) });
        network.flow(true).is_udp = true;
        network.run(10.0);
        network.measure(15.0).0[0]
    });
    assert!(shares.iter().sum::<f64>() / 6.0 > 0.7, "{shares:?}");
}

#[test]
fn a_switch_gets_its_code_from_the_counts_that_the_controller_reports() {
    let config = with(usual_site(1, "auto xor"), "/peers/0/auto/cells", json!(40));
    let mut pair = Pair::acquainted([beside_a_switch(config), site(2)]);
    let report = |pair: &mut Pair, repair_bytes| {
        let counts = Counts { sent: 1000, bytes: 1_514_000, repair_bytes, ..Counts::default() };
        pair.edges[0].add_counts(&[("peer".into(), counts)].into(), pair.now);
        pair.run(200);
        pair.status(0, "/peers/peer/tuning")
    };
    assert_eq!(pair.status(0, "/peers/peer/tuning"), Value::Null);
    let tuning = (0..10).map(|_| report(&mut pair, 200_000)).last().unwrap();
    let Ok(Code::Xor(chosen)) = tuning["code"].as_str().unwrap().parse() else {
        panic!("{tuning}")
    };
    let room = Room { interleave: 128, cells: Some(40), loopbacks: None };
    assert!(room.fits(&chosen) && tuning["muted"] == false);
    assert_eq!((0..10).map(|_| report(&mut pair, 800_000)).last().unwrap()["muted"], true);
}

/// A Tofino's helper, with a peer for each code. None of them answers, so each may be lossy.
struct Chip {
    edge: maelstrom_edge::Edge,
    now: Duration,
    bps: f64,
}

impl Chip {
    fn new(ports: u64, codes: &[&str]) -> Self {
        let bps = ports * 100_000_000_000;
        let peers = codes.iter().enumerate().map(|(n, code)| {
            let mut peer = usual_site(1, code)["peers"][0].take();
            (peer["name"], peer["channel"]) = (json!(format!("p{n}")), json!(n + 1));
            peer["address"] = json!(format!("10.{}.0.253", n + 2));
            peer["prefixes"] = json!([format!("10.{}.0.0/24", n + 2)]);
            if code.starts_with("auto") {
                peer["auto"]["loopback_bps"] = json!(bps);
            }
            peer
        });
        let config = beside_a_switch(with(site(1), "/peers", peers.collect()));
        let now = 1000 * MS;
        Self { edge: edge(config, None, now), now, bps: bps as f64 }
    }

    fn rate(gbit: f64) -> Rate {
        let packets = gbit * 1e9 / 8.0 / 1538.0;
        Rate { packets, bytes: 1514.0 * packets }
    }

    /// The controller reports full-size packets at these rates, five times a second.
    fn run(&mut self, reports: u32, gbit: &[f64]) {
        for _ in 0..reports {
            self.now += 200 * MS;
            let counts = gbit.iter().map(|&gbit| Self::rate(gbit)).enumerate().map(|(n, rate)| {
                let (sent, bytes) = ((rate.packets / 5.0) as u64, (rate.bytes / 5.0) as u64);
                (format!("p{n}"), Counts { sent, bytes, ..Counts::default() })
            });
            self.edge.add_counts(&counts.collect(), self.now);
            self.edge.poll(self.now, &mut sink(self.now));
        }
    }

    fn tuning(&self, peer: usize) -> Value {
        json!(self.edge.status(self.now))["peers"][format!("p{peer}")]["tuning"].take()
    }

    fn code(&self, peer: usize) -> Interleaving {
        xor(self.tuning(peer)["code"].as_str().unwrap())
    }

    fn load(&self, code: Interleaving, gbit: f64) -> f64 {
        load(&code, Self::rate(gbit), Loopbacks { bps: self.bps, resubmits: false })
    }
}

fn xor(spelled: &str) -> Interleaving {
    let Ok(Code::Xor(code)) = spelled.parse() else { panic!("{spelled}") };
    code
}

#[test]
fn a_tofino_gives_layers_up_as_the_traffic_outgrows_its_loopbacks_and_takes_them_back() {
    let mut chip = Chip::new(4, &["auto xor"]);
    let steps = [(10.0, 3), (40.0, 2), (70.0, 1), (40.0, 2), (10.0, 3)];
    for (gbit, layers) in steps {
        chip.run(5, &[gbit]);
        for _ in 0..40 {
            assert!(chip.load(chip.code(0), gbit) <= 1.0, "{gbit}: {}", chip.tuning(0));
            chip.run(1, &[gbit]);
        }
        let tuning = chip.tuning(0);
        assert_eq!(chip.code(0).interleaves().len().min(3), layers, "{gbit}: {tuning}");
        assert_eq!(tuning["measures"], false);
    }
}

#[test]
fn loopbacks_that_carry_no_code_degrade_the_channel_only_while_that_lasts() {
    let mut chip = Chip::new(4, &["auto xor"]);
    chip.run(300, &[100.0]);
    assert_eq!((chip.code(0), &chip.tuning(0)["beyond_cap"]), (xor("xor:64:1"), &json!(true)));
    chip.run(5, &[10.0]);
    assert_eq!([&chip.tuning(0)["measures"], &chip.tuning(0)["beyond_cap"]], [false, false]);
}

#[test]
fn a_tofino_stops_encoding_while_its_loopbacks_do_not_carry_one_layer() {
    let mut chip = Chip::new(4, &["auto xor"]);
    let most = 1.0 / chip.load(xor("xor:64:1"), 1.0);
    for (share, is_out) in [(0.98, false), (1.05, true), (0.98, true), (0.9, false), (2.0, true)] {
        chip.run(10, &[share * most]);
        assert_eq!(chip.tuning(0)["crowded_out"], is_out, "{share}");
        assert!(is_out || chip.load(chip.code(0), share * most) <= 1.0);
    }
}

#[test]
fn channels_share_the_loopbacks_by_their_traffic_after_the_fixed_codes() {
    let fixed = "xor:8:1,19,41";
    let mut chip = Chip::new(16, &["auto xor", "auto xor", fixed]);
    for (gbit, layers) in [([90.0, 1.0, 0.0], 3), ([45.0, 45.0, 40.0], 2), ([80.0, 5.0, 70.0], 1)] {
        chip.run(40, &gbit);
        let codes = [chip.code(0), chip.code(1), xor(fixed)];
        let total: f64 = codes.iter().zip(gbit).map(|(&code, gbit)| chip.load(code, gbit)).sum();
        assert!(total <= 1.0, "{gbit:?}: {total}");
        assert_eq!([0, 1].map(|n| codes[n].interleaves().len()), [layers; 2], "{gbit:?}");
    }
}

#[test]
fn a_rate_that_wavers_at_the_loopbacks_limit_does_not_make_the_code_waver() {
    let mut chip = Chip::new(4, &["auto xor"]);
    chip.run(40, &[40.0]);
    let limit = 40.0 / chip.load(chip.code(0), 40.0);
    let mut codes = vec![chip.code(0)];
    for share in [1.03, 0.98].repeat(10) {
        chip.run(10, &[share * limit]);
        codes.push(chip.code(0));
    }
    codes.dedup();
    assert!((2..=3).contains(&codes.len()) && !codes[1..].contains(&codes[0]), "{codes:?}");
}
