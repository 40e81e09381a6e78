//! Sleeps until a socket has something to read, with a timeout finer than a millisecond.

use crate::{checked, socket};
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::time::Duration;

#[derive(Default)]
pub struct Poller {
    watched: Vec<libc::pollfd>,
}

impl Poller {
    /// Returns when a socket is readable, the timeout passes, a signal arrives or an interface
    /// goes down.
    pub fn wait<'a>(
        &mut self,
        sockets: impl IntoIterator<Item = BorrowedFd<'a>>,
        timeout: Option<Duration>,
    ) -> io::Result<()> {
        self.watched.clear();
        self.watched
            .extend(sockets.into_iter().map(|socket| libc::pollfd {
                fd: socket.as_raw_fd(),
                events: libc::POLLIN,
                revents: 0,
            }));
        let timeout = timeout.map(|timeout| libc::timespec {
            tv_sec: timeout.as_secs().min(i32::MAX as u64) as _,
            tv_nsec: timeout.subsec_nanos() as _,
        });
        // SAFETY: the array has the length given, and the timeout is null or outlives the call.
        let result = checked(unsafe {
            libc::ppoll(
                self.watched.as_mut_ptr(),
                self.watched.len() as libc::nfds_t,
                timeout
                    .as_ref()
                    .map_or(std::ptr::null(), std::ptr::from_ref),
                std::ptr::null(),
            )
        });
        match result {
            Err(error) if error.kind() != io::ErrorKind::Interrupted => return Err(error),
            _ => {}
        }
        // A link that goes down leaves an error, which ends every wait until it has been read.
        for failed in self
            .watched
            .iter()
            .filter(|fd| fd.revents & libc::POLLERR != 0)
        {
            // SAFETY: the caller lent this descriptor for the whole call.
            let fd = unsafe { BorrowedFd::borrow_raw(failed.fd) };
            socket::get::<1>(fd, libc::SOL_SOCKET, libc::SO_ERROR)?;
        }
        Ok(())
    }

    /// Whether the socket at this position was readable when the last `wait` returned.
    pub fn is_readable(&self, position: usize) -> bool {
        self.watched
            .get(position)
            .is_some_and(|fd| fd.revents & libc::POLLIN != 0)
    }
}
