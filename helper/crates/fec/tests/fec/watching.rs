//! What the helper itself missed is not loss.

use std::time::Duration;

use fastrand::Rng;

use crate::support::*;

/// Mostly distinct packets, all identical ones, and a short cycle.
fn streams(count: usize) -> [Vec<Vec<u8>>; 4] {
    let keepalive = |n| numbered(if n % 97 == 0 { 0 } else { n });
    [
        all_numbered(count),
        vec![numbered(0); count],
        (0..count).map(|n| numbered(n % 50)).collect(),
        (0..count).map(keepalive).collect(),
    ]
}

#[test]
fn a_helper_that_starts_under_traffic_invents_nothing() {
    for (kind, packets) in streams(1500).iter().enumerate() {
        for gap in [Duration::from_micros(5), GAP, ms(3), ms(50)] {
            let wire = send_every(gap, config("xor:8:1,19,41"), packets);
            for start in (1..1000).step_by(37) {
                let mut receiver = Receiver::new();
                receiver.peer = receiver.decoder.add_peer(wire[start].at);
                let lost = receiver.run(&wire[start..]).received().lost;
                assert_eq!(lost, 0, "stream {kind}, {gap:?} apart, from {start}");
            }
        }
    }
}

#[test]
fn ring_drops_are_not_loss() {
    let mut rng = Rng::with_seed(1);
    for (kind, packets) in streams(20_000).iter().enumerate() {
        let mut receiver = Receiver::new();
        for batch in send("xor:8:1,19,41", packets).chunks(32) {
            // The helper hears of a drop only after the frames behind it.
            let dropped = if rng.u8(..20) == 0 { rng.usize(1..32) } else { 0 };
            receiver.feed(&batch[dropped.min(batch.len())..]);
            if dropped > 0 {
                receiver.decoder.blind(batch[batch.len() - 1].at);
            }
        }
        assert_eq!(receiver.run(&[]).received().lost, 0, "stream {kind}");
    }
}

#[test]
fn an_earlier_member_proves_that_the_helper_was_watching() {
    let wire = without(&send("xor:8:1", &all_numbered(200)), [30, 100]);
    let mut receiver = Receiver::new();
    receiver.peer = receiver.decoder.add_peer(START);
    let receiver = receiver.run(&wire);
    // Both are within the slack, and nothing before member 30 is a reorder window clear of START.
    assert_eq!(receiver.rebuilt, [numbered(100)]);
    assert_eq!(receiver.decoder.drops().unwatched, 1);
}

#[test]
fn packets_that_left_the_window_are_not_loss_however_late_the_repairs() {
    let small = DecoderConfig { window_bytes: 1_000_000, ..DecoderConfig::default() };
    // The window holds about 1,170 packets, or 117 ms.
    for (kind, packets) in streams(10_000).iter().enumerate() {
        for (code, backlog) in [("xor:8:1,19,41", 100), ("xor:8:1,401", 0)] {
            let mut wire = send(code, packets);
            for event in wire.iter_mut().filter(|event| event.member.is_none()) {
                event.at += ms(backlog).min((event.at - START) / 2);
            }
            wire.sort_by_key(|event| event.at);
            let lost = Receiver::with(small).run(&wire).received().lost;
            assert_eq!(lost, 0, "stream {kind}, {code}");
        }
    }
}

#[test]
fn a_full_window_still_recovers_at_a_high_rate() {
    let small = DecoderConfig { window_bytes: 1_000_000, ..DecoderConfig::default() };
    let packets = all_numbered(10_000);
    let wire = send_every(GAP / 10, config("xor:8:1,19,41"), &packets);
    let receiver = Receiver::with(small).run(&without(&wire, [5000, 9000]));
    assert_eq!(receiver.rebuilt, [numbered(5000), numbered(9000)]);
}

#[test]
fn slow_packets_stay_in_the_window_but_stale_ones_are_not_revived() {
    let unflushed =
        (code_of("xor:8:1"), EncoderConfig { budget_bps: 0, ..EncoderConfig::default() });
    let wire = send_every(ms(2000), unflushed, &all_numbered(16));
    let receiver = Receiver::new().run(&without(&wire, [2, 15]));
    assert_eq!(receiver.rebuilt, [numbered(15)]);
    assert_eq!(receiver.decoder.drops().stale, 1);
    assert_eq!(receiver.received().unrecovered, 1);
}

