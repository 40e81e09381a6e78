//! Receives the frames that enter an interface, as they would look on a wire.

use crate::error::explain;
use crate::filter::Filter;
use crate::offloads::{self, Cutter, Offloads};
use crate::ring::{Ring, Slot};
use crate::{nic, socket};
use nix::sys::socket::{SockaddrStorage, getsockname, setsockopt, sockopt};
use socket2::Socket;
use std::io::{self, Read};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ReceiverOptions {
    /// The longest frame that must arrive whole. Every frame takes this much of the ring. What
    /// offloads have merged may be longer, and waits in the socket's own buffer.
    pub max_frame: usize,
    pub ring_bytes: usize,
    /// The kernel undoes this when the receiver closes, also after a crash.
    pub promiscuous: bool,
    pub filter: Option<Filter>,
    /// It gets the frames that leave, too.
    pub outgoing: bool,
    /// A frame of another link layer, or of none, gets an Ethernet header without addresses.
    pub as_ethernet: bool,
}

impl Default for ReceiverOptions {
    fn default() -> Self {
        Self {
            max_frame: 1522,
            ring_bytes: 8 << 20,
            promiscuous: true,
            filter: None,
            outgoing: false,
            as_ethernet: false,
        }
    }
}

#[derive(Clone, Copy)]
pub struct Frame<'a> {
    /// From the destination MAC on, with any VLAN tag in its place.
    pub data: &'a [u8],
    /// The frame's full length: more than `data.len()` if it did not fit its slot.
    pub length: usize,
    /// When the kernel took it in, in nanoseconds since 1970.
    pub arrived: u64,
    /// Frames have been dropped at some time before this one, and `take_drops` has not yet told.
    pub after_drops: bool,
}

/// A tap on an interface's ingress. It outlasts the interface going down and up.
///
/// Opening and closing one each block for some milliseconds.
pub struct Receiver {
    ring: Ring,
    socket: Socket,
    interface: String,
    as_ethernet: bool,
    /// A frame that did not fit its slot, or is to be cut.
    whole: Vec<u8>,
    cutter: Cutter,
    /// Merged frames that found the socket's buffer full.
    drops: u64,
}

impl Receiver {
    pub fn open(interface: &str, options: &ReceiverOptions) -> io::Result<Self> {
        let index = nic::index(interface)?;
        let open = || {
            let socket = socket::packet()?;
            let ignores = i32::from(!options.outgoing);
            socket::set(&socket, libc::SOL_PACKET, libc::PACKET_IGNORE_OUTGOING, &ignores)?;
            socket::set(&socket, libc::SOL_PACKET, libc::PACKET_COPY_THRESH, &1)?;
            setsockopt(&socket, sockopt::RcvBufForce, &options.ring_bytes)
                .or_else(|_| socket.set_recv_buffer_size(options.ring_bytes))?;
            socket::set(&socket, libc::SOL_PACKET, libc::PACKET_VNET_HDR, &1)?;
            if let Some(filter) = &options.filter {
                let advice = "use fewer prefixes or one worker, or raise net.core.optmem_max";
                let refusal = |error| format!("the kernel refuses its filter ({error}): {advice}");
                (socket.attach_filter(&filter.assemble()))
                    .map_err(|error| io::Error::other(refusal(error)))?;
            }
            let ring = Ring::map(&socket, options.max_frame, options.ring_bytes)?;
            if options.promiscuous {
                let request = libc::packet_mreq {
                    mr_ifindex: index as libc::c_int,
                    mr_type: libc::PACKET_MR_PROMISC as u16,
                    mr_alen: 0,
                    mr_address: [0; 8],
                };
                socket::set(&socket, libc::SOL_PACKET, libc::PACKET_ADD_MEMBERSHIP, &request)?;
            }
            socket::bind(&socket, index, libc::ETH_P_ALL as u16)?;
            Ok(Self {
                ring,
                socket,
                interface: interface.to_owned(),
                as_ethernet: options.as_ethernet,
                whole: Vec::new(),
                cutter: Cutter::default(),
                drops: 0,
            })
        };
        open().map_err(|error| explain(interface, "receive on", error))
    }

