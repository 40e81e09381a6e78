//! The sliding window, without asks.

use std::time::Duration;

use fastrand::Rng;

use crate::support::*;

const CODE: &str = "slide:100ms:5%:12";

fn of_lengths(seed: u64, lengths: impl IntoIterator<Item = usize>) -> Vec<Vec<u8>> {
    let rng = &mut Rng::with_seed(seed);
    lengths.into_iter().map(|len| random_packet(rng, len)).collect()
}

fn imix(seed: u64, count: usize) -> Vec<Vec<u8>> {
    let mut rng = Rng::with_seed(seed);
    of_lengths(seed, (0..count).map(|_| [48, 52, 64, 576, 576, 1500][rng.usize(..6)]))
}

fn datagrams(wire: &[Event]) -> impl Iterator<Item = &[u8]> {
    wire.iter().filter(|event| event.member.is_none()).map(|event| &event.bytes[..])
}

fn columns(datagram: &[u8]) -> usize {
    datagram[19].into()
}

/// Exactly the packets that the wire lacks come out.
#[track_caller]
fn assert_whole(packets: &[Vec<u8>], wire: &[Event]) -> Receiver {
    let receiver = Receiver::new().run(wire);
    let arrived = wire.iter().filter_map(|event| Some(&packets[event.member?]));
    let is_whole = counts(arrived.chain(&receiver.rebuilt)) == counts(packets);
    assert!(is_whole, "{:?} {:?}", receiver.received(), receiver.decoder.drops());
    receiver
}

#[test]
fn its_spelling() {
    assert_eq!(code_of(" Slide : 100ms : 1.5% : 8").to_string(), "slide:100ms:1.5%:8");
    assert_eq!(code_of("slide:1000ms:100.0%:255").to_string(), "slide:1000ms:100%:255");
    for (text, cause) in [
        ("slide:9ms:1%:8", "10ms to 1000ms"),
        ("slide:100:1%:8", "as in 100ms"),
        ("slide:100ms:100.1%:8", "at most 100%"),
        ("slide:100ms:1.55%:8", "as in 3%"),
        ("slide:100ms:%:8", "as in 3%"),
        ("slide:100ms:1%:0", "1 to 255"),
        ("slide:100ms:1%", "slide:WINDOW:SHARE:EXTRA"),
    ] {
        let error = text.parse::<Code>().unwrap_err().to_string();
        assert!(error.contains(cause), "{text}: {error}");
    }
}

#[test]
fn every_length_is_rebuilt_alone_and_among_others() {
    for len in (20..200).chain((200..1600).step_by(31)).chain([1408, 1409, 9000, 9216, 65_535]) {
        let packets = of_lengths(len as u64, [len, 1500, 41, len, 576]);
        let setup = (code_of("slide:100ms:100%:8"), EncoderConfig::default());
        assert_whole(&packets[..1], &without(&send_every(GAP, setup, &packets[..1]), [0]));
        assert_whole(&packets, &without(&send_every(GAP, setup, &packets), [0, 2]));
    }
}

#[test]
fn every_datagram_fits_the_mtu_beside_a_cookie_and_a_seal() {
    let mut packets = imix(1, 400);
    packets.extend(of_lengths(2, [9000, 1500, 65_535, 1280]).into_iter().chain(imix(3, 400)));
    for wan_mtu in [1280, 1281, 1470, 1500, 9000, 65_535] {
        for family in [Family::V4, Family::V6] {
            let reserved = Cookie::HEADER_LEN + Key::OVERHEAD;
            let config = EncoderConfig { wan_mtu, family, reserved, ..EncoderConfig::default() };
            // So dense that the copies of the names fill datagrams of their own.
            let wire = send_every(GAP / 100, (code_of("slide:100ms:10%:8"), config), &packets);
            let longest = datagrams(&wire).map(<[u8]>::len).max().unwrap();
            let room = wan_mtu - family.envelope_len() - reserved;
            assert!((room.min(16_000) - 64..=room).contains(&longest), "{longest} in {room}");
            assert_whole(&packets, &without(&wire, [3, 400, 401, 700]));
        }
    }
}

#[test]
fn rows_are_as_wide_as_the_members_around_and_losses_at_each_change_are_rebuilt() {
    let lengths = [60, 1500, 60, 300, 60].into_iter().flat_map(|len| [len; 300]);
    let packets = of_lengths(4, lengths);
    let wire = send_every(ms(1), config(CODE), &packets);
    let mut widths: Vec<_> =
        (datagrams(&wire).filter(|it| it[6] == 0).map(columns)).filter(|&each| each > 0).collect();
    widths.dedup();
    assert_eq!(widths, [1, 22, 1, 5, 1]);
    let changes = (300..1500).step_by(100).flat_map(|at| at - 1..=at + 1);
    assert_whole(&packets, &without(&wire, changes));
}

