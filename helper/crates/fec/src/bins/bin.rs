//! A bin: the sums of its members, and how they are cut into segments.

use std::time::Duration;

use super::segment::{Header, PADDING_UNIT, SEGMENT_UNIT, Segment};
use crate::recovery::member::Entry;
use crate::vector::lines::{LINE, Lines};

#[derive(Debug, Default)]
pub(crate) struct Bin {
    /// One XOR, or a block code's M rows, each `stride` long.
    pub(crate) sums: Lines,
    pub(crate) stride: usize,
    /// The longest member. What lies in front of its lines is left over from earlier rounds.
    longest: usize,
    /// Oldest first, until the bin fires.
    pub(crate) recipe: Vec<[u8; Entry::LEN]>,
    /// Members that the edge did not send.
    pub(crate) dropped: u8,
    /// The next member's.
    pub(crate) phase: u8,
    pub(crate) oldest: u64,
    pub(crate) newest: u64,
    pub(crate) opened_at: Duration,
    pub(crate) last_at: Duration,
}

impl Bin {
    /// Makes room for a member, and clears the lines that no other has reached.
    #[inline]
    pub(crate) fn widen(&mut self, rows: usize, len: usize) {
        if len <= self.longest {
            return;
        }
        let (used, wanted) = (self.longest.next_multiple_of(LINE), len.next_multiple_of(LINE));
        self.longest = len;
        if self.stride < wanted {
            let mut wider = Lines::zeroed(rows * wanted);
            for (row, sum) in wider.chunks_exact_mut(wanted).enumerate() {
                let old = &self.sums[row * self.stride..][..self.stride];
                sum[wanted - self.stride..].copy_from_slice(old);
            }
            (self.sums, self.stride) = (wider, wanted);
        }
        for sum in self.sums.chunks_exact_mut(self.stride) {
            sum[self.stride - wanted..self.stride - used].fill(0);
        }
    }

    /// `rooms` are the first segment's and any other's.
    pub(crate) fn emit_row(
        &self,
        row: usize,
        mut header: Header,
        mut recipe: &[[u8; Entry::LEN]],
        rooms: [usize; 2],
        mut emit: impl FnMut(Segment),
    ) {
        let end = (row + 1) * self.stride;
        let mut earlier = &self.sums[end - self.longest.next_multiple_of(PADDING_UNIT)..end];
        let mut room = rooms[0];
        while !earlier.is_empty() {
            let share = match earlier.len() <= room {
                true => earlier.len(),
                false => room - room % SEGMENT_UNIT,
            };
            let last;
            (earlier, last) = earlier.split_at(earlier.len() - share);
            emit(Segment { header, xor: last, recipe });
            header.offset = header.offset.wrapping_add(share as u16);
            (recipe, room) = (&[], rooms[1]);
        }
    }

    pub(crate) fn clear(&mut self) {
        (self.longest, self.dropped) = (0, 0);
        self.recipe.clear();
    }
}
