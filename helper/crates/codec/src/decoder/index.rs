//! Finds a ring's items by key, in fixed memory.
//!
//! Unlike a hash map it keeps equal keys in order of insertion, and reaches the oldest and the
//! newest in constant time. A stream of identical packets needs both.

use std::hash::{BuildHasher, RandomState};
use std::iter::successors;

use super::ring::Position;

const NONE: u32 = u32::MAX;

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
    bucket: u32,
    older: u32,
    newer: u32,
}

const UNLINKED: Link = Link {
    bucket: NONE,
    older: NONE,
    newer: NONE,
};

impl Index {
    pub(super) const BYTES_PER_ITEM: usize = size_of::<Bucket>() + size_of::<Link>();

    pub(super) fn new(items: usize) -> Self {
        let random = RandomState::new();
        let empty = Bucket {
            oldest: NONE,
            newest: NONE,
        };
        Self {
            buckets: vec![empty; items],
            links: vec![UNLINKED; items],
            multipliers: (random.hash_one(0) | 1, random.hash_one(1) | 1),
        }
    }

    pub(super) fn insert(&mut self, key: Key, at: Position) {
        let bucket = self.bucket(key);
        let older = std::mem::replace(&mut self.buckets[bucket].newest, at);
        match older {
            NONE => self.buckets[bucket].oldest = at,
            _ => self.links[older as usize].newer = at,
        }
        self.links[at as usize] = Link {
            bucket: bucket as u32,
            older,
            newer: NONE,
        };
    }

    /// Says whether the item was there.
    pub(super) fn remove(&mut self, at: Position) -> bool {
        let link = std::mem::replace(&mut self.links[at as usize], UNLINKED);
        if link.bucket == NONE {
            return false;
        }
        let bucket = &mut self.buckets[link.bucket as usize];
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
        self.links[at as usize].bucket != NONE
    }

    /// The items under `key`, among a few others that the caller must skip.
    pub(super) fn oldest_first(&self, key: Key) -> impl Iterator<Item = Position> {
        let first = some(self.buckets[self.bucket(key)].oldest);
        successors(first, |&at| some(self.links[at as usize].newer))
    }

    /// As [`Self::oldest_first`], from the other end.
    pub(super) fn newest_first(&self, key: Key) -> impl Iterator<Item = Position> {
        let first = some(self.buckets[self.bucket(key)].newest);
        successors(first, |&at| some(self.links[at as usize].older))
    }

    fn bucket(&self, key: Key) -> usize {
        let (a, b) = self.multipliers;
        let sum = key.0.wrapping_mul(a).wrapping_add(key.1.wrapping_mul(b));
        let mixed = (sum ^ sum >> 32).wrapping_mul(a);
        ((u128::from(mixed) * self.buckets.len() as u128) >> 64) as usize
    }
}

fn some(at: u32) -> Option<Position> {
    (at != NONE).then_some(at)
}
