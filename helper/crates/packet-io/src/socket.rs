//! The system calls on a packet socket.

use crate::checked;
use libc::c_int;
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd};

/// The most frames that one `send` takes.
pub(crate) const BATCH: usize = 64;

pub(crate) struct Socket(OwnedFd);

impl Socket {
    pub fn new(domain: c_int, kind: c_int) -> io::Result<Self> {
        let kind = kind | libc::SOCK_CLOEXEC | libc::SOCK_NONBLOCK;
        // SAFETY: the call takes no pointers.
        let fd = checked(unsafe { libc::socket(domain, kind, 0) })?;
        // SAFETY: the descriptor is new, so nothing else owns it.
        Ok(Self(unsafe { OwnedFd::from_raw_fd(fd) }))
    }

    /// A packet socket, which receives nothing until it is bound to a protocol.
    pub fn packet() -> io::Result<Self> {
        Self::new(libc::AF_PACKET, libc::SOCK_RAW)
    }

    pub fn bind(&self, index: u32, protocol: u16) -> io::Result<()> {
        let address = libc::sockaddr_ll {
            sll_family: libc::AF_PACKET as u16,
            sll_protocol: protocol.to_be(),
            sll_ifindex: index as c_int,
            sll_hatype: 0,
            sll_pkttype: 0,
            sll_halen: 0,
            sll_addr: [0; 8],
        };
        let size = size_of_val(&address) as libc::socklen_t;
        // SAFETY: the kernel reads `size` bytes of `address`.
        checked(unsafe { libc::bind(self.0.as_raw_fd(), (&raw const address).cast(), size) })?;
        Ok(())
    }

    /// The index of the bound interface; `None` once that has been deleted.
    pub fn bound_index(&self) -> Option<u32> {
        let mut address = [0u32; size_of::<libc::sockaddr_storage>() / 4];
        let mut size = size_of_val(&address) as libc::socklen_t;
        // SAFETY: the kernel writes at most `size` bytes to `address`.
        let result = unsafe {
            libc::getsockname(self.0.as_raw_fd(), address.as_mut_ptr().cast(), &mut size)
        };
        let index = address[std::mem::offset_of!(libc::sockaddr_ll, sll_ifindex) / 4];
        (result == 0 && index as c_int > 0).then_some(index)
    }

    pub fn set<T>(&self, level: c_int, name: c_int, value: &T) -> io::Result<()> {
        set(self.as_fd(), level, name, value)
    }

    /// Frames that found the ring full since the last call.
    pub fn take_drops(&self) -> io::Result<u32> {
        let [_packets, drops] = get(self.as_fd(), libc::SOL_PACKET, libc::PACKET_STATISTICS)?;
        Ok(drops)
    }

    /// Sends up to `BATCH` frames, and returns how many went. An error concerns the first.
    pub fn send<'a>(&self, frames: impl Iterator<Item = &'a [u8]>) -> io::Result<usize> {
        // SAFETY: both are C structures of integers and pointers, for which zero is valid.
        let (mut vectors, mut messages): ([libc::iovec; BATCH], [libc::mmsghdr; BATCH]) =
            unsafe { std::mem::zeroed() };
        let mut count = 0;
        for ((vector, message), frame) in vectors.iter_mut().zip(&mut messages).zip(frames) {
            vector.iov_base = frame.as_ptr().cast_mut().cast();
            vector.iov_len = frame.len();
            message.msg_hdr.msg_iov = vector;
            message.msg_hdr.msg_iovlen = 1;
            count += 1;
        }
        // SAFETY: the first `count` messages point at frames that outlive the call.
        let sent = unsafe { libc::sendmmsg(self.0.as_raw_fd(), messages.as_mut_ptr(), count, 0) };
        Ok(checked(sent)? as usize)
    }
}

pub(crate) fn set<T>(fd: BorrowedFd, level: c_int, name: c_int, value: &T) -> io::Result<()> {
    let (value, size) = (
        std::ptr::from_ref(value).cast(),
        size_of::<T>() as libc::socklen_t,
    );
    // SAFETY: the kernel reads `size` bytes of `value`.
    checked(unsafe { libc::setsockopt(fd.as_raw_fd(), level, name, value, size) })?;
    Ok(())
}

/// Reads a socket option that consists of `N` words.
pub(crate) fn get<const N: usize>(
    fd: BorrowedFd,
    level: c_int,
    name: c_int,
) -> io::Result<[u32; N]> {
    let mut words = [0; N];
    let mut size = size_of_val(&words) as libc::socklen_t;
    let value = words.as_mut_ptr().cast();
    // SAFETY: the kernel writes at most `size` bytes to `words`.
    checked(unsafe { libc::getsockopt(fd.as_raw_fd(), level, name, value, &mut size) })?;
    Ok(words)
}

impl AsFd for Socket {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
