//! A queue of frames that is measured in bytes, and allocates only while it grows.

use std::collections::VecDeque;

pub struct Fifo<T> {
    bytes: VecDeque<u8>,
    /// Each frame's length, and what the owner notes of it.
    frames: VecDeque<(usize, T)>,
}

impl<T> Default for Fifo<T> {
    fn default() -> Self {
        Self { bytes: VecDeque::new(), frames: VecDeque::new() }
    }
}

impl<T> Fifo<T> {
    pub(crate) fn bytes(&self) -> usize {
        self.bytes.len()
    }

    pub fn is_empty(&self) -> bool {
        self.frames.is_empty()
    }

    /// An empty queue takes any frame, so that no limit is too small for a jumbo frame.
    pub(crate) fn has_room(&self, len: usize, limit: usize) -> bool {
        self.is_empty() || self.bytes() + len <= limit
    }

    pub fn push(&mut self, frame: &[u8], note: T) {
        self.bytes.extend(frame);
        self.frames.push_back((frame.len(), note));
    }

    pub(crate) fn front(&self) -> Option<&(usize, T)> {
        self.frames.front()
    }

    pub(crate) fn discard(&mut self) {
        let len = self.frames.pop_front().map_or(0, |(len, _)| len);
        self.bytes.drain(..len);
    }

    /// Replaces what `frame` holds with the oldest frame.
    pub(crate) fn pop_into(&mut self, frame: &mut Vec<u8>) -> Option<T> {
        let (len, note) = self.frames.pop_front()?;
        let (first, second) = self.bytes.as_slices();
        frame.clear();
        frame.extend_from_slice(&first[..len.min(first.len())]);
        frame.extend_from_slice(&second[..len - frame.len()]);
        self.bytes.drain(..len);
        Some(note)
    }
}
