//! Adds members' shares to rows.

use super::message::{Fold, MAX_ROWS, Name, coefficient};
use crate::vector::dispatch::{TERMS, add_products};
use crate::vector::lines::LINE;

/// Consecutive rows from this one on. Each has `width` columns, from the `first`.
pub(super) struct Sums<'a> {
    pub(super) bytes: &'a mut [u8],
    pub(super) row: u16,
    pub(super) first: usize,
    pub(super) width: usize,
}

impl Sums<'_> {
    /// Full-size packets in a row lie in the same columns, and so are added in one pass.
    #[inline]
    pub(super) fn add<'m>(&mut self, members: impl Iterator<Item = (Name, &'m [u8])>) {
        let (mut alike, mut count, mut last) = ([(0, &[][..]); TERMS], 0, Name::default());
        for (name, lines) in members {
            if count == TERMS || (name.place, name.lines()) != (last.place, last.lines()) {
                self.add_alike(&last, &alike[..std::mem::take(&mut count)]);
            }
            (alike[count], last) = ((name.entry.sequence, lines), name);
            count += 1;
        }
        self.add_alike(&last, &alike[..count]);
    }

    /// Each has its sequence and its lines, and lies as this `name` says.
    fn add_alike(&mut self, name: &Name, members: &[(u16, &[u8])]) {
        let (first, stride) = (self.first, self.width * LINE);
        let factors = &mut [[0; TERMS]; MAX_ROWS][..self.bytes.len() / stride];
        let terms = &mut [&[][..]; TERMS][..members.len()];
        for Fold { number, columns, line } in name.folds() {
            let (start, end) = (columns.start.max(first), columns.end.min(first + self.width));
            if start >= end {
                continue;
            }
            for (at, (sequence, lines)) in members.iter().enumerate() {
                terms[at] = &lines[(line + start - columns.start) * LINE..][..(end - start) * LINE];
                for (row, factors) in (0..).zip(&mut *factors) {
                    factors[at] = coefficient(self.row.wrapping_add(row), *sequence, number);
                }
            }
            add_products(&mut self.bytes[(start - first) * LINE..], stride, factors, terms);
        }
    }
}
