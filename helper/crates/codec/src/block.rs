//! The block codes: M combinations of a generation of N members, over GF(2^8).

use std::fmt;

use crate::code::{CodeError, MAX_REACH};
use crate::field;

pub(crate) const MAX_N: usize = 255;
pub(crate) const MAX_M: usize = 64;

/// Where the coefficients come from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Matrix {
    /// Reed-Solomon: any N of a generation's packets give the rest.
    Cauchy,
    /// RLNC: they do in all but about one case of 255.
    Random,
}

/// A block code's parameters, always within the wire format's limits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Block {
    pub(crate) matrix: Matrix,
    pub(crate) n: u8,
    pub(crate) m: u8,
    pub(crate) interleave: u16,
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
            return Ok(Self {
                matrix,
                n: n as u8,
                m: m as u8,
                interleave: interleave as u16,
            });
        };
        Err(CodeError(cause))
    }

    pub fn m(&self) -> u8 {
        self.m
    }

    /// The repairs of a generation that ended early. Chance weighs more in a small one.
    pub(crate) fn rows_for(&self, count: u8) -> u8 {
        let share = (f64::from(count) / f64::from(self.n)).sqrt();
        (f64::from(self.m) * share).ceil() as u8
    }

    /// How often a recipe is sent: losing it must be rarer than losing too many members.
    pub(crate) fn recipe_copies(&self, rows: u8) -> u8 {
        rows.min(if self.m >= self.n / 8 { 3 } else { 2 })
    }
}

impl Matrix {
    pub(crate) fn allows(self, n: u32, m: u32) -> bool {
        self == Self::Random || n + m <= 256
    }

    /// What the repair `row` multiplies its generation's member number `index` by. Never zero.
    pub(crate) fn coefficient(self, n: u8, seed: u16, row: u8, index: u8) -> u8 {
        match self {
            Self::Cauchy => field::inverse((n + row) ^ index),
            Self::Random => {
                let mut bits = u32::from(seed) << 16 | u32::from(row) << 8 | u32::from(index);
                for _ in 0..2 {
                    bits = (bits ^ bits >> 16).wrapping_mul(0x045d_9f3b);
                }
                1 + ((bits ^ bits >> 16) % 255) as u8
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
