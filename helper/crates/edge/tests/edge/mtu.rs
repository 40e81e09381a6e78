//! Repairs fit the path, whatever the site file says of it.

use crate::support::*;

/// An idle link is not probed.
fn talk(pair: &mut Pair, seconds: u32) {
    for number in 0..seconds {
        pair.carry(&udp(number), INWARD);
        pair.run_coarsely(1);
    }
}

#[test]
fn the_mtu_is_found_to_the_byte_and_followed_both_ways() {
    let mut pair = Pair::usual();
    for mtu in [1400, 1280, 1492, 1499, 1500] {
        pair.mtu = mtu;
        talk(&mut pair, 30);
        assert_eq!(pair.status(0, "/peers/peer/path/mtu"), mtu);
        assert_eq!(pair.status(0, "/peers/peer/path/long_packets_vanish"), false);
    }
    pair.mtu = 1200;
    talk(&mut pair, 30);
    assert_eq!(pair.status(0, "/peers/peer/path/long_packets_vanish"), true);
}

#[test]
fn an_outage_is_no_small_mtu() {
    let mut pair = Pair::usual();
    pair.run_coarsely(18);
    for connected in [false, true] {
        pair.connected = connected;
        for _ in 0..8 {
            pair.run_coarsely(1);
            assert_eq!(pair.status(0, "/peers/peer/path/mtu"), 1500);
        }
    }
}

#[test]
fn packets_that_fill_a_narrow_path_are_rebuilt() {
    for code in ["xor:8:1,19,41", "rs:20:3"] {
        let mut pair = Pair::new([peer_with(site(1), "code", json!(code)), site(2)]);
        pair.mtu = 1400;
        pair.lose(&udp(0));
        pair.run(8000);
        pair.sent = Default::default();
        for number in 0..400 {
            match number % 20 {
                10 => pair.lose(&numbered(number, 1400)),
                _ => pair.carry(&numbered(number, 1400), INWARD),
            }
            pair.run(1);
        }
        pair.run(500);
        assert_eq!(pair.take(1, Exit::Lan).len(), 20, "{code}");
        assert!(pair.take(0, Exit::Repairs).iter().all(|frame| frame.len() <= 1414));
    }
}
