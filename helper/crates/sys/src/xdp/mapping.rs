//! The memory that an XDP socket shares with the kernel: its rings, and the room for frames.

use crate::socket;
use libc::{c_int, xdp_mmap_offsets, xdp_ring_offset};
use socket2::Socket;
use std::io;
use std::marker::PhantomData;
use std::os::fd::AsRawFd;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU32, AtomicU64};

pub struct Mapping {
    pub base: *mut u8,
    pub bytes: usize,
}

// SAFETY: the mapping is tied to no thread, and whoever follows `base` answers for that.
unsafe impl Send for Mapping {}
// SAFETY: as above.
unsafe impl Sync for Mapping {}

impl Mapping {
    pub fn anonymous(bytes: usize) -> io::Result<Self> {
        let mapping = Self::new(bytes, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS, -1, 0)?;
        // SAFETY: the advice leaves the contents alone.
        unsafe { libc::madvise(mapping.base.cast(), bytes, libc::MADV_HUGEPAGE) };
        Ok(mapping)
    }

    fn new(bytes: usize, flags: c_int, file: c_int, offset: i64) -> io::Result<Self> {
        let access = libc::PROT_READ | libc::PROT_WRITE;
        // SAFETY: a new mapping at an address of the kernel's choice overlaps nothing.
        match unsafe { libc::mmap64(std::ptr::null_mut(), bytes, access, flags, file, offset) } {
            libc::MAP_FAILED => Err(io::Error::last_os_error()),
            base => Ok(Self { base: base.cast(), bytes }),
        }
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: this is the mapping from `new`, and nothing borrows from it any more.
        unsafe { libc::munmap(self.base.cast(), self.bytes) };
    }
}

/// A frame, or a piece of one, as `xdp_desc`.
#[repr(C)]
pub struct Descriptor {
    pub address: AtomicU64,
    pub length: AtomicU32,
    pub options: AtomicU32,
}

/// The kernel is at one end, and one thread at a time must be at the other.
pub struct Ring<T> {
    mapping: Mapping,
    offsets: xdp_ring_offset,
    size: u32,
    entries: PhantomData<T>,
}

impl Ring<Descriptor> {
    pub fn receiving(socket: &Socket, size: u32) -> io::Result<Self> {
        Self::map(socket, libc::XDP_RX_RING, libc::XDP_PGOFF_RX_RING as _, |all| all.rx, size)
    }

    pub fn sending(socket: &Socket, size: u32) -> io::Result<Self> {
        Self::map(socket, libc::XDP_TX_RING, libc::XDP_PGOFF_TX_RING as _, |all| all.tx, size)
    }
}

impl Ring<AtomicU64> {
    /// Of the chunks that the kernel may receive into.
    pub fn fill(socket: &Socket, size: u32) -> io::Result<Self> {
        let page = libc::XDP_UMEM_PGOFF_FILL_RING as _;
        Self::map(socket, libc::XDP_UMEM_FILL_RING, page, |all| all.fr, size)
    }

    /// Of the chunks that the kernel has sent.
    pub fn completion(socket: &Socket, size: u32) -> io::Result<Self> {
        let page = libc::XDP_UMEM_PGOFF_COMPLETION_RING as _;
        Self::map(socket, libc::XDP_UMEM_COMPLETION_RING, page, |all| all.cr, size)
    }
}

impl<T> Ring<T> {
    fn map(
        socket: &Socket,
        option: c_int,
        page: i64,
        choose: fn(xdp_mmap_offsets) -> xdp_ring_offset,
        size: u32,
    ) -> io::Result<Self> {
        socket::set(socket, libc::SOL_XDP, option, &size)?;
        // SAFETY: the structure holds only integers.
        let offsets =
            choose(unsafe { socket::get(socket, libc::SOL_XDP, libc::XDP_MMAP_OFFSETS) }?);
        let bytes = offsets.desc as usize + size as usize * size_of::<T>();
        let mapping =
            Mapping::new(bytes, libc::MAP_SHARED | libc::MAP_POPULATE, socket.as_raw_fd(), page)?;
        Ok(Self { mapping, offsets, size, entries: PhantomData })
    }

    #[inline]
    fn word(&self, offset: u64) -> &AtomicU32 {
        // SAFETY: the kernel named this offset for an aligned word, which it reads and writes whole.
        unsafe { AtomicU32::from_ptr(self.mapping.base.add(offset as usize).cast()) }
    }

    #[inline]
    fn entry(&self, end: u64, ahead: u32) -> &T {
        let number = self.word(end).load(Relaxed).wrapping_add(ahead) & (self.size - 1);
        // SAFETY: the mapping has `size` entries there, and both kinds consist of atomic integers.
        unsafe {
            &*self.mapping.base.add(self.offsets.desc as usize).cast::<T>().add(number as usize)
        }
    }

    fn advance(&self, end: u64, count: u32) {
        self.word(end).store(self.word(end).load(Relaxed).wrapping_add(count), Release);
    }

    /// The entries that have been submitted and not released.
    #[inline]
    pub fn waiting(&self) -> u32 {
        let consumed = self.word(self.offsets.consumer).load(Acquire);
        self.word(self.offsets.producer).load(Acquire).wrapping_sub(consumed)
    }

    /// The waiting entry that lies so many `ahead` of the oldest.
    #[inline]
    pub fn filled(&self, ahead: u32) -> &T {
        self.entry(self.offsets.consumer, ahead)
    }

    pub fn release(&self, count: u32) {
        self.advance(self.offsets.consumer, count);
    }

    /// The free entry that lies so many `ahead` of the next.
    #[inline]
    pub fn vacant(&self, ahead: u32) -> &T {
        self.entry(self.offsets.producer, ahead)
    }

    pub fn submit(&self, count: u32) {
        self.advance(self.offsets.producer, count);
    }

    /// The kernel will not look at the ring without a system call.
    pub fn needs_wakeup(&self) -> bool {
        // The flag must be read after the entries are visible, or both ends could wait.
        std::sync::atomic::fence(std::sync::atomic::Ordering::SeqCst);
        self.word(self.offsets.flags).load(Relaxed) & libc::XDP_RING_NEED_WAKEUP != 0
    }
}
