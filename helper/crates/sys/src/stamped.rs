//! A UDP socket that tells when the kernel took each datagram in.

use nix::errno::Errno;
use nix::sys::socket::{
    ControlMessageOwned, MsgFlags, SockaddrStorage, recvmsg, setsockopt, sockopt,
};
use std::io::{self, IoSliceMut};
use std::net::{SocketAddr, UdpSocket};
use std::os::fd::AsRawFd;
use std::time::{Duration, SystemTime};

const BUFFER: usize = 32 << 20;

/// Nanoseconds since 1970, as the kernel stamps them.
pub fn wall_clock() -> u64 {
    let since = SystemTime::UNIX_EPOCH.elapsed();
    since.map_or(0, |time| time.as_nanos() as u64)
}

pub struct StampedSocket {
    pub udp: UdpSocket,
}

impl StampedSocket {
    pub fn new(udp: UdpSocket, timeout: Duration) -> io::Result<Self> {
        setsockopt(&udp, sockopt::ReceiveTimestampns, &true)?;
        setsockopt(&udp, sockopt::RcvBufForce, &BUFFER)
            .or_else(|_| setsockopt(&udp, sockopt::RcvBuf, &BUFFER))?;
        udp.set_read_timeout(Some(timeout))?;
        Ok(Self { udp })
    }

    /// The bytes read, the sender and the time; or `None` after the timeout.
    pub fn receive(&self, buffer: &mut [u8]) -> io::Result<Option<(usize, SocketAddr, u64)>> {
        let (mut buffers, mut control) =
            ([IoSliceMut::new(buffer)], nix::cmsg_space!(libc::timespec));
        let message = match recvmsg::<SockaddrStorage>(
            self.udp.as_raw_fd(),
            &mut buffers,
            Some(&mut control),
            MsgFlags::empty(),
        ) {
            Err(Errno::EAGAIN | Errno::EINTR) => return Ok(None),
            message => message?,
        };
        let arrived = match message.cmsgs()?.next() {
            Some(ControlMessageOwned::ScmTimestampns(time)) => {
                Duration::from(time).as_nanos() as u64
            }
            _ => wall_clock(),
        };
        let from = message.address.and_then(|from| {
            let v4 = from.as_sockaddr_in().map(|&from| SocketAddr::from(from));
            v4.or(from.as_sockaddr_in6().map(|&from| from.into()))
        });
        Ok(from.map(|from| (message.bytes, from, arrived)))
    }
}
