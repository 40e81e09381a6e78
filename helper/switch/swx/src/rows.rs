//! The registers that [`fuse`](crate::fuse) takes from DPDK, with each index's words side by side.

use crate::fuse::Shape;

const CACHE_LINE: usize = 64;

pub struct Rows {
    /// The system supplies its pages as they are first used.
    bytes: Vec<u8>,
    first: usize,
    shape: Shape,
    selected: usize,
}

impl Rows {
    pub fn new(shape: Shape) -> Self {
        let bytes = vec![0; shape.rows * shape.bytes + CACHE_LINE];
        let first = bytes.as_ptr().align_offset(CACHE_LINE);
        Self { bytes, first, shape, selected: 0 }
    }

    /// An index beyond the registers' size selects their last row.
    pub fn select(&mut self, index: usize) {
        self.selected = self.first + index.min(self.shape.rows - 1) * self.shape.bytes;
    }

    pub fn skip(&mut self, words: usize) {
        self.selected += 8 * words;
    }

    fn part(&mut self, length: usize) -> &mut [u8] {
        &mut self.bytes[self.selected..][..length]
    }

    pub fn load(&mut self, header: &mut [u8]) {
        header.copy_from_slice(self.part(header.len()));
    }

    pub fn store(&mut self, header: &[u8]) {
        self.part(header.len()).copy_from_slice(header);
    }

    pub fn xor(&mut self, header: &[u8]) {
        for (sum, byte) in self.part(header.len()).iter_mut().zip(header) {
            *sum ^= byte;
        }
    }
}
