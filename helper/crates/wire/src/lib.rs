//! IP packets, and the messages of `docs/wire-format.md`. It knows no code, and keeps no state.

mod ask;
mod cookie;
mod envelope;
mod flow;
pub mod framing;
mod heartbeat;
mod identifier;
mod kind;
mod load;
mod merged;
mod message;
mod packet;
mod parcel;
mod repair;
mod run;
mod seal;
mod shard;

pub use ask::Ask;
pub use cookie::Cookie;
pub use envelope::{DEFAULT_PORT, Datagram, Envelope, EnvelopeError, MIN_MTU};
pub use flow::FlowTag;
pub use heartbeat::{Evidence, Heartbeat, MtuEcho, MtuSearch};
pub use identifier::Identifier;
pub use kind::{Audience, Kind, VERSION};
pub use load::Load;
pub use merged::Merged;
pub use message::{Message, MessageError};
pub use packet::{Family, MAX_LEN, MUTABLE_SPAN, Marks, Packet, PacketError, be16, be32};
pub use parcel::{Parcel, Piece};
pub use repair::{Need, Repair};
pub use run::Run;
pub use seal::{Key, Opened};
pub use shard::{MAX_SHARDS, shard_of};
