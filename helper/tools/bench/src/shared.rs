//! A device that is rings in memory, which the helper shares with whoever plays the switch.

use crate::times::SLOT;
use maelstrom_io::{Arrival, BATCH, Device, SendDrops};
use std::os::fd::BorrowedFd;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

/// As many as a NIC's ring has at most. They do not fit a core's own caches.
pub const SLOTS: usize = 4096;

pub const SHIM: usize = 16;
const FRAME: u8 = 1;

pub struct Ring {
    bytes: Vec<u8>,
    /// By slot, its frame's length and time.
    descriptors: Vec<(usize, u64)>,
    read: usize,
    written: usize,
}

impl Default for Ring {
    fn default() -> Self {
        let (bytes, descriptors) = (vec![0; SLOTS * SLOT], vec![(0, 0); SLOTS]);
        Self { bytes, descriptors, read: 0, written: 0 }
    }
}

impl Ring {
    pub fn len(&self) -> usize {
        self.written - self.read
    }

    /// Returns false if it is full.
    pub fn push(&mut self, pieces: &[&[u8]], nanos: u64) -> bool {
        let (slot, has_room) = (self.written % SLOTS, self.len() < SLOTS);
        if has_room {
            let mut len = 0;
            for piece in pieces {
                self.bytes[slot * SLOT..][len..len + piece.len()].copy_from_slice(piece);
                len += piece.len();
            }
            (self.descriptors[slot], self.written) = ((len, nanos), self.written + 1);
        }
        has_room
    }

    pub fn take(&mut self, most: usize) -> impl Iterator<Item = Arrival<'_>> {
        let numbers = self.read..self.read + most.min(self.len());
        self.read = numbers.end;
        numbers.map(|number| {
            let (len, nanos) = self.descriptors[number % SLOTS];
            let data = &self.bytes[number % SLOTS * SLOT..][..len];
            Arrival { data, nanos, is_whole: true, after_drops: false }
        })
    }
}

#[derive(Default)]
pub struct Rings {
    pub to_helper: Ring,
    /// Frames for the LAN are only counted, and their slots are free again at once.
    to_lan: Ring,
    pub delivered: u64,
    pub to_wan: Ring,
}

#[derive(Clone, Default)]
pub struct Shared(Arc<Mutex<Rings>>);

impl Shared {
    pub fn lock(&self) -> MutexGuard<'_, Rings> {
        self.0.lock().expect("a panic ends the program")
    }
}

impl Device for Shared {
    fn lend(&mut self, _: Duration, mut read: impl FnMut(&[Arrival])) -> bool {
        let ring = &mut self.lock().to_helper;
        read(&ring.take(BATCH).collect::<arrayvec::ArrayVec<_, BATCH>>());
        ring.len() > 0
    }

    fn take_drops(&mut self) -> u64 {
        0
    }

    /// The ring is full on purpose, which the helper must not take for an overload.
    fn fill(&self) -> u32 {
        0
    }

    fn send<'a>(&mut self, frames: impl Iterator<Item = &'a [u8]>) -> SendDrops {
        let (rings, mut drops) = (&mut *self.lock(), SendDrops::default());
        for frame in frames {
            match frame[SHIM - 2..] {
                [FRAME, 0, ..] => {
                    rings.to_lan.push(&[frame], 0);
                    rings.to_lan.read += 1;
                    rings.delivered += u64::from(frame[SHIM + 12..][..2] == [8, 0]);
                }
                [FRAME, 1, ..] => drops.full += u64::from(!rings.to_wan.push(&[frame], 0)),
                _ => {}
            }
        }
        drops
    }

    fn sockets(&self) -> Vec<BorrowedFd<'_>> {
        Vec::new()
    }

    fn is_attached(&self) -> bool {
        true
    }
}