    /// Lends waiting frames, oldest first and up to `limit` at a time. Returns how many were taken:
    /// less than `limit` only if none is left. It never blocks: see [`wait`](crate::wait).
    #[inline]
    pub fn lend(
        &mut self,
        limit: usize,
        mut read: impl for<'a> FnMut(&mut dyn Iterator<Item = Frame<'a>>),
    ) -> usize {
        let mut count = 0;
        while count < limit {
            let (as_ethernet, after_drops) = (self.as_ethernet, self.drops > 0);
            count += self.ring.lend(limit - count, is_plain, |slots| {
                read(&mut slots.map(|slot| restore(slot, as_ethernet, after_drops)))
            });
            match (count < limit).then(|| self.lend_long(limit, &mut read)).flatten() {
                Some(more) => count += more,
                None => break,
            }
        }
        count
    }

    /// Lends the next frame, if it is merged or too long for its slot.
    fn lend_long(
        &mut self,
        limit: usize,
        read: &mut impl for<'a> FnMut(&mut dyn Iterator<Item = Frame<'a>>),
    ) -> Option<usize> {
        const START: usize = offloads::HEADROOM + offloads::HEADER;
        let (mut found, whole) = (None, &mut self.whole);
        self.ring.lend(
            1,
            |slot| !is_plain(slot),
            |slots| {
                for (header, body, start) in slots {
                    let taken = &body[start - offloads::HEADER..start + header.tp_snaplen as usize];
                    whole.resize(whole.len().max(START + header.tp_len as usize), 0);
                    whole[offloads::HEADROOM..][..taken.len()].copy_from_slice(taken);
                    found = Some(header);
                }
            },
        );
        let mut header = found?;
        let (room, length) = (&mut whole[offloads::HEADROOM..], header.tp_len as usize);
        let offloads = Offloads::read(room, length);
        if header.tp_status & libc::TP_STATUS_COPY != 0 {
            // A link that has gone down leaves an error, which the first read takes.
            let read = (&self.socket).read(room).or_else(|_| (&self.socket).read(room));
            if offloads.is_merged() && read.is_ok_and(|len| len == offloads::HEADER + length) {
                header.tp_snaplen = header.tp_len;
            }
        }
        if offloads.is_merged() && header.tp_snaplen < header.tp_len {
            self.drops += 1;
            return Some(limit);
        }
        let start = offloads::reframe(&header, whole, START, self.as_ethernet);
        let frame = &mut whole[start..START + header.tp_snaplen as usize];
        let stamp = Frame::stamped(&header, &[], START + length - start, self.drops > 0);
        let Some(pieces) = offloads.is_merged().then(|| self.cutter.cut(frame, offloads)).flatten()
        else {
            read(&mut std::iter::once(Frame { data: &frame[..frame.len().min(64)], ..stamp }));
            return Some(1);
        };
        let mut count = 0;
        let frames = pieces.inspect(|_| count += 1);
        let mut frames = frames.map(|data| Frame { data, length: data.len(), ..stamp }).peekable();
        while frames.peek().is_some() {
            read(&mut frames.by_ref().take(limit));
        }
        drop(frames);
        Some(count)
    }

    /// The same, one by one.
    #[inline]
    pub fn receive(&mut self, limit: usize, mut handle: impl FnMut(Frame)) -> usize {
        self.lend(limit, |frames| frames.for_each(&mut handle))
    }

    /// When the oldest waiting frame [arrived](Frame::arrived).
    #[inline]
    pub fn next_arrival(&self) -> Option<u64> {
        self.ring.peek().map(|header| Frame::stamped(&header, &[], 0, false).arrived)
    }

    /// The thousandths of the ring that are waiting to be read.
    pub fn fill(&self) -> u32 {
        self.ring.fill()
    }

    /// Frames that the kernel dropped since the last call because the ring was full.
    /// This is a system call.
    pub fn take_drops(&mut self) -> u64 {
        u64::from(socket::take_drops(&self.socket)) + std::mem::take(&mut self.drops)
    }

    /// False once the interface is deleted or renamed; open a new receiver when it is back.
    pub fn is_attached(&self) -> bool {
        let bound = getsockname::<SockaddrStorage>(self.socket.as_raw_fd()).ok();
        let bound = bound.and_then(|address| Some(address.as_link_addr()?.ifindex()));
        nic::index(&self.interface).is_ok_and(|index| bound == Some(index as usize))
    }
}

impl AsFd for Receiver {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}

impl<'a> Frame<'a> {
    #[inline]
    fn stamped(
        header: &libc::tpacket2_hdr,
        data: &'a [u8],
        length: usize,
        after_drops: bool,
    ) -> Self {
        Self {
            data,
            length,
            arrived: u64::from(header.tp_sec) * 1_000_000_000 + u64::from(header.tp_nsec),
            after_drops: after_drops || header.tp_status & libc::TP_STATUS_LOSING != 0,
        }
    }
}

#[inline]
fn offloads_of((header, body, start): &Slot) -> Offloads {
    Offloads::read(&body[start - offloads::HEADER..], header.tp_len as usize)
}

#[inline]
fn is_plain(slot: &Slot) -> bool {
    slot.0.tp_snaplen == slot.0.tp_len && !offloads_of(slot).is_merged()
}

#[inline]
fn restore(slot: Slot, as_ethernet: bool, after_drops: bool) -> Frame {
    let (offloads, (header, body, start)) = (offloads_of(&slot), slot);
    let end = start + header.tp_len as usize;
    offloads.finish_checksum(&mut body[start..end]);
    let start = offloads::reframe(&header, body, start, as_ethernet);
    Frame::stamped(&header, &body[start..end], end - start, after_drops)
}
