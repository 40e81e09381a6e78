//! Sends frames in batches, without ever blocking.

use crate::error::explain;
use crate::{nic, socket};
use nix::errno::Errno;
use nix::sys::socket::{MsgFlags, MultiHeaders, sendmmsg, setsockopt, sockopt};
use socket2::Socket;
use std::io::{self, IoSlice};
use std::os::fd::AsRawFd;

/// The bytes that a socket may have in the interface's queue at once.
const SEND_BUFFER: usize = 4 << 20;
/// The most frames for one system call.
const BATCH: usize = 64;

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
            let socket = socket::packet()?;
            setsockopt(&socket, sockopt::SndBufForce, &SEND_BUFFER)
                .or_else(|_| socket.set_send_buffer_size(SEND_BUFFER))?;
            socket::bind(&socket, index, 0)?;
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
            .set_priority(priority)
            .map_err(|error| explain(&self.interface, "set a priority on", error))
    }

    /// Queues a frame. It leaves with the next `flush`, or sooner if the batch fills.
    #[inline]
    pub fn push(&mut self, frame: &[u8]) {
        self.push_with(|bytes| bytes.extend_from_slice(frame));
    }

    /// Queues the frame that `write` appends to what the vector holds, and returns its length.
    #[inline]
    pub fn push_with(&mut self, write: impl FnOnce(&mut Vec<u8>)) -> usize {
        let start = self.bytes.len();
        write(&mut self.bytes);
        let end = self.bytes.len();
        self.frames.push((start, end));
        if self.frames.len() == BATCH {
            self.flush();
        }
        end - start
    }

    /// Sends what is queued. Frames that the kernel refuses are dropped and counted.
    pub fn flush(&mut self) {
        let frames: Vec<_> = (self.frames.iter())
            .map(|&(start, end)| [IoSlice::new(&self.bytes[start..end])])
            .collect();
        let mut rest = &frames[..];
        while !rest.is_empty() {
            let mut headers = MultiHeaders::<()>::preallocate(rest.len(), None);
            let sent = sendmmsg(
                self.socket.as_raw_fd(),
                &mut headers,
                rest,
                [None; BATCH],
                [],
                MsgFlags::empty(),
            );
            // An error concerns the first frame.
            let done = sent.map(Iterator::count).unwrap_or_else(|error| {
                match error {
                    Errno::EMSGSIZE => self.drops.too_long += 1,
                    Errno::ENETDOWN | Errno::ENXIO | Errno::ENODEV => self.drops.down += 1,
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
