//! The block codes: M combinations of a generation of N members, over GF(2^8).

use std::fmt;
use std::time::Duration;

use maelstrom_wire::{Need, Packet, Repair};

use crate::bins::bin::Bin;
use crate::bins::gather::{covers, gather, segment};
use crate::bins::runs;
use crate::bins::schedule::{Binned, Schedule};
use crate::bins::segment::{Generation, Header, MAX_M, MAX_N, Matrix, RECIPE, ROW, Segment};
use crate::elimination::Equations;
use crate::field;
use crate::recovery::assess::Verdict;
use crate::recovery::member::{MAX_REACH, Member, Origin};
use crate::recovery::pending::{HEAD, Short};
use crate::recovery::ring::Position;
use crate::recovery::state::{Recovery, is_member};
use crate::scheme::{CodeError, Emit, Encode, EncoderConfig, Outline, Scheme, Solve, number};
use crate::vector::dispatch::{add_multiple, multiply_into};
use crate::vector::lines::{Crcs, LINE};

const _: () = assert!(MAX_M <= LINE);
/// A generation may stay open for one flush age per this many members.
const MEMBERS_PER_AGE: u8 = 8;
/// A recipe is cut up no less than this, even where the MTU would allow it.
const LONGEST_RECIPE: usize = 1500;

/// A block code's parameters, always within the wire format's limits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Block {
    matrix: Matrix,
    n: u8,
    m: u8,
    interleave: u16,
}

impl Block {
    pub fn new(matrix: Matrix, n: u32, m: u32, interleave: u32) -> Result<Self, CodeError> {
        let cause = if !(2..=MAX_N as u32).contains(&n) {
            format!("N must be 2 to {MAX_N}, not {n}")
        } else if !(1..=n.min(MAX_M as u32)).contains(&m) {
            format!("M must be 1 to {}, not {m}", n.min(MAX_M as u32))
        } else if !matrix.allows(n, m) {
            format!("N and M of rs must add up to at most 256, not {}", n + m)
        } else if !(1..=MAX_REACH / n).contains(&interleave) {
            let most = MAX_REACH / n;
            format!("with N = {n} the interleave must be 1 to {most}, not {interleave}")
        } else {
            return Ok(Self { matrix, n: n as u8, m: m as u8, interleave: interleave as u16 });
        };
        Err(CodeError(cause))
    }

    pub fn n(&self) -> u8 {
        self.n
    }

    pub fn m(&self) -> u8 {
        self.m
    }

    /// The repairs of a generation that ended early. Chance weighs more in a small one.
    fn rows_for(&self, count: u8) -> u8 {
        let share = (f64::from(count) / f64::from(self.n)).sqrt();
        (f64::from(self.m) * share).ceil() as u8
    }

    /// How often a recipe is sent: losing it must be rarer than losing too many members.
    fn recipe_copies(&self, rows: u8) -> u8 {
        rows.min(if self.m >= self.n / 8 { 3 } else { 2 })
    }
}

impl Matrix {
    /// What the repair `row` multiplies its generation's member number `index` by. Never zero.
    fn coefficient(self, n: u8, seed: u16, row: u8, index: u8) -> u8 {
        match self {
            Self::Cauchy => field::inverse((n + row) ^ index),
            Self::Random => {
                field::scatter(u32::from(seed) << 16 | u32::from(row) << 8 | u32::from(index))
            }
        }
    }
}

impl fmt::Display for Block {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = match self.matrix {
            Matrix::Cauchy => "rs",
            Matrix::Random => "rlnc",
        };
        write!(f, "{name}:{}:{}", self.n, self.m)?;
        match self.interleave {
            1 => Ok(()),
            interleave => write!(f, ":{interleave}"),
        }
    }
}

impl Scheme for Block {
    const SPELLING: &str = "rs:N:M, rlnc:N:M";
    const TYPES: &[u8] = &[ROW, RECIPE];

    fn parse(words: &[&str]) -> Option<Result<Self, CodeError>> {
        let (matrix, n, m, interleave) = match *words {
            ["rs", n, m, ref rest @ ..] => (Matrix::Cauchy, n, m, rest),
            ["rlnc", n, m, ref rest @ ..] => (Matrix::Random, n, m, rest),
            _ => return None,
        };
        (interleave.len() <= 1).then(|| {
            let interleave = number("the interleave", interleave.first().unwrap_or(&"1"))?;
            Self::new(matrix, number("N", n)?, number("M", m)?, interleave)
        })
    }

