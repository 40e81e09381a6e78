//! Reads a trial as JSON on standard input, runs it in simulated time, and prints what came of it.
//!
//! A trial is of a code, or with the argument `tree` of an overlay tree. With `residuals` or
//! `windows` it gives what the tuner's formulas say, and with `auto` what the tuner chooses. With
//! `repairs` it only encodes.

mod auto;
mod formulas;
mod repairs;
mod tree;

use anyhow::{Result, ensure};
use fastrand::Rng;
use maelstrom_fec::{Code, Decoder, DecoderConfig, Encoder, EncoderConfig, PeerId};
use maelstrom_link::{Dice, Loss};
use maelstrom_wire::{Ask, Cookie, MIN_MTU, Packet, Repair};
use serde::Deserialize;
use serde_json::{Value, json};
use std::collections::VecDeque;
use std::time::Duration;

/// Long after the decoder has started to watch.
const START: Duration = Duration::from_secs(100);
/// An IPv4 header, and the packet's number.
const SHORTEST: usize = 28;
/// The most packets that are sent for recovery to cascade, once the last bins are complete.
const CASCADE: u64 = 50_000;
/// While the decoder lacks something, it may ask this often.
const ASKING: Duration = Duration::from_millis(5);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Trial {
    code: String,
    delayed: bool,
    by_size: bool,
    wan_mtu: usize,
    flush_age_us: u64,
    budget_bps: u64,
    window_bytes: usize,
    round_trip_us: u64,
    loss: Loss,
    /// IP lengths and their shares.
    sizes: Vec<(u16, f64)>,
    packets_a_second: f64,
    packets: u64,
    seed: u64,
}

/// The link, and the far edge.
struct Far {
    dice: Dice,
    decoder: Decoder,
    peer: PeerId,
    /// Each rebuilt packet's number, and when it was injected.
    injected: Vec<(u64, Duration)>,
    next_ask: Option<Duration>,
    back: WayBack,
}

/// It has all of the link's delay, which comes to the same for lateness.
struct WayBack {
    dice: Dice,
    round_trip: Duration,
    /// With the times at which they reach the sender.
    asks: VecDeque<(Duration, Ask)>,
}

impl Far {
    fn repair(&mut self, repair: Repair, now: Duration) {
        if !self.dice.loses_next() {
            (self.decoder.repair(self.peer, &repair, 0, now)).expect("an encoder made it");
            self.next_ask.get_or_insert(now + ASKING);
        }
    }

    fn ask(&mut self, now: Duration) {
        let WayBack { dice, round_trip, asks } = &mut self.back;
        let send = |_, ask| asks.extend((!dice.loses_next()).then_some((now + *round_trip, ask)));
        let lacks = self.decoder.ask(|_| Some(*round_trip), now, send);
        self.next_ask = lacks.then_some(now + ASKING);
    }

    fn wait_until(&mut self, encoder: &mut Encoder, mut now: Duration, until: Duration) {
        let next = |encoder: &Encoder, far: &Self| {
            let asked = far.back.asks.front().map(|&(at, _)| at);
            let deadlines =
                [encoder.next_deadline(), far.decoder.next_deadline(), far.next_ask, asked];
            deadlines.into_iter().flatten().min()
        };
        while let Some(due) = next(encoder, self).filter(|&due| due <= until) {
            now = now.max(due);
            encoder.flush(now, |segment| self.repair(segment, now));
            if let Some(&(_, ask)) = self.back.asks.front().filter(|&&(at, _)| at <= now) {
                self.back.asks.pop_front();
                encoder.answer(&ask, now, |segment| self.repair(segment, now));
            }
            if self.next_ask.is_some_and(|at| at <= now) {
                self.ask(now);
            }
            self.decoder.poll(now, |rebuilt| {
                let number = rebuilt.packet.payload().first_chunk().copied();
                (self.injected).extend(number.map(|bytes| (u64::from_be_bytes(bytes), now)));
                true
            });
        }
    }
}

fn draw(sizes: &[(u16, f64)], rng: &mut Rng) -> u16 {
    let mut left = rng.f64();
    let drawn = sizes.iter().find(|(_, share)| {
        left -= share;
        left < 0.0
    });
    drawn.unwrap_or(&sizes[0]).0.max(SHORTEST as u16)
}

