//! Solves for members over GF(2^8), by Gaussian elimination.

use crate::field;
use crate::vector::dispatch::add_multiple;
use crate::vector::lines::{LINE, Lines};

/// A system of up to [`LINE`] equations, reduced as they come.
#[derive(Default)]
pub(crate) struct Equations {
    /// Each row's coefficients fill its first line, and its bytes the others.
    rows: Lines,
    stride: usize,
    spare: Lines,
    /// Each row's unknown.
    pivots: Vec<usize>,
}

impl Equations {
    /// Starts afresh, with unknowns of `width` bytes in whole lines.
    pub(crate) fn start(&mut self, unknowns: usize, width: usize) {
        self.pivots.clear();
        self.stride = LINE + width;
        self.rows.room(unknowns.max(1) * self.stride);
    }

    pub(crate) fn rank(&self) -> usize {
        self.pivots.len()
    }

    /// Takes the coefficients and bytes that `fill` writes, unless the others already say the same.
    pub(crate) fn add(&mut self, fill: impl FnOnce(&mut [u8], &mut [u8])) {
        let (known, rest) = self.rows.split_at_mut(self.pivots.len() * self.stride);
        let (new, spare) = (&mut rest[..self.stride], self.spare.room(self.stride));
        let (coefficients, bytes) = new.split_at_mut(LINE);
        coefficients.fill(0);
        fill(coefficients, bytes);
        for (row, &pivot) in known.chunks_exact(self.stride).zip(&self.pivots) {
            add_multiple(new, row, new[pivot]);
        }
        let Some(pivot) = new[..LINE].iter().position(|&factor| factor != 0) else {
            return;
        };
        spare.copy_from_slice(new);
        add_multiple(new, spare, 1 ^ field::inverse(spare[pivot]));
        for row in known.chunks_exact_mut(self.stride) {
            add_multiple(row, new, row[pivot]);
        }
        self.pivots.push(pivot);
    }

    /// Each unknown's number and bytes, once there are as many equations.
    pub(crate) fn solutions(&self) -> impl Iterator<Item = (usize, &[u8])> {
        let rows = self.pivots.iter().zip(self.rows.chunks_exact(self.stride));
        rows.map(|(&pivot, row)| (pivot, &row[LINE..]))
    }
}
