//! The loops that touch every byte, with the vector width chosen at run time.
//!
//! Other architectures than x86-64 use their baseline, which on AArch64 includes NEON.
#![allow(unsafe_code)]

pub(crate) mod dispatch;
#[cfg(target_arch = "x86_64")]
mod fold;
#[cfg(target_arch = "x86_64")]
mod halves;
pub(crate) mod lines;
#[cfg(target_arch = "x86_64")]
mod multiply;
#[cfg(target_arch = "x86_64")]
mod remainders;
#[cfg(test)]
mod tests;
