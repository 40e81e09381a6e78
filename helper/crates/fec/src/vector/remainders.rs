//! What it takes to make both CRCs in one pass of carry-less multiplications, at any vector width.
//!
//! The bytes are folded modulo the product of the two polynomials, which keeps both remainders.
//! Registers hold polynomials reflected: the lowest bit is the highest power. The product of two
//! such halves then gains a factor of x, which each constant allows for.

use std::arch::x86_64::*;

use super::lines::{Crcs, LINE};
use maelstrom_wire::{Family, MUTABLE_SPAN, Packet};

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
pub(super) const fn ahead(bits: u32) -> [i64; 2] {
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

/// How many zeros fill the packet's first line, and the bits that its first two lines lose.
#[inline]
pub(super) fn layout(packet: &Packet) -> (usize, &'static [[u8; LINE]]) {
    static MUTABLE: [[u8; 3 * LINE]; 2] = [mutable(Family::V4), mutable(Family::V6)];
    let padding = packet.bytes().len().wrapping_neg() % LINE;
    let bits = &MUTABLE[packet.family() as usize][LINE - padding..];
    (padding, bits.as_chunks().0)
}

/// Both lanes hold the folded packet, and each makes one CRC.
#[inline]
#[target_feature(enable = "avx2,vpclmulqdq")]
pub(super) fn reduce(sum: __m256i) -> Crcs {
    let [short, long] = const { [barrett(CRC16), barrett(CRC32)] };
    let times = |value, step: usize| {
        _mm256_clmulepi64_epi128::<0x00>(value, _mm256_set_epi64x(0, long[step], 0, short[step]))
    };
    let sum = _mm256_xor_si256(times(sum, 0), _mm256_bsrli_epi128::<8>(sum));
    let crcs = _mm256_xor_si256(times(times(sum, 1), 2), sum);
    (_mm256_extract_epi64::<1>(crcs) as u16, _mm256_extract_epi64::<3>(crcs) as u32)
}
