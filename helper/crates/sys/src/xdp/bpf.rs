//! The `bpf` system call, for one kind each of map, program and link. The numbers and the layouts
//! are those of linux/bpf.h.

use nix::errno::Errno;
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd};

const MAP_CREATE: u32 = 0;
const MAP_UPDATE_ELEM: u32 = 2;
const PROG_LOAD: u32 = 5;
const OBJ_GET_INFO_BY_FD: u32 = 15;
const LINK_CREATE: u32 = 28;
const LINK_UPDATE: u32 = 29;

const MAP_TYPE_XSKMAP: u32 = 17;
const PROG_TYPE_XDP: u32 = 6;
const ATTACH_XDP: u32 = 37;
const XDP_HAS_FRAGS: u32 = 1 << 5;

#[derive(Clone, Copy)]
#[repr(C)]
pub struct Instruction {
    pub code: u8,
    pub registers: u8,
    pub offset: i16,
    pub value: u32,
}

/// XDP sockets by number.
pub struct SocketMap(OwnedFd);

pub struct Program(OwnedFd);

/// It keeps a program on an interface until it is closed, as it is when the process dies.
pub struct Link(OwnedFd);

impl SocketMap {
    pub fn new(entries: u32) -> io::Result<Self> {
        // SAFETY: these attributes hold no address.
        unsafe { create(MAP_CREATE, &mut [pair(MAP_TYPE_XSKMAP, 4), pair(4, entries)]) }.map(Self)
    }

    pub fn set(&self, key: u32, socket: BorrowedFd) -> io::Result<()> {
        let value = number(&socket);
        let mut attributes = [pair(self.number(), 0), address(&key), address(&value)];
        // SAFETY: the kernel reads four bytes at each address.
        unsafe { call(MAP_UPDATE_ELEM, &mut attributes) }.map(drop)
    }

    pub fn number(&self) -> u32 {
        number(&self.0)
    }
}

impl Program {
    /// If the kernel's verifier refuses it, the error gives that one's reason.
    pub(super) fn load(code: &[Instruction]) -> io::Result<Self> {
        Self::load_logging(code, &mut []).map_err(|error| {
            let mut log = vec![0; 1 << 16];
            let _ = Self::load_logging(code, &mut log);
            let log = String::from_utf8_lossy(&log);
            // The last line only counts the work done.
            match log.trim_end_matches('\0').lines().nth_back(1) {
                Some(reason) => io::Error::other(reason),
                None => error,
            }
        })
    }

    fn load_logging(code: &[Instruction], log: &mut [u8]) -> io::Result<Self> {
        let is_logged = !log.is_empty();
        let mut attributes = [
            pair(PROG_TYPE_XDP, code.len() as u32),
            address(code),
            // It calls nothing that asks for a licence.
            address(c""),
            pair(is_logged.into(), log.len() as u32),
            if is_logged { log.as_mut_ptr().expose_provenance() as u64 } else { 0 },
            pair(0, XDP_HAS_FRAGS),
            u64::from_ne_bytes(*b"maelstro"),
            u64::from_ne_bytes(*b"m\0\0\0\0\0\0\0"),
            pair(0, ATTACH_XDP),
        ];
        // SAFETY: the kernel reads so many instructions and a string, and writes within the log.
        unsafe { create(PROG_LOAD, &mut attributes) }.map(Self)
    }
}

impl Link {
    /// The program runs in the driver if that knows XDP, and just behind it otherwise.
    pub fn new(index: u32, program: &Program) -> io::Result<Self> {
        let mut attributes = [pair(number(&program.0), index), pair(ATTACH_XDP, 0)];
        // SAFETY: these attributes hold no address.
        unsafe { create(LINK_CREATE, &mut attributes) }.map(Self)
    }

    /// Each frame meets either the former program or this one.
    pub fn replace(&self, program: &Program) -> io::Result<()> {
        // SAFETY: these attributes hold no address.
        unsafe { call(LINK_UPDATE, &mut [pair(number(&self.0), number(&program.0))]) }.map(drop)
    }

    /// Of its interface, or 0 once that is gone.
    pub fn index(&self) -> u32 {
        let mut info = [0u32; 6];
        let place = (&raw mut info).expose_provenance() as u64;
        let mut attributes = [pair(number(&self.0), size_of_val(&info) as u32), place];
        // SAFETY: the kernel writes at most so many bytes there.
        unsafe { call(OBJ_GET_INFO_BY_FD, &mut attributes) }.map_or(0, |_| info[4])
    }
}

/// Two fields of 32 bits, one behind the other.
fn pair(first: u32, second: u32) -> u64 {
    let [low, high] =
        if cfg!(target_endian = "little") { [first, second] } else { [second, first] };
    u64::from(high) << 32 | u64::from(low)
}

fn address<T: ?Sized>(value: &T) -> u64 {
    std::ptr::from_ref(value).expose_provenance() as u64
}

fn number(file: &impl AsRawFd) -> u32 {
    file.as_raw_fd() as u32
}

/// # Safety
/// As for [`call`], and the command must answer with a new descriptor.
unsafe fn create(command: u32, attributes: &mut [u64]) -> io::Result<OwnedFd> {
    // SAFETY: the caller vouches for both.
    unsafe { Ok(OwnedFd::from_raw_fd(call(command, attributes)?)) }
}

/// # Safety
/// Any address in `attributes` must be valid for what `command` does with it.
unsafe fn call(command: u32, attributes: &mut [u64]) -> io::Result<i32> {
    let size = size_of_val(attributes);
    // SAFETY: the kernel keeps within `size`, and the caller vouches for the rest.
    let result = unsafe { libc::syscall(libc::SYS_bpf, command, attributes.as_mut_ptr(), size) };
    Ok(Errno::result(result)? as i32)
}
