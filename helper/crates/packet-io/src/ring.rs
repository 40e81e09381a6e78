//! The receive ring that is shared with the kernel.
//!
//! It is TPACKET_V2, with a slot per frame. Version 3 packs frames more tightly, but hands over a
//! part-filled block only after a timeout of whole milliseconds.

use crate::socket::Socket;
use std::io;
use std::os::fd::{AsFd, AsRawFd};
use std::sync::atomic::{AtomicU32, Ordering};

const HEADER: usize = size_of::<libc::tpacket2_hdr>();
/// The kernel puts its header, an address, an offload header and padding before the frame.
const HEADROOM: usize = 80;
const MIN_BLOCK: usize = 1 << 16;

pub(crate) struct Ring {
    base: *mut u8,
    block_size: usize,
    blocks: usize,
    slot_size: usize,
    /// Offsets of the next slot's block in the ring, and of the slot in that block.
    block: usize,
    slot: usize,
}

// SAFETY: the mapping belongs to this value alone and is not tied to a thread.
unsafe impl Send for Ring {}

impl Ring {
    pub fn map(socket: &Socket, max_frame: usize, bytes: usize) -> io::Result<Self> {
        let slot_size = (HEADROOM + max_frame).next_multiple_of(64);
        let block_size = slot_size.next_power_of_two().max(MIN_BLOCK);
        let blocks = (bytes / block_size).max(1);
        let request = libc::tpacket_req {
            tp_block_size: block_size as u32,
            tp_block_nr: blocks as u32,
            tp_frame_size: slot_size as u32,
            tp_frame_nr: (block_size / slot_size * blocks) as u32,
        };
        let version = libc::tpacket_versions::TPACKET_V2 as libc::c_int;
        socket.set(libc::SOL_PACKET, libc::PACKET_VERSION, &version)?;
        socket.set(libc::SOL_PACKET, libc::PACKET_RX_RING, &request)?;
        // SAFETY: a new mapping at an address of the kernel's choice overlaps nothing.
        let base = unsafe {
            libc::mmap(
                std::ptr::null_mut(),
                block_size * blocks,
                libc::PROT_READ | libc::PROT_WRITE,
                libc::MAP_SHARED,
                socket.as_fd().as_raw_fd(),
                0,
            )
        };
        if base == libc::MAP_FAILED {
            return Err(io::Error::last_os_error());
        }
        Ok(Self {
            base: base.cast(),
            block_size,
            blocks,
            slot_size,
            block: 0,
            slot: 0,
        })
    }

    /// The thousandths of the slots that are waiting to be read.
    pub fn fill(&self) -> u32 {
        let per_block = self.block_size / self.slot_size;
        let (slots, next) = (
            per_block * self.blocks,
            self.block / self.block_size * per_block + self.slot / self.slot_size,
        );
        let is_filled = |ahead: usize| {
            let slot = (next + ahead) % slots;
            let offset = slot / per_block * self.block_size + slot % per_block * self.slot_size;
            // SAFETY: as in `next`.
            let status = unsafe { AtomicU32::from_ptr(self.base.add(offset).cast()) };
            status.load(Ordering::Relaxed) & libc::TP_STATUS_USER != 0
        };
        // The filled ones lie in a row.
        let (mut filled, mut free) = (0, slots);
        while filled < free {
            let middle = (filled + free) / 2;
            match is_filled(middle) {
                true => filled = middle + 1,
                false => free = middle,
            }
        }
        (1000 * filled / slots) as u32
    }

    /// Lends the next filled slot to `read`, then returns it to the kernel. `read` gets the
    /// header, the bytes behind the header, and the frame's offset in those.
    #[inline]
    pub fn next(&mut self, read: impl FnOnce(&libc::tpacket2_hdr, &mut [u8], usize)) -> bool {
        // SAFETY: `block + slot` is the offset of a whole slot within the mapping.
        let start = unsafe { self.base.add(self.block + self.slot) };
        // SAFETY: a slot is aligned and starts with its status, which the kernel writes whole.
        let status = unsafe { AtomicU32::from_ptr(start.cast()) };
        if status.load(Ordering::Acquire) & libc::TP_STATUS_USER == 0 {
            return false;
        }
        // SAFETY: the kernel leaves the slot alone until the store below.
        let (header, body) = unsafe {
            (
                start.cast::<libc::tpacket2_hdr>().read(),
                std::slice::from_raw_parts_mut(start.add(HEADER), self.slot_size - HEADER),
            )
        };
        read(&header, body, usize::from(header.tp_mac) - HEADER);
        status.store(libc::TP_STATUS_KERNEL, Ordering::Release);

        self.slot += self.slot_size;
        if self.slot + self.slot_size > self.block_size {
            self.slot = 0;
            self.block = (self.block + self.block_size) % (self.block_size * self.blocks);
        }
        true
    }
}

impl Drop for Ring {
    fn drop(&mut self) {
        // SAFETY: this is the mapping from `map`, and no slot is on loan.
        unsafe { libc::munmap(self.base.cast(), self.block_size * self.blocks) };
    }
}
