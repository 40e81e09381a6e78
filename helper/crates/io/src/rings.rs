//! The kernel's packet rings, as a source of frames.

use crate::clock;
use crate::device::{Arrival, BATCH};
use crate::port::Layout;
use arrayvec::ArrayVec;
use maelstrom_sys::{Receiver, ReceiverOptions};
use std::io;

/// For all rings together.
const RING_BYTES: usize = 16 << 20;
const MIN_RING_BYTES: usize = 2 << 20;
/// An Ethernet header with its tags and labels, which an MTU does not count.
const FRAMING: usize = 42;

/// With the layout's filter of this `number`, and one part in `share` of the rings' memory.
pub fn options(mtu: usize, layout: &Layout, [number, share]: [usize; 2]) -> ReceiverOptions {
    ReceiverOptions {
        max_frame: mtu + FRAMING,
        ring_bytes: (RING_BYTES / share / layout.workers).max(MIN_RING_BYTES),
        filter: layout.filters[number].clone(),
        ..ReceiverOptions::default()
    }
}

/// The receiving half of a [`Device`](crate::device::Device).
pub struct Ring {
    pub receiver: Receiver,
    may_have_dropped: bool,
}

impl Ring {
    pub fn open(interface: &str, options: &ReceiverOptions) -> io::Result<Self> {
        Ok(Self { receiver: Receiver::open(interface, options)?, may_have_dropped: false })
    }

    #[inline]
    pub fn lend(&mut self, limit: usize, mut read: impl FnMut(&[Arrival])) -> bool {
        // The kernel stamps frames by the wall clock, which may be set at any time.
        let (mut own, mut wall, mut warned) = (0, 0, false);
        let count = self.receiver.lend(limit, |frames| {
            let mut batch = ArrayVec::<_, BATCH>::new();
            for frame in frames {
                if frame.arrived > wall {
                    (own, wall) = (clock::nanos(clock::now()), clock::wall_nanos());
                }
                warned |= frame.after_drops;
                batch.push(Arrival {
                    data: frame.data,
                    nanos: own.saturating_sub(wall.saturating_sub(frame.arrived)),
                    is_whole: frame.length == frame.data.len(),
                    after_drops: frame.after_drops,
                });
            }
            if !batch.is_empty() {
                read(&batch);
            }
        });
        // A ring that overflowed yields a full batch, so light traffic never pays for asking.
        self.may_have_dropped |= count >= limit || warned;
        count >= limit
    }

    /// The time that the oldest waiting frame will be lent with, or 0 if the wall clock was set back.
    #[inline]
    pub fn next_arrival(&self) -> Option<u64> {
        let arrived = self.receiver.next_arrival()?;
        let (own, wall) = (clock::nanos(clock::now()), clock::wall_nanos());
        Some(wall.checked_sub(arrived).map_or(0, |age| own.saturating_sub(age)))
    }

    pub fn take_drops(&mut self) -> u64 {
        if std::mem::take(&mut self.may_have_dropped) { self.receiver.take_drops() } else { 0 }
    }
}
