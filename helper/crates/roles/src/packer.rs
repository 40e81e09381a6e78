//! Packs packets into parcels for one peer, and unpacks that peer's.

use std::time::Duration;

use maelstrom_wire::{Packet, Parcel, Piece};

/// Packets whose other piece may yet come, or be rebuilt.
const OPEN_PACKETS: usize = 64;
const PIECE_LIFE: Duration = Duration::from_secs(3);

#[derive(Default)]
pub struct Packer {
    bytes: Vec<u8>,
    dscp: u8,
    due: Option<Duration>,
    number: u16,
}

impl Packer {
    /// Adds a packet that is to leave by `due`. A parcel holds `room` bytes, all of one DSCP, which
    /// `emit` gets too. Returns false if not even two parcels could hold the packet.
    pub fn add(
        &mut self,
        packet: &Packet,
        room: usize,
        due: Duration,
        mut emit: impl FnMut(Parcel, u8),
    ) -> bool {
        let bytes = packet.bytes();
        if bytes.len() > 2 * room {
            return false;
        }
        if self.dscp != packet.dscp() || self.bytes.len() + bytes.len() > room {
            self.flush(&mut emit);
        }
        self.dscp = packet.dscp();
        if bytes.len() <= room {
            self.bytes.extend_from_slice(bytes);
            self.due = Some(self.due.map_or(due, |earlier| earlier.min(due)));
            return true;
        }
        self.number = self.number.wrapping_add(1);
        let (first, second) = bytes.split_at(bytes.len() / 2);
        for (piece, bytes) in [(Piece::First, first), (Piece::Second, second)] {
            let number = self.number;
            emit(Parcel { number, piece, bytes }, self.dscp);
        }
        true
    }

    pub fn due(&self) -> Option<Duration> {
        self.due
    }

    pub fn flush(&mut self, mut emit: impl FnMut(Parcel, u8)) {
        if self.due.take().is_some() {
            self.number = self.number.wrapping_add(1);
            let parcel = Parcel { number: self.number, piece: Piece::Whole, bytes: &self.bytes };
            emit(parcel, self.dscp);
            self.bytes.clear();
        }
    }
}

#[derive(Default)]
pub struct Unpacker {
    open: Vec<Open>,
}

#[derive(Clone, Default)]
struct Open {
    piece: Option<(u16, Piece)>,
    until: Duration,
    bytes: Vec<u8>,
}

impl Unpacker {
    pub fn unpack(&mut self, parcel: &Parcel, now: Duration, take: impl FnMut(Packet)) {
        let other = match parcel.piece {
            Piece::Whole => return Parcel::packets(parcel.bytes).for_each(take),
            Piece::First => Piece::Second,
            Piece::Second => Piece::First,
        };
        self.open.resize(OPEN_PACKETS, Open::default());
        let open = &mut self.open[usize::from(parcel.number) % OPEN_PACKETS];
        if open.piece.take() != Some((parcel.number, other)) || now >= open.until {
            (open.piece, open.until) = (Some((parcel.number, parcel.piece)), now + PIECE_LIFE);
            return parcel.bytes.clone_into(&mut open.bytes);
        }
        open.bytes.extend_from_slice(parcel.bytes);
        if parcel.piece == Piece::First {
            open.bytes.rotate_right(parcel.bytes.len());
        }
        Parcel::packets(&open.bytes).for_each(take);
    }
}
