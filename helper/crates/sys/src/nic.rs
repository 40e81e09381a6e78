//! An interface's settings, in the calling thread's network namespace.

use crate::error::explain;
use crate::socket;
use socket2::{Domain, Socket, Type};
use std::collections::BTreeMap;
use std::io;
use std::os::fd::AsRawFd;

// From linux/ethtool.h.
const ETHTOOL_GSTRINGS: u32 = 0x1B;
const ETHTOOL_GSSET_INFO: u32 = 0x37;
const ETHTOOL_GFEATURES: u32 = 0x3A;
const ETHTOOL_SFEATURES: u32 = 0x3B;
const ETHTOOL_GCHANNELS: u32 = 0x3C;
const ETH_SS_FEATURES: u32 = 4;
const NAME_WORDS: usize = 8;

/// One line of `ethtool --show-features`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Feature {
    pub active: bool,
    pub changeable: bool,
}

pub fn index(interface: &str) -> io::Result<u32> {
    Ok(exchange(interface, "find", libc::SIOCGIFINDEX, 0)? as u32)
}

pub fn mtu(interface: &str) -> io::Result<usize> {
    Ok(exchange(interface, "read the MTU of", libc::SIOCGIFMTU, 0)? as usize)
}

pub fn set_mtu(interface: &str, mtu: usize) -> io::Result<()> {
    let action = format!("set an MTU of {mtu} on");
    exchange(interface, &action, libc::SIOCSIFMTU, mtu as libc::c_int).map(drop)
}

/// How many queues receive, and how many send.
pub fn queues(interface: &str) -> io::Result<[u32; 2]> {
    // Behind four limits come the counts: only receiving, only sending, neither, and both.
    let mut command = [ETHTOOL_GCHANNELS, 0, 0, 0, 0, 0, 0, 0, 0];
    // SAFETY: the answer is as long as the command.
    match unsafe { ethtool(interface, &mut command) } {
        Err(error) if error.raw_os_error() != Some(libc::EOPNOTSUPP) => {
            Err(explain(interface, "count the queues of", error))
        }
        _ => Ok([command[5], command[6]].map(|only| (only + command[8]).max(1))),
    }
}

/// Fails unless this process may both open packet sockets and change settings. Changes nothing.
pub fn check_privilege(interface: &str) -> io::Result<()> {
    index(interface)?;
    socket::packet()
        // This option needs CAP_NET_ADMIN too, and touches only the socket.
        .and_then(|socket| socket::set(&socket, libc::SOL_SOCKET, libc::SO_DEBUG, &1))
        .map_err(|error| explain(interface, "use", error))
}

/// The offload features, by the kernel's names, such as `rx-gro`.
pub fn features(interface: &str) -> io::Result<BTreeMap<String, Feature>> {
    let read = || {
        let names = feature_names(interface)?;
        let blocks = names.len().div_ceil(32);
        // Each block is: changeable, requested, active, never changed.
        let mut command = vec![0; 2 + 4 * blocks];
        command[..2].copy_from_slice(&[ETHTOOL_GFEATURES, blocks as u32]);
        // SAFETY: the command holds as many blocks as it says.
        unsafe { ethtool(interface, &mut command) }?;
        let bit = |n: usize, word: usize| command[2 + n / 32 * 4 + word] >> (n % 32) & 1 == 1;
        let feature = |n| Feature { changeable: bit(n, 0), active: bit(n, 2) };
        Ok(names.into_iter().enumerate().map(|(n, name)| (name, feature(n))).collect())
    };
    read().map_err(|error| explain(interface, "read the features of", error))
}

