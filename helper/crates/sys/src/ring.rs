//! The receive ring that is shared with the kernel.
//!
//! It is TPACKET_V2, with a slot per frame. Version 3 packs frames more tightly, but hands over a
//! part-filled block only after a timeout of whole milliseconds.

use crate::socket;
use socket2::Socket;
use std::io;
use std::os::fd::AsRawFd;
use std::sync::atomic::{AtomicU32, Ordering};

const HEADER: usize = size_of::<libc::tpacket2_hdr>();
/// The kernel puts its header, an address, an offload header and padding before the frame.
const HEADROOM: usize = 96;
const MIN_BLOCK: usize = 1 << 16;

/// The kernel's header, the bytes behind it, and the frame's offset in those.
pub(crate) type Slot<'a> = (libc::tpacket2_hdr, &'a mut [u8], usize);

pub(crate) struct Ring {
    base: *mut u8,
    bytes: usize,
    slot_size: usize,
    /// Each slot's offset, and the number of the next to be read.
    slots: Vec<usize>,
    next: usize,
}

// SAFETY: the mapping belongs to this value alone and is not tied to a thread.
unsafe impl Send for Ring {}

impl Ring {
    pub fn map(socket: &Socket, max_frame: usize, bytes: usize) -> io::Result<Self> {
        let slot_size = (HEADROOM + max_frame).next_multiple_of(64);
        let block_size = slot_size.next_power_of_two().max(MIN_BLOCK);
        let (blocks, per_block) = ((bytes / block_size).max(1), block_size / slot_size);
        let request = libc::tpacket_req {
            tp_block_size: block_size as u32,
            tp_block_nr: blocks as u32,
            tp_frame_size: slot_size as u32,
            tp_frame_nr: (per_block * blocks) as u32,
        };
        let version = libc::tpacket_versions::TPACKET_V2 as libc::c_int;
        socket::set(socket, libc::SOL_PACKET, libc::PACKET_VERSION, &version)?;
        socket::set(socket, libc::SOL_PACKET, libc::PACKET_RX_RING, &request)?;
        // SAFETY: a new mapping at an address of the kernel's choice overlaps nothing.
        let base = unsafe {
            libc::mmap(
                std::ptr::null_mut(),
                block_size * blocks,
                libc::PROT_READ | libc::PROT_WRITE,
                libc::MAP_SHARED,
                socket.as_raw_fd(),
                0,
            )
        };
        if base == libc::MAP_FAILED {
            return Err(io::Error::last_os_error());
        }
        Ok(Self {
            base: base.cast(),
            bytes: block_size * blocks,
            slot_size,
            slots: (0..per_block * blocks)
                .map(|n| n / per_block * block_size + n % per_block * slot_size)
                .collect(),
            next: 0,
        })
    }

    /// The start of the slot that lies so many `ahead`, which is less than their number, and its status.
    #[inline]
    fn slot(&self, ahead: usize) -> (*mut u8, &AtomicU32) {
        let number = self.next + ahead;
        let offset = self.slots[number.checked_sub(self.slots.len()).unwrap_or(number)];
        // SAFETY: a slot lies within the mapping, and starts with its status, which the kernel writes whole.
        unsafe { (self.base.add(offset), AtomicU32::from_ptr(self.base.add(offset).cast())) }
    }

    #[inline]
    fn is_filled(&self, ahead: usize) -> bool {
        self.slot(ahead).1.load(Ordering::Acquire) & libc::TP_STATUS_USER != 0
    }

    /// The kernel's header of the next slot, if that is filled.
    #[inline]
    pub fn peek(&self) -> Option<libc::tpacket2_hdr> {
        // SAFETY: the kernel leaves a filled slot alone.
        self.is_filled(0).then(|| unsafe { self.slot(0).0.cast::<libc::tpacket2_hdr>().read() })
    }

    /// The thousandths of the slots that are waiting to be read.
    pub fn fill(&self) -> u32 {
        // The filled ones lie in a row.
        let (mut filled, mut free) = (0, self.slots.len());
        while filled < free {
            let middle = (filled + free) / 2;
            match self.is_filled(middle) {
                true => filled = middle + 1,
                false => free = middle,
            }
        }
        (1000 * filled / self.slots.len()) as u32
    }

    /// Lends the next filled slots to `read` for as long as they are `wanted`, and then returns to the
    /// kernel those that it took.
    #[inline]
    pub fn lend(
        &mut self,
        limit: usize,
        wanted: impl Fn(&Slot) -> bool,
        read: impl for<'a> FnOnce(&mut dyn Iterator<Item = Slot<'a>>),
    ) -> usize {
        let mut taken = 0;
        let filled = (0..limit.min(self.slots.len()))
            .map_while(|ahead| self.is_filled(ahead).then(|| self.slot(ahead).0));
        let slots = filled.map(|start| {
            // SAFETY: each slot is lent once, and the kernel leaves it alone until the store below.
            let (header, body) = unsafe {
                (
                    start.cast::<libc::tpacket2_hdr>().read(),
                    std::slice::from_raw_parts_mut(start.add(HEADER), self.slot_size - HEADER),
                )
            };
            (header, body, usize::from(header.tp_mac) - HEADER)
        });
        read(&mut slots.take_while(wanted).fuse().inspect(|_| taken += 1));
        (0..taken)
            .for_each(|ahead| self.slot(ahead).1.store(libc::TP_STATUS_KERNEL, Ordering::Release));
        self.next = (self.next + taken) % self.slots.len();
        taken
    }
}

impl Drop for Ring {
    fn drop(&mut self) {
        // SAFETY: this is the mapping from `map`, and no slot is on loan.
        unsafe { libc::munmap(self.base.cast(), self.bytes) };
    }
}
