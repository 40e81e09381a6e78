//! What XORs take of a Tofino's loopback ports, and each channel's part of those.
//!
//! A switch counts only packets and bytes, so a cost here is the most for any mix of sizes with
//! that mean. The planner's `capacity.py` is exact for a known mix, and its tests compare the two.

use maelstrom_fec::Interleaving;

/// The walk's header, and a port's check sequence, preamble and gap.
const A_PASS: f64 = 60.0 + 24.0;
const ROW: f64 = 256.0;
const ROWS: f64 = 6.0;
const ENTRY: f64 = 12.0;
/// Frames: the shortest, and the first that take two rows and all six.
const SHORTEST: f64 = 60.0;
const TWO_ROWS: f64 = 271.0;
const ALL_ROWS: f64 = 1295.0;
/// Link-layer padding stays on a short packet. Eating it, and closing a delayed bin, take passes.
const TRAILER: f64 = 26.0;
const PASSES_TO_FIRE: f64 = 5.0;
/// A pipe takes one packet a clock cycle. This is Tofino 1's; Tofino 2 is faster.
const PIPE_PASSES: f64 = 1.22e9;
/// A new code may take this much of the room, so that one near the limit does not come and go.
pub const HEADROOM: f64 = 0.95;
/// Rates are averaged over about so many seconds.
const SMOOTHING: f64 = 0.25;

/// All of a chip's loopback ports.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Loopbacks {
    pub bps: f64,
    /// The chip takes every second step of a walk without a trip round them.
    pub resubmits: bool,
}

/// What a switch is offered for one peer in a second, over all shards. Bytes are those of frames.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Rate {
    pub packets: f64,
    pub bytes: f64,
}

/// Turns a switch's counts into a rate.
#[derive(Default)]
pub struct Meter {
    rate: Rate,
    /// Since the last reading, if the switch has reported.
    counted: Option<Rate>,
    read_at: f64,
}

impl Meter {
    pub fn add(&mut self, packets: u64, bytes: u64) {
        let counted = self.counted.get_or_insert_default();
        counted.packets += packets as f64;
        counted.bytes += bytes as f64;
    }

    pub fn read(&mut self, now: f64) -> Rate {
        if let Some(counted) = self.counted.take() {
            let span = SMOOTHING + now - std::mem::replace(&mut self.read_at, now);
            self.rate.packets = (SMOOTHING * self.rate.packets + counted.packets) / span;
            self.rate.bytes = (SMOOTHING * self.rate.bytes + counted.bytes) / span;
        }
        self.rate
    }
}

/// The passes and bytes of reading out a recipe of `r` entries, and then so many half rows. Two
/// segments take fewer bytes than this one.
fn read_out(r: f64, halves: f64) -> (f64, f64) {
    let recipe = ENTRY * r * ((r - 1.0) / 2.0 + halves);
    let passes = r + halves + PASSES_TO_FIRE;
    let xor = ROW / 2.0 * halves * (halves - 1.0) / 2.0;
    (passes, passes * A_PASS + PASSES_TO_FIRE * TRAILER + recipe + xor)
}

/// The share that a code takes of them.
pub fn load(code: &Interleaving, rate: Rate, Loopbacks { bps, resubmits }: Loopbacks) -> f64 {
    let (r, mean) = (f64::from(code.r()), rate.bytes / rate.packets.max(f64::MIN_POSITIVE));
    let beyond = (mean - SHORTEST).max(0.0);
    let between = |short: f64, long: f64, share: f64| short + (long - short) * share.min(1.0);
    // The dearest mix has only the shortest packets and those that just need all rows.
    let long = beyond / (ALL_ROWS - SHORTEST);
    let step = if resubmits { 2.0 } else { 1.0 };
    let all_rows = (ROWS / step + 1.0) * (A_PASS + ROW * ROWS / 2.0);
    let walk_bytes = between(ROW + 2.0 / step * (A_PASS + TRAILER), all_rows, long);
    let walk_passes = (2.0 + beyond / (TWO_ROWS - SHORTEST)).min(ROWS + 1.0);
    // One long member makes a long repair.
    let (least, most) = (read_out(r, 1.0), read_out(r, 2.0 * ROWS));
    let passes = walk_passes + between(least.0, most.0, r * long) / r;
    let bytes = walk_bytes + between(least.1, most.1, r * long) / r;
    code.interleaves().len() as f64 * rate.packets * (8.0 * bytes / bps).max(passes / PIPE_PASSES)
}

/// The XOR that takes the least of them.
pub(crate) fn one_layer() -> Interleaving {
    Interleaving::new(64, &[1]).expect("it is within the limits")
}

/// One channel's part of the loopback ports.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Part {
    rate: Rate,
    ports: Loopbacks,
    most: f64,
}

impl Part {
    /// `channels` are all that the switch encodes, this one too, each with its code if that is
    /// fixed. What those leave goes to the others, by what one layer takes of each.
    pub fn of(
        rate: Rate,
        channels: impl IntoIterator<Item = (Rate, Option<Interleaving>)>,
        ports: Loopbacks,
    ) -> Self {
        let layer = one_layer();
        let (mut left, mut tuned) = (1.0, f64::MIN_POSITIVE);
        for (rate, fixed) in channels {
            match fixed {
                Some(code) => left -= load(&code, rate, ports),
                None => tuned += load(&layer, rate, ports),
            }
        }
        Self { rate, ports, most: left.max(0.0) * (load(&layer, rate, ports) / tuned) }
    }

    pub fn carries(&self, code: &Interleaving) -> bool {
        load(code, self.rate, self.ports) <= self.most
    }

    /// If that would be `anew`, it must leave some room.
    pub(crate) fn carries_one_layer(self, anew: bool) -> bool {
        if anew { self.for_a_change(None) } else { self }.carries(&one_layer())
    }

    /// What a new code may take: less than all, unless the present one takes that already.
    pub(crate) fn for_a_change(self, present: Option<Interleaving>) -> Self {
        let taken = present.map_or(0.0, |code| load(&code, self.rate, self.ports));
        Self { most: taken.max(HEADROOM * self.most), ..self }
    }
}