/// Asks for a feature to be on or off. A driver may refuse in silence, so read it back.
pub fn set_feature(interface: &str, name: &str, on: bool) -> io::Result<()> {
    let write = || {
        let names = feature_names(interface)?;
        let n = names.iter().position(|known| known == name).ok_or(io::ErrorKind::Unsupported)?;
        let blocks = names.len().div_ceil(32);
        // Each block is: which to change, and to what.
        let mut command = vec![0; 2 + 2 * blocks];
        command[..2].copy_from_slice(&[ETHTOOL_SFEATURES, blocks as u32]);
        command[2 + n / 32 * 2] = 1 << (n % 32);
        command[3 + n / 32 * 2] = u32::from(on) << (n % 32);
        // SAFETY: the command holds as many blocks as it says.
        unsafe { ethtool(interface, &mut command) }
    };
    write().map_err(|error| explain(interface, &format!("change {name} on"), error))
}

/// The names in the order of their bits.
fn feature_names(interface: &str) -> io::Result<Vec<String>> {
    let [low, high] = match cfg!(target_endian = "little") {
        true => [1 << ETH_SS_FEATURES, 0],
        false => [0, 1 << ETH_SS_FEATURES],
    };
    let mut info = [ETHTOOL_GSSET_INFO, 0, low, high, 0];
    // SAFETY: the mask names one set, and the last word has room for its size.
    unsafe { ethtool(interface, &mut info) }?;
    let mut command = vec![0; 3 + NAME_WORDS * info[4] as usize];
    command[..3].copy_from_slice(&[ETHTOOL_GSTRINGS, ETH_SS_FEATURES, info[4]]);
    // SAFETY: there is room for every name, as their number is fixed when the kernel is built.
    unsafe { ethtool(interface, &mut command) }?;
    let name = |words: &[u32]| {
        let bytes = words.iter().flat_map(|word| word.to_ne_bytes());
        bytes.take_while(|&byte| byte != 0).map(char::from).collect()
    };
    Ok(command[3..].chunks(NAME_WORDS).map(name).collect())
}

/// # Safety
/// `command` must have room for the kernel's answer to it.
unsafe fn ethtool(interface: &str, command: &mut [u32]) -> io::Result<()> {
    let mut request = request(interface)?;
    request.ifr_ifru.ifru_data = command.as_mut_ptr().cast();
    // SAFETY: the caller vouches for the buffer.
    unsafe { ioctl(libc::SIOCETHTOOL, &mut request) }
}

/// Makes a request whose argument and answer are one integer.
fn exchange(
    interface: &str,
    action: &str,
    code: libc::c_ulong,
    value: libc::c_int,
) -> io::Result<libc::c_int> {
    let call = || {
        let mut request = request(interface)?;
        request.ifr_ifru.ifru_mtu = value;
        // SAFETY: such requests follow no pointer, and every byte of the union is initialised.
        unsafe {
            ioctl(code, &mut request)?;
            Ok(request.ifr_ifru.ifru_mtu)
        }
    };
    call().map_err(|error| explain(interface, action, error))
}

pub(crate) fn request(interface: &str) -> io::Result<libc::ifreq> {
    // The kernel would cut such a name short, and so might find another interface.
    if interface.len() >= libc::IFNAMSIZ || interface.contains(['\0', ':']) {
        return Err(io::Error::from_raw_os_error(libc::ENODEV));
    }
    // SAFETY: zero is valid for this C structure.
    let mut request: libc::ifreq = unsafe { std::mem::zeroed() };
    for (to, from) in request.ifr_name.iter_mut().zip(interface.bytes()) {
        *to = from as libc::c_char;
    }
    Ok(request)
}

/// # Safety
/// Any pointer in `request` must be valid for what `code` does with it.
unsafe fn ioctl(code: libc::c_ulong, request: &mut libc::ifreq) -> io::Result<()> {
    let socket = Socket::new(Domain::IPV4, Type::DGRAM, None)?;
    // SAFETY: `request` outlives the call, and the caller vouches for the rest.
    nix::errno::Errno::result(unsafe {
        libc::ioctl(socket.as_raw_fd(), code as _, &raw mut *request)
    })?;
    Ok(())
}
