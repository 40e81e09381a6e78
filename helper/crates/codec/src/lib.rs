//! Maelstrom's codes and wire format (`docs/wire-format.md`), without I/O.
//!
//! Bytes and the time go in, and results come out through callbacks. The time is a
//! [`Duration`](std::time::Duration) since any fixed moment, and must not go backwards.
//!
//! - **Sending:** [`Packet::parse`], then [`Encoder::push`], then [`Envelope::write_repair`] for
//!   each [`Segment`]. Call [`Encoder::flush`] at [`Encoder::next_deadline`].
//! - **Receiving:** give originals to [`Decoder::original`]. Open what is addressed to the edge
//!   with [`Datagram::open`] and [`Message::parse`], and give segments to [`Decoder::repair`].
//!   Call [`Decoder::poll`] at [`Decoder::next_deadline`].

mod block;
mod code;
mod cookie;
mod credit;
mod decoder;
mod encoder;
mod envelope;
mod field;
mod heartbeat;
mod identifier;
mod load;
mod message;
mod packet;
mod parcel;
mod repair;
mod roll;
mod seal;
mod shard;
mod vector;

pub use block::{Block, Matrix};
pub use code::{Code, CodeError, Interleaving};
pub use cookie::Cookie;
pub use decoder::{
    Decoder, DecoderConfig, Drops, Histogram, Named, Offer, PeerId, Rebuilt, Received,
};
pub use encoder::{Encoder, EncoderConfig, SIZE_CLASSES, Sent};
pub use envelope::{DEFAULT_PORT, Datagram, Envelope, EnvelopeError, Family, MIN_MTU};
pub use heartbeat::{Heartbeat, MtuEcho, MtuSearch};
pub use identifier::Identifier;
pub use load::Load;
pub use message::{Message, MessageError};
pub use packet::{Marks, Packet, PacketError};
pub use parcel::{Parcel, Piece};
pub use repair::{Entry, Generation, Header, Need, Segment};
pub use seal::{Key, Opened};
pub use shard::{MAX_SHARDS, shard_of};
