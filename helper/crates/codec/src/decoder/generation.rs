//! Block codes: joins a generation's recipe, and solves for its missing members.

use std::time::Duration;

use super::Decoder;
use super::assess::{Member, Verdict};
use super::pending::{Arrival, Short};
use super::rebuild::is_member;
use super::ring::Position;
use crate::block::MAX_M;
use crate::repair::Generation;
use crate::vector::{self, LINE, Lines};
use crate::{field, roll};

/// A system of equations, reduced as its rows come: row `n` has only the unknown `n` left.
#[derive(Default)]
pub(super) struct Solver {
    /// Each row's coefficients fill its first line, and its bytes the others.
    rows: Lines,
    stride: usize,
    /// The unknown members' places in the recipe.
    unknowns: Vec<usize>,
    /// Each row's unknown.
    pivots: Vec<usize>,
}

const _: () = assert!(MAX_M <= LINE);

impl Solver {
    /// Takes in the row behind the last, unless the others already say the same.
    fn reduce(&mut self, spare: &mut [u8]) {
        let (known, rest) = self.rows.split_at_mut(self.pivots.len() * self.stride);
        let new = &mut rest[..self.stride];
        for (row, &pivot) in known.chunks_exact(self.stride).zip(&self.pivots) {
            vector::add_multiple(new, row, new[pivot]);
        }
        let Some(pivot) = new[..LINE].iter().position(|&factor| factor != 0) else {
            return;
        };
        spare.copy_from_slice(new);
        vector::add_multiple(new, spare, 1 ^ field::inverse(spare[pivot]));
        for row in known.chunks_exact_mut(self.stride) {
            vector::add_multiple(row, new, row[pivot]);
        }
        self.pivots.push(pivot);
    }

    fn solutions(&self) -> impl Iterator<Item = (usize, &[u8])> {
        let rows = self.pivots.iter().zip(self.rows.chunks_exact(self.stride));
        rows.map(|(&pivot, row)| (self.unknowns[pivot], &row[LINE..]))
    }
}

impl Decoder {
    /// Succeeds when the generation has given all that it can. `head` is its recipe's first part.
    pub(super) fn attempt_generation(
        &mut self,
        head: Position,
        generation: Generation,
        now: Duration,
    ) -> Result<(), Short> {
        let arrival = self.pending.arrival(head);
        self.join_recipe(&arrival)?;
        let mut verdict = self.assess(&arrival, false, now);
        if let Verdict::Unvalidated = verdict {
            self.solve_generation(&arrival, generation)?;
            verdict = self.assess(&arrival, true, now);
        }
        if let Verdict::Spent = verdict {
            return Ok(());
        }
        if self.has_ambiguous_member() {
            return Ok(());
        }
        self.solve_generation(&arrival, generation)?;
        let solver = std::mem::take(&mut self.solver);
        for (at, bytes) in solver.solutions() {
            let end = self.buffer.len();
            self.buffer[end - bytes.len()..].copy_from_slice(bytes);
            self.keep(&self.members[at].clone(), now);
        }
        self.solver = solver;
        Ok(())
    }

    fn join_recipe(&mut self, arrival: &Arrival) -> Result<(), Short> {
        let header = &arrival.header;
        self.members.clear();
        while self.members.len() < header.count.into() {
            let joined = self.members.len() as u16;
            let Some(part) = self.pending.find(arrival, joined) else {
                self.members.clear();
                return Err(Short::Waiting);
            };
            let behind = (u16::from(header.count) - 1 - joined) * header.interleave;
            let first = (header.sequence as u16).wrapping_sub(behind);
            let entries = roll::unpack(self.pending.segment(part).xor, first, header.interleave);
            (self.members).extend(entries.map(|entry| Member::new(arrival, entry)));
        }
        // The parts' headers may disagree.
        if self.members.len() > header.count.into() {
            self.members.clear();
            return Err(Short::Damaged);
        }
        Ok(())
    }

    /// Leaves every member without a copy in the solver, checked.
    fn solve_generation(&mut self, arrival: &Arrival, generation: Generation) -> Result<(), Short> {
        let (solver, members) = (&mut self.solver, &self.members);
        solver.pivots.clear();
        solver.unknowns.clear();
        let lacking = (0..members.len()).filter(|&at| members[at].copy.is_none());
        solver.unknowns.extend(lacking);
        let length = |&at: &usize| usize::from(members[at].content.identifier.length);
        let longest = solver.unknowns.iter().map(length).max().unwrap_or(0);
        let wanted = solver.unknowns.len();

        let mut whole = (0..generation.m)
            .map(|row| (row, arrival.of_row(row)))
            .filter(|(_, row)| self.pending.covers(row, longest));
        if whole.clone().take(wanted).count() < wanted {
            return Err(Short::Waiting);
        }
        let width = longest.next_multiple_of(LINE);
        solver.stride = LINE + width;
        solver.rows.room(wanted.max(1) * solver.stride);
        while solver.pivots.len() < wanted {
            let (row, named) = whole.next().ok_or(Short::Waiting)?;
            let coded = self.pending.gather(&named, longest, &mut self.buffer)?;
            let coded = &coded[coded.len() - longest..];
            let new = &mut solver.rows[solver.pivots.len() * solver.stride..][..solver.stride];
            let (front, back) = new.split_at_mut(solver.stride - longest);
            front.fill(0);
            back.copy_from_slice(coded);
            let (matrix, n, seed) = (generation.matrix, arrival.header.r, generation.seed);
            let factor = |index: usize| matrix.coefficient(n, seed, row, index as u8);
            for (slot, &index) in new.iter_mut().zip(&solver.unknowns) {
                *slot = factor(index);
            }
            let copies = members.iter().map(|member| member.copy).enumerate();
            for (index, copy) in copies.filter_map(|(index, copy)| Some((index, copy?))) {
                let lines = self.window.lines(copy);
                let shared = lines.len().min(width);
                let from = &lines[lines.len() - shared..];
                vector::add_multiple(&mut new[solver.stride - shared..], from, factor(index));
            }
            // Longer members reach into the padding, where the repair's bytes were left out.
            new[LINE..solver.stride - longest].fill(0);
            solver.reduce(self.scratch.room(solver.stride));
        }
        let mut solutions = solver.solutions();
        let intact = solutions
            .all(|(at, bytes)| is_member(bytes, members[at].content.identifier, &mut self.scratch));
        intact.then_some(()).ok_or(Short::Damaged)
    }
}