    fn reach(&self) -> u32 {
        u32::from(self.n) * u32::from(self.interleave)
    }

    fn encoder(self, config: EncoderConfig) -> Box<dyn Encode> {
        Box::new(Schedule::new(self, config))
    }

    fn solver() -> Box<dyn Solve> {
        Box::new(Solver::default())
    }

    fn outline(repair: &Repair) -> Option<Outline> {
        Some(Segment::parse(repair)?.outline())
    }
}

fn seed(bin: &Bin, epoch: u16) -> u16 {
    bin.oldest as u16 ^ epoch
}

impl Binned for Block {
    const MAY_DELAY: bool = false;
    const RESTARTS: bool = true;

    fn shape(&self) -> (u8, &[u16]) {
        (self.n, std::slice::from_ref(&self.interleave))
    }

    #[inline]
    fn absorb<'a>(
        &self,
        mut bins: impl Iterator<Item = &'a mut Bin>,
        packet: &Packet,
        epoch: u16,
        scratch: &mut [u8],
    ) -> Crcs {
        let bin = bins.next().expect("it has one layer");
        bin.widen(self.m.into(), packet.bytes().len());
        let (seed, index) = (seed(bin, epoch), bin.recipe.len() as u8);
        let factors = &mut [0; MAX_M][..self.m.into()];
        for (factor, row) in factors.iter_mut().zip(0..self.m) {
            *factor = self.matrix.coefficient(self.n, seed, row, index);
        }
        multiply_into(&mut bin.sums, bin.stride, factors, packet, scratch)
    }

    /// A generation is dear to end early, so it waits for a pause.
    fn due(
        &self,
        bin: &Bin,
        wait: Duration,
        config: &EncoderConfig,
    ) -> Option<(Duration, Option<Duration>)> {
        let patience = wait.checked_mul(self.n.div_ceil(MEMBERS_PER_AGE).into())?;
        let overdue =
            bin.opened_at.checked_add(patience.min(config.patience.unwrap_or(patience)))?;
        let needs_no_credit = config.patience.is_some() && 4 * bin.recipe.len() >= self.n.into();
        Some((bin.last_at.checked_add(wait)?.min(overdue), needs_no_credit.then_some(overdue)))
    }

    /// Emits the recipe, the rows, and among them the recipe's further copies.
    fn fire(&self, bin: &mut Bin, header: Header, config: &EncoderConfig, emit: Emit) {
        let (room, dropped) = (config.room() - Header::BLOCK_LEN, bin.dropped);
        let rows =
            (self.rows_for(header.count).saturating_add(dropped)).min(self.m).min(header.count);
        let (copies, mut copy) = (self.recipe_copies(rows), 0);
        let (matrix, m, seed) = (self.matrix, self.m, seed(bin, header.epoch));
        let part = |is_recipe, number| Header {
            generation: Some(Generation { matrix, m, seed, is_recipe, number }),
            ..header
        };
        let need = |wanted| match (dropped > m, wanted) {
            (true, _) => Need::Futile,
            (false, true) => Need::Wanted,
            (false, false) => Need::Surplus,
        };
        for row in 0..rows {
            // They lie apart, so that one burst seldom takes them all.
            if row * copies >= copy * rows && copy < copies {
                let need = need(config.margin > 0 || (dropped > 0 && copy == 0));
                let mut header = part(true, copy);
                let packed = &mut [0; LONGEST_RECIPE][..room.min(LONGEST_RECIPE)];
                while usize::from(header.offset) < bin.recipe.len() {
                    let (count, len) = runs::pack(&bin.recipe[header.offset.into()..], packed);
                    Segment { header, xor: &packed[..len], recipe: &[] }.emit(need, emit);
                    header.offset += count as u16;
                }
                copy += 1;
            }
            let need = need(row < dropped.saturating_add(config.margin));
            bin.emit_row(row.into(), part(false, row), &[], [room; 2], |segment| {
                segment.emit(need, emit)
            });
        }
    }
}

/// A generation's recipe waits under its offsets, and each row under this plus its own.
fn part_of(row: u8) -> u32 {
    (u32::from(row) + 1) << 16
}

#[derive(Default)]
struct Solver {
    equations: Equations,
    /// The unknown members' places in the recipe.
    unknowns: Vec<usize>,
}

