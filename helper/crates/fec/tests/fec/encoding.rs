//! The encoder's schedule, segments and flushes.

use fastrand::Rng;

use crate::support::*;

fn with_lengths(wire: &[Event]) -> impl Iterator<Item = (Segment<'_>, usize)> {
    let repairs = wire.iter().filter(|event| event.member.is_none());
    repairs.map(|event| (segment(&event.bytes), event.bytes.len()))
}

#[test]
fn bins_fire_by_the_phase_formula() {
    for (r, interleave) in [(8, 1), (8, 3), (8, 19), (4, 2), (2, 5), (64, 7)] {
        for delayed in [false, true] {
            let mut encoder = encoder_for((
                code_of(&format!("xor:{r}:{interleave}")),
                EncoderConfig { delayed, ..EncoderConfig::default() },
            ));
            let mut bins = vec![Vec::new(); interleave];
            for n in 0..1500 {
                let bin = n % interleave;
                let phase = (n / interleave + r - (bin + 1) * (r / interleave).max(1) % r) % r;
                let mut expected = Vec::new();
                if delayed && phase == 0 {
                    expected = std::mem::take(&mut bins[bin]);
                }
                bins[bin].insert(0, n as u16);
                if !delayed && phase == r - 1 {
                    expected = std::mem::take(&mut bins[bin]);
                }
                let mut fired = Vec::new();
                encoder.push(&view(&numbered(n)), START, |segment| {
                    fired.extend(parsed(segment).recipe().map(|entry| entry.sequence));
                    assert_eq!(parsed(segment).header().sequence, u32::from(fired[0]));
                });
                assert_eq!(fired, expected);
            }
        }
    }
}

#[test]
fn segments_fit_the_mtu_and_two_suffice_for_members_that_do() {
    let mut rng = Rng::with_seed(1);
    for family in [Family::V4, Family::V6] {
        for (r, wan_mtu) in [(2, 1280), (64, 1280), (8, 1500), (64, 1500), (8, 9000)] {
            for len in (20..=wan_mtu).rev().step_by(13) {
                let config = (
                    code_of(&format!("xor:{r}:1")),
                    EncoderConfig { family, wan_mtu, ..EncoderConfig::default() },
                );
                let mut packets = all_numbered(r);
                packets[0] = random_packet(&mut rng, len);
                let wire = send_every(GAP, config, &packets);
                let mut covered = 0;
                for (segment, len) in with_lengths(&wire) {
                    assert!(family.envelope_len() + len <= wan_mtu);
                    assert_eq!(usize::from(segment.header().offset), covered);
                    covered += segment.xor().len();
                }
                assert_eq!(covered, len.next_multiple_of(32));
                assert!(repairs(&wire).count() <= 2, "{r} {wan_mtu} {len}");
            }
        }
    }
}

#[test]
fn a_lone_packet_is_flushed_once_per_layer_at_its_age() {
    let mut encoder = encoder_for(config("xor:8:1,3,4"));
    assert_eq!(encoder.next_deadline(), None);
    encoder.push(&view(&numbered(0)), START, |_| panic!("no bin is full"));
    for (layer, age) in [(0, 10), (1, 30), (2, 40)] {
        assert_eq!(encoder.next_deadline(), Some(START + ms(age)));
        encoder.flush(START + ms(age - 1), |_| panic!("too early"));
        let mut headers = Vec::new();
        encoder.flush(START + ms(age), |segment| headers.push(*parsed(segment).header()));
        let seen = headers.iter().map(|h| (h.layer, h.age_ms, h.flushed));
        assert_eq!(seen.collect::<Vec<_>>(), [(layer, age as u16, true)]);
    }
    assert_eq!(encoder.next_deadline(), None);

    let mut counts = Vec::new();
    for n in 1..8 {
        encoder.push(&view(&numbered(n)), START + ms(500), |segment| {
            counts.push((parsed(segment).header().layer, parsed(segment).header().count));
        });
    }
    assert!(counts.contains(&(0, 7)), "a flush keeps the schedule");
}

#[test]
fn flushes_keep_to_the_budget_and_serve_the_first_layer_first() {
    let packets = vec![ipv4(&[7; 1000]); 3000];
    let layers_flushed = |budget_bps| {
        let config =
            (code_of("xor:64:1,19"), EncoderConfig { budget_bps, ..EncoderConfig::default() });
        let wire = send_every(ms(20), config, &packets);
        let last = wire[wire.len() - 1].at;
        let mut bytes = [0; 2];
        for (segment, len) in with_lengths(&wire[..wire.partition_point(|event| event.at < last)]) {
            let header = segment.header();
            let frame = (14 + 28 + len) as u64;
            bytes[usize::from(header.layer)] += u64::from(header.flushed) * frame;
        }
        bytes
    };
    assert_eq!(layers_flushed(0), [0, 0]);
    let [first, second] = layers_flushed(200_000);
    let allowance = 60 * 200_000 / 8;
    assert!((allowance * 9 / 10..allowance + 8192 + 1200).contains(&first));
    assert_eq!(second, 0);
    let [first, second] = layers_flushed(2_000_000);
    assert!(first > 3_000_000 && second > 3_000_000);
}

#[test]
fn scheduled_repairs_leave_no_debt() {
    let mut encoder = encoder_for(config("xor:2:1"));
    for _ in 0..1001 {
        encoder.push(&view(&ipv4(&[1; 1400])), START, |_| {});
    }
    assert_eq!(encoder.sent().repairs, 500);
    assert_eq!(encoder.next_deadline(), Some(START + ms(10)));
}

#[test]
fn only_a_new_epoch_empties_the_bins() {
    let mut settings = EncoderConfig::default();
    let mut encoder = Encoder::new(code_of("xor:8:1"), settings);
    encoder.push(&view(&numbered(0)), START, |_| {});
    settings.flush_age = ms(3);
    encoder.reconfigure(settings);
    assert_eq!(encoder.next_deadline(), Some(START + ms(3)));
    settings.epoch += 1;
    encoder.reconfigure(settings);
    assert_eq!(encoder.next_deadline(), None);
    assert_eq!(encoder.sent().packets, 1);
}
