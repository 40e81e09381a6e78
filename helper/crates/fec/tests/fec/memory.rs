//! Memory is bounded, and the packet path does not allocate.

use allocation_counter::measure;
use fastrand::Rng;

use crate::support::*;

#[test]
fn steady_traffic_with_loss_allocates_nothing() {
    let mut rng = Rng::with_seed(1);
    let packets: Vec<_> = (0..30_000).map(|_| random_packet(&mut rng, 1500)).collect();
    let mut encoder = encoder_for(config("xor:8:1,19,41"));
    let Receiver { mut decoder, peer, mut now, .. } = Receiver::new();
    let mut rebuilt = 0;
    let mut pass = |packets: &[Vec<u8>]| {
        for packet in packets {
            now += GAP;
            if rng.u8(..20) > 0 {
                decoder.original(peer, &view(packet), now);
            }
            encoder.push(&view(packet), now, |each| decoder.repair(peer, &each, 0, now).unwrap());
            decoder.poll(now, |_| {
                rebuilt += 1;
                true
            });
        }
    };
    pass(&packets[..15_000]);
    assert_eq!(measure(|| pass(&packets[15_000..])).count_total, 0);
    assert!(rebuilt > 1000);
}

#[test]
fn junk_stays_within_the_budget_and_recovery_goes_on() {
    const BUDGET: usize = 2_000_000;
    let wire = without(&send("xor:8:1,19,41", &all_numbered(1000)), [500]);
    let mut rng = Rng::with_seed(2);
    let anchor = numbered(1 << 40);
    let pair = send("xor:2:1", &[anchor.clone(), numbered(1 << 41)]);
    let used = measure(|| {
        let mut receiver =
            Receiver::with(DecoderConfig { window_bytes: BUDGET, ..DecoderConfig::default() });
        let mut take = |member, bytes, at| receiver.take(&Event { at, member, bytes });
        for round in 0..60_000 {
            let at = GAP * round / 10;
            // A true member validates a repair whose header and other member are random.
            let mut junk = pair[2].bytes.clone();
            (junk[5], junk[8], junk[9]) = (rng.u8(..30), rng.u8(..2), rng.u8(..2));
            (junk[14], junk[15]) = (rng.u8(..64), rng.u8(1..));
            rng.fill(&mut junk[52..60]);
            take(Some(0), anchor.clone(), at);
            take(None, junk.clone(), at);
            junk.resize(20 + 32 * rng.usize(1..40) + 24, 0);
            rng.fill(&mut junk[20..]);
            junk[18] = rng.u8(..2);
            take(None, junk, at);
            let len = if round % 100 == 0 { 65_535 } else { 100 };
            take(Some(0), random_packet(&mut rng, len), at);
        }
        assert!(receiver.decoder.drops().unused_repair > 0);
        assert_eq!(receiver.run(&wire).rebuilt, [numbered(500)]);
    });
    // Two buffers, eight contexts, and this test's own packets.
    let fixed = 2 * 65_536 + 8 * 13_000 + 3 * 65_536;
    assert!(used.bytes_max as usize <= BUDGET + fixed, "{used:?}");
}

#[test]
fn a_sliding_window_and_tallies_allocate_nothing_while_nothing_is_lost() {
    let mut rng = Rng::with_seed(3);
    let packets: Vec<_> = (0..20_000).map(|_| random_packet(&mut rng, 1500)).collect();
    for code in ["slide:20ms:2%:4", "count"] {
        let mut encoder = encoder_for(config(code));
        let Receiver { mut decoder, peer, mut now, .. } = Receiver::new();
        let mut pass = |packets: &[Vec<u8>]| {
            for packet in packets.iter().map(|bytes| view(bytes)) {
                now += GAP;
                decoder.original(peer, &packet, now);
                encoder.push(&packet, now, |each| decoder.repair(peer, &each, 0, now).unwrap());
                decoder.poll(now, |_| true);
            }
        };
        pass(&packets[..17_000]);
        assert_eq!(measure(|| pass(&packets[17_000..])).count_total, 0, "{code}");
        assert!(decoder.received(peer).members > 19_900, "{code}");
    }
}

#[test]
fn forged_sliding_windows_stay_within_the_budget_and_recovery_goes_on() {
    const BUDGET: usize = 2_000_000;
    let wire = without(&send("slide:100ms:2%:4", &all_numbered(1000)), [500]);
    let mut rng = Rng::with_seed(4);
    let used = measure(|| {
        let mut receiver =
            Receiver::with(DecoderConfig { window_bytes: BUDGET, ..DecoderConfig::default() });
        let mut sequences = [0u32; 3];
        for round in 0..1500 {
            // Well-formed names of members that never come, and random rows over them.
            let (epoch, names) = (rng.usize(..3), rng.u8(1..=32));
            let (width, length) = match round / 500 {
                0 => (255, 255 * 64),
                1 => (255, rng.u16(1..2000)),
                _ => (rng.u8(1..), rng.u16(1..) >> rng.u8(..8) | 1),
            };
            sequences[epoch] += u32::from(names) + u32::from(round % 50 == 49) * rng.u32(..3000);
            let mut bytes = vec![0; 20 + 64 * usize::from(width) + 8 + 6 * usize::from(names)];
            rng.fill(&mut bytes);
            bytes[..8].copy_from_slice(&[1, 9, 0, 1, 1, epoch as u8, 0, 0]);
            bytes[8..12].copy_from_slice(&sequences[epoch].to_be_bytes());
            bytes[14..20].copy_from_slice(&[0, rng.u8(1..100), 0, 0, 0, width]);
            let [high, low] = length.to_be_bytes();
            let run = [0xe0 | (names - 1), high, low, 64, 0, rng.u8(..width), width, 1];
            bytes[20 + 64 * usize::from(width)..][..8].copy_from_slice(&run);
            receiver.take(&Event { at: ms(1000) + GAP * round, member: None, bytes });
        }
        assert_eq!(receiver.received().repair_segments, 1500);
        assert_eq!(receiver.run(&wire).rebuilt, [numbered(500)]);
    });
    // The equations, and what the last datagram adds to them; the buffers; three streams' names.
    let beyond = 2 * 2_000_000 + 3 * 65_536 + 3 * 250_000;
    assert!(used.bytes_max as usize <= BUDGET + beyond, "{used:?}");
}
