//! Chooses the widest form of each loop that the processor has.

use crc_fast::{CrcAlgorithm, Digest};
use maelstrom_wire::{Identifier, Packet};

use super::lines::{Crcs, LINE};
#[cfg(target_arch = "x86_64")]
use super::{fold, halves, multiply};
use crate::field;

#[cfg(target_arch = "x86_64")]
pub(super) fn can_fold() -> bool {
    is_x86_feature_detected!("vpclmulqdq") && is_x86_feature_detected!("avx512bw")
}

#[cfg(target_arch = "x86_64")]
pub(super) fn can_fold_halves() -> bool {
    is_x86_feature_detected!("vpclmulqdq") && is_x86_feature_detected!("avx2")
}

#[cfg(target_arch = "x86_64")]
fn can_multiply_by_matrix() -> bool {
    is_x86_feature_detected!("gfni") && is_x86_feature_detected!("avx512f")
}

macro_rules! vectorised {
    ($(#[$doc:meta])* fn $name:ident($to:ident, $from:ident) $body:block) => {
        $(#[$doc])*
        pub(crate) fn $name(to: &mut [u8], from: &[u8]) {
            #[inline(always)]
            fn portable($to: &mut [u8], $from: &[u8]) $body

            assert_eq!(to.len(), from.len());
            #[cfg(target_arch = "x86_64")]
            {
                #[target_feature(enable = "avx512bw")]
                fn avx512(to: &mut [u8], from: &[u8]) {
                    portable(to, from)
                }
                #[target_feature(enable = "avx2")]
                fn avx2(to: &mut [u8], from: &[u8]) {
                    portable(to, from)
                }
                if is_x86_feature_detected!("avx512bw") {
                    // SAFETY: the processor has the one feature that the function needs.
                    return unsafe { avx512(to, from) };
                }
                if is_x86_feature_detected!("avx2") {
                    // SAFETY: as above.
                    return unsafe { avx2(to, from) };
                }
            }
            portable(to, from)
        }
    };
}

vectorised! {
    /// XORs `from` into `to`.
    fn xor(to, from) {
        for (to, from) in to.iter_mut().zip(from) {
            *to ^= from;
        }
    }
}

vectorised! {
    /// Copies an even number of bytes, swapping the two of every pair.
    fn swap_pairs(to, from) {
        for (to, from) in to.as_chunks_mut().0.iter_mut().zip(from.as_chunks().0) {
            *to = u16::from_le_bytes(*from).to_be_bytes();
        }
    }
}

/// Adds `factor` times `from` to `to`, in GF(2^8). Both are whole lines.
pub(crate) fn add_multiple(to: &mut [u8], from: &[u8], factor: u8) {
    assert!(to.len() == from.len() && to.len().is_multiple_of(LINE));
    #[cfg(target_arch = "x86_64")]
    {
        if can_multiply_by_matrix() {
            // SAFETY: the processor has the features that the function needs.
            return unsafe { multiply::by_matrix(to, from, factor) };
        }
        if is_x86_feature_detected!("avx2") && !to.is_empty() {
            // SAFETY: as above.
            return unsafe { halves::add_multiples(to, from.len(), [factor], from) };
        }
    }
    add_multiple_portably(to, from, factor);
}

/// Doubles and adds, which unlike a table's lookups the compiler can vectorise.
pub(super) fn add_multiple_portably(to: &mut [u8], from: &[u8], factor: u8) {
    let powers: [u8; 8] = std::array::from_fn(|bit| field::multiply(factor, 1 << bit));
    for (to, from) in to.iter_mut().zip(from) {
        for (bit, power) in powers.iter().enumerate() {
            *to ^= (from >> bit & 1).wrapping_neg() & power;
        }
    }
}

/// Allocates for a jumbo packet.
pub fn identify(packet: &Packet) -> Identifier {
    let len = packet.bytes().len().next_multiple_of(LINE);
    match [0; 24 * LINE].get_mut(..len) {
        Some(lines) => identify_keeping(packet, lines),
        None => identify_keeping(packet, &mut vec![0; len]),
    }
}

/// Leaves the canonical form at the end of `lines`, which are just enough for it.
pub(crate) fn identify_keeping(packet: &Packet, lines: &mut [u8]) -> Identifier {
    with_crcs(packet, canonicalise(lines, packet))
}

pub(crate) fn with_crcs(packet: &Packet, (crc16, crc32): Crcs) -> Identifier {
    let length = packet.bytes().len() as u16;
    Identifier { length, crc16, crc32 }
}

/// Writes a packet's canonical form, padded in front to whole lines, and returns its two CRCs.
pub(crate) fn canonicalise(to: &mut [u8], packet: &Packet) -> Crcs {
    assert_eq!(to.len(), packet.bytes().len().next_multiple_of(LINE));
    #[cfg(target_arch = "x86_64")]
    if can_fold() {
        // SAFETY: the processor has the features that the function needs.
        return unsafe { fold::canonicalise(to, packet) };
    } else if can_fold_halves() {
        // SAFETY: as above.
        return unsafe { halves::canonicalise(to, packet) };
    }
    canonicalise_portably(to, packet)
}

/// XORs the canonical form into each of `sums`, which are as long as `scratch` and it.
pub(crate) fn xor_into(sums: &mut [&mut [u8]], packet: &Packet, scratch: &mut [u8]) -> Crcs {
    #[cfg(target_arch = "x86_64")]
    if can_fold() {
        // SAFETY: the processor has the features that the function needs.
        unsafe {
            match sums.len() {
                1 => return fold::xor_into::<1>(sums, packet),
                2 => return fold::xor_into::<2>(sums, packet),
                3 => return fold::xor_into::<3>(sums, packet),
                4 => return fold::xor_into::<4>(sums, packet),
                _ => {}
            }
        }
    } else if can_fold_halves() {
        // SAFETY: as above.
        unsafe {
            match sums.len() {
                1 => return halves::xor_into::<1>(sums, packet),
                2 => return halves::xor_into::<2>(sums, packet),
                3 => return halves::xor_into::<3>(sums, packet),
                4 => return halves::xor_into::<4>(sums, packet),
                _ => {}
            }
        }
    }
    let crcs = canonicalise(scratch, packet);
    sums.iter_mut().for_each(|sum| xor(sum, scratch));
    crcs
}

/// Adds a multiple of the canonical form to the end of each row, of `stride` bytes.
pub(crate) fn multiply_into(
    rows: &mut [u8],
    stride: usize,
    factors: &[u8],
    packet: &Packet,
    scratch: &mut [u8],
) -> Crcs {
    let (done, crcs) = 'first: {
        #[cfg(target_arch = "x86_64")]
        if can_fold() && is_x86_feature_detected!("gfni") {
            let (done, fused): (_, unsafe fn(_, _, _, _, _) -> _) = match factors.len() {
                6.. => (6, fold::multiply_into::<6>),
                3.. => (3, fold::multiply_into::<3>),
                _ => (1, fold::multiply_into::<1>),
            };
            // SAFETY: the processor has the features that the function needs.
            break 'first (done, unsafe {
                fused(&mut *rows, stride, factors, &mut *scratch, packet)
            });
        }
        (0, canonicalise(scratch, packet))
    };
    let start = (done * stride + stride - scratch.len()).min(rows.len());
    let rest = &factors[done..];
    add_multiples(&mut rows[start..], stride, rest.len(), |row| rest[row], scratch);
    crcs
}

