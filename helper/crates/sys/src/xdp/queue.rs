//! One of an interface's queues: its memory, and the sockets that share it.
//!
//! The memory is cut into chunks. One for receiving goes round from the fill ring to a socket and
//! back. One for sending goes from the free list through a socket to the completion ring.

use super::mapping::{Descriptor, Mapping, Ring};
use crate::socket;
use libc::{SOL_XDP, XDP_PKT_CONTD};
use nix::errno::Errno;
use nix::sys::socket::{MsgFlags, recv, send, setsockopt, sockopt};
use socket2::{Domain, SockAddr, Type};
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU32, AtomicU64};
use std::sync::{Arc, Mutex, PoisonError};

const CHUNK: usize = 4096;
/// The longest frame that is sure to fit one chunk, beside what the kernel keeps of it.
pub const ONE_CHUNK: usize = 3500;
const TO_RECEIVE: u32 = 8192;
const TO_SEND: u32 = 1024;
/// A worker that stalls holds only half of the chunks, and leaves the others the rest.
pub const RECEIVE_RING: u32 = TO_RECEIVE / 2;
pub const MEMORY: usize = (TO_RECEIVE + TO_SEND) as usize * CHUNK;
/// With fewer chunks in the fill ring, the kernel may have found none.
const NEARLY_DRY: u32 = 64;
/// The frames that the kernel copies and sends for one system call.
const SENT_AT_ONCE: u32 = 32;

pub struct Queue {
    /// The first socket, through which the others get at the memory.
    owner: socket2::Socket,
    memory: Mapping,
    place: [u32; 2],
    pub flags: u16,
    fill: Ring<AtomicU64>,
    filling: Mutex<()>,
    /// How often the fill ring was nearly dry when it was refilled.
    dry_spells: AtomicU32,
    /// The completion ring, and the chunks that are free for sending.
    sent: Mutex<(Ring<AtomicU64>, Vec<u64>)>,
}

pub struct Socket {
    socket: socket2::Socket,
    pub queue: Arc<Queue>,
    receiving: Ring<Descriptor>,
    sending: Ring<Descriptor>,
    /// The pieces that the last `look` found, less those released since.
    waiting: u32,
    dry_spells: u32,
    drops: u64,
    refills_missed: u64,
}

/// Before it is bound.
fn unbound() -> io::Result<(socket2::Socket, Ring<Descriptor>, Ring<Descriptor>)> {
    let socket = socket2::Socket::new(Domain::from(libc::AF_XDP), Type::RAW.nonblocking(), None)?;
    setsockopt(&socket, sockopt::SndBufForce, &(TO_SEND as usize * CHUNK))?;
    let rings = (Ring::receiving(&socket, RECEIVE_RING)?, Ring::sending(&socket, TO_SEND)?);
    Ok((socket, rings.0, rings.1))
}

fn bind(
    socket: &socket2::Socket,
    [index, queue]: [u32; 2],
    flags: u16,
    owner: u32,
) -> io::Result<()> {
    let mut storage = socket2::SockAddrStorage::zeroed();
    // SAFETY: the storage is large enough for this kind of address.
    socket.bind(&unsafe {
        *storage.view_as() = libc::sockaddr_xdp {
            sxdp_family: libc::AF_XDP as u16,
            sxdp_flags: flags,
            sxdp_ifindex: index,
            sxdp_queue_id: queue,
            sxdp_shared_umem_fd: owner,
        };
        SockAddr::new(storage, size_of::<libc::sockaddr_xdp>() as _)
    })
}

impl Socket {
    /// The first on this interface and queue. `bind_with` is to try flags until some are accepted,
    /// and to return those.
    pub fn first(
        place: [u32; 2],
        bind_with: impl FnOnce(&dyn Fn(u16) -> io::Result<()>) -> io::Result<u16>,
    ) -> io::Result<Self> {
        let (memory, parts) = (Mapping::anonymous(MEMORY)?, unbound()?);
        let socket = &parts.0;
        let region = libc::xdp_umem_reg {
            addr: memory.base.expose_provenance() as u64,
            len: MEMORY as u64,
            chunk_size: CHUNK as u32,
            headroom: 0,
            flags: 0,
            tx_metadata_len: 0,
        };
        socket::set(socket, SOL_XDP, libc::XDP_UMEM_REG, &region)?;
        let (fill, completion) =
            (Ring::fill(socket, TO_RECEIVE)?, Ring::completion(socket, TO_SEND)?);
        let chunk = |number: u32| u64::from(number) * CHUNK as u64;
        (0..TO_RECEIVE).for_each(|number| fill.vacant(number).store(chunk(number), Relaxed));
        fill.submit(TO_RECEIVE);
        let queue = Queue {
            flags: bind_with(&|flags| bind(socket, place, flags | libc::XDP_USE_NEED_WAKEUP, 0))?,
            owner: socket.try_clone()?,
            memory,
            place,
            fill,
            filling: Mutex::new(()),
            dry_spells: AtomicU32::new(0),
            sent: Mutex::new((completion, (TO_RECEIVE..TO_RECEIVE + TO_SEND).map(chunk).collect())),
        };
        Ok(Self::new(parts, Arc::new(queue)))
    }

    pub fn another(queue: &Arc<Queue>) -> io::Result<Self> {
        let parts = unbound()?;
        bind(&parts.0, queue.place, libc::XDP_SHARED_UMEM, queue.owner.as_raw_fd() as u32)?;
        Ok(Self::new(parts, Arc::clone(queue)))
    }