#[test]
fn one_row_rebuilds_a_packet_that_fills_the_mtu() {
    let packets = of_lengths(4, [1500; 300]);
    let mut wire = without(&send_every(ms(1), config(CODE), &packets), [100]);
    let row = |event: &Event| {
        (event.member.is_none() && columns(&event.bytes) > 0).then(|| be16(&event.bytes, 12))
    };
    let first = wire.iter().filter(|event| event.at > START + ms(100)).find_map(row);
    wire.retain(|event| row(event) <= first);
    assert_eq!(assert_whole(&packets, &wire).rebuilt.len(), 1);
}

#[test]
fn the_mtu_and_the_parameters_may_change_within_an_epoch() {
    let packets = of_lengths(5, [1500; 900]);
    let (mut encoder, mut wire) = (encoder_for(config(CODE)), Vec::new());
    for (member, packet) in packets.iter().enumerate() {
        let (at, wan_mtu) = (START + ms(member as u64), [1500, 1280, 9000][member / 300]);
        encoder.reconfigure(EncoderConfig { wan_mtu, ..*encoder.config() });
        assert!(encoder.retune(code_of([CODE, "slide:50ms:10%:6"][member / 70 % 2])));
        wire.push(Event { at, member: Some(member), bytes: packet.clone() });
        encoder.push(&view(packet), at, |repair| {
            assert!(28 + repair.payload_len() <= wan_mtu);
            wire.push(Event { at, member: None, bytes: payload(repair) });
        });
    }
    assert!(!encoder.retune(code_of("count")));
    assert_whole(&packets, &without(&wire, [100, 280, 300, 301, 599, 600, 800]));
}

#[test]
fn random_loss_and_bursts_of_originals_names_and_rows_are_made_good() {
    for (seed, burst) in (0..12).zip([1, 4, 10].into_iter().cycle()) {
        let (packets, mut rng) = (imix(seed, 3000), Rng::with_seed(seed));
        let mut wire = send("slide:100ms:9%:16", &packets);
        let mut left = 0;
        wire.retain(|event| {
            left = if left == 0 && rng.usize(..50 * burst) == 0 { burst } else { left.max(1) - 1 };
            left == 0 || event.at > START + GAP * 2950
        });
        assert!(assert_whole(&packets, &wire).rebuilt.len() > 15);
    }
}

#[test]
fn one_copy_of_a_name_is_enough() {
    let packets = imix(6, 1000);
    let mut wire = without(&send("slide:100ms:3%:12", &packets), (5..900).step_by(97));
    let mut announcements = 0..;
    wire.retain(|event| {
        let lines = columns(&event.bytes) * usize::from(1 + event.bytes[7] % 16);
        let names = event.member.is_none() && event.bytes.len() > 20 + 64 * lines;
        !names || announcements.next().unwrap() % 3 == 2
    });
    assert_eq!(assert_whole(&packets, &wire).received().members, 1000);
}

#[test]
fn members_that_are_never_named_spoil_only_the_rows_over_them() {
    let packets = imix(7, 1000);
    let mut wire = without(&send_every(ms(1), config(CODE), &packets), [100, 600]);
    wire.retain(|event| {
        event.member.is_some() || !(ms(300)..ms(350)).contains(&(event.at - START))
    });
    assert!(assert_whole(&packets, &wire).received().members < 1000);
}

#[test]
fn rows_wait_for_names_and_originals_that_they_have_overtaken() {
    for seed in 0..10 {
        let (packets, mut rng) = (imix(seed, 1000), Rng::with_seed(seed));
        let mut wire = without(&send(CODE, &packets), (0..1000).step_by(41));
        for event in &mut wire {
            let most = if event.member.is_some() { 5000 } else { 15_000 };
            event.at += Duration::from_micros(rng.u64(..most));
        }
        wire.sort_by_key(|event| event.at);
        assert_whole(&packets, &wire);
    }
}

#[test]
fn twins_are_rebuilt_as_often_as_they_are_lost() {
    let packets: Vec<_> = (0..600).map(|number| numbered(number % 3)).collect();
    let receiver = assert_whole(&packets, &without(&send(CODE, &packets), [0, 3, 300, 301, 599]));
    assert_eq!(receiver.received().lost, 5);
}

