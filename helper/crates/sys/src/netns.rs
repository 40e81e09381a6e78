//! A network namespace for one thread, reached by a TUN device, and the calls on its sockets.

use libc::c_int;
use nix::errno::Errno;
use nix::sched::{CloneFlags, unshare};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::socket::{MsgFlags, recv, setsockopt, sockopt};
use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::os::unix::fs::OpenOptionsExt;

/// Moves this thread into a new namespace, and lifts the limit on open files.
pub fn enter(device: &str) -> io::Result<File> {
    unshare(CloneFlags::CLONE_NEWNET)?;
    let mut options = File::options();
    let tun =
        (options.read(true).write(true).custom_flags(libc::O_NONBLOCK)).open("/dev/net/tun")?;
    let mut request = crate::nic::request(device)?;
    request.ifr_ifru.ifru_flags = (libc::IFF_TUN | libc::IFF_NO_PI) as libc::c_short;
    // SAFETY: the request outlives the call, and holds no pointer that the call follows.
    Errno::result(unsafe { libc::ioctl(tun.as_raw_fd(), libc::TUNSETIFF, &raw mut request) })?;
    let (_, most) = getrlimit(Resource::RLIMIT_NOFILE)?;
    setrlimit(Resource::RLIMIT_NOFILE, most, most)?;
    Ok(tun)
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
