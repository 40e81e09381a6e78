//! Multiplication of many bytes by one, in GF(2^8).

use std::arch::x86_64::*;

use super::lines::LINE;
use crate::field::multiply;

/// For each factor, the multiplication as the matrix of bits that GFNI takes.
static MATRICES: [u64; 256] = {
    let (mut matrices, mut at) = ([0; 256], 0);
    while at < 256 * 64 {
        let (factor, from, to) = (at / 64, at / 8 % 8, at % 8);
        let bit = multiply(factor as u8, 1 << from) >> to & 1;
        matrices[factor] |= (bit as u64) << (8 * (7 - to) + from);
        at += 1;
    }
    matrices
};

/// For each factor, its products with every low nibble and every high one.
static NIBBLES: [[[u8; 16]; 2]; 256] = {
    let (mut products, mut at) = ([[[0; 16]; 2]; 256], 0);
    while at < 256 * 32 {
        let (factor, half, nibble) = (at / 32, at / 16 % 2, at % 16);
        products[factor][half][nibble] = multiply(factor as u8, (nibble << (4 * half)) as u8);
        at += 1;
    }
    products
};

#[inline]
#[target_feature(enable = "avx512f")]
pub(super) fn matrix(factor: u8) -> __m512i {
    _mm512_set1_epi64(MATRICES[usize::from(factor)] as i64)
}

#[target_feature(enable = "avx512f,gfni")]
pub(super) fn by_matrix(to: &mut [u8], from: &[u8], factor: u8) {
    let matrix = matrix(factor);
    for (to, from) in to.as_chunks_mut().0.iter_mut().zip(from.as_chunks().0) {
        let product = _mm512_gf2p8affine_epi64_epi8::<0>(load(from), matrix);
        let sum = _mm512_xor_si512(load(to), product);
        store(to, sum);
    }
}

/// Each line of a row is read and written once for all of the terms.
#[target_feature(enable = "avx512f,gfni")]
pub(super) fn add_products<const N: usize>(
    rows: &mut [u8],
    stride: usize,
    factors: &[[u8; N]],
    terms: [&[u8]; N],
) {
    let count = terms[0].len() / LINE;
    let mut lines: [&[_]; N] = [&[]; N];
    for (lines, term) in lines.iter_mut().zip(terms) {
        *lines = &term.as_chunks().0[..count];
    }
    for (row, factors) in factors.iter().enumerate() {
        let sums = &mut rows[row * stride..].as_chunks_mut().0[..count];
        for at in 0..count {
            let mut sum = load(&sums[at]);
            for (lines, &factor) in lines.iter().zip(factors) {
                let product = _mm512_gf2p8affine_epi64_epi8::<0>(load(&lines[at]), matrix(factor));
                sum = _mm512_xor_si512(sum, product);
            }
            store(&mut sums[at], sum);
        }
    }
}

#[inline]
#[target_feature(enable = "avx2")]
pub(super) fn nibbles(factor: u8) -> [__m256i; 2] {
    let [low, high] = &NIBBLES[usize::from(factor)];
    // SAFETY: each table is as long as the vector that is read.
    let load = |table: &[u8; 16]| unsafe { _mm_loadu_si128(table.as_ptr().cast()) };
    [_mm256_broadcastsi128_si256(load(low)), _mm256_broadcastsi128_si256(load(high))]
}

#[inline]
#[target_feature(enable = "avx2")]
pub(super) fn times([low, high]: [__m256i; 2], bytes: __m256i) -> __m256i {
    let look_up =
        |table, at| _mm256_shuffle_epi8(table, _mm256_and_si256(at, _mm256_set1_epi8(15)));
    let upper = look_up(high, _mm256_srli_epi16::<4>(bytes));
    _mm256_xor_si256(look_up(low, bytes), upper)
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
