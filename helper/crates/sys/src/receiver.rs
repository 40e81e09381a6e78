//! Receives the frames that enter an interface, as they would look on a wire.

use crate::error::explain;
use crate::filter::Filter;
use crate::ring::Ring;
use crate::{nic, socket};
use nix::sys::socket::{SockaddrStorage, getsockname};
use socket2::Socket;
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::time::{Duration, SystemTime};

const MACS: usize = 12;
const TAG: usize = 4;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ReceiverOptions {
    /// The longest frame that must arrive whole. Every frame takes this much of the ring.
    pub max_frame: usize,
    pub ring_bytes: usize,
    /// The kernel undoes this when the receiver closes, also after a crash.
    pub promiscuous: bool,
    pub filter: Option<Filter>,
}

impl Default for ReceiverOptions {
    fn default() -> Self {
        Self { max_frame: 1522, ring_bytes: 8 << 20, promiscuous: true, filter: None }
    }
}

pub struct Frame<'a> {
    /// From the destination MAC on, with any VLAN tag in its place.
    pub data: &'a [u8],
    /// The frame's full length: more than `data.len()` if it did not fit its slot.
    pub length: usize,
    /// When the kernel took it in.
    pub arrived: SystemTime,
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
}

impl Receiver {
    pub fn open(interface: &str, options: &ReceiverOptions) -> io::Result<Self> {
        let index = nic::index(interface)?;
        let open = || {
            let socket = socket::packet()?;
            socket::set(&socket, libc::SOL_PACKET, libc::PACKET_IGNORE_OUTGOING, &1)?;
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
            Ok(Self { ring, socket, interface: interface.to_owned() })
        };
        open().map_err(|error| explain(interface, "receive on", error))
    }

    /// Lends up to `limit` waiting frames, oldest first, and returns how many were taken.
    /// It never blocks: see [`wait`](crate::wait).
    #[inline]
    pub fn lend(
        &mut self,
        limit: usize,
        read: impl for<'a> FnOnce(&mut dyn Iterator<Item = Frame<'a>>),
    ) -> usize {
        self.ring.lend(limit, |slots| {
            read(&mut slots.map(|(header, body, at)| restore(&header, body, at)))
        })
    }

    /// The same, one by one.
    #[inline]
    pub fn receive(&mut self, limit: usize, handle: impl FnMut(Frame)) -> usize {
        self.lend(limit, |frames| frames.for_each(handle))
    }

    /// The thousandths of the ring that are waiting to be read.
    pub fn fill(&self) -> u32 {
        self.ring.fill()
    }

    /// Frames that the kernel dropped since the last call because the ring was full.
    /// This is a system call.
    pub fn take_drops(&mut self) -> u64 {
        socket::take_drops(&self.socket).into()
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

/// Undoes the kernel's offloads in the frame at `body[start..]`.
#[inline]
fn restore<'a>(header: &libc::tpacket2_hdr, body: &'a mut [u8], mut start: usize) -> Frame<'a> {
    let end = start + header.tp_snaplen as usize;
    let mut length = header.tp_len as usize;
    if header.tp_status & libc::TP_STATUS_CSUMNOTREADY != 0 && end - start == length {
        // These are the last two fields of the `virtio_net_hdr` in front of the frame.
        let field = |at: usize| usize::from(u16::from_ne_bytes([body[at], body[at + 1]]));
        let (from, offset) = (field(start - 4), field(start - 2));
        finish_checksum(body[start..end].get_mut(from..).unwrap_or_default(), offset);
    }
    if header.tp_status & libc::TP_STATUS_VLAN_VALID != 0 {
        body.copy_within(start..start + MACS, start - TAG);
        start -= TAG;
        length += TAG;
        body[start + MACS..][..2].copy_from_slice(&header.tp_vlan_tpid.to_be_bytes());
        body[start + MACS + 2..][..2].copy_from_slice(&header.tp_vlan_tci.to_be_bytes());
    }
    Frame {
        data: &body[start..end],
        length,
        arrived: SystemTime::UNIX_EPOCH + Duration::new(header.tp_sec.into(), header.tp_nsec),
        after_drops: header.tp_status & libc::TP_STATUS_LOSING != 0,
    }
}

/// A frame from a container or virtual machine on this host leaves its checksum to the NIC that
/// will send it, and holds only the pseudo-header's sum.
fn finish_checksum(transport: &mut [u8], offset: usize) {
    const UDP: usize = 6;
    const TCP: usize = 16;
    if !matches!(offset, UDP | TCP) || transport.len() < offset + 2 {
        return;
    }
    let (pairs, odd) = transport.as_chunks::<2>();
    let mut sum: u64 = pairs.iter().map(|pair| u64::from(u16::from_be_bytes(*pair))).sum();
    sum += odd.first().map_or(0, |byte| u64::from(*byte) << 8);
    // Like the kernel, this writes a checksum of zero as 0xFFFF.
    let checksum = 0xFFFF - (sum % 0xFFFF) as u16;
    transport[offset..offset + 2].copy_from_slice(&checksum.to_be_bytes());
}
