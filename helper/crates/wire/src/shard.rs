//! Splits a channel by address pair, so that several cores or helpers can share it.

use std::net::IpAddr;

pub const MAX_SHARDS: usize = 64;

/// `shards` is a power of two. A packet filter can compute this too, and a switch in one stage.
pub fn shard_of(source: IpAddr, destination: IpAddr, shards: usize) -> usize {
    let low = |address| match address {
        IpAddr::V4(address) => address.to_bits(),
        IpAddr::V6(address) => address.to_bits() as u32,
    };
    let mixed = low(source) ^ low(destination) ^ low(destination) >> 1;
    let folded = mixed ^ mixed >> 12;
    (folded ^ folded >> 6) as usize & (shards - 1)
}
