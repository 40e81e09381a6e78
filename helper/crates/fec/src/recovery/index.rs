//! Finds a ring's items by key, in fixed memory.
//!
//! Unlike a hash map it keeps equal keys in order of insertion, and reaches the oldest and the
//! newest in constant time. A stream of identical packets needs both. The buckets in use grow
//! with the items, so that an index which is nearly empty stays in the cache.

use std::hash::{BuildHasher, RandomState};
use std::iter::successors;

use super::ring::Position;

const NONE: u32 = u32::MAX;
const BUCKETS_PER_ITEM: usize = 2;
const FIRST_BUCKETS: usize = 256;

pub(crate) type Key = (u64, u64);

/// Random, so that a sender cannot aim packets at one bucket. Results do not depend on it.
pub(crate) struct Hasher(u64, u64);

impl Hasher {
    pub(crate) fn new() -> Self {
        let random = RandomState::new();
        Self(random.hash_one(0) | 1, random.hash_one(1) | 1)
    }

    /// The low bits are poor.
    #[inline]
    pub(crate) fn hash(&self, key: Key) -> u64 {
        let sum = key.0.wrapping_mul(self.0).wrapping_add(key.1.wrapping_mul(self.1));
        (sum ^ sum >> 32).wrapping_mul(self.0)
    }
}

pub(crate) struct Index {
    buckets: Vec<Bucket>,
    links: Vec<Link>,
    len: usize,
    hasher: Hasher,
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

const EMPTY: Bucket = Bucket { oldest: NONE, newest: NONE };
const UNLINKED: Link = Link { hash: NONE, older: NONE, newer: NONE };

impl Index {
    pub(crate) const BYTES_PER_ITEM: usize =
        BUCKETS_PER_ITEM * size_of::<Bucket>() + size_of::<Link>();

    pub(crate) fn new(items: usize) -> Self {
        let mut buckets = Vec::with_capacity(BUCKETS_PER_ITEM * items);
        buckets.resize(FIRST_BUCKETS.min(BUCKETS_PER_ITEM * items), EMPTY);
        Self { buckets, len: 0, links: vec![UNLINKED; items], hasher: Hasher::new() }
    }

    pub(crate) fn insert(&mut self, key: Key, at: Position) {
        self.len += 1;
        if 8 * self.len > self.buckets.len() && self.buckets.len() < self.most_buckets() {
            self.grow();
        }
        self.link(self.hash(key), at);
    }

    fn most_buckets(&self) -> usize {
        BUCKETS_PER_ITEM * self.links.len()
    }

    /// An item moves to a bucket of the same or a higher number, so the last are moved first.
    fn grow(&mut self) {
        let old = self.buckets.len();
        self.buckets.resize(self.most_buckets().min(4 * old), EMPTY);
        for bucket in (0..old).rev() {
            let mut next = std::mem::replace(&mut self.buckets[bucket], EMPTY).oldest;
            while let Some(at) = some(next) {
                let link = self.links[at as usize];
                self.link(link.hash, at);
                next = link.newer;
            }
        }
    }

    fn link(&mut self, hash: u32, at: Position) {
        let bucket = self.bucket(hash);
        let older = std::mem::replace(&mut self.buckets[bucket].newest, at);
        match older {
            NONE => self.buckets[bucket].oldest = at,
            _ => self.links[older as usize].newer = at,
        }
        self.links[at as usize] = Link { hash, older, newer: NONE };
    }

    /// Says whether the item was there.
    pub(crate) fn remove(&mut self, at: Position) -> bool {
        let link = std::mem::replace(&mut self.links[at as usize], UNLINKED);
        if link.hash == NONE {
            return false;
        }
        self.len -= 1;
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

    pub(crate) fn contains(&self, at: Position) -> bool {
        self.links[at as usize].hash != NONE
    }

    /// The items under `key`, and rarely another that the caller must skip.
    pub(crate) fn oldest_first(&self, key: Key) -> impl Iterator<Item = Position> {
        let hash = self.hash(key);
        let first = some(self.buckets[self.bucket(hash)].oldest);
        successors(first, |&at| some(self.links[at as usize].newer))
            .filter(move |&at| self.links[at as usize].hash == hash)
    }

    /// As [`Self::oldest_first`], from the other end.
    pub(crate) fn newest_first(&self, key: Key) -> impl Iterator<Item = Position> {
        let hash = self.hash(key);
        let first = some(self.buckets[self.bucket(hash)].newest);
        successors(first, |&at| some(self.links[at as usize].older))
            .filter(move |&at| self.links[at as usize].hash == hash)
    }

    /// Even, and so never `NONE`.
    fn hash(&self, key: Key) -> u32 {
        (self.hasher.hash(key) >> 32) as u32 & !1
    }

    fn bucket(&self, hash: u32) -> usize {
        ((u64::from(hash) * self.buckets.len() as u64) >> 32) as usize
    }
}

fn some(at: u32) -> Option<Position> {
    (at != NONE).then_some(at)
}
