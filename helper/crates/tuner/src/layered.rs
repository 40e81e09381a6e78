//! Chooses among the layered XORs, which a switch can compute.

use std::ops::RangeInclusive;

use maelstrom_fec::Interleaving;

use crate::loopbacks::Part;
use crate::needs::{Needs, Traffic};

const RS: [u32; 15] = [56, 48, 44, 40, 36, 32, 28, 24, 20, 16, 12, 10, 8, 6, 4];
const MAX_LAYERS: usize = 4;
const ENTRY: f64 = 12.0;
/// A mean burst of this many packets is no longer chance.
pub const BURSTY: f64 = 2.0;
/// A sender bears so many unrepaired losses a second, within these shares of its packets.
const LEAKS_A_SECOND: f64 = 0.05;
const RESIDUAL: (f64, f64) = (5e-6, 5e-5);
/// A bin spans at most so many seconds and packets, and at least those.
const REACH_SECONDS: f64 = 0.2;
/// TCP waits about this long for a late packet, so most must be rebuilt by then.
const FIRST_LAYER_SECONDS: f64 = 0.03;
/// For a sender that stalls, of its round trip. A slow one's bins may span so many packets all the
/// same, or that many if its pause pays for their flush: fewer would share too many members.
const STALLED_REACH: f64 = 0.7;
const LEAST_STALLED_REACH: (f64, f64) = (72.0, 160.0);
/// Packets of this share of the longest, on average, have few short ones among them.
const BULK: f64 = 0.75;
/// Fewer, as more losses need a later layer. TCP would retransmit before that has come.
const LOSSES_IN_REACH: f64 = 3.5;
const REACH: (f64, f64) = (24.0, 900.0);
/// A packet that is rebuilt later than this holds up a call. A retransmission takes that long.
const DEADLINE: f64 = 0.025;
const RETRANSMISSION: f64 = 0.15;
/// A switch keeps its code while its controller is down, so the floor buys none that costs more.
const DEAREST: f64 = 0.5;

/// What a switch has room for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Room {
    pub interleave: u16,
    /// Each bin takes two for every 16 members, rounded up to a power of two.
    pub cells: Option<u32>,
    pub loopbacks: Option<Part>,
}

impl Room {
    pub fn fits(&self, code: &Interleaving) -> bool {
        let (interleaves, r) = (code.interleaves(), u32::from(code.r()));
        let bins: u32 = interleaves.iter().copied().map(u32::from).sum();
        interleaves.iter().all(|&each| each <= self.interleave)
            && self.cells.is_none_or(|most| bins * 2 * r.div_ceil(16).next_power_of_two() <= most)
            && self.loopbacks.is_none_or(|part| part.carries(code))
    }

    /// As if the loopback ports carried anything.
    pub(crate) fn uncrowded(self) -> Self {
        Self { loopbacks: None, ..self }
    }
}

fn segments(traffic: &Traffic) -> i32 {
    if traffic.longest > 1200.0 { 2 } else { 1 }
}

/// As a share of the data's bytes, without flushes.
pub fn overhead(code: &Interleaving, traffic: &Traffic) -> f64 {
    let repair = traffic.longest + 78.0 * f64::from(segments(traffic));
    let layer = ENTRY + repair / f64::from(code.r());
    code.interleaves().len() as f64 * layer / traffic.mean().max(1.0)
}

fn gcd(a: u32, b: u32) -> u32 {
    if b == 0 { a } else { gcd(b, a % b) }
}

