//! Bytes that start on a cache line, so that no vector straddles two.

use std::ops::{Deref, DerefMut};

pub(crate) const LINE: usize = 64;

/// The CRC-16 and the CRC-32 of an identifier.
pub(crate) type Crcs = (u16, u32);

#[derive(Debug, Default)]
pub(crate) struct Lines {
    bytes: Vec<u8>,
    start: usize,
    len: usize,
}

impl Lines {
    /// At least `len` zeros, in whole lines.
    pub(crate) fn zeroed(len: usize) -> Self {
        let len = len.next_multiple_of(LINE);
        let bytes = vec![0; len + LINE - 1];
        let start = bytes.as_ptr().addr().wrapping_neg() % LINE;
        Self { bytes, start, len }
    }

    /// The first `len` bytes. If it has to grow for that, its contents are lost.
    pub(crate) fn room(&mut self, len: usize) -> &mut [u8] {
        if self.len < len {
            *self = Self::zeroed(len);
        }
        &mut self[..len]
    }
}

impl Deref for Lines {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.bytes[self.start..self.start + self.len]
    }
}

impl DerefMut for Lines {
    fn deref_mut(&mut self) -> &mut [u8] {
        &mut self.bytes[self.start..self.start + self.len]
    }
}

/// The first `count` lines of each sum. Known to be that many, they need no checks in a loop.
#[cfg(target_arch = "x86_64")]
#[inline(always)]
pub(super) fn starts<'a, const N: usize>(
    sums: &'a mut [&mut [u8]],
    count: usize,
) -> [&'a mut [[u8; LINE]]; N] {
    let mut lines: [&mut [[u8; LINE]]; N] = std::array::from_fn(|_| Default::default());
    for (lines, sum) in lines.iter_mut().zip(&mut sums[..N]) {
        *lines = &mut sum.as_chunks_mut().0[..count];
    }
    lines
}
