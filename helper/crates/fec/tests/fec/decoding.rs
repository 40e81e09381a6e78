//! What the decoder rebuilds, when, and what it counts.

use fastrand::Rng;

use crate::support::*;

#[test]
fn every_length_is_rebuilt_beside_shorter_and_longer_members() {
    let mut rng = Rng::with_seed(1);
    let lengths = (20..=1600).chain([9000, 9001, 30_000, 65_504, 65_505, 65_535]);
    let mut packets = Vec::new();
    for len in lengths {
        packets.push(random_packet(&mut rng, len));
        let other = rng.usize(40..3000);
        packets.push(random_packet(&mut rng, other));
    }
    let wire = without(&send("xor:2:1", &packets), (0..packets.len()).step_by(2));
    let rebuilt = Receiver::new().run(&wire).rebuilt;
    assert!(rebuilt.iter().eq(packets.iter().step_by(2)));
}

#[test]
fn a_repair_is_used_once_the_segments_that_cover_the_member_are_there() {
    let packets = [ipv4(&[1; 4000]), ipv4(&[2; 100])];
    let wire = send("xor:2:1", &packets);
    assert_eq!(repairs(&wire).count(), 4);
    let short_lost = without(&wire[..3], [1]);
    assert_eq!(Receiver::new().run(&short_lost).rebuilt, packets[1..]);

    let mut long_lost = without(&wire, [0]);
    let partial = Receiver::new().run(&long_lost[..4]).received();
    assert_eq!((partial.recovered, partial.unrecovered), (0, 1));
    assert_eq!(Receiver::new().run(&long_lost).rebuilt, packets[..1]);
    long_lost.reverse();
    assert_eq!(Receiver::new().run(&long_lost).rebuilt, packets[..1]);
}

#[test]
fn recovery_cascades_across_layers_and_from_late_originals() {
    let packets = all_numbered(4);
    // Repairs of (0, 1) and (2, 3), and of (0, 2) in the second layer.
    let mut wire = send("xor:2:1,2", &packets);
    wire.retain(|event| event.member.is_some() || segment(&event.bytes).header().count == 2);
    let rebuilt = Receiver::new().run(&without(&wire, 0..3)).rebuilt;
    assert_eq!(counts(&rebuilt), counts(&packets[..3]));

    let mut late = without(&wire, 0..4);
    late.push(Event { at: START + ms(50), ..wire[1].clone() });
    let rebuilt = Receiver::new().run(&late).rebuilt;
    assert_eq!(counts(&rebuilt), counts([0, 2, 3].map(|at| &packets[at])));
}

#[test]
fn a_rebuilt_packet_waits_for_its_original() {
    let wire = send("xor:4:1", &all_numbered(4));
    let passed_at = wire[2].at;
    for (delay, injected) in [(5, 0), (7, 1)] {
        let mut receiver = Receiver::new();
        receiver.feed(&without(&wire, [1]));
        assert_eq!(receiver.decoder.next_deadline(), Some(passed_at + ms(6)));
        assert_eq!(receiver.received().lost, 0);
        let receiver = receiver.run(&[Event { at: passed_at + ms(delay), ..wire[1].clone() }]);
        assert_eq!(receiver.rebuilt.len(), injected);
        let received = receiver.received();
        assert_eq!((received.members, received.lost), (4, injected as u64));
    }
}

#[test]
fn losses_bursts_and_lateness_are_counted() {
    let wire = send("xor:8:1", &all_numbered(2000));
    let lost = [0, 100, 200, 201, 202, 1007, 1008, 1999];
    let mut receiver = Receiver::new();
    receiver.feed(&without(&wire, lost));
    receiver.wait_until(receiver.now + ms(6));
    let longest = |at: &Receiver| at.decoder.recent_longest_burst(at.peer, at.now);
    let report = receiver.received();
    assert_eq!((report.members, report.lost), (2000, 8));
    assert_eq!((report.bursts, longest(&receiver)), (5, 3));
    let receiver = receiver.run(&[]);
    let received = receiver.received();
    assert_eq!((received.recovered, received.unrecovered), (5, 3));
    assert_eq!(received.lateness, 7 + 3 + 7);
    assert_eq!(received.packets, 1992);
    assert_eq!((longest(&receiver), received.longest_burst), (0, 3));
}

#[test]
fn ttl_is_reduced_by_the_hops_and_an_expired_packet_only_feeds_the_cascade() {
    let mut packets = all_numbered(4);
    packets[0] = marked(&ipv6(b"lives"), 4, 0xb9);
    packets[2] = marked(&packets[2], 3, 0);
    let mut wire = without(&send("xor:2:1,2", &packets), [0, 2]);
    // Without the repair of (0, 1), member 0 comes only by way of member 2.
    wire.retain(|event| event.member.is_some() || segment(&event.bytes).header().sequence != 1);
    let mut receiver = Receiver::new();
    receiver.hops = 3;
    let receiver = receiver.run(&wire);
    assert_eq!(receiver.rebuilt, [marked(&packets[0], 1, 0xb9)]);
    assert_eq!(receiver.received().lost, 1);
    assert_eq!(receiver.decoder.drops().ttl_expired, 1);
}

