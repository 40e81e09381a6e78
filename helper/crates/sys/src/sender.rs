//! Sends frames in batches, without ever blocking.

use crate::error::explain;
use crate::merger::Merger;
use crate::queue::Queue;
use crate::{nic, socket};
use maelstrom_wire::Packet;
use nix::errno::Errno;
use nix::sys::socket::{
    MsgFlags, MultiHeaders, SockaddrLike, SockaddrStorage, sendmmsg, setsockopt, sockopt,
};
use socket2::{Domain, Protocol, Socket, Type};
use std::io::{self, IoSlice};
use std::net::{IpAddr, SocketAddr};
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
    /// The interface is down or gone, or has no route.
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
    queue: Queue,
    drops: SendDrops,
    is_routed: bool,
    merger: Option<Merger>,
}

impl Sender {
    pub fn open(interface: &str) -> io::Result<Self> {
        let index = nic::index(interface)?;
        Self::new(interface, false, || {
            let socket = socket::packet()?;
            socket::bind(&socket, index, 0)?;
            Ok(socket)
        })
    }

    /// It merges the TCP segments of a batch, as GRO would. Its drops count merged frames.
    pub fn merging(interface: &str) -> io::Result<Self> {
        let sender = Self::open(interface)?;
        Ok(Self { merger: Merger::new(&sender.socket, interface)?, ..sender })
    }

    /// It takes IP packets, and sends them as this machine's own from `source`: through its routes,
    /// firewall and neighbours, but never by another interface.
    pub fn routed(interface: &str, source: IpAddr) -> io::Result<Self> {
        Self::new(interface, true, || {
            let (source, raw) = (SocketAddr::new(source, 0), Protocol::from(libc::IPPROTO_RAW));
            let socket =
                Socket::new(Domain::for_address(source), Type::RAW.nonblocking(), Some(raw))?;
            socket.bind_device(Some(interface.as_bytes()))?;
            socket.bind(&source.into())?;
            Ok(socket)
        })
    }

    fn new(
        interface: &str,
        is_routed: bool,
        open: impl FnOnce() -> io::Result<Socket>,
    ) -> io::Result<Self> {
        let socket = open().map_err(|error| explain(interface, "send on", error))?;
        setsockopt(&socket, sockopt::SndBufForce, &SEND_BUFFER)
            .or_else(|_| socket.set_send_buffer_size(SEND_BUFFER))?;
        Ok(Self {
            socket,
            interface: interface.to_owned(),
            queue: Queue::default(),
            drops: SendDrops::default(),
            is_routed,
            merger: None,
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
        let length = self.queue.push_with(write);
        if self.queue.frames().len() == BATCH {
            self.flush();
        }
        length
    }

    /// Sends what is queued.
    pub fn flush(&mut self) {
        let mut queue = std::mem::take(&mut self.queue);
        self.send(queue.frames());
        queue.clear();
        self.queue = queue;
    }

    /// Sends these at once. Frames that the kernel refuses are dropped and counted.
    pub fn send<'a>(&mut self, frames: impl Iterator<Item = &'a [u8]>) {
        let destination = |packet: &[u8]| {
            let address = SocketAddr::new(Packet::parse(packet).ok()?.destination(), 0);
            Some(SockaddrStorage::from(address))
        };
        let mut merger = self.merger.take();
        match &mut merger {
            Some(merger) => self.send_to(merger.merge(frames), |_| None::<()>),
            None if self.is_routed => self.send_to(frames, destination),
            None => self.send_to(frames, |_| None::<()>),
        }
        self.merger = merger;
    }

    fn send_to<'a, A: SockaddrLike + Copy>(
        &mut self,
        frames: impl Iterator<Item = &'a [u8]>,
        address: impl Fn(&[u8]) -> Option<A>,
    ) {
        let (frames, addresses): (Vec<_>, Vec<_>) =
            frames.map(|frame| ([IoSlice::new(frame)], address(frame))).unzip();
        let mut rest = &frames[..];
        while !rest.is_empty() {
            let batch = &rest[..rest.len().min(BATCH)];
            let mut headers = MultiHeaders::<A>::preallocate(batch.len(), None);
            let sent = sendmmsg(
                self.socket.as_raw_fd(),
                &mut headers,
                batch,
                &addresses[frames.len() - rest.len()..],
                [],
                MsgFlags::empty(),
            );
            // An error concerns the first frame.
            let done = sent.map(Iterator::count).unwrap_or_else(|error| {
                match error {
                    Errno::EMSGSIZE => self.drops.too_long += 1,
                    Errno::ENETDOWN | Errno::ENXIO | Errno::ENODEV | Errno::ENETUNREACH => {
                        self.drops.down += 1
                    }
                    _ => self.drops.full += 1,
                }
                1
            });
            rest = &rest[done..];
        }
    }

    /// The frames dropped since the last call.
    pub fn take_drops(&mut self) -> SendDrops {
        std::mem::take(&mut self.drops)
    }
}
