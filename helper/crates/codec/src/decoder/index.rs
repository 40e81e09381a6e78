//! Finds a ring's items by key, in fixed memory.
//!
//! Unlike a hash map it keeps equal keys in order of insertion, and reaches the oldest and the
//! newest in constant time. A stream of identical packets needs both.

use std::hash::{BuildHasher, RandomState};
use std::iter::successors;

use super::ring::Position;

const NONE: u32 = u32::MAX;
const BUCKETS_PER_ITEM: usize = 2;

pub(super) type Key = (u64, u64);

pub(super) struct Index {
    buckets: Vec<Bucket>,
    links: Vec<Link>,
    /// Random, so that a sender cannot aim packets at one bucket. Results do not depend on it.
    multipliers: Key,
}

#[derive(Clone, Copy)]
struct Bucket {
    oldest: u32,
    newest: u32,
}

#[derive(Clone, Copy)]
struct Link {
    /// Decides the bucket, and spares most lookups a visit to other keys' items.
    hash: u32,
    older: u32,
    newer: u32,
}

const UNLINKED: Link = Link {
    hash: NONE,
    older: NONE,
    newer: NONE,
};

impl Index {
    pub(super) const BYTES_PER_ITEM: usize =
        BUCKETS_PER_ITEM * size_of::<Bucket>() + size_of::<Link>();

    pub(super) fn new(items: usize) -> Self {
        let random = RandomState::new();
        let empty = Bucket {
            oldest: NONE,
            newest: NONE,
        };
        Self {
            buckets: vec![empty; BUCKETS_PER_ITEM * items],
            links: vec![UNLINKED; items],
            multipliers: (random.hash_one(0) | 1, random.hash_one(1) | 1),
        }
    }

    pub(super) fn insert(&mut self, key: Key, at: Position) {
        let hash = self.hash(key);
        let bucket = self.bucket(hash);
        let older = std::mem::replace(&mut self.buckets[bucket].newest, at);
        match older {
            NONE => self.buckets[bucket].oldest = at,
            _ => self.links[older as usize].newer = at,
        }
        self.links[at as usize] = Link {
            hash,
            older,
            newer: NONE,
        };
    }

    /// Says whether the item was there.
    pub(super) fn remove(&mut self, at: Position) -> bool {
        let link = std::mem::replace(&mut self.links[at as usize], UNLINKED);
        if link.hash == NONE {
            return false;
        }
        let bucket = self.bucket(link.hash);
        let bucket = &mut self.buckets[bucket];
        match link.older {
            NONE => bucket.oldest = link.newer,
            older => self.links[older as usize].newer = link.newer,
        }
        match link.newer {
            NONE => bucket.newest = link.older,
            newer => self.links[newer as usize].older = link.older,
        }
        true
    }

    pub(super) fn contains(&self, at: Position) -> bool {
        self.links[at as usize].hash != NONE
    }

    /// The items under `key`, and rarely another that the caller must skip.
    pub(super) fn oldest_first(&self, key: Key) -> impl Iterator<Item = Position> {
        let hash = self.hash(key);
        let first = some(self.buckets[self.bucket(hash)].oldest);
        successors(first, |&at| some(self.links[at as usize].newer))
            .filter(move |&at| self.links[at as usize].hash == hash)
    }

    /// As [`Self::oldest_first`], from the other end.
    pub(super) fn newest_first(&self, key: Key) -> impl Iterator<Item = Position> {
        let hash = self.hash(key);
        let first = some(self.buckets[self.bucket(hash)].newest);
        successors(first, |&at| some(self.links[at as usize].older))
            .filter(move |&at| self.links[at as usize].hash == hash)
    }

    /// Even, and so never `NONE`.
    fn hash(&self, key: Key) -> u32 {
        let (a, b) = self.multipliers;
        let sum = key.0.wrapping_mul(a).wrapping_add(key.1.wrapping_mul(b));
        let mixed = (sum ^ sum >> 32).wrapping_mul(a);
        (mixed >> 32) as u32 & !1
    }

    fn bucket(&self, hash: u32) -> usize {
        ((u64::from(hash) * self.buckets.len() as u64) >> 32) as usize
    }
}

fn some(at: u32) -> Option<Position> {
    (at != NONE).then_some(at)
}
