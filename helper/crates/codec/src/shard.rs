//! Splits a channel by address pair, so that several cores or helpers can share it.

use std::net::IpAddr;

pub const MAX_SHARDS: usize = 64;

/// `shards` is a power of two. The sum is one that a packet filter or a switch can compute too.
pub fn shard_of(source: IpAddr, destination: IpAddr, shards: usize) -> usize {
    let low = |address| match address {
        IpAddr::V4(address) => address.to_bits() as u16,
        IpAddr::V6(address) => address.to_bits() as u16,
    };
    let sum = usize::from(low(source).wrapping_add(low(destination).wrapping_mul(6)));
    (sum + (sum >> 6) + (sum >> 12)) & (shards - 1)
}
