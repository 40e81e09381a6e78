//! Sleeps until a socket has something to read, with a timeout finer than a millisecond.

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, ppoll};
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::time::Duration;

/// It also ends when a signal arrives or an interface goes down. Returns whether the first socket
/// is readable.
pub fn wait<'a>(
    sockets: impl IntoIterator<Item = BorrowedFd<'a>>,
    timeout: Option<Duration>,
) -> io::Result<bool> {
    let mut watched: Vec<_> =
        (sockets.into_iter()).map(|socket| PollFd::new(socket, PollFlags::POLLIN)).collect();
    match ppoll(
        &mut watched,
        timeout.map(|timeout| timeout.min(Duration::from_secs(3600)).into()),
        None,
    ) {
        Ok(_) | Err(Errno::EINTR) => {}
        Err(error) => return Err(error.into()),
    }
    let shows = |fd: &PollFd, flag| fd.revents().is_some_and(|events| events.contains(flag));
    // A link that goes down leaves an error, which ends every wait until it has been read.
    for failed in watched.iter().filter(|fd| shows(fd, PollFlags::POLLERR)) {
        socket2::SockRef::from(&failed.as_fd()).take_error()?;
    }
    Ok(watched.first().is_some_and(|fd| shows(fd, PollFlags::POLLIN)))
}
