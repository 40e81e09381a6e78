//! Recovery against an ideal cascading decoder: packet for packet, and by its known rates.
//!
//! `MAELSTROM_SCALE=5 cargo test --release -p maelstrom-fec rates -- --nocapture` prints the
//! table in `docs/performance.md`.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;

use crate::support::*;

/// Code, delayed XORs, loss, burst length, members to send; ideal share recovered and lateness.
const IDEAL: [(&str, bool, f64, u32, usize, f64, f64); 10] = [
    ("xor:8:1,19,41", false, 0.01, 1, 100_000, 1.0, 5.1),
    ("xor:8:1,19,41", false, 0.1, 1, 100_000, 0.9988, 28.0),
    ("xor:8:1,19,41", false, 0.001, 25, 500_000, 0.976, 75.0),
    ("xor:8:1,19,41", true, 0.001, 25, 500_000, 1.0, 77.0),
    ("xor:8:1,19,41", false, 0.001, 40, 500_000, 0.965, 112.0),
    ("xor:8:1,11,19", false, 0.001, 40, 500_000, 0.75, 97.0),
    ("xor:8:1,11,19", false, 0.05, 10, 100_000, 0.96, 48.0),
    ("xor:8:1,10,20", false, 0.05, 10, 100_000, 0.888, 44.0),
    ("xor:40:1,41", false, 0.001, 1, 500_000, 1.0, 35.0),
    ("xor:40:1,41", false, 0.01, 1, 300_000, 0.9988, 210.0),
];
const RUNS: usize = 10;

/// Loses originals and repairs alike. Returns members lost and recovered, and their total lateness.
fn run(config: Setup, loss: f64, burst: u32, members: usize, seed: u64) -> [f64; 3] {
    let mut rng = Rng::with_seed(seed);
    let burst_starts = loss / (f64::from(burst) * (1.0 - loss) + loss);
    let mut left = 0;
    let mut passes = || {
        if left == 0 && rng.f64() < burst_starts {
            left = burst;
        }
        let passes = left == 0;
        left = left.saturating_sub(1);
        passes
    };
    let mut encoder = encoder_for(config);
    let Receiver { mut decoder, peer, .. } = Receiver::new();
    let mut ideal = Ideal::default();
    let mut rebuilt_after = BTreeMap::new();
    // The last members only complete the bins of those that count.
    for number in 0..members + 5000 {
        let (packet, now) = (numbered(number), START + GAP * number as u32);
        if passes() {
            decoder.original(peer, &view(&packet), now);
        } else {
            ideal.missing.insert(number);
        }
        encoder.push(&view(&packet), now, |segment| {
            if passes() {
                decoder.repair(peer, &segment, 0, now).unwrap();
                ideal.repair(&parsed(segment), number);
            }
        });
        decoder.poll(now, |rebuilt| {
            let sent = usize::from_be_bytes(rebuilt.packet.payload().try_into().unwrap());
            let newest = (rebuilt.rebuilt_at - START).as_nanos() / GAP.as_nanos();
            rebuilt_after.insert(sent, newest as usize - sent).is_none()
        });
    }
    rebuilt_after.split_off(&members);
    ideal.rebuilt_after.split_off(&members);
    assert!(rebuilt_after == ideal.rebuilt_after, "{config:?} seed {seed}");
    let recovered = rebuilt_after.len() as f64;
    let unrecovered = ideal.missing.range(..members).count() as f64;
    let late = rebuilt_after.values().sum::<usize>() as f64;
    [recovered + unrecovered, recovered, late]
}

/// Cascading recovery on sequence numbers alone, with no limit on time or memory.
#[derive(Default)]
struct Ideal {
    missing: BTreeSet<usize>,
    /// For each missing member, the missing members of every repair that names it.
    bins: BTreeMap<usize, Vec<Vec<usize>>>,
    rebuilt_after: BTreeMap<usize, usize>,
}

impl Ideal {
    fn repair(&mut self, segment: &Segment, newest: usize) {
        let behind = |entry: Entry| usize::from((newest as u16).wrapping_sub(entry.sequence));
        let members = segment.recipe().map(|entry| newest - behind(entry));
        let bin: Vec<_> = members.filter(|n| self.missing.contains(n)).collect();
        for &member in &bin {
            self.bins.entry(member).or_default().push(bin.clone());
        }
        let mut usable = vec![bin];
        while let Some(mut bin) = usable.pop() {
            bin.retain(|member| self.missing.contains(member));
            if let [member] = bin[..] {
                self.missing.remove(&member);
                self.rebuilt_after.insert(member, newest - member);
                usable.extend(self.bins.remove(&member).unwrap_or_default());
            }
        }
    }
}

/// The ratio of two sums over independent runs, and its standard error.
fn estimate(runs: &[(f64, f64)]) -> (f64, f64) {
    let count = runs.len() as f64;
    let total: f64 = runs.iter().map(|run| run.1).sum();
    let ratio = runs.iter().map(|run| run.0).sum::<f64>() / total;
    let squares: f64 = runs.iter().map(|run| (run.0 - ratio * run.1).powi(2)).sum();
    (ratio, (squares * count / (count - 1.0)).sqrt() / total)
}

#[test]
fn recovery_is_as_good_as_the_code_allows() {
    let scale: usize = std::env::var("MAELSTROM_SCALE").map_or(1, |text| text.parse().unwrap());
    let mut misses = Vec::new();
    for (code, delayed, loss, burst, members, ideal_share, ideal_late) in IDEAL {
        let config = (code_of(code), EncoderConfig { delayed, ..EncoderConfig::default() });
        let each = scale * members / RUNS;
        let runs: [_; RUNS] =
            std::array::from_fn(|seed| run(config, loss, burst, each, seed as u64));
        let (share, share_error) = estimate(&runs.map(|[lost, recovered, _]| (recovered, lost)));
        let (late, late_error) = estimate(&runs.map(|[_, recovered, late]| (late, recovered)));
        let row = format!(
            "{code} delayed={delayed} loss={loss} burst={burst}: \
             {:.2}% ± {:.2} recovered, {late:.1} ± {late_error:.1} late",
            100.0 * share,
            100.0 * share_error,
        );
        println!("{row}");
        // The known rates are rounded samples too, with a larger error where more is lost.
        // `run` has already ruled out recovering more than is possible.
        let share_margin = 3.0 * share_error + 0.001 + 0.05 * (1.0 - ideal_share);
        let late_margin = 3.0 * late_error + 0.1 * ideal_late;
        if share < ideal_share - share_margin || (late - ideal_late).abs() > late_margin {
            misses.push(row);
        }
    }
    assert!(misses.is_empty(), "{misses:#?}");
}
