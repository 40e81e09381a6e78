//! The same single pass as in `fold`, with AVX2: each line is two halves.

use std::arch::x86_64::*;

use super::lines::{Crcs, LINE, starts};
use super::multiply::{nibbles, times};
use super::remainders::{ahead, layout, reduce};
use maelstrom_wire::Packet;

type Halves = [__m256i; 2];

#[target_feature(enable = "avx2,vpclmulqdq")]
pub(super) fn canonicalise(to: &mut [u8], packet: &Packet) -> Crcs {
    let to = to.as_chunks_mut().0;
    walk(packet, |at, line| store(&mut to[at], line))
}

#[target_feature(enable = "avx2,vpclmulqdq")]
pub(super) fn xor_into<const N: usize>(sums: &mut [&mut [u8]], packet: &Packet) -> Crcs {
    let mut lines = starts::<N>(sums, packet.bytes().len().div_ceil(LINE));
    walk(packet, |at, line| {
        for sum in &mut lines {
            add(&mut sum[at], line);
        }
    })
}

/// Adds multiples of `from` to the starts of rows that are `stride` bytes apart.
#[target_feature(enable = "avx2")]
pub(super) fn add_multiples<const N: usize>(
    rows: &mut [u8],
    stride: usize,
    factors: [u8; N],
    from: &[u8],
) {
    let (from, mut rows) = (from.as_chunks().0, rows.as_chunks_mut().0);
    let zero = _mm256_setzero_si256();
    let mut sums: [(&mut [_], _); N] = std::array::from_fn(|_| (Default::default(), [zero; 2]));
    for (sum, factor) in sums.iter_mut().zip(factors) {
        let row = rows.split_off_mut(..rows.len().min(stride / LINE)).expect("it is no longer");
        *sum = (&mut row[..from.len()], nibbles(factor));
    }
    for (at, line) in from.iter().enumerate() {
        let [first, second] = load(line);
        for (sum, tables) in &mut sums {
            add(&mut sum[at], [times(*tables, first), times(*tables, second)]);
        }
    }
}

/// Hands each line of the canonical form to `take`, with its number.
#[inline]
#[target_feature(enable = "avx2,vpclmulqdq")]
fn walk(packet: &Packet, mut take: impl FnMut(usize, Halves)) -> Crcs {
    let (padding, mutable) = layout(packet);
    let rest = &packet.bytes()[LINE - padding..];
    let swap = _mm_set_epi64x(0x0e0f_0c0d_0a0b_0809, 0x0607_0405_0203_0001);
    let swap = _mm256_broadcastsi128_si256(swap);
    let mut keep = |at, line: Halves| {
        take(at, line);
        [_mm256_shuffle_epi8(line[0], swap), _mm256_shuffle_epi8(line[1], swap)]
    };
    let cleared = |at: usize, line: Halves| {
        let bits = load(&mutable[at]);
        [_mm256_andnot_si256(bits[0], line[0]), _mm256_andnot_si256(bits[1], line[1])]
    };
    let fold = |sum, by, line| {
        let low = _mm256_xor_si256(_mm256_clmulepi64_epi128::<0x00>(sum, by), line);
        _mm256_xor_si256(low, _mm256_clmulepi64_epi128::<0x11>(sum, by))
    };
    let [low, high] = const { ahead(512) };
    let by = _mm256_set_epi64x(high, low, high, low);
    let step = |sum: Halves, line: Halves| [fold(sum[0], by, line[0]), fold(sum[1], by, line[1])];

    let mut sum = keep(0, cleared(0, first_line(packet.bytes(), padding)));
    let mut rest = (1..).zip(rest.as_chunks().0);
    if let Some((at, from)) = rest.next() {
        sum = step(sum, keep(at, cleared(1, load(from))));
    }
    for (at, from) in rest {
        sum = step(sum, keep(at, load(from)));
    }

    let [[a, b], [c, d], [e, f]] = const { [ahead(384), ahead(256), ahead(128)] };
    let last_lane = _mm256_blend_epi32::<0xf0>(_mm256_setzero_si256(), sum[1]);
    let lanes = fold(sum[1], _mm256_set_epi64x(0, 0, f, e), last_lane);
    let lanes = fold(sum[0], _mm256_set_epi64x(d, c, b, a), lanes);
    let swapped = _mm256_permute2x128_si256::<1>(lanes, lanes);
    reduce(_mm256_xor_si256(lanes, swapped))
}

/// The packet's start behind so many zeros. Put together in memory, it would stall its own load.
#[inline]
#[target_feature(enable = "avx2")]
fn first_line(bytes: &[u8], padding: usize) -> Halves {
    const LANE: usize = 16;
    /// From the right place on, it moves a lane's bytes up and lets zeros in.
    static SHIFTS: [[u8; LANE]; 5] = {
        let zeros = [0x80; LANE];
        [zeros, zeros, zeros, zeros, [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15]]
    };
    // SAFETY: the slice is as long as the vector.
    let read =
        |from: &[u8], at: usize| unsafe { _mm_loadu_si128(from[at..at + LANE].as_ptr().cast()) };
    let lane = |start: usize| {
        let shift = read(SHIFTS.as_flattened(), LINE - padding.saturating_sub(start));
        _mm_shuffle_epi8(read(bytes, start.saturating_sub(padding)), shift)
    };
    [_mm256_set_m128i(lane(LANE), lane(0)), _mm256_set_m128i(lane(3 * LANE), lane(2 * LANE))]
}

#[inline]
#[target_feature(enable = "avx2")]
fn load(line: &[u8; LINE]) -> Halves {
    let from = line.as_ptr().cast::<__m256i>();
    // SAFETY: `line` is as long as the two vectors.
    unsafe { [_mm256_loadu_si256(from), _mm256_loadu_si256(from.add(1))] }
}

#[inline]
#[target_feature(enable = "avx2")]
fn store(to: &mut [u8; LINE], line: Halves) {
    let to = to.as_mut_ptr().cast::<__m256i>();
    // SAFETY: `to` is as long as the two vectors.
    unsafe {
        _mm256_storeu_si256(to, line[0]);
        _mm256_storeu_si256(to.add(1), line[1]);
    }
}

#[inline]
#[target_feature(enable = "avx2")]
fn add(to: &mut [u8; LINE], line: Halves) {
    let [first, second] = load(to);
    let first = _mm256_xor_si256(first, line[0]);
    store(to, [first, _mm256_xor_si256(second, line[1])]);
}
