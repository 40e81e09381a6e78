//! Finds a ring's items by key, newest first, for a ring that loses only its oldest.
//!
//! Nothing is ever removed: a link to an item that has left the ring ends its chain. Each bucket
//! also has a Bloom filter of its chain, so adding a new key visits no other item.

use prefetch_index::prefetch_index;

use super::index::{Hasher, Key};
use super::ring::Position;

/// Counts the items that were added, and wraps.
type Serial = u32;

pub(crate) struct Chains {
    buckets: Vec<Bucket>,
    /// By position, the item that was the bucket's newest before it.
    older: Vec<Serial>,
    /// Those of the next item.
    serial: Serial,
    position: usize,
    hasher: Hasher,
}

#[derive(Clone, Copy, Default)]
struct Bucket {
    newest: Serial,
    filter: u32,
}

#[derive(Clone, Copy)]
pub(crate) struct Slot {
    bucket: usize,
    bits: u32,
}

impl Chains {
    pub(crate) const BYTES_PER_ITEM: usize = size_of::<Bucket>() + size_of::<Serial>();

    /// For a ring of this capacity, of which every item is added.
    pub(crate) fn new(items: usize) -> Self {
        let (buckets, older) = (vec![Bucket::default(); items], vec![0; items]);
        Self { buckets, older, serial: 0, position: 0, hasher: Hasher::new() }
    }

    #[inline]
    pub(crate) fn slot(&self, key: Key) -> Slot {
        let hash = self.hasher.hash(key);
        let bucket = (((hash >> 32) * self.buckets.len() as u64) >> 32) as usize;
        Slot { bucket, bits: 1 << (hash >> 22 & 31) | 1 << (hash >> 27 & 31) }
    }

    #[inline]
    pub(crate) fn prepare(&self, slot: Slot) {
        prefetch_index(&self.buckets, slot.bucket);
    }

    /// Takes the ring's next item. `held` are those in front of it.
    #[inline]
    pub(crate) fn add(&mut self, slot: Slot, held: usize) {
        let (old, serial) = (self.buckets[slot.bucket], self.serial);
        let is_held = self.age(old.newest) < held;
        let ended = (0, serial.wrapping_sub(Serial::MAX / 2));
        let (filter, older) = if is_held { (old.filter, old.newest) } else { ended };
        self.buckets[slot.bucket] = Bucket { newest: serial, filter: filter | slot.bits };
        self.older[self.position] = older;
        self.serial = serial.wrapping_add(1);
        self.position = if self.position + 1 == self.older.len() { 0 } else { self.position + 1 };
    }

    /// Of the `held` items, those with this slot, and some others that the caller must skip.
    #[inline]
    pub(crate) fn newest_first(&self, slot: Slot, held: usize) -> impl Iterator<Item = Position> {
        let locate = move |serial| {
            let back = Some(self.age(serial)).filter(|&age| age < held)? + 1;
            let at = self.position.checked_sub(back);
            Some(at.unwrap_or_else(|| self.position + self.older.len() - back) as Position)
        };
        let Bucket { newest, filter } = self.buckets[slot.bucket];
        let mut next = (filter & slot.bits == slot.bits).then_some(newest);
        std::iter::from_fn(move || {
            let at = locate(next?)?;
            next = Some(self.older[at as usize]);
            Some(at)
        })
    }

    /// How many items came after it.
    #[inline]
    fn age(&self, serial: Serial) -> usize {
        self.serial.wrapping_sub(serial).wrapping_sub(1) as usize
    }
}

#[cfg(test)]
mod tests {
    use std::collections::VecDeque;

    use super::*;

    #[test]
    fn it_finds_what_a_search_finds_also_where_the_serials_wrap() {
        const ITEMS: usize = 50;
        let mut chains = Chains { serial: Serial::MAX - 1000, ..Chains::new(ITEMS) };
        let (mut rng, mut keys) = (fastrand::Rng::with_seed(1), [(0, 0); ITEMS]);
        let mut ring = VecDeque::new();
        for at in (0..ITEMS).cycle().take(3000) {
            ring.truncate(rng.usize(ITEMS / 2..ITEMS));
            keys[at] = (rng.u64(..40), 0);
            chains.add(chains.slot(keys[at]), ring.len());
            ring.push_front(at as Position);
            let key = (rng.u64(..40), 0);
            let has_key = |&at: &Position| keys[at as usize] == key;
            let found = chains.newest_first(chains.slot(key), ring.len());
            assert!(found.filter(has_key).eq(ring.iter().copied().filter(has_key)));
        }
    }
}
