//! A packet socket, and those of its calls that no library offers.

use libc::c_int;
use nix::errno::Errno;
use socket2::{Domain, SockAddr, Socket, Type};
use std::io;
use std::os::fd::AsRawFd;

/// It receives nothing until it is bound to a protocol.
pub fn packet() -> io::Result<Socket> {
    Socket::new(Domain::PACKET, Type::RAW.nonblocking(), None)
}

pub fn bind(socket: &Socket, index: u32, protocol: u16) -> io::Result<()> {
    let mut storage = socket2::SockAddrStorage::zeroed();
    // SAFETY: the storage is large enough for this kind of address, and zero is valid for the rest.
    socket.bind(&unsafe {
        let link = storage.view_as::<libc::sockaddr_ll>();
        (link.sll_family, link.sll_protocol, link.sll_ifindex) =
            (libc::AF_PACKET as u16, protocol.to_be(), index as c_int);
        SockAddr::new(storage, size_of::<libc::sockaddr_ll>() as _)
    })
}

pub fn set<T>(socket: &Socket, level: c_int, name: c_int, value: &T) -> io::Result<()> {
    let (value, size) = (std::ptr::from_ref(value).cast(), size_of::<T>() as _);
    // SAFETY: the kernel reads `size` bytes of `value`.
    Errno::result(unsafe { libc::setsockopt(socket.as_raw_fd(), level, name, value, size) })?;
    Ok(())
}

/// Frames that found the ring full since the last call.
pub fn take_drops(socket: &Socket) -> u32 {
    let (mut counts, mut size) = ([0u32; 2], 8);
    // SAFETY: the kernel writes at most `size` bytes to `counts`.
    unsafe {
        libc::getsockopt(
            socket.as_raw_fd(),
            libc::SOL_PACKET,
            libc::PACKET_STATISTICS,
            counts.as_mut_ptr().cast(),
            &mut size,
        )
    };
    counts[1]
}