#[test]
fn replayed_repairs_do_nothing() {
    let wire = without(&send("xor:8:1,19,41", &all_numbered(50_000)), [7, 49_000]);
    let mut receiver = Receiver::new();
    receiver.feed(&wire);
    receiver.wait_until(receiver.now + ms(1000));
    let before = receiver.received();
    let replay: Vec<_> = wire.into_iter().filter(|e| e.member.is_none()).collect();
    let receiver = receiver.run(&replay).run(&replay);
    assert_eq!(receiver.rebuilt, [numbered(7), numbered(49_000)]);
    let after = receiver.received();
    assert_eq!((after.members, after.lost), (before.members, 2));
}

#[test]
fn epochs_may_overlap() {
    let packets = all_numbered(2000);
    let mut wire = Vec::new();
    for (epoch, packets) in packets.chunks(100).enumerate() {
        let settings = (
            code_of(["xor:8:1,19", "xor:3:1,5"][epoch % 2]),
            EncoderConfig { epoch: epoch as u16, ..EncoderConfig::default() },
        );
        for mut event in without(&send_every(GAP, settings, packets), [0, 99]) {
            // Each epoch's repairs trail into the next one.
            let trail = if event.member.is_none() { 50 } else { 0 };
            event.at += GAP * (100 * epoch as u32 + trail);
            wire.push(event);
        }
    }
    wire.sort_by_key(|event| event.at);
    let receiver = Receiver::new().run(&wire);
    assert_eq!(receiver.rebuilt.len(), 40);
    assert_eq!(receiver.received().members, 2000);
}

/// Rewrites the sequence numbers in an unsegmented repair, and reverses its recipe.
fn renumber(bytes: &mut [u8], map: impl Fn(u32) -> u32) {
    let header = *segment(bytes).header();
    bytes[8..12].copy_from_slice(&map(header.sequence).to_be_bytes());
    let start = bytes.len() - 12 * usize::from(header.count);
    let recipe = bytes[start..].as_chunks_mut::<12>().0;
    recipe.reverse();
    for entry in recipe {
        let old = u16::from_be_bytes([entry[10], entry[11]]);
        let change = (old ^ map(old.into()) as u16).to_be_bytes();
        for at in [6, 7, 10, 11] {
            entry[at] ^= change[at % 2];
        }
    }
}

#[test]
fn sequences_may_wrap_have_gaps_and_come_in_any_order() {
    let packets = all_numbered(2000);
    let wraps: fn(u32) -> u32 = |n| n.wrapping_sub(1000);
    for map in [wraps, |n| n + n / 5] {
        let mut wire = without(&send("xor:8:1,19,41", &packets), 990..1010);
        let repairs = wire.iter_mut().filter(|event| event.member.is_none());
        repairs.for_each(|event| renumber(&mut event.bytes, map));
        let receiver = Receiver::new().run(&wire);
        assert_eq!(counts(&receiver.rebuilt), counts(&packets[990..1010]));
        let received = receiver.received();
        assert_eq!((received.members, received.bursts), (2000, 1));
        assert_eq!(received.longest_burst, 20);
    }
}

#[test]
fn recovery_resumes_after_a_long_outage() {
    let wire = send("xor:8:1,19", &all_numbered(90_000));
    let mut wire = without(&wire, [500, 89_000]);
    wire.retain(|event| !(START + GAP * 1000..START + GAP * 88_000).contains(&event.at));
    let rebuilt = Receiver::new().run(&wire).rebuilt;
    assert!(rebuilt.contains(&numbered(500)) && rebuilt.contains(&numbered(89_000)));
}

#[test]
fn the_longest_reach_is_served() {
    let packets = all_numbered(40_000);
    let wire = without(&send("xor:8:1,4096", &packets), 100..400);
    let config = DecoderConfig { stale_after: Some(ms(5000)), ..DecoderConfig::default() };
    let receiver = Receiver::with(config).run(&wire);
    assert_eq!(counts(&receiver.rebuilt), counts(&packets[100..400]));
}

