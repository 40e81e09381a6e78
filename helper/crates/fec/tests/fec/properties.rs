//! Random codes, traffic and paths.

use std::time::Duration;

use fastrand::Rng;

use crate::support::*;

/// `MAELSTROM_SEEDS` asks for a longer run.
fn seeds() -> std::ops::Range<u64> {
    0..std::env::var("MAELSTROM_SEEDS").map_or(400, |count| count.parse().unwrap())
}

fn traffic(rng: &mut Rng) -> (Vec<Vec<u8>>, Vec<Event>) {
    let interleaves: Vec<_> = (0..rng.u8(1..=4)).map(|_| rng.u32(1..50)).collect();
    let r = if rng.bool() { rng.u32(2..10) } else { rng.u32(2..=64) };
    let (matrix, n) = ([Matrix::Cauchy, Matrix::Random][rng.usize(..2)], r * rng.u32(1..4));
    let block = Block::new(matrix, n, rng.u32(1..=r.min(12)), rng.u32(1..4));
    let slide = Slide::new(rng.u32(10..300), rng.u32(..300), rng.u32(1..20));
    let code = match rng.u8(..4) {
        0 => Code::Block(block.unwrap()),
        1 => Code::Slide(slide.unwrap()),
        _ => Code::Xor(Interleaving::new(r, &interleaves).unwrap()),
    };
    let config = EncoderConfig {
        delayed: rng.bool(),
        wan_mtu: rng.usize(1280..1600),
        ..EncoderConfig::default()
    };
    let longest = [60, 1500, 4000][rng.usize(..3)];
    let twins = [0.0, 0.05, 0.9][rng.usize(..3)];
    let mut packets: Vec<Vec<u8>> = Vec::new();
    for count in 0..rng.usize(1..600) {
        let len = rng.usize(28..=longest);
        packets.push(match count > 0 && rng.f64() < twins {
            true => packets[rng.usize(..count)].clone(),
            false => random_packet(rng, len),
        });
    }
    let gap = Duration::from_micros([10, 100, 3000][rng.usize(..3)]);
    let wire = send_every(gap, (code, config), &packets);
    (packets, wire)
}

fn duplicate(rng: &mut Rng, wire: &mut Vec<Event>, originals_too: bool) {
    let chosen = |event: &&Event| (originals_too || event.member.is_none()) && rng.u8(..10) == 0;
    let copies: Vec<_> = wire.iter().filter(chosen).cloned().collect();
    wire.extend(copies);
}

fn reorder(rng: &mut Rng, wire: &mut [Event], most_micros: u64) {
    for event in wire.iter_mut() {
        event.at += Duration::from_micros(rng.u64(..=most_micros));
    }
    wire.sort_by_key(|event| event.at);
}

/// Flips bits, overwrites a run of bytes or cuts the end off, in one repair out of five.
fn damage(rng: &mut Rng, wire: &mut [Event]) {
    for event in wire.iter_mut().filter(|event| event.member.is_none()) {
        let len = event.bytes.len();
        let at = [rng.usize(..24), rng.usize(..len), len - rng.usize(1..24)][rng.usize(..3)];
        match rng.u8(..15) {
            0 => event.bytes[at] ^= rng.u8(1..),
            1 => rng.fill(&mut event.bytes[at..len.min(at + 4)]),
            2 => event.bytes.truncate(at),
            _ => {}
        }
    }
}

fn lose(rng: &mut Rng, wire: &mut Vec<Event>) {
    let (rate, burst) = (rng.f64() * 0.1, rng.usize(1..8));
    let mut left = 0;
    wire.retain(|_| {
        if left == 0 && rng.f64() < rate {
            left = burst;
        }
        let kept = left == 0;
        left = left.saturating_sub(1);
        kept
    });
}

fn assert_among<'a>(out: impl IntoIterator<Item = &'a Vec<u8>>, sent: &[Vec<u8>], seed: u64) {
    let sent = counts(sent);
    for (packet, copies) in counts(out) {
        let allowed = sent.get(packet).copied().unwrap_or(0);
        assert!(copies <= allowed, "seed {seed}: {copies} of {allowed}");
    }
}

#[test]
fn a_loss_free_path_yields_nothing() {
    for seed in seeds() {
        let rng = &mut Rng::with_seed(seed);
        let (packets, mut wire) = traffic(rng);
        duplicate(rng, &mut wire, true);
        reorder(rng, &mut wire, 5900);
        let received = Receiver::new().run(&wire).received();
        assert_eq!(received.lost, 0, "seed {seed}");
        assert_eq!(received.members, packets.len() as u64, "seed {seed}");
        damage(rng, &mut wire);
        assert!(Receiver::new().run(&wire).rebuilt.is_empty(), "seed {seed}");
    }
}

#[test]
fn only_what_was_lost_comes_out() {
    let mut rebuilt = 0;
    for seed in seeds() {
        let rng = &mut Rng::with_seed(seed);
        let (packets, mut wire) = traffic(rng);
        lose(rng, &mut wire);
        duplicate(rng, &mut wire, false);
        damage(rng, &mut wire);
        reorder(rng, &mut wire, 5900);
        // With less jitter allowed, a lossy path that seemed to keep order gets a few duplicates.
        let config = DecoderConfig { window_bytes: 8_000_000, ..DecoderConfig::default() };
        let receiver =
            Receiver::with(DecoderConfig { jitter: config.reorder, ..config }).run(&wire);
        let arrived = wire.iter().filter_map(|event| Some(&packets[event.member?]));
        assert_among(arrived.chain(&receiver.rebuilt), &packets, seed);
        rebuilt += receiver.rebuilt.len();
    }
    assert!(rebuilt > 1000, "only {rebuilt} packets put it to the test");
}

#[test]
fn whatever_the_path_does_only_what_was_sent_comes_out() {
    for seed in seeds() {
        let rng = &mut Rng::with_seed(seed);
        let (packets, mut wire) = traffic(rng);
        lose(rng, &mut wire);
        duplicate(rng, &mut wire, true);
        damage(rng, &mut wire);
        for event in wire.iter_mut().filter(|event| event.member.is_some()) {
            if rng.u8(..30) == 0 {
                *event.bytes.last_mut().unwrap() ^= rng.u8(1..);
            }
        }
        reorder(rng, &mut wire, 500_000);
        assert_among(&Receiver::new().run(&wire).rebuilt, &packets, seed);
    }
}
