//! The MPLS labels that lead to each peer, for all workers of the process.
//!
//! Labels hold for one direction, so a peer's messages do not show them, and a worker whose shards
//! have no traffic would never learn its way.

use super::header::Addresses;
use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// By the edge's and the peer's address, each with the number of the change that brought it.
static WAYS: Mutex<BTreeMap<[IpAddr; 2], (u64, Addresses)>> = Mutex::new(BTreeMap::new());
static CHANGES: AtomicU64 = AtomicU64::new(0);

pub fn tell(ends: [IpAddr; 2], way: Addresses) {
    let mut ways = WAYS.lock().expect("no holder panics");
    ways.insert(ends, (CHANGES.fetch_add(1, Relaxed) + 1, way));
}

/// What was told since the change with the number `heard`, which is brought up to date.
pub fn news(heard: &mut u64) -> Vec<([IpAddr; 2], Addresses)> {
    if CHANGES.load(Relaxed) == *heard {
        return Vec::new();
    }
    let ways = WAYS.lock().expect("no holder panics");
    let before = std::mem::replace(heard, CHANGES.load(Relaxed));
    ways.iter().filter(|(_, told)| told.0 > before).map(|(ends, told)| (*ends, told.1)).collect()
}
