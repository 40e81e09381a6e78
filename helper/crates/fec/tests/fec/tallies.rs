//! The code `count`.

use fastrand::Rng;

use crate::support::*;

fn full_size(count: usize) -> Vec<Vec<u8>> {
    let rng = &mut Rng::with_seed(1);
    (0..count).map(|_| random_packet(rng, 1500)).collect()
}

/// With the tallies that follow once the traffic has stopped.
fn tallied(packets: &[Vec<u8>]) -> Vec<Event> {
    let (mut encoder, mut wire) = (encoder_for(config("count")), Vec::new());
    let tally = |at, repair: Repair| Event { at, member: None, bytes: payload(repair) };
    for (member, packet) in packets.iter().enumerate() {
        let at = START + GAP * member as u32;
        wire.push(Event { at, member: Some(member), bytes: packet.clone() });
        encoder.push(&view(packet), at, |repair| wire.push(tally(at, repair)));
    }
    while let Some(due) = encoder.next_deadline() {
        encoder.flush(due, |repair| wire.push(tally(due, repair)));
    }
    wire
}

fn members_and_lost(wire: &[Event]) -> (u64, u64) {
    let receiver = Receiver::new().run(wire);
    assert!(receiver.rebuilt.is_empty());
    (receiver.received().members, receiver.received().lost)
}

/// Lets this member overtake the one before it.
fn swap(wire: &mut [Event], member: usize) {
    let [one, other] = [member - 1, member]
        .map(|member| wire.iter().position(|event| event.member == Some(member)).unwrap());
    let first = wire[one].bytes.clone();
    wire[one].bytes = std::mem::replace(&mut wire[other].bytes, first);
}

#[test]
fn losses_are_counted_exactly_though_tallies_are_lost_too() {
    let packets = full_size(3000);
    let whole = tallied(&packets);
    // The first member is only the mark to count from.
    assert_eq!(members_and_lost(&whole), (2999, 0));
    let tallies = whole.iter().filter(|event| event.member.is_none());
    let frames: usize = tallies.map(|event| 42 + Cookie::HEADER_LEN + event.bytes.len()).sum();
    assert!(frames < 3000 * 1514 / 500);
    for one_in in [3, 20, 500] {
        let (mut wire, mut rng) = (whole.clone(), Rng::with_seed(one_in));
        let safe = |event: &Event| !(START + GAP..START + GAP * 2999).contains(&event.at);
        wire.retain(|event| safe(event) || rng.u64(..one_in) > 0);
        let came = wire.iter().filter(|event| event.member.is_some()).count() as u64;
        assert_eq!(members_and_lost(&wire), (2999, 3000 - came));
    }
}

#[test]
fn tallies_may_be_late_duplicated_or_replayed() {
    let mut wire = without(&tallied(&full_size(1000)), [10, 500, 501]);
    let tallies: Vec<_> = wire.extract_if(.., |event| event.member.is_none()).collect();
    for delay in [20, 20, 45, 2000].map(ms) {
        wire.extend(tallies.iter().map(|each| Event { at: each.at + delay, ..each.clone() }));
    }
    wire.sort_by_key(|event| event.at);
    assert_eq!(members_and_lost(&wire), (999, 3));
}

#[test]
fn packets_that_swap_places_are_no_loss() {
    let whole = tallied(&full_size(1000));
    // Those that a tally names, and the last, which two do.
    for member in [32, 33, 64, 999] {
        let mut wire = whole.clone();
        swap(&mut wire, member);
        assert_eq!(members_and_lost(&wire), (999, 0), "{member}");
        let twice = |event: &Event| vec![event.clone(); 1 + usize::from(event.member.is_none())];
        let doubled: Vec<_> = wire.iter().flat_map(twice).collect();
        assert_eq!(members_and_lost(&doubled), (999, 0), "{member}");
    }
}

#[test]
fn a_lost_member_is_not_taken_for_its_older_twin() {
    let mut packets = full_size(1000);
    (packets[320], packets[352]) = (packets[5].clone(), packets[6].clone());
    packets[999] = packets[995].clone();
    assert_eq!(members_and_lost(&without(&tallied(&packets), [320, 352, 999])), (999, 3));
}

#[test]
fn a_path_that_adds_packets_is_uncountable_for_a_while() {
    let whole = tallied(&full_size(1000));
    let Receiver { decoder, peer, now, .. } = Receiver::new().run(&without(&whole, 100..200));
    assert!(!decoder.is_uncountable(peer, now));
    let twice = |event: &Event| {
        vec![event.clone(); 1 + usize::from(event.member.is_some_and(|at| at % 100 == 7))]
    };
    let wire: Vec<_> = whole.iter().flat_map(twice).collect();
    let Receiver { decoder, peer, now, .. } = Receiver::new().run(&wire);
    assert_eq!(decoder.received(peer).lost, 0);
    assert!(decoder.is_uncountable(peer, now) && !decoder.is_uncountable(peer, now + ms(600_000)));
}

#[test]
fn excluded_packets_hide_no_loss() {
    let mut receiver = Receiver::new();
    for (number, event) in without(&tallied(&full_size(1000)), [100, 700]).iter().enumerate() {
        receiver.take(event);
        receiver.decoder.excluded(receiver.peer);
        receiver.take(&Event { at: event.at, member: Some(0), bytes: numbered(number) });
    }
    assert_eq!(receiver.received().lost, 2);
    assert!(!receiver.decoder.is_uncountable(receiver.peer, receiver.now));
}

#[test]
fn what_the_helper_missed_is_no_loss() {
    let wire = without(&tallied(&full_size(1000)), (300..400).chain([100, 700]));
    let (before, after) = wire.split_at(wire.iter().position(|e| e.member == Some(400)).unwrap());
    let mut receiver = Receiver::new();
    receiver.feed(before);
    receiver.decoder.blind(after[0].at);
    assert_eq!(receiver.run(after).received().lost, 2);
}

#[test]
fn a_new_epoch_counts_afresh() {
    let packets = full_size(1000);
    let mut wire = without(&tallied(&packets[..500]), [100]);
    for mut event in without(&tallied(&packets[500..]), [100]) {
        event.at += ms(2000);
        if event.member.is_none() {
            event.bytes[5] = 1;
        }
        wire.push(event);
    }
    assert_eq!(members_and_lost(&wire), (998, 2));
}

#[test]
fn a_damaged_tally_invents_no_loss_and_does_not_end_the_counting() {
    let whole = without(&tallied(&full_size(500)), [400]);
    let tally = whole.iter().position(|event| event.member == Some(64)).unwrap() + 1;
    for at in 0..32 {
        let mut wire = whole.clone();
        wire[tally].bytes[at] ^= 0x40;
        assert_eq!(members_and_lost(&wire).1, 1, "byte {at}");
        wire[tally].bytes.truncate(at);
        assert_eq!(members_and_lost(&wire), (499, 1), "cut to {at}");
    }
}