/// The share of all packets that these layers leave lost, roughly.
pub fn residual(r: u8, interleaves: &[u16], loss: f64, burst: f64, segments: i32) -> f64 {
    // A layer whose bin a burst hits twice is of no use against it.
    let useful = interleaves.iter().filter(|&&each| burst < BURSTY || f64::from(each) >= burst);
    let layers: Vec<u32> = useful.map(|&each| each.into()).collect();
    let (count, members) = (layers.len() as i32, f64::from(r));
    // A layer fails a member if the repair is lost, or another member is that no other layer saves.
    let fails = (0..12).fold(1.0f64, |fails, _| {
        1.0 - (1.0 - loss).powi(segments)
            * (1.0 - loss * fails.powi(count - 1)).powi(i32::from(r) - 1)
    });
    let mut stuck = if count == 0 { 1.0 } else { fails.powi(count) };
    if count > 1 {
        // That takes the layers for independent. But two members may share all their bins, and a
        // few lost ones may block each other in a ring. The ring's weight is fitted to simulations.
        let apart = layers.iter().fold(1, |lcm: u32, &n| lcm.saturating_mul(n / gcd(lcm, n)));
        let shortest = u32::from(r) * layers.iter().min().expect("there are several");
        let together = |distance: u32| {
            layers.iter().map(|&n| 1.0 - f64::from(distance) / (members * f64::from(n))).product()
        };
        let pairs: f64 = (apart..shortest).step_by(apart as usize).map::<f64, _>(together).sum();
        let ring =
            (loss * (members - 1.0)).powi(2 * count - 2) / if count == 2 { 1.0 } else { 3.0 };
        stuck += loss * (2.0 * pairs + ring);
    }
    loss * stuck.min(1.0)
}

fn left_by(code: &Interleaving, layers: usize, needs: &Needs) -> f64 {
    let (interleaves, segments) = (&code.interleaves()[..layers], segments(&needs.traffic));
    residual(code.r(), interleaves, needs.loss, needs.burst, segments)
}

pub(crate) fn left(code: &Interleaving, needs: &Needs) -> f64 {
    left_by(code, code.interleaves().len(), needs)
}

pub(crate) fn target(needs: &Needs) -> f64 {
    (LEAKS_A_SECOND / needs.traffic.packets_a_second).clamp(RESIDUAL.0, RESIDUAL.1)
}

/// The mean time by which a packet misses the deadline.
pub(crate) fn lateness(code: &Interleaving, needs: &Needs) -> f64 {
    let (mut lost, mut late) = (needs.loss, 0.0);
    for (layer, &interleave) in code.interleaves().iter().enumerate() {
        let span = f64::from(code.r()) * f64::from(interleave) / needs.traffic.packets_a_second;
        let left = left_by(code, layer + 1, needs).min(lost);
        late +=
            (lost - left) * ((span - DEADLINE).max(0.0).powi(2) / (2.0 * span)).min(RETRANSMISSION);
        lost = left;
    }
    late + lost * RETRANSMISSION
}

/// Interleaves that share no factor, from `start` up.
fn coprime(r: u32, first: &[u32], start: u32, layers: usize) -> Option<Interleaving> {
    let mut chosen = first.to_vec();
    for next in start.. {
        if chosen.len() >= layers {
            break;
        }
        if chosen.iter().all(|&other| gcd(next, other) == 1) {
            chosen.push(next);
        }
    }
    Interleaving::new(r, &chosen).ok()
}

/// No two members share two bins once an interleave exceeds r, so more is only later. None share
/// three from about its root, which is offered beyond the reach to a sender that stalls.
fn candidates(
    &Needs { burst, stalls, .. }: &Needs,
    reach: f64,
    layers: RangeInclusive<usize>,
) -> impl Iterator<Item = Interleaving> + use<> {
    let shapes = RS.into_iter().flat_map(move |r| layers.clone().map(move |layers| (r, layers)));
    shapes.flat_map(move |(r, layers)| {
        let widest = ((reach / f64::from(r)) as u32).clamp(2, r + 1);
        let starts = [widest, widest.div_ceil(2).max(2), 2].into_iter();
        starts.chain(stalls.map(|_| r.isqrt())).flat_map(move |start| match burst {
            ..BURSTY => coprime(r, &[1], start, layers),
            _ => coprime(r, &[], burst.ceil() as u32, layers),
        })
    })
}