#[test]
fn no_single_damaged_byte_garbles_invents_or_miscounts() {
    let packets = all_numbered(60);
    let wire = without(&send("xor:4:1,5", &packets), [21]);
    for target in (20..45).filter(|&at| wire[at].member.is_none()) {
        for (at, flip) in (0..wire[target].bytes.len()).flat_map(|at| [(at, 1), (at, 0x80)]) {
            let mut wire = wire.clone();
            wire[target].bytes[at] ^= flip;
            let receiver =
                Receiver::with(DecoderConfig { window_bytes: 0, ..DecoderConfig::default() });
            let receiver = receiver.run(&wire);
            let case = format!("byte {at} ^ {flip} of event {target}");
            assert_eq!(receiver.rebuilt, [numbered(21)], "{case}");
            let received = receiver.received();
            assert_eq!(received.members - received.lost, 59, "{case}");
            // A damaged entry beside a real loss cannot be told from a second loss.
            let in_recipe = at >= 20 + 32;
            assert!(received.lost <= 1 + u64::from(in_recipe), "{case}");
        }
    }
}

/// Two packets with one identifier: they differ by the product of the two polynomials.
fn colliding() -> [Vec<u8>; 2] {
    let bits = (0..=16).filter(|bit| 0x1_8005 >> bit & 1 == 1);
    let product = bits.fold(0u64, |product, bit| product ^ 0x1_04c1_1db7 << bit);
    let mut difference = product.to_be_bytes().map(u8::reverse_bits);
    difference.chunks_mut(2).for_each(<[u8]>::reverse);
    let pair = [ipv4(&[0; 8]), ipv4(&difference)];
    assert_eq!(identify(&view(&pair[0])), identify(&view(&pair[1])));
    pair
}

#[test]
fn an_identifier_that_matches_two_packets_is_never_used() {
    let [a, b] = colliding();
    let wire = send("xor:2:1", &[a, numbered(1), b, numbered(3)]);
    let mut late_repairs = without(&wire, [1]);
    late_repairs.sort_by_key(|event| event.member.is_none());
    for wire in [late_repairs, without(&wire, [2]), without(&wire, [2, 3])] {
        assert!(Receiver::new().run(&wire).rebuilt.is_empty());
    }
    let drops = Receiver::new().run(&without(&wire, [3])).decoder.drops();
    assert_eq!(drops.ambiguous, 1);
}

#[test]
fn injection_is_capped() {
    let wire = without(&send("xor:2:1", &all_numbered(10_000)), (0..10_000).step_by(2));
    let receiver =
        Receiver::with(DecoderConfig { injection_pps: Some(1000), ..DecoderConfig::default() });
    let receiver = receiver.run(&wire);
    let (received, drops) = (receiver.received(), receiver.decoder.drops());
    assert!((1090..=1100).contains(&received.recovered), "{received:?}");
    assert_eq!(drops.injection_cap, 5000 - received.recovered);
}

#[test]
fn a_vetoed_packet_is_no_loss_and_is_offered_once() {
    let wire = without(&send("xor:4:1,3", &all_numbered(30)), [9]);
    let mut receiver = Receiver::new();
    let mut offers = 0;
    for round in 1..3 {
        receiver.feed(&wire[..]);
        receiver.now = START + ms(100 * round);
        receiver.decoder.poll(receiver.now, |_| {
            offers += 1;
            false
        });
    }
    assert_eq!((offers, receiver.decoder.drops().vetoed), (1, 1));
    assert_eq!(receiver.received().lost, 0);
}

#[test]
fn peers_never_mix() {
    let wire = send("xor:4:1,5", &all_numbered(200));
    let mut decoder = Decoder::new(DecoderConfig::default());
    let peers: Vec<_> = (0..64).map(|_| decoder.add_peer(ms(0))).collect();
    // All send the same packets under the same numbers, and each loses another.
    for event in &wire {
        for (lost, &peer) in peers.iter().enumerate() {
            match event.member {
                None => decoder.repair(peer, &repair_in(&event.bytes), 0, event.at).unwrap(),
                Some(member) if member == lost => {}
                Some(_) => _ = decoder.original(peer, &view(&event.bytes), event.at),
            }
        }
    }
    decoder.remove_peer(peers[63]);
    let mut rebuilt = Vec::new();
    decoder.finish(START + ms(100), |each| {
        rebuilt.push((each.peer, each.packet.bytes().to_vec()));
        true
    });
    assert_eq!(rebuilt.len(), 63);
    assert!((0..63).all(|lost| rebuilt.contains(&(peers[lost], numbered(lost)))));
}

#[test]
fn a_new_window_keeps_the_counters_and_invents_nothing() {
    let wire = without(&send("xor:8:1,19,41", &all_numbered(3000)), [100, 2900]);
    let mut receiver = Receiver::new();
    receiver.feed(&wire[..2000]);
    receiver.decoder.reconfigure(DecoderConfig::default(), receiver.now);
    let receiver = receiver.run(&wire[2000..]);
    assert_eq!(receiver.rebuilt, [numbered(100), numbered(2900)]);
    assert_eq!(receiver.received().lost, 2);
}
