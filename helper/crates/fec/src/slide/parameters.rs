//! How much a sliding window sends.

use std::fmt;
use std::time::Duration;

use crate::scheme::{CodeError, number};

/// Always within the limits that [`Self::new`] names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Slide {
    window_ms: u16,
    per_mille: u16,
    extra: u8,
}

impl Slide {
    /// A window holds no more members than this, which bounds the work for each row.
    pub const SPAN: usize = 1024;

    /// In each window there are `extra` rows, and `per_mille` for 1,000 frames' worth of members.
    pub fn new(window_ms: u32, per_mille: u32, extra: u32) -> Result<Self, CodeError> {
        let cause = if !(10..=1000).contains(&window_ms) {
            format!("the window must be 10ms to 1000ms, not {window_ms}ms")
        } else if per_mille > 1000 {
            format!("the share of rows must be at most 100%, not {}%", f64::from(per_mille) / 10.0)
        } else if !(1..=255).contains(&extra) {
            format!("the extra rows must be 1 to 255, not {extra}")
        } else {
            let (window_ms, per_mille) = (window_ms as u16, per_mille as u16);
            return Ok(Self { window_ms, per_mille, extra: extra as u8 });
        };
        Err(CodeError(cause))
    }

    pub(super) fn read(window: &str, share: &str, extra: &str) -> Result<Self, CodeError> {
        let window = window.strip_suffix("ms");
        let window = window.ok_or(CodeError("write the window as in 100ms".into()))?;
        let per_mille = share.strip_suffix('%').and_then(|share| {
            let (whole, tenth) = share.trim().split_once('.').unwrap_or((share.trim(), "0"));
            format!("{whole}{tenth}").parse().ok().filter(|_| !whole.is_empty() && tenth.len() == 1)
        });
        let per_mille =
            per_mille.ok_or(CodeError("write the share of rows as in 3% or 1.5%".into()))?;
        Self::new(number("the window", window)?, per_mille, number("the extra rows", extra)?)
    }

    pub fn window(&self) -> Duration {
        Duration::from_millis(self.window_ms.into())
    }

    pub fn share(&self) -> f64 {
        f64::from(self.per_mille) / 1000.0
    }

    /// In a window with so many frames' worth of members. A lone packet has no use for dozens.
    pub fn extra(&self, frames: f64) -> f64 {
        f64::from(self.extra).min(2.0 + 3.0 * frames)
    }

    /// How often each member is announced. A lost name spoils every row over it, so at the loss
    /// that the share is meant for, all copies are lost a few times in a million.
    pub fn copies(&self) -> u8 {
        match self.per_mille {
            0..=4 if self.extra <= 8 => 2,
            0..=30 => 3,
            31..=85 => 4,
            _ => 5,
        }
    }
}

impl fmt::Display for Slide {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "slide:{}ms:{}%:{}", self.window_ms, f64::from(self.per_mille) / 10.0, self.extra)
    }
}