fn run(trial: &Trial) -> Result<Value> {
    let code: Code = trial.code.parse()?;
    ensure!(!matches!(code, Code::Off | Code::Count(_)), "the code {code} repairs nothing");
    ensure!(!trial.sizes.is_empty(), "no packet sizes are given");
    ensure!(trial.wan_mtu >= MIN_MTU, "the MTU is below {MIN_MTU}");
    let gap = Duration::try_from_secs_f64(1.0 / trial.packets_a_second)?;
    let sent_at = |number: u64| START + gap.mul_f64(number as f64);

    let mut encoder = Encoder::new(
        code,
        EncoderConfig {
            delayed: trial.delayed,
            by_size: trial.by_size,
            wan_mtu: trial.wan_mtu,
            flush_age: Duration::from_micros(trial.flush_age_us),
            budget_bps: trial.budget_bps,
            reserved: Cookie::HEADER_LEN,
            ..EncoderConfig::default()
        },
    );
    let mut rng = Rng::with_seed(trial.seed);
    let mut decoder = Decoder::new(DecoderConfig {
        injection_pps: None,
        window_bytes: trial.window_bytes,
        ..DecoderConfig::default()
    });
    let mut far = Far {
        dice: Dice::new(trial.loss, rng.fork()),
        peer: decoder.add_peer(Duration::ZERO),
        decoder,
        injected: Vec::new(),
        next_ask: None,
        back: WayBack {
            // Asks are too far apart for one burst to take two.
            dice: Dice::new(Loss { burst: 1, ..trial.loss }, Rng::with_seed(!trial.seed)),
            round_trip: Duration::from_micros(trial.round_trip_us),
            asks: VecDeque::new(),
        },
    };

    let mut buffer = vec![0; usize::from(u16::MAX)];
    (buffer[0], buffer[8]) = (0x45, 64);
    let (mut lost, mut counted) = (0u64, encoder.sent());
    // The last packets only complete the bins of those that count.
    let reach = u64::from(code.reach());
    let cascade = if matches!(code, Code::Slide(_)) { 4 } else { 24 };
    let end = trial.packets + (cascade * reach).min(CASCADE + reach);
    for number in 0..end {
        let (now, length) = (sent_at(number), draw(&trial.sizes, &mut rng));
        buffer[2..4].copy_from_slice(&length.to_be_bytes());
        buffer[20..SHORTEST].copy_from_slice(&number.to_be_bytes());
        let packet = Packet::parse(&buffer).expect("it is as long as its header says");
        match far.dice.loses_next() {
            true => lost += u64::from(number < trial.packets),
            false => _ = far.decoder.original(far.peer, &packet, now),
        }
        encoder.push(&packet, now, |segment| far.repair(segment, now));
        far.wait_until(&mut encoder, now, sent_at(number + 1));
        if number < trial.packets {
            counted = encoder.sent();
        }
    }
    // At a high rate the whole trial may be shorter than the reorder window, or than the asks take.
    let held = 2 * DecoderConfig::default().reorder + 4 * far.back.round_trip;
    far.wait_until(&mut encoder, sent_at(end), sent_at(end) + held);

    let injected = far.injected.iter().filter(|(n, _)| *n < trial.packets);
    let mut late: Vec<_> = injected.map(|&(n, at)| at - sent_at(n)).collect();
    late.sort();
    let mean = late.iter().sum::<Duration>().checked_div(late.len() as u32);
    Ok(json!({
        "packets": trial.packets,
        "lost": lost,
        "recovered": late.len(),
        "overhead": counted.repair_bytes as f64 / counted.bytes.max(1) as f64,
        "mean_lateness": mean.map(|time| time.as_secs_f64()),
        "p99_lateness": late.get(late.len() * 99 / 100).map(Duration::as_secs_f64),
    }))
}

fn main() -> Result<()> {
    let input = std::io::stdin().lock();
    let result = match std::env::args().nth(1).as_deref() {
        None => run(&serde_json::from_reader(input)?)?,
        Some("tree") => json!({"share": tree::share(&serde_json::from_reader(input)?)?}),
        Some("residuals") => formulas::residuals(&serde_json::from_reader(input)?)?,
        Some("windows") => formulas::windows(&serde_json::from_reader(input)?),
        Some("auto") => auto::settle(&serde_json::from_reader(input)?)?,
        Some("repairs") => repairs::encode(&serde_json::from_reader(input)?)?,
        Some(other) => anyhow::bail!("{other:?} is not a kind of trial"),
    };
    println!("{result}");
    Ok(())
}
