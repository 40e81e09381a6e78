//! The sliding-window code: each row sums the members of the last moments, over GF(2^8).
//!
//! Members are laid end to end, in lines of 64 bytes, and folded into columns of about one frame.
//! Each column is a system of its own. So a loss costs rows only in proportion to its length, where
//! a code of frame-sized symbols would lose two of them to each full-size packet.

mod decode;
mod encode;
pub(crate) mod message;
mod pace;
pub(crate) mod parameters;
mod scheme;
mod stream;
mod sums;
mod system;