#[test]
fn on_a_path_that_keeps_order_the_reorder_window_starts_at_the_next_member() {
    // A generation takes 10 ms, and the last one's repairs come at 30 ms.
    let wire = send("rs:100:2", &all_numbered(300));
    let rebuilt_by = |wire: &[Event], millis| {
        let mut receiver = Receiver::new();
        wire.iter().for_each(|event| receiver.take(event));
        receiver.wait_until(START + ms(millis));
        receiver.rebuilt.len()
    };
    let lossy = without(&wire, [210, 278]);
    assert_eq!([30, 33, 34].map(|at| rebuilt_by(&lossy, at)), [1, 1, 2]);

    // A rebuilt member that a later layer names again was not overtaken.
    let layered = without(&send("xor:40:1,3", &all_numbered(320)), [2, 3, 50, 290]);
    assert_eq!(rebuilt_by(&layered, 36), 4);

    let mut reordered = lossy;
    reordered[20].at += ms(2);
    reordered.sort_by_key(|event| event.at);
    assert_eq!([35, 36].map(|at| rebuilt_by(&reordered, at)), [0, 2]);
}

#[test]
fn the_first_original_that_is_late_still_has_its_whole_window() {
    for member in [200, 250, 299] {
        let mut wire = send("rs:100:2", &all_numbered(400));
        let late = wire.iter_mut().find(|event| event.member == Some(member));
        late.unwrap().at += ms(6) - GAP;
        wire.sort_by_key(|event| (event.at, event.member.is_none()));
        let lost = Receiver::new().run(&wire).received().lost;
        assert_eq!(lost, 0, "member {member}");
    }
}

/// One loss in each generation of 2 ms, up to member 400.
fn losing(count: usize) -> Vec<Event> {
    without(&send("rs:20:2", &all_numbered(count)), (5..400).step_by(20))
}

/// In this range, one original of each generation takes 5 ms longer.
fn detoured(mut wire: Vec<Event>, members: std::ops::Range<usize>) -> Vec<Event> {
    for event in &mut wire {
        if (event.member).is_some_and(|member| members.contains(&member) && member % 20 == 5) {
            event.at += ms(5);
        }
    }
    wire.sort_by_key(|event| (event.at, event.member.is_none()));
    wire
}

#[test]
fn a_path_that_keeps_order_and_loses_packets_is_waited_for_briefly() {
    let rebuilt_at_the_end = |jitter| {
        let mut receiver = Receiver::with(DecoderConfig { jitter, ..DecoderConfig::default() });
        receiver.feed(&losing(400));
        receiver.wait_until(receiver.now);
        receiver.rebuilt.len()
    };
    assert_eq!([1, 6].map(ms).map(rebuilt_at_the_end), [20, 17]);
}

#[test]
fn a_detour_under_loss_causes_duplicates_only_until_it_shows() {
    let duplicates = |wire: &[Event]| Receiver::new().run(wire).rebuilt.len() - 20;
    assert_eq!(duplicates(&detoured(losing(2000), 400..2000)), 2);
    assert_eq!(duplicates(&detoured(losing(12_000), 11_000..12_000)), 0);
}

/// How long after its place on the wire the last lost member is injected, to the millisecond.
fn wait_for_last(mut wire: Vec<Event>, lost: usize) -> u64 {
    wire.sort_by_key(|event| event.at);
    let behind = wire.iter().position(|event| event.member == Some(lost + 1));
    let due = wire[behind.unwrap()].at;
    let injected = |millis: &u64| {
        let (mut receiver, until) = (Receiver::new(), due + ms(*millis));
        (wire.iter().filter(|event| event.at <= until)).for_each(|event| receiver.take(event));
        receiver.wait_until(until);
        receiver.rebuilt.len() == 21
    };
    (0..20).find(injected).unwrap()
}

#[test]
fn repairs_that_overtake_their_members_do_not_lengthen_the_wait() {
    // The first must still wait for the generation's last member.
    for (lost, expected) in [(401, 2), (410, 1), (418, 1)] {
        let mut wire = without(&losing(500), [lost]);
        let repairs = wire.iter_mut().filter(|event| event.member.is_none());
        repairs.for_each(|event| event.at -= 15 * GAP);
        assert_eq!(wait_for_last(wire, lost), expected, "member {lost}");
    }
}

#[test]
fn a_burst_that_the_path_has_stretched_does_not_lengthen_the_wait() {
    let burst = send_every(Duration::ZERO, config("rs:20:2"), &all_numbered(500));
    let mut wire = without(&burst, (5..420).step_by(20));
    (wire.iter_mut().zip(0..)).for_each(|(event, place)| event.at += 2 * place * GAP);
    // The generation's other members and its first row take 3 ms.
    assert_eq!(wait_for_last(wire, 405), 3);
}