#[test]
fn duplicates_and_replays_bring_nothing_back_twice() {
    let packets = all_numbered(12_000);
    let once = without(&send(CODE, &packets), (0..12_000).step_by(101));
    let mut wire = once.clone();
    for delay in [0, 30, 500, 1100, 5000].map(ms) {
        let repairs = once.iter().filter(|event| event.member.is_none());
        wire.extend(repairs.map(|event| Event { at: event.at + delay, ..event.clone() }));
    }
    wire.sort_by_key(|event| event.at);
    assert_eq!(assert_whole(&packets, &wire).received().members, 12_000);
}

#[test]
fn sequence_and_row_numbers_wrap() {
    let packets = all_numbered(70_000);
    let mut wire = send_every(ms(1), config("slide:10ms:100%:1"), &packets);
    assert!(datagrams(&wire).filter(|each| columns(each) > 0).count() > 70_000);
    // Only the low half of a sequence number goes into names and coefficients.
    for event in wire.iter_mut().filter(|event| event.member.is_none()) {
        let sequence = repair_in(&event.bytes).sequence().wrapping_sub(1 << 16);
        event.bytes[8..12].copy_from_slice(&sequence.to_be_bytes());
    }
    wire.retain(|event| event.member.is_none_or(|member| member % 5 != 1));
    assert_whole(&packets, &wire);
}

#[test]
fn a_damaged_row_delivers_nothing_and_later_rows_do_without_it() {
    let packets = of_lengths(8, [1000; 500]);
    let mut wire = without(&send(CODE, &packets), [100]);
    let is_row = |event: &&mut Event| event.member.is_none() && columns(&event.bytes) > 0;
    let row = wire.iter_mut().filter(is_row).find(|row| repair_in(&row.bytes).sequence() >= 100);
    row.unwrap().bytes[500] ^= 1;
    assert_eq!(assert_whole(&packets, &wire).decoder.drops().damaged_repair, 1);
}

#[test]
fn rows_over_members_that_have_left_the_receivers_memory_are_not_used() {
    let packets = of_lengths(11, [1500; 3000]);
    let small = DecoderConfig { window_bytes: 0, ..DecoderConfig::default() };
    // It holds about 400 of them.
    for (code, rebuilt) in [("slide:10ms:5%:4", 3), ("slide:100ms:5%:4", 0)] {
        let wire = without(&send(code, &packets), [1500, 2000, 2500]);
        let receiver = Receiver::with(small).run(&wire);
        assert_eq!((receiver.rebuilt.len(), receiver.decoder.drops().damaged_repair), (rebuilt, 0));
    }
}

#[test]
fn malformed_datagrams_are_refused() {
    let wire = send(CODE, &all_numbered(1));
    let names = datagrams(&wire).find(|each| columns(each) == 0).unwrap();
    let Receiver { mut decoder, peer, .. } = Receiver::new();
    let mut take = |bytes: &[u8]| decoder.repair(peer, &repair_in(bytes), 0, START);
    for len in (18..names.len()).filter(|&len| len != 20) {
        assert_eq!(take(&names[..len]), Err(MessageError::Malformed), "cut to {len}");
    }
    // A span without a row, too many fresh names, a row that is not there, a first run that leaves
    // a field out, a run beyond the end, no length, a column beyond the width, and no width.
    for (at, byte) in [(15, 1), (18, 2), (19, 1), (20, 0xc0), (20, 0xe1), (22, 0), (25, 1), (26, 0)]
    {
        let mut changed = names.to_vec();
        changed[at] = byte;
        assert_eq!(take(&changed), Err(MessageError::Malformed), "{byte} at {at}");
    }
    assert_eq!(take(names), Ok(()));
}

#[test]
fn every_member_is_announced_however_little_memory_the_sender_has() {
    let packets = of_lengths(9, [9000; 200]);
    let config = EncoderConfig { memory: EncoderConfig::MIN_MEMORY, ..EncoderConfig::default() };
    let wire = send_every(GAP / 10, (code_of(CODE), config), &packets);
    let named = datagrams(&wire).map(|each| outline(&repair_in(each)).unwrap().named);
    assert_eq!(named.sum::<u32>(), 200);
}

#[test]
fn the_sender_falls_silent_within_a_window_of_the_last_member() {
    for code in [CODE, "slide:10ms:0%:1", "slide:1000ms:100%:255"] {
        let (mut encoder, mut last) = (encoder_for(config(code)), START);
        let Code::Slide(slide) = encoder.code() else { unreachable!() };
        imix(10, 50).iter().for_each(|packet| encoder.push(&view(packet), START, |_| {}));
        while let Some(due) = encoder.next_deadline() {
            assert!(last < due && due <= START + slide.window().max(ms(50)), "{code}");
            encoder.flush(due, |_| {});
            last = due;
        }
    }
}
