//! A UDP socket that tells when the kernel took each datagram in.

use crate::socket;
use libc::c_int;
use socket2::{MaybeUninitSlice, MsgHdrMut, SockAddr, SockRef};
use std::io;
use std::mem::MaybeUninit;
use std::net::{SocketAddr, UdpSocket};
use std::os::fd::AsFd;
use std::time::{Duration, SystemTime};

const BUFFER: c_int = 32 << 20;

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
        let set = |name, value: c_int| socket::set(udp.as_fd(), libc::SOL_SOCKET, name, &value);
        set(libc::SO_TIMESTAMPNS, 1)?;
        set(libc::SO_RCVBUFFORCE, BUFFER).or_else(|_| set(libc::SO_RCVBUF, BUFFER))?;
        udp.set_read_timeout(Some(timeout))?;
        Ok(Self { udp })
    }

    /// The bytes read, the sender and the time; or `None` after the timeout.
    pub fn receive(&self, buffer: &mut [u8]) -> io::Result<Option<(usize, SocketAddr, u64)>> {
        #[repr(C)]
        struct Control(libc::cmsghdr, libc::timespec);

        let mut control = MaybeUninit::<Control>::zeroed();
        let mut from = SockAddr::from(SocketAddr::from(([0u16; 8], 0)));
        // SAFETY: the kernel writes only initialised bytes to either.
        let (data, room) = unsafe {
            (
                std::slice::from_raw_parts_mut(buffer.as_mut_ptr().cast(), buffer.len()),
                std::slice::from_raw_parts_mut(control.as_mut_ptr().cast(), size_of::<Control>()),
            )
        };
        let mut buffers = [MaybeUninitSlice::new(data)];
        let message = MsgHdrMut::new().with_buffers(&mut buffers);
        let mut message = message.with_addr(&mut from).with_control(room);
        let len = match SockRef::from(&self.udp).recvmsg(&mut message, 0) {
            Ok(len) => len,
            Err(error) => match error.kind() {
                io::ErrorKind::WouldBlock | io::ErrorKind::Interrupted => return Ok(None),
                _ => return Err(error),
            },
        };
        // SAFETY: these are C structures of integers, which began as zeros.
        let Control(header, time) = unsafe { control.assume_init() };
        let arrived = match header.cmsg_type {
            libc::SCM_TIMESTAMPNS => time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64,
            _ => wall_clock(),
        };
        Ok(from.as_socket().map(|from| (len, from, arrived)))
    }
}
