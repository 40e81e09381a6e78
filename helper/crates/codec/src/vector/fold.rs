//! A packet's canonical form and both of its CRCs, in one pass of carry-less multiplications.
//!
//! The bytes are folded modulo the product of the two polynomials, which keeps both remainders.
//! Registers hold polynomials reflected: the lowest bit is the highest power. The product of two
//! such halves then gains a factor of x, which each constant allows for.

use std::arch::x86_64::*;

use super::multiply::matrix;
use super::{Crcs, LINE};
use crate::envelope::Family;
use crate::packet::{MUTABLE_SPAN, Packet};

const CRC16: u128 = 0x1_8005;
const CRC32: u128 = 0x1_04C1_1DB7;
const BOTH: u128 = product(CRC16, CRC32);

const fn product(a: u128, b: u128) -> u128 {
    match a {
        0 => 0,
        _ => ((a & 1) * b) ^ product(a >> 1, b << 1),
    }
}

/// The low 128 bits of the quotient of x^`power` by `modulus`, and the remainder.
const fn divide(mut power: u32, modulus: u128) -> (u128, u128) {
    let (mut quotient, mut rest) = (0, 1);
    while power > 0 {
        let carry = rest << 1 >> modulus.ilog2();
        (quotient, rest) = (quotient << 1 | carry, (rest << 1) ^ (carry * modulus));
        power -= 1;
    }
    (quotient, rest)
}

/// Multiplies a register's half by x^`power`.
const fn shift(power: u32, modulus: u128) -> i64 {
    (divide(power - 1, modulus).1 as u64).reverse_bits() as i64
}

/// Moves a register's two halves on by so many bits.
const fn ahead(bits: u32) -> [i64; 2] {
    [shift(bits + 64, BOTH), shift(bits, BOTH)]
}

/// The constants of Barrett's reduction, with the polynomial raised to degree 64.
const fn barrett(polynomial: u128) -> [i64; 3] {
    const fn reflected(of_degree_64: u128) -> i64 {
        (of_degree_64.reverse_bits() >> 63) as i64
    }
    let raised = polynomial << (64 - polynomial.ilog2());
    let inverse = divide(128, raised).0;
    [shift(128, raised), reflected(inverse), reflected(raised)]
}

/// The bits that the canonical form lacks, with a line of zeros in front and two behind.
const fn mutable(family: Family) -> [u8; 3 * LINE] {
    let mut bits = [0; 3 * LINE];
    let header = bits.split_at_mut(LINE).1.split_at_mut(MUTABLE_SPAN).0;
    header.copy_from_slice(&family.mutable_mask());
    bits
}

#[target_feature(enable = "avx512bw,vpclmulqdq")]
pub(super) fn canonicalise(to: &mut [u8], packet: &Packet) -> Crcs {
    let to = to.as_chunks_mut().0;
    walk(packet, |at, line| store(&mut to[at], line))
}

/// The multiplier is the limit, so the XORs ride along for nothing.
#[target_feature(enable = "avx512bw,vpclmulqdq")]
pub(super) fn xor_into<const N: usize>(sums: &mut [&mut [u8]], packet: &Packet) -> Crcs {
    let count = packet.bytes().len().div_ceil(LINE);
    let mut sums = sums.iter_mut();
    let mut sums: [_; N] = std::array::from_fn(|_| {
        let sum = sums.next().expect("the caller chose N");
        &mut sum.as_chunks_mut().0[..count]
    });
    walk(packet, |at, line| {
        for sum in &mut sums {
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
        (
            &mut sum[stride / LINE - count..][..count],
            matrix(factors[row]),
        )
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
    static MUTABLE: [[u8; 3 * LINE]; 2] = [mutable(Family::V4), mutable(Family::V6)];
    let bytes = packet.bytes();
    let padding = bytes.len().wrapping_neg() % LINE;
    let mutable = MUTABLE[packet.family() as usize][LINE - padding..].as_chunks();
    let swap = _mm512_broadcast_i32x4(_mm_set_epi64x(0x0e0f_0c0d_0a0b_0809, 0x0607_0405_0203_0001));
    let mut keep = |at, line| {
        take(at, line);
        _mm512_shuffle_epi8(line, swap)
    };
    let fold = |sum, by, line| {
        let low = _mm512_clmulepi64_epi128::<0x00>(sum, by);
        _mm512_ternarylogic_epi64::<0x96>(low, _mm512_clmulepi64_epi128::<0x11>(sum, by), line)
    };
    let [low, high] = const { ahead(512) };
    let by_a_line = _mm512_broadcast_i32x4(_mm_set_epi64x(high, low));

    let start = bytes.as_ptr().wrapping_sub(padding);
    // SAFETY: the mask leaves out the bytes in front of the packet, and they are not read.
    let head = unsafe { _mm512_maskz_loadu_epi8(u64::MAX << padding, start.cast()) };
    let mut sum = keep(0, _mm512_andnot_si512(load(&mutable.0[0]), head));
    let mut rest = (1..).zip(bytes[LINE - padding..].as_chunks().0);
    if let Some((at, from)) = rest.next() {
        let line = _mm512_andnot_si512(load(&mutable.0[1]), load(from));
        sum = fold(sum, by_a_line, keep(at, line));
    }
    for (at, from) in rest {
        sum = fold(sum, by_a_line, keep(at, load(from)));
    }

    let [[a, b], [c, d], [e, f]] = const { [ahead(384), ahead(256), ahead(128)] };
    let last_lane = _mm512_maskz_mov_epi64(0xc0, sum);
    let lanes = fold(sum, _mm512_set_epi64(0, 0, f, e, d, c, b, a), last_lane);
    let lanes = _mm512_xor_si512(lanes, _mm512_shuffle_i64x2::<0x4e>(lanes, lanes));
    let lanes = _mm512_xor_si512(lanes, _mm512_shuffle_i64x2::<0xb1>(lanes, lanes));

    // From here one lane makes each CRC.
    let sum = _mm512_castsi512_si256(lanes);
    let [short, long] = const { [barrett(CRC16), barrett(CRC32)] };
    let times = |value, step: usize| {
        _mm256_clmulepi64_epi128::<0x00>(value, _mm256_set_epi64x(0, long[step], 0, short[step]))
    };
    let sum = _mm256_xor_si256(times(sum, 0), _mm256_bsrli_epi128::<8>(sum));
    let crcs = _mm256_xor_si256(times(times(sum, 1), 2), sum);
    (
        _mm256_extract_epi64::<1>(crcs) as u16,
        _mm256_extract_epi64::<3>(crcs) as u32,
    )
}

#[inline]
#[target_feature(enable = "avx512f")]
pub(super) fn load(line: &[u8; LINE]) -> __m512i {
    // SAFETY: `line` is as long as the vector.
    unsafe { _mm512_loadu_si512(line.as_ptr().cast()) }
}

#[inline]
#[target_feature(enable = "avx512f")]
pub(super) fn store(to: &mut [u8; LINE], line: __m512i) {
    // SAFETY: `to` is as long as the vector.
    unsafe { _mm512_storeu_si512(to.as_mut_ptr().cast(), line) }
}
