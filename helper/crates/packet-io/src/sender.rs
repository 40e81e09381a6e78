//! Sends frames in batches, without ever blocking.

use crate::socket::{BATCH, Socket};
use crate::{explain, nic};
use std::io;

/// The bytes that a socket may have in the interface's queue at once.
const SEND_BUFFER: libc::c_int = 4 << 20;

/// Frames that were not sent, by cause.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct SendDrops {
    /// The interface's queue was full, or its filters refused the frame.
    pub full: u64,
    /// The frame exceeds the interface's MTU.
    pub too_long: u64,
    /// The interface is down or gone.
    pub down: u64,
}

impl SendDrops {
    pub fn total(&self) -> u64 {
        self.full + self.too_long + self.down
    }
}

pub struct Sender {
    socket: Socket,
    interface: String,
    bytes: Vec<u8>,
    /// Where in `bytes` each queued frame starts and ends.
    frames: Vec<(usize, usize)>,
    drops: SendDrops,
}

impl Sender {
    pub fn open(interface: &str) -> io::Result<Self> {
        let index = nic::index(interface)?;
        let open = || {
            let socket = Socket::packet()?;
            socket
                .set(libc::SOL_SOCKET, libc::SO_SNDBUFFORCE, &SEND_BUFFER)
                .or_else(|_| socket.set(libc::SOL_SOCKET, libc::SO_SNDBUF, &SEND_BUFFER))?;
            socket.bind(index, 0)?;
            Ok(socket)
        };
        Ok(Self {
            socket: open().map_err(|error| explain(interface, "send on", error))?,
            interface: interface.to_owned(),
            bytes: Vec::with_capacity(BATCH * 2048),
            frames: Vec::with_capacity(BATCH),
            drops: SendDrops::default(),
        })
    }

    /// Sets the priority by which the interface's queueing discipline classifies these frames.
    pub fn set_priority(&mut self, priority: u32) -> io::Result<()> {
        self.socket
            .set(libc::SOL_SOCKET, libc::SO_PRIORITY, &priority)
            .map_err(|error| explain(&self.interface, "set a priority on", error))
    }

    /// Queues a frame. It leaves with the next `flush`, or sooner if the batch fills.
    #[inline]
    pub fn push(&mut self, frame: &[u8]) {
        self.push_with(|bytes| bytes.extend_from_slice(frame));
    }

    /// Queues the frame that `write` appends. What the vector already holds must stay as it is.
    #[inline]
    pub fn push_with(&mut self, write: impl FnOnce(&mut Vec<u8>)) {
        let start = self.bytes.len();
        write(&mut self.bytes);
        self.frames.push((start, self.bytes.len()));
        if self.frames.len() == BATCH {
            self.flush();
        }
    }

    /// Sends what is queued. Frames that the kernel refuses are dropped and counted.
    pub fn flush(&mut self) {
        let mut rest = &self.frames[..];
        while !rest.is_empty() {
            let frames = rest.iter().map(|&(start, end)| &self.bytes[start..end]);
            let done = self.socket.send(frames).unwrap_or_else(|error| {
                match error.raw_os_error() {
                    Some(libc::EMSGSIZE) => self.drops.too_long += 1,
                    Some(libc::ENETDOWN | libc::ENXIO | libc::ENODEV) => self.drops.down += 1,
                    _ => self.drops.full += 1,
                }
                1
            });
            rest = &rest[done..];
        }
        self.frames.clear();
        self.bytes.clear();
    }

    /// The frames dropped since the last call.
    pub fn take_drops(&mut self) -> SendDrops {
        std::mem::take(&mut self.drops)
    }
}
