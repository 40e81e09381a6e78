//! A bin: the sums of its members, and how they are cut into segments.

use std::time::Duration;

use crate::block::{Block, MAX_M};
use crate::packet::Packet;
use crate::repair::{Entry, Generation, Header, PADDING_UNIT, SEGMENT_UNIT, Segment};
use crate::roll;
use crate::vector::{self, Crcs, LINE, Lines};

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
    /// The lines of the XOR that a member of `len` bytes goes into.
    #[inline]
    pub(super) fn xor_for(&mut self, len: usize) -> &mut [u8] {
        self.widen(1, len);
        &mut self.sums[self.stride - len.next_multiple_of(LINE)..]
    }

    pub(super) fn combine(
        &mut self,
        code: &Block,
        epoch: u16,
        packet: &Packet,
        scratch: &mut [u8],
    ) -> Crcs {
        self.widen(code.m.into(), packet.bytes().len());
        let (seed, index) = (self.seed(epoch), self.recipe.len() as u8);
        let factors = &mut [0; MAX_M][..code.m.into()];
        for (factor, row) in factors.iter_mut().zip(0..code.m) {
            *factor = code.matrix.coefficient(code.n, seed, row, index);
        }
        vector::multiply_into(&mut self.sums, self.stride, factors, packet, scratch)
    }

    fn seed(&self, epoch: u16) -> u16 {
        self.oldest as u16 ^ epoch
    }

    /// Makes room for a member, and clears the lines that no other has reached.
    #[inline]
    fn widen(&mut self, rows: usize, len: usize) {
        if len <= self.longest {
            return;
        }
        let (used, wanted) = (
            self.longest.next_multiple_of(LINE),
            len.next_multiple_of(LINE),
        );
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
