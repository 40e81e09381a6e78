//! A packet socket, and those calls on sockets that no library offers.

use libc::c_int;
use nix::errno::Errno;
use socket2::{Domain, SockAddr, Socket, Type};
use std::io;
use std::mem::MaybeUninit;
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

/// # Safety
/// Any bytes must make a valid `T`.
pub unsafe fn get<T>(socket: &Socket, level: c_int, name: c_int) -> io::Result<T> {
    let (mut value, mut size) = (MaybeUninit::<T>::zeroed(), size_of::<T>() as _);
    // SAFETY: the kernel writes at most `size` bytes to `value`, and the caller vouches for those.
    unsafe {
        let place = value.as_mut_ptr().cast();
        Errno::result(libc::getsockopt(socket.as_raw_fd(), level, name, place, &mut size))?;
        Ok(value.assume_init())
    }
}

/// Frames that found the ring full since the last call.
pub fn take_drops(socket: &Socket) -> u32 {
    // SAFETY: the structure holds only integers.
    let counts = unsafe { get(socket, libc::SOL_PACKET, libc::PACKET_STATISTICS) };
    counts.map_or(0, |counts: libc::tpacket_stats| counts.tp_drops)
}
