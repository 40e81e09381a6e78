//! Congestion reaches the senders, and the link's own loss does not.

use crate::network::*;
use crate::support::*;
use maelstrom_link::Settings;

const CODES: [&str; 3] = ["auto", "rs:60:5", "xor:8:1,19,41"];

fn drops(network: &Network) -> u64 {
    network.lanes[0].counts().queue_drops + network.lanes[0].counts().policed
}

#[test]
fn a_standing_queue_slows_the_heavy_flow_before_it_overflows() {
    for (code, takes_marks) in CODES.into_iter().flat_map(|code| [(code, false), (code, true)]) {
        let deep = Settings { queue_bytes: Some(1_000_000), ..link(20, 0.005, 1) };
        let mut network = Network::new(code, deep);
        let flow = network.flow(true);
        (flow.takes_marks, flow.is_udp) = (takes_marks, true);
        network.run(10.0);
        network.stream(50, &[200]);
        let gaps = network.flows[0].gaps;
        network.run(30.0);
        let told =
            if takes_marks { "/received/congestion_marked" } else { "/received/congestion_lost" };
        assert!(network.count(1, told) >= 4.0 && drops(&network) == 0, "{code} {takes_marks}");
        assert!(!takes_marks || network.flows[0].gaps <= gaps + 1, "{code}");
        // The call beside it loses nothing for that.
        assert!(network.streams[0].share_later_than(200 * MS, 0) < 0.001, "{code}");
        assert!(network.streams[0].share_later_than(100 * MS, 0) < 0.5, "{code}");
    }
}

#[test]
fn a_policer_and_a_short_queue_reach_the_sender_under_jitter_too() {
    let policer = Settings { policer_bps: 20_000_000, ..link(100, 0.0, 1) };
    let short = Settings { queue_bytes: Some(30_000), ..link(20, 0.0, 1) };
    for (bottleneck, jitter_us) in [(policer, 0), (policer, 10_000), (short, 0), (short, 10_000)] {
        for (code, loss) in
            [("auto", 0.0), ("auto", 0.01), ("rs:60:10", 0.0), ("xor:8:1,19,41", 0.01)]
        {
            let mut network = Network::new(code, Settings { jitter_us, ..bottleneck });
            network.set(|link| link.loss.fraction = loss);
            network.flow(true).is_udp = true;
            network.run(10.0);
            let (dropped, sent) = (drops(&network), network.lanes[0].counts().offered);
            let (shares, overhead) = network.measure(30.0);
            let share = (drops(&network) - dropped) as f64
                / (network.lanes[0].counts().offered - sent) as f64;
            let case = format!("{code} {loss} {bottleneck:?} {jitter_us}: {share} {shares:?}");
            assert!(
                network.flows[0].backoffs >= 4
                    && share < 0.06
                    && (code != "auto" || shares[0] * (1.0 + overhead) > 0.5),
                "{case}"
            );
        }
    }
}

#[test]
fn slow_start_into_a_policer_is_not_taken_for_a_lossy_link() {
    let mut network =
        Network::new("auto", Settings { policer_bps: 50_000_000, ..link(200, 0.0, 1) });
    network.flow(true).is_udp = true;
    network.run(1.5);
    network.flow(false);
    network.run(15.0);
    let (shares, overhead) = network.measure(10.0);
    // Shares say little here: without any code, the second flow's is 0.12 to 0.64, by when it starts.
    let [lost, masked] =
        ["lost", "recovered"].map(|it| network.count(1, &format!("/received/{it}")));
    assert!(overhead < 0.02 && masked < lost / 3.0, "{shares:?} {overhead} {masked} {lost}");
    assert!(network.flows[0].backoffs >= 8);
}

#[test]
fn rare_overflows_are_not_masked_at_a_strangers_cost() {
    let policer = Settings { policer_bps: 50_000_000, ..link(200, 0.0, 1) };
    let short = Settings { queue_bytes: Some(100_000), ..link(100, 0.0, 1) };
    // Without any code the stranger has 0.44 and 0.31 on average, and 0.24 and 0.14 if they are masked.
    for (bottleneck, least) in [(policer, 0.32), (short, 0.25)] {
        let shares = [(1, 60.0), (2, 150.0), (3, 240.0)].map(|(seed, window)| {
            let jittery = Settings { jitter_us: 10_000, seed, ..bottleneck };
            let mut network = Network::new("auto", jittery);
            network.flow(true).cautious_at = Some(window);
            network.strangers_flow().cautious_at = Some(window);
            network.run(25.0);
            let (shares, _) = network.measure(10.0);
            shares[1] / (shares[0] + shares[1])
        });
        assert!(shares.iter().sum::<f64>() / 3.0 > least, "{bottleneck:?}: {shares:?}");
    }
}

#[test]
fn rare_bursts_that_are_the_links_own_are_masked_after_all() {
    let mut network = Network::new("auto", Settings { seed: 3, ..link(100, 0.002, 20) });
    network.flow(true).cautious_at = Some(100.0);
    network.run(20.0);
    assert!(network.count(1, "/received/congestion_lost") > 0.0);
    network.run(15.0);
    let (shares, _) = network.measure(5.0);
    assert!(shares[0] > 0.85, "{shares:?}");
}

