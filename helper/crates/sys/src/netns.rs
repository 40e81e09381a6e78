//! A network namespace for one thread, and the calls on its sockets.

use libc::c_int;
use nix::errno::Errno;
use nix::sched::{CloneFlags, unshare};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::socket::{MsgFlags, recv, setsockopt, sockopt};
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd};

/// Moves this thread into a new namespace, and lifts the limit on open files.
pub fn enter() -> io::Result<()> {
    unshare(CloneFlags::CLONE_NEWNET)?;
    let (_, most) = getrlimit(Resource::RLIMIT_NOFILE)?;
    setrlimit(Resource::RLIMIT_NOFILE, most, most)?;
    Ok(())
}

/// Limits the memory of each of a socket's two buffers, whatever the machine's own limits.
pub fn set_buffers(socket: BorrowedFd, bytes: usize) -> io::Result<()> {
    // The kernel doubles it.
    let half = bytes.min(c_int::MAX as usize) / 2;
    setsockopt(&socket, sockopt::RcvBufForce, &half)?;
    setsockopt(&socket, sockopt::SndBufForce, &half)?;
    Ok(())
}

/// The bytes that a TCP socket has yet to deliver.
pub fn unacknowledged(socket: BorrowedFd) -> io::Result<c_int> {
    let mut bytes: c_int = 0;
    // SAFETY: the kernel writes one integer.
    Errno::result(unsafe { libc::ioctl(socket.as_raw_fd(), libc::TIOCOUTQ, &raw mut bytes) })?;
    Ok(bytes)
}

/// Shows `take` the next bytes of a TCP socket, and consumes as many as it says it took.
/// Returns false at the stream's end.
pub fn pass_on(
    socket: BorrowedFd,
    buffer: &mut [u8],
    take: impl FnOnce(&[u8]) -> io::Result<usize>,
) -> io::Result<bool> {
    let len = recv(socket.as_raw_fd(), buffer, MsgFlags::MSG_PEEK)?;
    if len > 0 {
        let taken = take(&buffer[..len])?;
        // With this flag TCP discards the bytes, and copies none.
        recv(socket.as_raw_fd(), &mut buffer[..taken], MsgFlags::MSG_TRUNC)?;
    }
    Ok(len > 0)
}
