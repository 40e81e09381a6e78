//! A network namespace for one thread, reached by a TUN device, and the calls on its sockets.

use crate::checked;
use libc::c_int;
use std::fs::File;
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::os::unix::fs::OpenOptionsExt;

/// Moves this thread into a new namespace, and lifts the limit on open files.
pub fn enter(device: &str) -> io::Result<File> {
    // SAFETY: the call takes no pointers.
    checked(unsafe { libc::unshare(libc::CLONE_NEWNET) })?;
    let mut options = File::options();
    let tun = (options
        .read(true)
        .write(true)
        .custom_flags(libc::O_NONBLOCK))
    .open("/dev/net/tun")?;
    let mut request = crate::nic::request(device)?;
    request.ifr_ifru.ifru_flags = (libc::IFF_TUN | libc::IFF_NO_PI) as libc::c_short;
    let mut files = libc::rlimit {
        rlim_cur: 0,
        rlim_max: 0,
    };
    // SAFETY: each structure outlives its call, and holds no pointer that the call follows.
    unsafe {
        checked(libc::ioctl(
            tun.as_raw_fd(),
            libc::TUNSETIFF,
            &raw mut request,
        ))?;
        checked(libc::getrlimit(libc::RLIMIT_NOFILE, &raw mut files))?;
        files.rlim_cur = files.rlim_max;
        checked(libc::setrlimit(libc::RLIMIT_NOFILE, &raw const files))?;
    }
    Ok(tun)
}

/// Limits the memory of each of a socket's two buffers, whatever the machine's own limits.
pub fn set_buffers(socket: BorrowedFd, bytes: usize) -> io::Result<()> {
    // The kernel doubles it.
    let half = c_int::try_from(bytes / 2).unwrap_or(c_int::MAX / 2);
    for name in [libc::SO_RCVBUFFORCE, libc::SO_SNDBUFFORCE] {
        crate::socket::set(socket, libc::SOL_SOCKET, name, &half)?;
    }
    Ok(())
}

/// The bytes that a TCP socket has yet to deliver.
pub fn unacknowledged(socket: BorrowedFd) -> io::Result<c_int> {
    let mut bytes: c_int = 0;
    // SAFETY: the kernel writes one integer.
    checked(unsafe { libc::ioctl(socket.as_raw_fd(), libc::TIOCOUTQ, &raw mut bytes) })?;
    Ok(bytes)
}

/// Shows `take` the next bytes of a TCP socket, and consumes as many as it says it took.
/// Returns false at the stream's end.
pub fn pass_on(
    socket: BorrowedFd,
    buffer: &mut [MaybeUninit<u8>],
    take: impl FnOnce(&[u8]) -> io::Result<usize>,
) -> io::Result<bool> {
    let (fd, start) = (socket.as_raw_fd(), buffer.as_mut_ptr());
    // SAFETY: the kernel writes at most the buffer's length.
    let len =
        checked(unsafe { libc::recv(fd, start.cast(), buffer.len(), libc::MSG_PEEK) } as c_int)?;
    if len > 0 {
        // SAFETY: it has written so many.
        let taken = take(unsafe { std::slice::from_raw_parts(start.cast(), len as usize) })?;
        let taken = taken.min(len as usize);
        // SAFETY: with this flag TCP discards the bytes, and writes none.
        let discarded = unsafe { libc::recv(fd, start.cast(), taken, libc::MSG_TRUNC) };
        checked(discarded as c_int)?;
    }
    Ok(len > 0)
}