#[test]
fn from_a_cold_start_behind_a_full_queue_nothing_is_masked_for_long() {
    let shares = ["off", "auto"].map(|code| {
        let mut network = Network::new(code, link(20, 0.0, 1));
        network.flow(false);
        network.run(8.0);
        network.flow(true).is_udp = true;
        network.run(25.0);
        let (shares, overhead) = network.measure(40.0);
        assert!(code == "off" || overhead < 0.02, "{overhead}");
        shares
    });
    assert!(
        shares[1].iter().zip(&shares[0]).all(|(auto, off)| *auto >= 0.9 * off.min(0.4)),
        "{shares:?}"
    );
}

#[test]
fn a_slow_links_own_deep_queue_is_never_taken_for_a_longer_path() {
    for (kilobits, queue_ms) in [(1500, 500), (2500, 320), (2500, 600), (5000, 300)] {
        let (rate_bps, queue_bytes) = (1000 * kilobits, Some(kilobits * queue_ms / 8));
        let slow = Settings { rate_bps, queue_bytes, delay_us: 25_000, ..link(1, 0.0, 1) };
        let mut network = Network::new("auto", slow);
        network.flow(true).is_udp = true;
        network.run(20.0);
        for _ in 0..110 {
            network.run(1.0);
            assert_eq!(network.status(0, "/tuning/loss_ppm"), 0, "{kilobits} {queue_ms}");
        }
        assert!(drops(&network) > 0);
    }
}

#[test]
fn neither_jitter_nor_a_longer_path_passes_for_a_queue() {
    let mut network = Network::new("auto", Settings { jitter_us: 25_000, ..link(20, 0.01, 1) });
    network.flow(true).is_udp = true;
    network.run(10.0);
    assert!(network.measure(20.0).0[0] > 0.82);

    let mut network = Network::new("auto", link(20, 0.01, 1));
    network.flow(true).is_udp = true;
    network.run(10.0);
    network.set(|link| link.delay_us = 100_000);
    network.run(10.0);
    assert!(network.measure(20.0).0[0] > 0.82);
}

#[test]
fn loss_that_outlasts_the_slowing_down_is_masked() {
    for code in ["auto", "slide:100ms:2%:8"] {
        let mut network = Network::new(code, link(20, 0.0, 1));
        network.flow(true).is_udp = true;
        network.run(15.0);
        network.set(|link| link.loss.fraction = 0.01);
        network.run(15.0);
        let (shares, overhead) = network.measure(10.0);
        assert!(shares[0] * (1.0 + overhead) > 0.85, "{code}: {shares:?}");
    }
}

#[test]
fn a_sender_that_hears_nothing_back_is_told_nothing() {
    let mut network = Network::new("rs:60:10", link(20, 0.0, 1));
    network.stream(1000, &[1500]);
    network.run(10.0);
    network.set(|link| link.loss.fraction = 0.02);
    network.run(5.0);
    assert_eq!(network.streams[0].share_later_than(150 * MS, 0), 0.0);
}

#[test]
fn repairs_do_not_add_to_an_overload_for_long() {
    let policer = Settings { policer_bps: 20_000_000, ..link(100, 0.0, 1) };
    for bottleneck in [link(20, 0.0, 1), policer] {
        let mut network = Network::new("auto", bottleneck);
        network.stream(1800, &[1500]);
        network.run(10.0);
        let overhead = network.measure(80.0).1;
        assert!(overhead < 0.03, "{bottleneck:?}: {overhead}");
    }
}

#[test]
fn what_a_full_queue_drops_is_counted_apart() {
    let mut network = Network::new("auto", link(20, 0.0, 1));
    network.flow(true).is_udp = true;
    network.run(15.0);
    let counts = |it: &Network| {
        ["congestion_lost", "unrecovered"].map(|name| it.count(1, &format!("/received/{name}")))
    };
    let before = counts(&network);
    network.run(40.0);
    let after = counts(&network);
    assert!(after[0] >= before[0] + 4.0 && after[1] == before[1], "{before:?} {after:?}");
    assert_eq!(network.status(0, "/report/congested"), true);
}

/// A full queue takes the end of each flight, and the rows in between get through.
#[test]
fn originals_that_are_missing_behind_a_queue_are_a_detour_only_if_that_lasts() {
    let deep = Settings { queue_bytes: Some(5_000_000), ..link(20, 0.0, 1) };
    let mut network = Network::new("slide:100ms:4%:8", deep);
    network.stream(1950, &[1500]);
    network.run(2.0);
    let mut is_detour_after = |turns| {
        for _ in 0..turns {
            for (loses, seconds) in [(true, 0.004), (false, 0.016)] {
                network.loses_originals = loses;
                network.run(seconds);
            }
        }
        network.status(1, "/path/detour")
    };
    assert_eq!(is_detour_after(100), false);
    assert_eq!(is_detour_after(150), true);
}