/// The cheapest that leaves little enough lost, or else the best within the cap. Where the floor
/// pays for more, the one that is soonest, unless all the traffic bears waiting.
pub fn choose(needs: &Needs, room: Room) -> Option<Interleaving> {
    let traffic = &needs.traffic;
    let pps = traffic.packets_a_second;
    // A sender that has stalled sends no more than its window, so bins must fill from part of that.
    let seconds = needs.stalls.map_or(REACH_SECONDS, |round_trip| round_trip * STALLED_REACH);
    let reach = (pps * seconds)
        .clamp(REACH.0, REACH.1)
        .min(LOSSES_IN_REACH.max(200.0 * needs.loss) / needs.loss);
    let least_reach = if needs.is_scarce { LEAST_STALLED_REACH.0 } else { LEAST_STALLED_REACH.1 };
    let is_in_reach = |code: &Interleaving| {
        if f64::from(code.r()) > (pps * FIRST_LAYER_SECONDS).max(REACH.0) {
            return false;
        }
        let longest = code.interleaves().iter().copied().max().unwrap_or(1);
        needs.stalls.is_none()
            || needs.burst >= BURSTY
            || f64::from(code.r()) * f64::from(longest) <= reach.max(least_reach)
    };
    let fitting = |layers, room: Room| -> Vec<_> {
        let codes = candidates(needs, reach, layers);
        codes.filter(|code| room.fits(code) && is_in_reach(code)).collect()
    };
    let mut codes = fitting(2..=MAX_LAYERS, room);
    // Each layer walks the loopback ports by itself, and one is better than none.
    if codes.is_empty() && !fitting(2..=MAX_LAYERS, room.uncrowded()).is_empty() {
        codes = fitting(1..=1, room);
    }
    if codes.is_empty() && needs.burst >= BURSTY {
        return choose(&Needs { burst: needs.burst / 2.0, ..*needs }, room);
    }
    let least = |most: f64, rank: &dyn Fn(&Interleaving) -> f64| {
        let ranked = codes.iter().map(|code| (overhead(code, traffic), code));
        let ranked =
            ranked.filter(|(cost, _)| *cost <= most).map(|(cost, code)| ((rank(code), cost), code));
        ranked.min_by(|a, b| a.0.partial_cmp(&b.0).expect("none is NaN")).map(|(_, code)| *code)
    };
    // Where the budget flushes each packet's bins, they are due at their interleaves' ages.
    if 2.0 * pps * traffic.longest <= needs.floor {
        let bulk = Traffic { packets_a_second: 1.0, bytes_a_second: 1514.0, longest: 1514.0 };
        let layers = (1..=3)
            .rev()
            .flat_map(|layers| RS.map(|r| coprime(r, &[1], 2, layers)).into_iter().rev());
        return layers.flatten().find(|code| room.fits(code) && overhead(code, &bulk) <= needs.cap);
    }
    let most = (needs.allowance() / traffic.bytes_a_second).min(DEAREST.max(needs.cap));
    let cheapest = least(most, &|code| left(code, needs).max(target(needs)))?;
    let spare = (0.95 * needs.floor / traffic.bytes_a_second).min(most);
    // A sender that is held never learns of a late packet, but halts its climb at each lost one.
    let bears_waiting = needs.stalls.is_some() && traffic.mean() >= BULK * traffic.longest;
    match spare > overhead(&cheapest, traffic) && !bears_waiting {
        true => least(spare, &|code| lateness(code, needs)),
        false => Some(cheapest),
    }
}

#[test]
fn the_second_layer_of_a_sender_that_is_not_held_comes_before_its_retransmission() {
    let traffic = Traffic { packets_a_second: 7500.0, bytes_a_second: 11.355e6, longest: 1514.0 };
    let (burst, cap, floor) = (1.0, 0.25, 4000.0);
    let needs = Needs { loss: 0.01, burst, traffic, cap, floor, is_scarce: true, stalls: None };
    let code = choose(&needs, Room { interleave: 128, cells: None, loopbacks: None }).unwrap();
    let reach = f64::from(code.r()) * f64::from(code.interleaves()[1]);
    assert!(reach * needs.loss <= LOSSES_IN_REACH, "{code}");
}
