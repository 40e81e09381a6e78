//! P4Runtime's numbers: big-endian, read at any length, and written at the shortest.

use super::common::{Result, refuse};

/// `bits` is at most 64.
pub fn decode(bytes: &[u8], bits: u32, name: &str) -> Result<u64> {
    let value =
        bytes.iter().try_fold(0u64, |value, byte| Some(value.checked_mul(256)? | u64::from(*byte)));
    match value {
        Some(value) if !bytes.is_empty() && u64::BITS - value.leading_zeros() <= bits => Ok(value),
        _ => refuse!(OutOfRange, "`{name}` takes a number of {bits} bits"),
    }
}

pub fn encode(value: u64) -> Vec<u8> {
    let zeros = (value | 1).leading_zeros() as usize / 8;
    value.to_be_bytes()[zeros..].to_vec()
}
