//! Reed-Solomon and RLNC.

use fastrand::Rng;

use crate::support::*;

fn mixed(rng: &mut Rng, count: usize) -> Vec<Vec<u8>> {
    let mut one = || {
        let len = [rng.usize(28..200), 1500][rng.usize(..2)];
        random_packet(rng, len)
    };
    (0..count).map(|_| one()).collect()
}

fn part(event: &Event) -> Option<Generation> {
    (event.member.is_none()).then(|| segment(&event.bytes).header().generation.unwrap())
}

#[test]
fn codes_are_spelled_and_refused_with_the_cause() {
    for text in ["rs:200:6", "rs:30:6:4", "rlnc:255:64", "rlnc:60:6:2"] {
        assert_eq!(text.parse::<Code>().unwrap().to_string(), text);
    }
    for (text, cause) in [
        ("rs:250:7", "at most 256"),
        ("rlnc:256:1", "N must be 2 to 255"),
        ("rs:8:9", "M must be 1 to 8"),
        ("rs:200:6:164", "1 to 163"),
        ("rs:8", "is not a code"),
    ] {
        let error = text.parse::<Code>().unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn any_n_packets_of_reed_solomon_give_the_rest() {
    for seed in 0..60 {
        let rng = &mut Rng::with_seed(seed);
        let (n, m) = [(8, 3), (30, 6), (200, 20), (192, 64)][seed as usize % 4];
        let packets = mixed(rng, n);
        let mut doomed: Vec<_> = (0..n + m).collect();
        rng.shuffle(&mut doomed);
        doomed.truncate(m);
        let mut wire = send(&format!("rs:{n}:{m}"), &packets);
        wire.retain(|event| match (event.member, part(event)) {
            (Some(member), _) => !doomed.contains(&member),
            (_, Some(part)) => part.is_recipe || !doomed.contains(&(n + usize::from(part.number))),
            _ => true,
        });
        let lost = doomed.iter().filter_map(|&at| packets.get(at));
        let receiver = Receiver::new().run(&wire);
        assert_eq!(counts(&receiver.rebuilt), counts(lost), "seed {seed}");
        assert_eq!(receiver.decoder.drops(), Drops::default(), "seed {seed}");
    }
}

#[test]
fn one_loss_too_many_is_counted_and_yields_nothing() {
    let wire = without(&send("rs:30:3", &all_numbered(30)), [1, 2, 9, 20]);
    let receiver = Receiver::new().run(&wire);
    assert!(receiver.rebuilt.is_empty());
    assert_eq!(receiver.received().unrecovered, 4);
}

#[test]
fn random_coefficients_rarely_fall_short() {
    let packets = all_numbered(20 * 2000);
    let lost = (0..packets.len()).filter(|member| matches!(member % 20, 3 | 4 | 11));
    let mut wire = send("rlnc:20:3", &packets);
    let lost: std::collections::HashSet<_> = lost.map(Some).collect();
    wire.retain(|event| !lost.contains(&event.member));
    let failed = Receiver::new().run(&wire).received().unrecovered / 3;
    // About one generation in 255.
    assert!((1..20).contains(&failed), "{failed}");
}

#[test]
fn an_interleave_spreads_a_burst() {
    let packets = all_numbered(1000);
    let recovered = |code| Receiver::new().run(&without(&send(code, &packets), 402..414));
    assert_eq!(recovered("rs:20:3").rebuilt.len(), 0);
    assert_eq!(recovered("rs:20:3:4").rebuilt.len(), 12);
}

#[test]
fn a_generation_that_is_lost_whole_is_rebuilt() {
    let packets = all_numbered(3);
    let receiver = Receiver::new().run(&without(&send("rs:3:3", &packets), 0..3));
    assert_eq!(receiver.rebuilt, packets);
    let receiver = Receiver::new().run(&without(&send("rlnc:200:6", &packets[..1]), [0]));
    assert_eq!(receiver.rebuilt, packets[..1]);
}

#[test]
fn a_long_recipe_is_sent_twice_and_either_copy_of_each_part_will_do() {
    let packets = mixed(&mut Rng::with_seed(1), 200);
    let mut wire = without(&send("rs:200:12", &packets), [7, 150]);
    let is_recipe = |event: &&Event| part(event).is_some_and(|part| part.is_recipe);
    let bytes: usize = wire.iter().filter(is_recipe).map(|e| e.bytes.len()).sum();
    assert!(bytes < 2 * 200 * Entry::LEN, "{bytes}");
    let before = wire.len();
    wire.retain(|event| match part(event) {
        Some(part) if part.is_recipe => {
            (segment(&event.bytes).header().offset == 0) == (part.number == 1)
        }
        _ => true,
    });
    assert_eq!(before - wire.len(), 2);
    assert_eq!(Receiver::new().run(&wire).rebuilt.len(), 2);
}

#[test]
fn a_pause_ends_a_generation_and_steady_traffic_does_not() {
    let flushed = |gap| {
        let wire = send_every(gap, config("rs:60:6"), &all_numbered(120));
        repairs(&wire).filter(|each| each.header().flushed).count()
    };
    assert_eq!(flushed(ms(1)), 0);
    // Each packet then has its recipe, and one row.
    assert_eq!(flushed(ms(20)), 240);
}

#[test]
fn patience_ends_a_generation_without_credit_once_it_is_a_quarter_full() {
    let longest = |gap| {
        let config = (
            code_of("rs:60:6"),
            EncoderConfig { patience: Some(ms(20)), budget_bps: 1, ..EncoderConfig::default() },
        );
        let wire = send_every(gap, config, &all_numbered(600));
        repairs(&wire).map(|each| each.header().count).max()
    };
    assert_eq!(longest(ms(1)), Some(20));
    assert_eq!(longest(ms(4)), Some(15));

    // They leave no debt, so a last packet is still flushed after its pause.
    let config =
        (code_of("rs:60:30"), EncoderConfig { patience: Some(ms(20)), ..EncoderConfig::default() });
    let mut encoder = encoder_for(config);
    for (at, bytes) in (0..).zip(&all_numbered(2001)) {
        encoder.flush(ms(at), |_| ());
        encoder.push(&Packet::parse(bytes).unwrap(), ms(at), |_| ());
    }
    assert_eq!(encoder.next_deadline(), Some(ms(2010)));
}

#[test]
fn long_packets_do_not_take_the_credit_that_short_ones_need() {
    let mut encoder = encoder_for((
        code_of("rs:20:20"),
        EncoderConfig { by_size: true, budget_bps: 1, ..EncoderConfig::default() },
    ));
    for len in [1400, 1401, 1402, 1403, 8] {
        encoder.push(&view(&ipv4(&vec![0; len])), START, |_| ());
    }
    let mut counts = Vec::new();
    encoder.flush(START + ms(10), |segment| counts.push(parsed(segment).header().count));
    counts.dedup();
    assert_eq!(counts, [1, 4]);
}

#[test]
fn just_the_segments_that_are_wanted_make_good_what_the_edge_dropped() {
    let packets = mixed(&mut Rng::with_seed(2), 1200);
    for code in ["rs:30:6", "rs:60:6:3", "xor:8:1,19,41"] {
        let (mut encoder, mut wire, mut all) = (encoder_for(config(code)), Vec::new(), 0);
        let dropped = |member: usize| matches!(member % 200, 50..=53);
        for (member, bytes) in packets.iter().enumerate() {
            let at = START + GAP * member as u32;
            let event = |member, bytes| Event { at, member, bytes };
            wire.extend((!dropped(member)).then(|| event(Some(member), bytes.clone())));
            let emit = |segment: Repair| {
                all += 1;
                if segment.need == Need::Wanted {
                    wire.push(event(None, payload(segment)));
                }
            };
            encoder.add(&view(bytes), dropped(member), at, emit);
        }
        assert!(repairs(&wire).count() < all / 3, "{code}");
        assert_eq!(Receiver::new().run(&wire).rebuilt.len(), 24, "{code}");
    }
}

#[test]
fn a_margin_keeps_so_many_rows_and_a_hopeless_generation_none() {
    let needs = |dropped: usize, margin| {
        let (mut encoder, mut needs) = (
            encoder_for((code_of("rs:10:4"), EncoderConfig { margin, ..EncoderConfig::default() })),
            Vec::new(),
        );
        for (member, bytes) in all_numbered(10).iter().enumerate() {
            let emit = |each: Repair| {
                needs.extend((!parsed(each).header().is_recipe()).then_some(each.need));
            };
            encoder.add(&view(bytes), member < dropped, START, emit);
        }
        needs
    };
    use Need::*;
    assert_eq!(needs(0, 0), [Surplus; 4]);
    assert_eq!(needs(1, 2), [Wanted, Wanted, Wanted, Surplus]);
    assert_eq!(needs(5, 2), [Futile; 4]);
}
