//! A packet's canonical form, its CRCs and its share of the repairs in one pass, with AVX-512.

use std::arch::x86_64::*;

use super::lines::{Crcs, LINE, starts};
use super::multiply::{load, matrix, store};
use super::remainders::{ahead, layout, reduce};
use maelstrom_wire::Packet;

#[target_feature(enable = "avx512bw,vpclmulqdq")]
pub(super) fn canonicalise(to: &mut [u8], packet: &Packet) -> Crcs {
    let to = to.as_chunks_mut().0;
    walk(packet, |at, line| store(&mut to[at], line))
}

/// The multiplier is the limit, so the XORs ride along for nothing.
#[target_feature(enable = "avx512bw,vpclmulqdq")]
pub(super) fn xor_into<const N: usize>(sums: &mut [&mut [u8]], packet: &Packet) -> Crcs {
    let mut lines = starts::<N>(sums, packet.bytes().len().div_ceil(LINE));
    walk(packet, |at, line| {
        for sum in &mut lines {
            let new = _mm512_xor_si512(load(&sum[at]), line);
            store(&mut sum[at], new);
        }
    })
}

/// Adds multiples to the ends of rows that are `stride` bytes long.
#[target_feature(enable = "avx512bw,vpclmulqdq,gfni")]
pub(super) fn multiply_into<const N: usize>(
    rows: &mut [u8],
    stride: usize,
    factors: &[u8],
    copy: &mut [u8],
    packet: &Packet,
) -> Crcs {
    let count = packet.bytes().len().div_ceil(LINE);
    let mut rows = rows.as_chunks_mut().0.chunks_exact_mut(stride / LINE);
    let mut sums: [_; N] = std::array::from_fn(|row| {
        let sum = rows.next().expect("the caller chose N");
        (&mut sum[stride / LINE - count..][..count], matrix(factors[row]))
    });
    let copy = &mut copy.as_chunks_mut().0[..count];
    walk(packet, |at, line| {
        store(&mut copy[at], line);
        for (sum, matrix) in &mut sums {
            let product = _mm512_gf2p8affine_epi64_epi8::<0>(line, *matrix);
            let new = _mm512_xor_si512(load(&sum[at]), product);
            store(&mut sum[at], new);
        }
    })
}

/// Hands each line of the canonical form to `take`, with its number.
#[inline]
#[target_feature(enable = "avx512bw,vpclmulqdq")]
fn walk(packet: &Packet, mut take: impl FnMut(usize, __m512i)) -> Crcs {
    let bytes = packet.bytes();
    let (padding, mutable) = layout(packet);
    let swap = _mm512_broadcast_i32x4(_mm_set_epi64x(0x0e0f_0c0d_0a0b_0809, 0x0607_0405_0203_0001));
    let mut keep = |at, line| {
        take(at, line);
        _mm512_shuffle_epi8(line, swap)
    };
    let fold = |sum, by, line| {
        let low = _mm512_clmulepi64_epi128::<0x00>(sum, by);
        _mm512_ternarylogic_epi64::<0x96>(low, _mm512_clmulepi64_epi128::<0x11>(sum, by), line)
    };
    let by = |[low, high]: [i64; 2]| _mm512_broadcast_i32x4(_mm_set_epi64x(high, low));
    let (by_a_line, by_two_lines) = (by(const { ahead(512) }), by(const { ahead(1024) }));

    let start = bytes.as_ptr().wrapping_sub(padding);
    // SAFETY: the mask leaves out the bytes in front of the packet, and they are not read.
    let head = unsafe { _mm512_maskz_loadu_epi8(u64::MAX << padding, start.cast()) };
    let mut sum = keep(0, _mm512_andnot_si512(load(&mutable[0]), head));
    if let Some((second, rest)) = bytes[LINE - padding..].as_chunks().0.split_first() {
        let mut newer = keep(1, _mm512_andnot_si512(load(&mutable[1]), load(second)));
        // Two sums take turns, so that neither waits for its own last product.
        for (at, from) in (2..).zip(rest) {
            (sum, newer) = (newer, fold(sum, by_two_lines, keep(at, load(from))));
        }
        sum = fold(sum, by_a_line, newer);
    }

    let [[a, b], [c, d], [e, f]] = const { [ahead(384), ahead(256), ahead(128)] };
    let last_lane = _mm512_maskz_mov_epi64(0xc0, sum);
    let lanes = fold(sum, _mm512_set_epi64(0, 0, f, e, d, c, b, a), last_lane);
    let lanes = _mm512_xor_si512(lanes, _mm512_shuffle_i64x2::<0x4e>(lanes, lanes));
    let lanes = _mm512_xor_si512(lanes, _mm512_shuffle_i64x2::<0xb1>(lanes, lanes));
    reduce(_mm512_castsi512_si256(lanes))
}
