//! How a member, and the repair that names it, are told from all others.

use std::time::Duration;

use maelstrom_wire::{FlowTag, Identifier, Marks, Repair, be16, be32};

use super::index::Key;
use super::ring::Position;

pub(crate) const MAX_LAYERS: usize = 4;
/// Recipes carry 16 bits of sequence, so a repair's members must lie within half that range.
pub(crate) const MAX_REACH: u32 = 32_768;

/// Names a peer to the decoder that issued it. It is never issued again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PeerId(pub(crate) u32);

/// Where a repair belongs, and the circumstances of its arrival.
#[derive(Clone, Copy)]
pub(crate) struct Origin {
    pub(crate) peer: PeerId,
    /// Its code's place in the list of codes.
    pub(crate) code: u8,
    pub(crate) channel: u16,
    pub(crate) epoch: u16,
    /// Of its newest member.
    pub(crate) sequence: u32,
    /// Tells apart the repairs that end at the same member. It is below [`MAX_LAYERS`].
    pub(crate) layer: u8,
    /// How far back that layer's repairs reach, in members.
    pub(crate) reach: u32,
    /// The members that were sent between its newest and itself.
    pub(crate) ahead: u16,
    pub(crate) age_ms: u16,
    pub(crate) hops: u8,
    pub(crate) at: Duration,
}

impl Origin {
    /// Its code fills in the layer and the reach.
    pub(crate) fn of(repair: &Repair, peer: PeerId, code: u8, hops: u8, at: Duration) -> Self {
        Self {
            peer,
            code,
            channel: repair.channel(),
            epoch: repair.epoch(),
            sequence: repair.sequence(),
            layer: 0,
            reach: 0,
            ahead: 0,
            age_ms: repair.age_ms,
            hops,
            at,
        }
    }
}

/// One member in a recipe.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Entry {
    pub identifier: Identifier,
    /// At the sending edge.
    pub marks: Marks,
    /// The low half of the member's sequence number.
    pub sequence: u16,
}

impl Entry {
    pub const LEN: usize = 12;

    pub(crate) fn to_bytes(self) -> [u8; Self::LEN] {
        let [high, low] = self.sequence.to_be_bytes();
        let tail = [self.marks.ttl, self.marks.traffic_class, high, low];
        let tied = self.identifier.to_bits() ^ u64::from(u32::from_be_bytes(tail));
        let mut bytes = [0; Self::LEN];
        bytes[..8].copy_from_slice(&tied.to_be_bytes());
        bytes[8..].copy_from_slice(&tail);
        bytes
    }

    pub(crate) fn parse(bytes: &[u8; Self::LEN]) -> Self {
        Self {
            identifier: Identifier {
                length: be16(bytes, 0),
                crc16: be16(bytes, 2),
                crc32: be32(bytes, 4) ^ be32(bytes, 8),
            },
            marks: Marks { ttl: bytes[8], traffic_class: bytes[9] },
            sequence: be16(bytes, 10),
        }
    }
}

/// What identical packets from one peer have in common.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Content {
    pub(crate) peer: PeerId,
    pub(crate) identifier: Identifier,
}

impl Content {
    pub(crate) fn key(self) -> Key {
        (self.identifier.to_bits(), self.peer.0.into())
    }

    pub(crate) fn member_key(self, tag: Tag) -> Key {
        let (identifier, peer) = self.key();
        (identifier, peer | (u64::from(tag.sequence as u16) + 1) << 32)
    }
}

/// A member's number in its context, with the wraps of the wire's 32 bits undone.
pub(crate) type Sequence = i64;

#[derive(Clone, Copy)]
pub(crate) struct Place {
    pub(crate) context: u64,
    pub(crate) sequence: Sequence,
}

impl Place {
    pub(crate) fn tag(self) -> Tag {
        Tag { context: self.context as u16, sequence: self.sequence as u32 }
    }
}

/// Tells apart the members that have one content.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Tag {
    pub(crate) context: u16,
    pub(crate) sequence: u32,
}

impl Tag {
    /// Across contexts only the low half of the sequence counts. A recipe ties that to the
    /// identifier, whereas a damaged channel or epoch would make one member pass for two.
    pub(crate) fn is(self, other: Self) -> bool {
        match self.context == other.context {
            true => self.sequence == other.sequence,
            false => self.sequence as u16 == other.sequence as u16,
        }
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Member {
    pub(crate) content: Content,
    /// Of no context until the repair is validated.
    pub(crate) tag: Tag,
    /// How far it is behind the repair's sequence.
    pub(crate) behind: u16,
    /// At the sending edge.
    pub(crate) marks: Marks,
    /// If its code tells.
    pub(crate) flow: Option<FlowTag>,
    /// A packet in the window that has its bytes and can stand for it.
    pub(crate) copy: Option<Position>,
}

impl Member {
    pub(crate) fn new(origin: &Origin, entry: Entry) -> Self {
        Self {
            content: Content { peer: origin.peer, identifier: entry.identifier },
            tag: Tag { context: 0, sequence: entry.sequence.into() },
            behind: (origin.sequence as u16).wrapping_sub(entry.sequence),
            marks: entry.marks,
            flow: None,
            copy: None,
        }
    }

    #[inline]
    pub(crate) fn named(&self, place: Place, presence: Presence, protocol: Option<u8>) -> Named {
        let (Content { peer, identifier }, Place { context, sequence }) = (self.content, place);
        Named {
            peer,
            context,
            sequence,
            identifier,
            flow: self.flow,
            protocol,
            presence,
            is_from_recipe: true,
        }
    }

    /// The marks that it should have after so many routers, and whether its TTL has run out.
    #[inline]
    pub(crate) fn after(&self, hops: u8) -> (Marks, bool) {
        let ttl = self.marks.ttl.saturating_sub(hops);
        (Marks { ttl, ..self.marks }, hops > 0 && ttl == 0)
    }
}

/// A member's place in the sender's order, as a validated recipe gives it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Named {
    pub peer: PeerId,
    /// Sequence numbers compare only within one of these.
    pub context: u64,
    pub sequence: i64,
    pub identifier: Identifier,
    pub flow: Option<FlowTag>,
    /// Its packet's, if that has come.
    pub protocol: Option<u8>,
    pub presence: Presence,
    /// Or else it tells how an absence has ended.
    pub is_from_recipe: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Presence {
    Came,
    /// It may yet come, or be rebuilt.
    Missing,
    /// Nothing will come of it.
    Gone,
}
