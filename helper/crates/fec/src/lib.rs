//! Maelstrom's codes, without I/O. `codes.rs` lists them, and `scheme.rs` says what one must do.
//!
//! Bytes and the time go in, and results come out through callbacks. The time is a
//! [`Duration`](std::time::Duration) since any fixed moment, and must not go backwards.

mod bins;
mod block;
mod codes;
mod count;
mod credit;
mod decoder;
mod elimination;
mod encoder;
mod field;
mod recovery;
mod scheme;
mod slide;
mod vector;
mod xor;

pub use bins::segment::{Generation, Header, Matrix, Segment};
pub use block::Block;
pub use codes::{Code, outline};
pub use count::Count;
pub use decoder::Decoder;
pub use encoder::{Encoder, Sent};
pub use recovery::counters::{Drops, Histogram, Offer, Received};
pub use recovery::member::{Entry, Named, PeerId, Presence};
pub use recovery::outcome::Rebuilt;
pub use recovery::state::DecoderConfig;
pub use scheme::{CodeError, EncoderConfig, Outline, SIZE_CLASSES};
pub use slide::parameters::Slide;
pub use vector::dispatch::identify;
pub use xor::Interleaving;
