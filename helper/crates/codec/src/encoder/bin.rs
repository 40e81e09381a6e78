//! A bin: the sums of its members, and how they are cut into segments.

use std::time::Duration;

use crate::block::Block;
use crate::repair::{Entry, Generation, Header, PADDING_UNIT, SEGMENT_UNIT, Segment};
use crate::roll;
use crate::vector::{self, LINE, Lines};

/// A recipe is cut up no less than this, even where the MTU would allow it.
const LONGEST_RECIPE: usize = 1500;

#[derive(Debug, Default)]
pub(super) struct Bin {
    /// One XOR, or a block code's M rows, each `stride` long.
    sums: Lines,
    stride: usize,
    /// The longest member. What lies in front of its lines is left over from earlier rounds.
    longest: usize,
    /// Oldest first, until the bin fires.
    pub(super) recipe: Vec<[u8; Entry::LEN]>,
    /// Members that the edge did not send.
    pub(super) dropped: u8,
    /// The next member's.
    pub(super) phase: u8,
    pub(super) oldest: u64,
    pub(super) newest: u64,
    pub(super) opened_at: Duration,
    pub(super) last_at: Duration,
}

impl Bin {
    /// `lines` end with a canonical form of `len` bytes.
    pub(super) fn xor_in(&mut self, lines: &[u8], len: usize) {
        let fresh = self.widen(1, len);
        let sum = &mut self.sums[self.stride - lines.len()..];
        sum[..fresh].copy_from_slice(&lines[..fresh]);
        vector::xor(&mut sum[fresh..], &lines[fresh..]);
    }

    pub(super) fn combine(&mut self, code: &Block, epoch: u16, lines: &[u8], len: usize) {
        let fresh = self.widen(code.m.into(), len);
        let (seed, index) = (self.seed(epoch), self.recipe.len() as u8);
        let rows = self.sums.chunks_exact_mut(self.stride);
        for (sum, row) in rows.zip(0..code.m) {
            let sum = &mut sum[self.stride - lines.len()..];
            if fresh > 0 {
                sum[..fresh].fill(0);
            }
            vector::add_multiple(
                sum,
                lines,
                code.matrix.coefficient(code.n, seed, row, index),
            );
        }
    }

    fn seed(&self, epoch: u16) -> u16 {
        self.oldest as u16 ^ epoch
    }

    /// Makes room for a member, and returns how many of its first bytes no other has reached.
    fn widen(&mut self, rows: usize, len: usize) -> usize {
        let (used, wanted) = (
            self.longest.next_multiple_of(LINE),
            len.next_multiple_of(LINE),
        );
        self.longest = self.longest.max(len);
        if self.stride < wanted {
            let mut wider = Lines::zeroed(rows * wanted);
            for (row, sum) in wider.chunks_exact_mut(wanted).enumerate() {
                let old = &self.sums[row * self.stride..][..self.stride];
                sum[wanted - self.stride..].copy_from_slice(old);
            }
            (self.sums, self.stride) = (wider, wanted);
        }
        wanted.saturating_sub(used)
    }

    /// Emits the XOR in segments with at most `room` bytes behind their headers.
    pub(super) fn emit_xor(&mut self, header: Header, room: usize, emit: &mut impl FnMut(Segment)) {
        self.recipe.reverse();
        let beside_recipe = room - Entry::LEN * usize::from(header.r);
        self.emit_row(0, header, &self.recipe, [beside_recipe, room], emit);
    }

    /// Emits the recipe, the rows, and among them the recipe's further copies.
    pub(super) fn emit_generation(
        &self,
        code: &Block,
        mut header: Header,
        room: usize,
        emit: &mut impl FnMut(Segment),
    ) {
        let wanted = code.rows_for(header.count).saturating_add(self.dropped);
        let rows = wanted.min(code.m).min(header.count);
        let mut copy = 0;
        let copies = code.recipe_copies(rows);
        let part = |is_recipe, number| Generation {
            matrix: code.matrix,
            m: code.m,
            seed: self.seed(header.epoch),
            is_recipe,
            number,
        };
        for row in 0..rows {
            // They lie apart, so that one burst seldom takes them all.
            if row * copies >= copy * rows && copy < copies {
                header.generation = Some(part(true, copy));
                self.emit_recipe(header, room, emit);
                copy += 1;
            }
            header.generation = Some(part(false, row));
            self.emit_row(row.into(), header, &[], [room; 2], emit);
        }
    }

    fn emit_recipe(&self, mut header: Header, room: usize, emit: &mut impl FnMut(Segment)) {
        let mut packed = [0; LONGEST_RECIPE];
        let packed = &mut packed[..room.min(LONGEST_RECIPE)];
        while usize::from(header.offset) < self.recipe.len() {
            let (count, len) = roll::pack(&self.recipe[header.offset.into()..], packed);
            emit(self.segment(header, &packed[..len], &[]));
            header.offset += count as u16;
        }
    }

    /// `rooms` are the first segment's and any other's.
    fn emit_row(
        &self,
        row: usize,
        mut header: Header,
        mut recipe: &[[u8; Entry::LEN]],
        rooms: [usize; 2],
        emit: &mut impl FnMut(Segment),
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
            emit(self.segment(header, last, recipe));
            header.offset = header.offset.wrapping_add(share as u16);
            (recipe, room) = (&[], rooms[1]);
        }
    }

    fn segment<'a>(
        &self,
        header: Header,
        xor: &'a [u8],
        recipe: &'a [[u8; Entry::LEN]],
    ) -> Segment<'a> {
        Segment {
            header,
            xor,
            recipe,
            dropped: self.dropped,
        }
    }

    pub(super) fn clear(&mut self) {
        (self.longest, self.dropped) = (0, 0);
        self.recipe.clear();
    }
}
