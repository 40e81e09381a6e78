//! Bounded first-in, first-out storage. An item keeps its position for as long as it is held.

use std::ops::{Index, IndexMut, Range};

use prefetch_index::prefetch_index;

use crate::vector::lines::{LINE, Lines};

pub(crate) type Position = u32;

pub(crate) struct Ring<T> {
    items: Vec<T>,
    capacity: usize,
    front: usize,
    len: usize,
}

impl<T> Ring<T> {
    pub(crate) fn new(capacity: usize) -> Self {
        Self { items: Vec::with_capacity(capacity), capacity, front: 0, len: 0 }
    }

    pub(crate) fn room(&self) -> usize {
        self.capacity - self.len
    }

    pub(crate) fn is_full(&self) -> bool {
        self.len == self.capacity
    }

    /// The position of the item that has `older` items in front of it.
    pub(crate) fn nth(&self, older: usize) -> Option<Position> {
        (older < self.len).then(|| self.wrap(self.front + older) as Position)
    }

    fn holds(&self, at: Position) -> bool {
        self.wrap(at as usize + self.capacity - self.front) < self.len
    }

    #[inline(always)]
    pub(crate) fn push(&mut self, item: T) -> Position {
        assert!(!self.is_full());
        let at = self.wrap(self.front + self.len);
        match self.items.get_mut(at) {
            Some(old) => *old = item,
            None => self.items.push(item),
        }
        self.len += 1;
        at as Position
    }

    /// Drops the oldest item, which stays readable until the next push.
    pub(crate) fn pop(&mut self) -> Position {
        let at = self.nth(0).expect("the ring is not empty");
        self.front = self.wrap(self.front + 1);
        self.len -= 1;
        at
    }

    fn wrap(&self, at: usize) -> usize {
        at.checked_sub(self.capacity).unwrap_or(at)
    }
}

impl<T> Index<Position> for Ring<T> {
    type Output = T;

    fn index(&self, at: Position) -> &T {
        &self.items[at as usize]
    }
}

impl<T> IndexMut<Position> for Ring<T> {
    fn index_mut(&mut self, at: Position) -> &mut T {
        &mut self.items[at as usize]
    }
}

/// A ring whose items each own some bytes of one shared buffer.
pub(crate) struct Store<T> {
    ring: Ring<Stored<T>>,
    bytes: Lines,
    /// Where the newest item's bytes end.
    end: usize,
    reserved: Option<Range<usize>>,
}

struct Stored<T> {
    item: T,
    start: usize,
    end: usize,
}

impl<T> Store<T> {
    pub(crate) const BYTES_PER_ITEM: usize = size_of::<Stored<T>>();

    pub(crate) fn new(items: usize, bytes: usize) -> Self {
        Self { ring: Ring::new(items), bytes: Lines::zeroed(bytes), end: 0, reserved: None }
    }

    pub(crate) fn len(&self) -> usize {
        self.ring.len
    }

    /// Finds the next item `len` bytes, if there is room.
    #[inline(always)]
    pub(crate) fn reserve(&mut self, len: usize) -> bool {
        self.reserved = self.room(len).map(|start| start..start + len);
        self.reserved.is_some()
    }

    /// The same, or else it drops the oldest item.
    #[inline(always)]
    pub(crate) fn evict_for(&mut self, len: usize) -> Option<Position> {
        (!self.reserve(len)).then(|| self.ring.pop())
    }

    /// The position of the item that has `older` items in front of it.
    pub(crate) fn nth(&self, older: usize) -> Option<Position> {
        self.ring.nth(older)
    }

    /// The item that is at this position now, if any is.
    pub(crate) fn get(&self, at: Position) -> Option<&T> {
        self.ring.holds(at).then(|| &self[at])
    }

    /// The bytes that the next item will get.
    #[inline]
    pub(crate) fn reserved(&mut self) -> &mut [u8] {
        &mut self.bytes[self.reserved.clone().expect("the caller made room")]
    }

    /// Starts to fetch the bytes that the item after the next will get, if both have this length.
    pub(crate) fn prepare(&self, len: usize) {
        let ahead = self.end + len..self.end + 2 * len;
        ahead.step_by(LINE).for_each(|at| prefetch_index(&*self.bytes, at));
    }

    /// Adds an item with the bytes that were reserved, which are at least one.
    #[inline(always)]
    pub(crate) fn push(&mut self, item: T) -> Position {
        let Range { start, end } = self.reserved.take().expect("the caller made room");
        self.end = end;
        self.ring.push(Stored { item, start, end })
    }

    pub(crate) fn bytes(&self, at: Position) -> &[u8] {
        &self.bytes[self.ring[at].start..self.ring[at].end]
    }

    #[inline(always)]
    fn room(&self, len: usize) -> Option<usize> {
        let Some(oldest) = self.ring.nth(0).map(|at| self.ring[at].start) else {
            return Some(0);
        };
        if self.ring.is_full() {
            None
        } else if self.end <= oldest {
            (self.end + len <= oldest).then_some(self.end)
        } else if self.end + len <= self.bytes.len() {
            Some(self.end)
        } else {
            (len <= oldest).then_some(0)
        }
    }
}

impl<T> Index<Position> for Store<T> {
    type Output = T;

    fn index(&self, at: Position) -> &T {
        &self.ring[at].item
    }
}

impl<T> IndexMut<Position> for Store<T> {
    fn index_mut(&mut self, at: Position) -> &mut T {
        &mut self.ring[at].item
    }
}