    fn new(
        (socket, receiving, sending): (socket2::Socket, Ring<Descriptor>, Ring<Descriptor>),
        queue: Arc<Queue>,
    ) -> Self {
        Self {
            socket,
            queue,
            receiving,
            sending,
            waiting: 0,
            dry_spells: 0,
            drops: 0,
            refills_missed: 0,
        }
    }

    /// Finds the pieces that are waiting. Returns the frames that were dropped since the last call.
    pub fn look(&mut self) -> u64 {
        self.waiting = self.receiving.waiting();
        let is_dry = self.queue.fill.waiting() < NEARLY_DRY;
        let spells = self.queue.dry_spells.load(Acquire);
        let was_dry = std::mem::replace(&mut self.dry_spells, spells) != spells;
        // Asking takes a system call, and nothing is dropped while there is room.
        if !(is_dry || was_dry || self.waiting >= RECEIVE_RING / 2) {
            return 0;
        }
        // SAFETY: the structure holds only integers.
        let counts = unsafe { socket::get(&self.socket, SOL_XDP, libc::XDP_STATISTICS) };
        counts.map_or(0, |counts: libc::xdp_statistics| {
            let (drops, missed) =
                (counts.rx_dropped + counts.rx_ring_full, counts.rx_fill_ring_empty_descs);
            // A NIC that has no chunk drops frames before anything can count them for a socket.
            let is_starved = std::mem::replace(&mut self.refills_missed, missed) != missed
                && self.queue.flags & libc::XDP_ZEROCOPY != 0;
            (drops - std::mem::replace(&mut self.drops, drops)).max(is_starved.into())
        })
    }

    pub fn backlog(&self) -> u32 {
        self.receiving.waiting()
    }

    /// The piece that lies so many `ahead` of the oldest, and whether its frame goes on in the next.
    #[inline]
    pub fn piece(&self, ahead: u32) -> Option<(&[u8], bool)> {
        let piece = (ahead < self.waiting).then(|| self.receiving.filled(ahead))?;
        let (start, length) =
            (piece.address.load(Relaxed) as usize, piece.length.load(Relaxed) as usize);
        assert!(start + length <= MEMORY);
        // SAFETY: it lies in the memory, and its chunk is this socket's alone until `release`.
        let bytes =
            unsafe { std::slice::from_raw_parts(self.queue.memory.base.add(start), length) };
        Some((bytes, piece.options.load(Relaxed) & XDP_PKT_CONTD != 0))
    }

    /// Returns the oldest pieces' chunks to the kernel.
    pub fn release(&mut self, count: u32) {
        self.waiting = self.waiting.checked_sub(count).expect("they were found");
        let queue = &*self.queue;
        let filling = queue.filling.lock().unwrap_or_else(PoisonError::into_inner);
        if queue.fill.waiting() < NEARLY_DRY {
            queue.dry_spells.fetch_add(1, Release);
        }
        for number in 0..count {
            let address = self.receiving.filled(number).address.load(Relaxed);
            queue.fill.vacant(number).store(address & !(CHUNK as u64 - 1), Relaxed);
        }
        queue.fill.submit(count);
        drop(filling);
        self.receiving.release(count);
        if queue.fill.needs_wakeup() {
            let _ = recv(self.socket.as_raw_fd(), &mut [], MsgFlags::MSG_DONTWAIT);
        }
    }

    /// Hands the kernel those of the frames for which there is room, and returns how many are left out.
    pub fn push<'a>(&mut self, frames: impl Iterator<Item = &'a [u8]>) -> u64 {
        let mut sent = self.queue.sent.lock().unwrap_or_else(PoisonError::into_inner);
        let (completion, free) = &mut *sent;
        let done = completion.waiting();
        free.extend((0..done).map(|number| completion.filled(number).load(Relaxed)));
        completion.release(done);

        let (room, mut count, mut left_out) = (TO_SEND - self.sending.waiting(), 0, 0);
        for frame in frames {
            let pieces = frame.chunks(ONE_CHUNK);
            if pieces.len() > free.len().min((room - count) as usize) {
                left_out += 1;
                continue;
            }
            let chunks = free.drain(free.len() - pieces.len()..);
            for ((bytes, chunk), behind) in pieces.clone().zip(chunks).zip((0..pieces.len()).rev())
            {
                // SAFETY: the bytes fit a chunk, and nothing else uses one from the free list.
                unsafe {
                    self.queue
                        .memory
                        .base
                        .add(chunk as usize)
                        .copy_from_nonoverlapping(bytes.as_ptr(), bytes.len())
                };
                let piece = self.sending.vacant(count);
                piece.address.store(chunk, Relaxed);
                piece.length.store(bytes.len() as u32, Relaxed);
                piece.options.store(if behind > 0 { XDP_PKT_CONTD } else { 0 }, Relaxed);
                count += 1;
            }
        }
        self.sending.submit(count);
        left_out
    }

    /// Has the kernel send what was pushed. Returns how many frames the driver refused, or `None` if
    /// the interface is down.
    pub fn wake(&mut self) -> Option<u64> {
        let (waiting, mut refused) = (self.sending.waiting(), 0);
        // What a busy driver leaves waits for the next call.
        let mut tries = waiting.div_ceil(SENT_AT_ONCE);
        while tries > 0 && self.sending.needs_wakeup() {
            match send(self.socket.as_raw_fd(), &[], MsgFlags::MSG_DONTWAIT) {
                Err(Errno::EAGAIN) => tries -= 1,
                Err(Errno::EBUSY) if refused < waiting => refused += 1,
                Err(Errno::ENETDOWN | Errno::ENXIO) => return None,
                _ => break,
            }
        }
        Some(refused.into())
    }
}

impl AsFd for Socket {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}