impl Solve for Solver {
    fn take(&mut self, state: &mut Recovery, origin: Origin, repair: &Repair) -> Option<()> {
        let segment = Segment::parse(repair)?;
        let (origin, generation) = (segment.locate(origin), segment.header.generation?);
        let first = if generation.is_recipe { HEAD } else { part_of(generation.number) };
        let part = first + u32::from(segment.header.offset);
        if !state.pending.is_finished(&origin) {
            match state.pending.find(&origin, part) {
                Some(_) => state.drops.duplicate_segment += u64::from(!generation.is_recipe),
                None => state.hold(&origin, part, repair),
            }
        }
        Some(())
    }

    fn attempt(
        &mut self,
        state: &mut Recovery,
        head: Position,
        now: Duration,
    ) -> Result<(), Short> {
        let (origin, header) = (state.pending.origin(head), segment(&state.pending, head).header);
        join_recipe(state, &origin, &header).inspect_err(|_| state.members.clear())?;
        let mut verdict = state.assess(&origin, false, now);
        if let Verdict::Unvalidated = verdict {
            self.solve(state, &origin, &header)?;
            verdict = state.assess(&origin, true, now);
        }
        if matches!(verdict, Verdict::Spent) || state.has_ambiguous_member() {
            return Ok(());
        }
        self.solve(state, &origin, &header)?;
        for (unknown, bytes) in self.equations.solutions() {
            let member = state.members[self.unknowns[unknown]];
            state.keep_copy(&member, bytes, now);
        }
        Ok(())
    }
}

fn join_recipe(state: &mut Recovery, origin: &Origin, header: &Header) -> Result<(), Short> {
    state.members.clear();
    while state.members.len() < header.count.into() {
        let joined = state.members.len() as u16;
        let part = state.pending.find(origin, joined.into()).ok_or(Short::Waiting)?;
        let behind = (u16::from(header.count) - 1 - joined) * header.interleave;
        let first = (header.sequence as u16).wrapping_sub(behind);
        let entries = runs::unpack(segment(&state.pending, part).xor, first, header.interleave);
        (state.members).extend(entries.map(|entry| Member::new(origin, entry)));
    }
    // The parts' headers may disagree.
    (state.members.len() == header.count.into()).then_some(()).ok_or(Short::Damaged)
}

impl Solver {
    /// Leaves every member without a copy in the equations, checked.
    fn solve(
        &mut self,
        state: &mut Recovery,
        origin: &Origin,
        header: &Header,
    ) -> Result<(), Short> {
        let Generation { matrix, m, seed, .. } = header.generation.ok_or(Short::Damaged)?;
        let members = &state.members;
        self.unknowns.clear();
        (self.unknowns).extend((0..members.len()).filter(|&at| members[at].copy.is_none()));
        let identifier = |unknown: usize| members[self.unknowns[unknown]].content.identifier;
        let wanted = self.unknowns.len();
        let longest = (0..wanted).map(|at| identifier(at).length.into()).max().unwrap_or(0);

        let mut whole = (0..m).filter(|&row| covers(&state.pending, origin, part_of(row), longest));
        if whole.clone().take(wanted).count() < wanted {
            return Err(Short::Waiting);
        }
        let width = longest.next_multiple_of(LINE);
        self.equations.start(wanted, width);
        while self.equations.rank() < wanted {
            let row = whole.next().ok_or(Short::Waiting)?;
            let coded = gather(&state.pending, origin, part_of(row), longest, &mut state.buffer)?;
            let factor = |index: usize| matrix.coefficient(header.r, seed, row, index as u8);
            self.equations.add(|coefficients, bytes| {
                (coefficients.iter_mut().zip(&self.unknowns))
                    .for_each(|(slot, &index)| *slot = factor(index));
                bytes[width - longest..].copy_from_slice(&coded[coded.len() - longest..]);
                let copies = members.iter().map(|member| member.copy).enumerate();
                for (index, copy) in copies.filter_map(|(index, copy)| Some((index, copy?))) {
                    let lines = state.window.lines(copy);
                    let shared = lines.len().min(width);
                    add_multiple(
                        &mut bytes[width - shared..],
                        &lines[lines.len() - shared..],
                        factor(index),
                    );
                }
                // Longer members reach into the padding, where the repair's bytes were left out.
                bytes[..width - longest].fill(0);
            });
        }
        let mut solutions = self.equations.solutions();
        let intact =
            solutions.all(|(at, bytes)| is_member(bytes, identifier(at), &mut state.scratch));
        intact.then_some(()).ok_or(Short::Damaged)
    }
}
