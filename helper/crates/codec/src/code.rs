//! A channel's code, and how it is spelled.

use std::fmt;
use std::str::FromStr;

use crate::block::{Block, Matrix};

pub(crate) const MAX_R: usize = 64;
pub(crate) const MAX_LAYERS: usize = 4;
/// Recipes carry 16 bits of sequence, so a bin's members must lie within half that range.
pub(crate) const MAX_REACH: u32 = 32_768;

/// How a channel is protected: `xor:R:I1,I2,...`, `rs:N:M[:I]`, `rlnc:N:M[:I]` or `off`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Code {
    Off,
    Xor(Interleaving),
    Block(Block),
}

impl Code {
    /// Members in a full bin or generation.
    pub fn r(&self) -> u8 {
        match self {
            Self::Off => 0,
            Self::Xor(code) => code.r,
            Self::Block(code) => code.n,
        }
    }

    /// One interleave per layer. A block code has one layer.
    pub fn interleaves(&self) -> &[u16] {
        match self {
            Self::Off => &[],
            Self::Xor(code) => code.interleaves(),
            Self::Block(code) => std::slice::from_ref(&code.interleave),
        }
    }
}

/// The parameters of layered interleaving, always within the wire format's limits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Interleaving {
    r: u8,
    layers: u8,
    interleaves: [u16; MAX_LAYERS],
}

/// Why a code was refused, in words for the operator.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CodeError(pub(crate) String);

impl Interleaving {
    pub fn new(r: u32, interleaves: &[u32]) -> Result<Self, CodeError> {
        if !(2..=MAX_R as u32).contains(&r) {
            return Err(CodeError(format!("R must be 2 to {MAX_R}, not {r}")));
        }
        if !(1..=MAX_LAYERS).contains(&interleaves.len()) {
            return Err(CodeError(format!(
                "a code has 1 to {MAX_LAYERS} interleaves, not {}",
                interleaves.len()
            )));
        }
        let most = MAX_REACH / r;
        let mut checked = [0; MAX_LAYERS];
        for (slot, &interleave) in checked.iter_mut().zip(interleaves) {
            if !(1..=most).contains(&interleave) {
                return Err(CodeError(format!(
                    "with R = {r} an interleave must be 1 to {most}, not {interleave}"
                )));
            }
            *slot = interleave as u16;
        }
        Ok(Self {
            r: r as u8,
            layers: interleaves.len() as u8,
            interleaves: checked,
        })
    }

    /// Members in a full bin.
    pub fn r(&self) -> u8 {
        self.r
    }

    /// One interleave per layer.
    pub fn interleaves(&self) -> &[u16] {
        &self.interleaves[..usize::from(self.layers)]
    }
}

impl Default for Interleaving {
    fn default() -> Self {
        Self {
            r: 8,
            layers: 3,
            interleaves: [1, 19, 41, 0],
        }
    }
}

impl Default for Code {
    fn default() -> Self {
        Self::Xor(Interleaving::default())
    }
}

impl FromStr for Code {
    type Err = CodeError;

    fn from_str(text: &str) -> Result<Self, CodeError> {
        let lower = text.to_ascii_lowercase();
        match lower.split(':').map(str::trim).collect::<Vec<_>>()[..] {
            ["off"] => Ok(Self::Off),
            ["xor", r, interleaves] => {
                let r = number("R", r)?;
                let interleaves = interleaves
                    .split(',')
                    .map(|interleave| number("an interleave", interleave.trim()))
                    .collect::<Result<Vec<_>, _>>()?;
                Interleaving::new(r, &interleaves).map(Self::Xor)
            }
            [name @ ("rs" | "rlnc"), n, m, ref rest @ ..] if rest.len() <= 1 => {
                let matrix = match name {
                    "rs" => Matrix::Cauchy,
                    _ => Matrix::Random,
                };
                let interleave = number("the interleave", rest.first().unwrap_or(&"1"))?;
                Block::new(matrix, number("N", n)?, number("M", m)?, interleave).map(Self::Block)
            }
            _ => Err(CodeError(format!(
                "{text:?} is not a code: write xor:R:I1,I2,... (such as {}), rs:N:M, rlnc:N:M or off",
                Self::default()
            ))),
        }
    }
}

fn number(what: &str, text: &str) -> Result<u32, CodeError> {
    text.parse()
        .map_err(|_| CodeError(format!("{what} must be a small whole number, not {text:?}")))
}

impl fmt::Display for Code {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Off => f.write_str("off"),
            Self::Xor(code) => code.fmt(f),
            Self::Block(code) => code.fmt(f),
        }
    }
}

impl fmt::Display for Interleaving {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let interleaves: Vec<_> = self.interleaves().iter().map(u16::to_string).collect();
        write!(f, "xor:{}:{}", self.r, interleaves.join(","))
    }
}

impl fmt::Display for CodeError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for CodeError {}
