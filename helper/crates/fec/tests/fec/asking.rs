//! A receiver asks for what a sliding window's usual rows do not give.

use std::collections::VecDeque;
use std::ops::Range;
use std::time::Duration;

use fastrand::Rng;

use crate::support::*;

/// Far too weak for an outage.
const CODE: &str = "slide:100ms:0.5%:2";
const ROUND_TRIP: Duration = Duration::from_millis(100);
const STEP: Duration = Duration::from_micros(250);

fn full_size(count: usize) -> Vec<Vec<u8>> {
    let rng = &mut Rng::with_seed(1);
    (0..count).map(|_| random_packet(rng, 1500)).collect()
}

struct Outcome {
    rebuilt: Vec<Vec<u8>>,
    asks: usize,
    /// The rows that answered them.
    rows: u64,
}

/// A packet goes in each step, and all that is sent in the steps of the `outage` is lost. Each ask
/// arrives as often as `copies` says for its number.
fn play(packets: &[Vec<u8>], outage: Range<usize>, copies: fn(usize) -> usize) -> Outcome {
    let (mut encoder, mut receiver) = (encoder_for(config(CODE)), Receiver::new());
    let (mut forth, mut back) = (VecDeque::new(), VecDeque::new());
    let (mut asks, mut rows, mut lacks) = (0, 0, false);
    for step in 0..packets.len() + 4000 {
        let now = START + STEP * step as u32;
        let (at, mut sent) = (now + ROUND_TRIP / 2, Vec::new());
        let packet = packets.get(step);
        sent.extend(packet.map(|bytes| Event { at, member: Some(step), bytes: bytes.clone() }));
        let mut emit =
            |repair: Repair| sent.push(Event { at, member: None, bytes: payload(repair) });
        match packet {
            Some(packet) => encoder.push(&view(packet), now, &mut emit),
            None => encoder.flush(now, &mut emit),
        }
        let before = encoder.sent().repairs;
        while back.front().is_some_and(|&(at, _)| at <= now) {
            encoder.answer(&back.pop_front().unwrap().1, now, &mut emit);
        }
        rows += encoder.sent().repairs - before;
        forth.extend(sent.into_iter().filter(|_| !outage.contains(&step)));

        while forth.front().is_some_and(|event| event.at <= now) {
            receiver.take(&forth.pop_front().unwrap());
        }
        receiver.wait_until(now);
        let ask = |_, ask| {
            back.extend(std::iter::repeat_n((at, ask), copies(asks)));
            asks += 1;
        };
        lacks = receiver.decoder.ask(|_| Some(ROUND_TRIP), now, ask);
    }
    assert!(!lacks, "it never gives up");
    Outcome { rebuilt: receiver.rebuilt, asks, rows }
}

#[test]
fn nothing_is_asked_for_while_nothing_is_lost() {
    assert_eq!(play(&full_size(1000), 0..0, |_| 1).asks, 0);
}

#[test]
fn an_outage_of_100_packets_is_repaired_for_little_more_than_it_took() {
    let packets = full_size(2000);
    // As they are sent, each five times, and with the first two lost.
    for copies in [|_| 1, |_| 5, |ask| usize::from(ask >= 2)] {
        let Outcome { rebuilt, asks, rows } = play(&packets, 700..800, copies);
        assert!(counts(&rebuilt) == counts(&packets[700..800]), "{} are rebuilt", rebuilt.len());
        assert!((2..=4).contains(&asks) && (100..135).contains(&rows), "{asks} asks, {rows} rows");
    }
}

#[test]
fn so_is_one_at_the_start_of_an_epoch_or_just_before_a_pause() {
    let packets = full_size(500);
    for outage in [0..100, 450..500] {
        let rebuilt = play(&packets, outage.clone(), |_| 1).rebuilt;
        assert!(counts(&rebuilt) == counts(&packets[outage]), "{} are rebuilt", rebuilt.len());
    }
}

#[test]
fn a_long_outage_is_left_to_the_senders_and_unanswered_asks_end() {
    let packets = full_size(2000);
    assert_eq!(play(&packets, 500..1000, |_| 1).rows, 0);
    assert_eq!(play(&packets, 700..800, |_| 0).asks, 4);
}

#[test]
fn a_late_original_frees_a_lost_one_though_no_more_rows_come() {
    let packets = all_numbered(3);
    let wire = send_every(GAP, config("slide:100ms:0%:2"), &packets);
    let first_row = wire.iter().rposition(|event| event.member.is_some()).unwrap() + 1;
    let mut receiver = Receiver::new();
    receiver.feed(&without(&wire[..=first_row], [1, 2]));
    receiver.take(&Event { at: START + ms(2), member: Some(2), bytes: numbered(2) });
    assert!(!receiver.decoder.ask(|_| Some(ROUND_TRIP), START + ms(3), |_, _| {}));
    assert_eq!(receiver.run(&[]).rebuilt, [numbered(1)]);
}

/// It has sent 5000 members, and keeps the last 4096.
fn sender() -> (Encoder, Ask) {
    let mut encoder = encoder_for(config(CODE));
    all_numbered(5000).iter().for_each(|packet| encoder.push(&view(packet), START, |_| {}));
    encoder.flush_all(START, |_| {});
    let row = encoder.sent().repairs as u16 - 1;
    let (first, first_unnamed) = (1000, 1000);
    (
        encoder,
        Ask { channel: 1, epoch: 0, row, rows: 5, first, count: 9, first_unnamed, unnamed: 9 },
    )
}

fn answers(encoder: &mut Encoder, ask: Ask, now: Duration) -> usize {
    let mut datagrams = 0;
    encoder.answer(&ask, now, |repair| {
        assert_eq!(outline(&repair).unwrap().named, 0);
        assert!(28 + repair.payload_len() <= 1500);
        datagrams += 1;
    });
    datagrams
}

#[test]
fn nothing_is_sent_for_members_that_are_not_kept() {
    let (mut encoder, ask) = sender();
    for first in [0, 900, 4995, 5000, 1 << 31, u32::MAX] {
        assert_eq!(answers(&mut encoder, Ask { first, first_unnamed: first, ..ask }, START), 0);
    }
    assert_eq!(answers(&mut encoder, Ask { epoch: 1, ..ask }, START), 0);
    assert_eq!(answers(&mut encoder, Ask { channel: 2, ..ask }, START), 0);
    assert_eq!(answers(&mut encoder_for(config("xor:8:1")), ask, START), 0);
    assert_eq!(answers(&mut encoder, ask, START + ms(2000)), 0);
    assert_eq!(answers(&mut sender().0, ask, START + ms(1999)), 7);
}

#[test]
fn forged_asks_get_no_more_than_the_traffic_has_earned() {
    let ((mut encoder, ask), mut rng) = (sender(), Rng::with_seed(2));
    let mut datagrams = 0;
    for _ in 0..300 {
        let forged = Ask {
            row: encoder.sent().repairs as u16 - 1,
            rows: rng.u16(..),
            first: rng.u32(..6000),
            count: rng.u16(..) >> rng.u8(..16),
            first_unnamed: rng.u32(..6000),
            unnamed: rng.u16(..) >> rng.u8(..16),
            ..ask
        };
        datagrams += answers(&mut encoder, forged, START);
    }
    assert!((200..800).contains(&datagrams), "{datagrams}");
    all_numbered(100).iter().for_each(|packet| encoder.push(&view(packet), START, |_| {}));
    let ask = Ask { row: encoder.sent().repairs as u16 - 1, first: 4000, unnamed: 0, ..ask };
    assert_eq!(answers(&mut encoder, ask, START), 7);
}
