//! Identical packets are counted, not merged.

use crate::support::*;

#[test]
fn either_of_two_twins_is_rebuilt_and_so_are_both() {
    for (first, second) in [(10, 11), (10, 13), (10, 300), (402, 403), (402, 405)] {
        let mut packets = all_numbered(900);
        packets[second] = packets[first].clone();
        let wire = send("xor:8:1,19,41", &packets);
        for lost in [&[][..], &[first], &[second], &[first, second]] {
            let receiver = Receiver::new().run(&without(&wire, lost.iter().copied()));
            assert_eq!(receiver.rebuilt, vec![packets[first].clone(); lost.len()]);
        }
    }
}

#[test]
fn a_stream_of_one_packet_comes_out_whole() {
    let wire = send("xor:8:1,19,41", &vec![numbered(0); 30_000]);
    let receiver = Receiver::new().run(&without(&wire, (0..30_000).step_by(150)));
    assert_eq!(receiver.rebuilt, vec![numbered(0); 200]);
}

#[test]
fn a_lost_keepalive_is_rebuilt_although_the_last_one_is_old() {
    let wire = send_every(ms(10_000), config("xor:8:1"), &vec![numbered(0); 5]);
    let receiver = Receiver::new().run(&without(&wire, [2]));
    assert_eq!(receiver.rebuilt, [numbered(0)]);
}

#[test]
fn the_lost_twin_gets_its_own_ttl_and_dscp() {
    let twin = |n: u8| marked(&numbered(0), 20 + n, 4 * n);
    let packets: Vec<_> = (0..20).map(twin).collect();
    let wire = send("xor:8:1,3", &packets);
    for lost in 0..20 {
        let receiver = Receiver::new().run(&without(&wire, [lost]));
        assert_eq!(receiver.rebuilt, packets[lost..=lost]);
    }
}

#[test]
fn probes_that_expire_do_not_take_the_place_of_their_twins() {
    let probes: Vec<_> = (1..=6).map(|ttl| marked(&numbered(0), ttl, 0)).collect();
    let mut receiver = Receiver::with(DecoderConfig::default());
    receiver.hops = 3;
    let receiver = receiver.run(&without(&send("xor:8:1,3", &probes), 0..3));
    assert_eq!(receiver.received().lost, 0);
}
