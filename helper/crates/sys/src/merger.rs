//! Merges a sender's TCP segments, so that the kernel carries one frame for many.

use crate::offloads::{HEADER, NEEDS_CHECKSUM};
use crate::queue::Queue;
use crate::{nic, socket};
use maelstrom_wire::Run;
use socket2::Socket;
use std::io;

const GSO_TCP4: u8 = 1;
const GSO_TCP6: u8 = 4;
const TCP_CHECKSUM_AT: usize = 16;

pub struct Merger {
    /// The kernel does not hold a merged frame's segments to it.
    mtu: usize,
    merged: Queue,
}

impl Merger {
    /// `None` if the interface has no TSO, since the kernel would then cut each frame at once.
    pub fn new(socket: &Socket, interface: &str) -> io::Result<Option<Self>> {
        if !nic::features(interface)?.get("tx-tcp-segmentation").is_some_and(|it| it.active) {
            return Ok(None);
        }
        socket::set(socket, libc::SOL_PACKET, libc::PACKET_VNET_HDR, &1)?;
        Ok(Some(Self { mtu: nic::mtu(interface)?, merged: Queue::default() }))
    }

    /// Each frame that it returns has the kernel's `virtio_net_hdr` in front.
    pub fn merge<'a>(
        &mut self,
        frames: impl Iterator<Item = &'a [u8]>,
    ) -> impl Iterator<Item = &[u8]> {
        let frames: Vec<_> = frames.collect();
        let mut rest = &frames[..];
        self.merged.clear();
        while let [first, ..] = rest {
            let run = Run::at_start_of(rest, self.mtu);
            self.merged.push_with(|out| match run {
                Some(run) => {
                    out.extend([NEEDS_CHECKSUM, if run.is_ipv4() { GSO_TCP4 } else { GSO_TCP6 }]);
                    let fields = [run.payload_at, run.size(), run.transport_at, TCP_CHECKSUM_AT];
                    out.extend(fields.map(|field| (field as u16).to_ne_bytes()).as_flattened());
                    run.merge(out);
                }
                None => {
                    out.extend([0; HEADER]);
                    out.extend_from_slice(first);
                }
            });
            rest = &rest[run.map_or(1, |run| run.frames.len())..];
        }
        self.merged.frames()
    }
}
