//! The equations of one column, reduced as they come. Unknowns come and go meanwhile.

use crate::field;
use crate::vector::dispatch::add_multiple;
use crate::vector::lines::LINE;

/// The most lines that may be missing from one column at a time.
pub(super) const SLOTS: usize = 3 * LINE;

/// A coefficient for each slot, and then the line that they add up to.
pub(super) type Equation = [u8; SLOTS + LINE];

/// A member's number, and which of its folds.
pub(super) type Cell = (i64, u16);

#[derive(Default)]
pub(super) struct System {
    slots: Vec<Option<Cell>>,
    /// Each with its pivot: a slot at which it is 1, and all others are 0.
    equations: Vec<(usize, Equation)>,
}

impl System {
    pub(super) fn is_full(&self) -> bool {
        self.slots.len() == SLOTS && !self.slots.contains(&None)
    }

    /// It must not be full.
    pub(super) fn introduce(&mut self, cell: Cell) {
        match self.slots.iter_mut().find(|slot| slot.is_none()) {
            Some(free) => *free = Some(cell),
            None => self.slots.push(Some(cell)),
        }
    }

    /// The equations that it lacks.
    pub(super) fn deficit(&self) -> usize {
        self.slots.iter().flatten().count() - self.equations.len()
    }

    pub(super) fn bytes(&self) -> usize {
        self.equations.capacity() * size_of::<(usize, Equation)>()
            + self.slots.capacity() * size_of::<Option<Cell>>()
    }

    /// Says that the unknowns, each times its `factor`, add up to `line`.
    pub(super) fn add(&mut self, factor: impl Fn(Cell) -> u8, line: &[u8]) {
        let mut new = [0; SLOTS + LINE];
        (new.iter_mut().zip(&self.slots)).for_each(|(to, cell)| *to = cell.map_or(0, &factor));
        new[SLOTS..].copy_from_slice(line);
        for (pivot, known) in &self.equations {
            cancel(&mut new, known, *pivot);
        }
        if let Some(pivot) = new[..self.slots.len()].iter().position(|&factor| factor != 0) {
            let normal = self.eliminate(&new, pivot);
            self.equations.push((pivot, normal));
        }
    }

    /// Takes `slot` out of all equations by means of this one, which it returns with a 1 there.
    fn eliminate(&mut self, by: &Equation, slot: usize) -> Equation {
        let mut normal = [0; SLOTS + LINE];
        add_multiple(&mut normal, by, field::inverse(by[slot]));
        self.equations.iter_mut().for_each(|(_, each)| cancel(each, &normal, slot));
        normal
    }

    fn slot(&self, cell: Cell) -> Option<usize> {
        self.slots.iter().position(|&each| each == Some(cell))
    }

    pub(super) fn solution(&self, cell: Cell) -> Option<&[u8]> {
        let slot = self.slot(cell)?;
        let (_, equation) = self.equations.iter().find(|(pivot, _)| *pivot == slot)?;
        let mut factors = equation[..self.slots.len()].iter().enumerate();
        factors.all(|(at, &factor)| at == slot || factor == 0).then(|| &equation[SLOTS..])
    }

    /// Drops an unknown, and with it one equation if any has it.
    pub(super) fn forget(&mut self, cell: Cell) {
        let Some(slot) = self.slot(cell) else { return };
        if let Some(at) = self.equations.iter().position(|(_, each)| each[slot] != 0) {
            let (_, spent) = self.equations.swap_remove(at);
            self.eliminate(&spent, slot);
        }
        self.slots[slot] = None;
        while self.slots.pop_if(|last| last.is_none()).is_some() {}
        if self.slots.is_empty() {
            self.slots.shrink_to(4);
            self.equations.shrink_to(4);
        }
    }
}

/// `by` has a 1 at the slot.
fn cancel(equation: &mut Equation, by: &Equation, slot: usize) {
    match equation[slot] {
        0 => {}
        factor => add_multiple(equation, by, factor),
    }
}
