//! The header in front of every message, which shows that its sender can see the path.

use std::fmt;

use crate::packet::be32;

/// What a receiver has handed out, and wants to find in each message (RFC 3931, 8.2).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Cookie {
    /// Rises with each renewal.
    pub number: u32,
    pub value: u64,
}

impl Cookie {
    /// The first byte of its header.
    pub const VERSION: u8 = 2;
    /// The number of the one that follows from a shared key, for a sender that hears nothing.
    pub const KEYED: u32 = 0;
    pub(crate) const LEN: usize = 12;
    pub const HEADER_LEN: usize = 2 + Self::LEN;

    /// The cookie of a UDP payload, and the message behind it.
    #[inline]
    pub fn split(payload: &[u8]) -> Option<(Self, &[u8])> {
        let (header, message) = payload.split_first_chunk::<{ Self::HEADER_LEN }>()?;
        (header[0] == Self::VERSION).then(|| (Self::read(&header[2..]), message))
    }

    pub(crate) fn write_header(&self, out: &mut [u8]) {
        out[..2].copy_from_slice(&[Self::VERSION, 0]);
        self.write(&mut out[2..]);
    }

    pub(crate) fn read(bytes: &[u8]) -> Self {
        Self {
            number: be32(bytes, 0),
            value: u64::from(be32(bytes, 4)) << 32 | u64::from(be32(bytes, 8)),
        }
    }

    pub(crate) fn write(&self, out: &mut [u8]) {
        out[..4].copy_from_slice(&self.number.to_be_bytes());
        out[4..Self::LEN].copy_from_slice(&self.value.to_be_bytes());
    }
}

/// In hex, as on the wire.
impl fmt::Display for Cookie {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:08x}{:016x}", self.number, self.value)
    }
}
