//! Packets that cross the WAN inside a message from edge to edge.

use crate::kind::{Kind, VERSION};
use crate::packet::{Packet, be16};

/// Whole packets, one behind the other, or a piece of one that is too long for that.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Parcel<'a> {
    /// The pieces of one packet share it.
    pub number: u16,
    pub piece: Piece,
    pub bytes: &'a [u8],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Piece {
    Whole,
    First,
    Second,
}

impl<'a> Parcel<'a> {
    pub const HEADER_LEN: usize = 6;

    pub(crate) fn write(&self, out: &mut [u8]) {
        let [high, low] = self.number.to_be_bytes();
        let (header, body) = out.split_at_mut(Self::HEADER_LEN);
        header.copy_from_slice(&[VERSION, Kind::Parcel as u8, high, low, self.piece as u8, 0]);
        body.copy_from_slice(self.bytes);
    }

    pub(crate) fn parse(payload: &'a [u8]) -> Option<Self> {
        let (header, bytes) = payload.split_first_chunk::<{ Parcel::HEADER_LEN }>()?;
        Some(Self {
            number: be16(header, 2),
            piece: *[Piece::Whole, Piece::First, Piece::Second].get(usize::from(header[4]))?,
            bytes,
        })
    }

    /// The packets in `bytes`, up to the first that is damaged.
    pub fn packets(mut bytes: &[u8]) -> impl Iterator<Item = Packet<'_>> {
        std::iter::from_fn(move || {
            let packet = Packet::parse(bytes).ok()?;
            bytes = &bytes[packet.bytes().len()..];
            Some(packet)
        })
    }
}