/// How many rows [`add_multiples`] likes to have: their tables leave just enough registers.
pub(crate) const ROWS_AT_ONCE: usize = 3;

/// Adds a multiple of `from` to the starts of `count` rows that are `stride` bytes apart.
#[inline]
fn add_multiples(
    rows: &mut [u8],
    stride: usize,
    count: usize,
    factor: impl Fn(usize) -> u8,
    from: &[u8],
) {
    let mut done = 0;
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2") && !can_multiply_by_matrix() {
        while done + ROWS_AT_ONCE <= count {
            let factors: [_; ROWS_AT_ONCE] = std::array::from_fn(|row| factor(done + row));
            // SAFETY: the processor has the one feature that the function needs.
            unsafe { halves::add_multiples(&mut rows[done * stride..], stride, factors, from) };
            done += ROWS_AT_ONCE;
        }
    }
    for row in done..count {
        add_multiple(&mut rows[row * stride..][..from.len()], from, factor(row));
    }
}

/// How many terms [`add_products`] likes to have.
pub(crate) const TERMS: usize = 8;

/// Adds a multiple of each term to the start of each row, which has its own `factors` for them.
/// The terms are equally long, and the rows are `stride` bytes apart.
#[inline]
pub(crate) fn add_products(
    rows: &mut [u8],
    stride: usize,
    factors: &[[u8; TERMS]],
    terms: &[&[u8]],
) {
    #[cfg(target_arch = "x86_64")]
    if let (Ok(terms), true) = (terms.try_into(), can_multiply_by_matrix()) {
        // SAFETY: the processor has the features that the function needs.
        return unsafe { multiply::add_products(rows, stride, factors, terms) };
    }
    for (at, term) in terms.iter().enumerate() {
        add_multiples(rows, stride, factors.len(), |row| factors[row][at], term);
    }
}

pub(super) fn canonicalise_portably(to: &mut [u8], packet: &Packet) -> Crcs {
    let (padding, copy) = to.split_at_mut(to.len() - packet.bytes().len());
    padding.fill(0);
    copy.copy_from_slice(packet.bytes());
    packet.cancel_mutable_bits(copy);

    let mut crc16 = Digest::new(CrcAlgorithm::Crc16Arc);
    // Ethernet's CRC-32 without its two inversions.
    let mut crc32 = Digest::new_with_init_state(CrcAlgorithm::Crc32IsoHdlc, 0);
    let mut swapped = [0; 24 * LINE];
    for part in to.chunks(swapped.len()) {
        let swapped = &mut swapped[..part.len()];
        swap_pairs(swapped, part);
        crc16.update(swapped);
        crc32.update(swapped);
    }
    (crc16.finalize() as u16, crc32.get_state() as u32)
}
