//! The types of message that are no repairs. Every other type belongs to a code.

/// A message's first byte. Its type is the second.
pub const VERSION: u8 = 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Heartbeat = 2,
    Sealed = 3,
    Load = 6,
    Parcel = 7,
    Hello = 8,
    Ask = 11,
}

/// Which of an edge's workers must get a message. A repair is for that of its shard.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Audience {
    All,
    Leader,
    /// It is a member, so its addresses give its shard.
    Shard,
}

impl Kind {
    /// Messages are read through this list, so one that is left out of it does not work at all.
    pub const ALL: [Self; 6] =
        [Self::Heartbeat, Self::Sealed, Self::Load, Self::Parcel, Self::Hello, Self::Ask];

    pub fn of(byte: u8) -> Option<Self> {
        Self::ALL.into_iter().find(|&kind| kind as u8 == byte)
    }

    /// A seal's is that of the message in it, unless that is another seal.
    pub fn audience(self) -> Audience {
        match self {
            Self::Heartbeat | Self::Ask => Audience::All,
            Self::Sealed | Self::Load | Self::Hello => Audience::Leader,
            Self::Parcel => Audience::Shard,
        }
    }

    pub(crate) fn head(self) -> [u8; 2] {
        [VERSION, self as u8]
    }
}
