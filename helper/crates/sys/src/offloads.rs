//! Undoes the kernel's offloads, so that frames look as they do on a wire.

use maelstrom_wire::framing::{Carriage, Framing};
use maelstrom_wire::{Family, Merged, be16};
use std::hash::{BuildHasher, RandomState};

/// The `virtio_net_hdr` in front of each frame.
pub const HEADER: usize = 10;
const ETHERNET: usize = 14;
const MACS: usize = 12;
const TAG: usize = 4;
/// What [`reframe`] may put in front of a frame.
pub const HEADROOM: usize = ETHERNET + TAG;

pub const NEEDS_CHECKSUM: u8 = 1;
const GSO_UDP: u8 = 5;
const GSO_ECN: u8 = 0x80;
const FLOWS: usize = 1024;

/// What the kernel has left to a NIC, or a NIC has done for it.
#[derive(Clone, Copy)]
pub struct Offloads {
    kind: u8,
    size: usize,
    /// How far from the frame's end the checksum starts, and where from there it belongs.
    checksum: Option<(usize, usize)>,
}

impl Offloads {
    #[inline]
    pub fn read(header: &[u8], frame_len: usize) -> Self {
        let field = |at: usize| usize::from(u16::from_ne_bytes([header[at], header[at + 1]]));
        let checksum = frame_len.checked_sub(field(6)).map(|rest| (rest, field(8)));
        Self {
            kind: header[1],
            size: field(4),
            checksum: checksum.filter(|_| header[0] & NEEDS_CHECKSUM != 0),
        }
    }

    #[inline]
    pub fn is_merged(&self) -> bool {
        self.kind != 0
    }

    /// A frame that is on its way to a NIC holds only the pseudo-header's sum.
    #[inline]
    pub fn finish_checksum(&self, frame: &mut [u8]) {
        const UDP: usize = 6;
        const TCP: usize = 16;
        let Some((rest, offset @ (UDP | TCP))) = self.checksum else { return };
        let Some(from) = frame.len().checked_sub(rest).filter(|_| rest >= offset + 2) else {
            return;
        };
        let (pairs, odd) = frame[from..].as_chunks::<2>();
        let mut sum: u64 = pairs.iter().map(|pair| u64::from(u16::from_be_bytes(*pair))).sum();
        sum += odd.first().map_or(0, |byte| u64::from(*byte) << 8);
        // Like the kernel, this writes a checksum of zero as 0xFFFF.
        let checksum = 0xFFFF - (sum % 0xFFFF) as u16;
        frame[from + offset..][..2].copy_from_slice(&checksum.to_be_bytes());
    }
}

/// Restores the VLAN tag of the frame at `body[start..]`, and returns where it then starts. With
/// `as_ethernet`, any other link's header is replaced.
#[inline]
pub fn reframe(
    header: &libc::tpacket2_hdr,
    body: &mut [u8],
    mut start: usize,
    as_ethernet: bool,
) -> usize {
    let link_len = usize::from(header.tp_net.saturating_sub(header.tp_mac));
    if as_ethernet && link_len != ETHERNET {
        let family = body.get(start + link_len).copied().and_then(Family::of_version);
        start = start + link_len - ETHERNET;
        body[start..start + MACS].fill(0);
        let ether_type = family.map_or(0, Family::ether_type);
        body[start + MACS..][..2].copy_from_slice(&ether_type.to_be_bytes());
    }
    if header.tp_status & libc::TP_STATUS_VLAN_VALID != 0 {
        body.copy_within(start..start + MACS, start - TAG);
        start -= TAG;
        body[start + MACS..][..2].copy_from_slice(&header.tp_vlan_tpid.to_be_bytes());
        body[start + MACS + 2..][..2].copy_from_slice(&header.tp_vlan_tci.to_be_bytes());
    }
    start
}

#[derive(Default)]
pub struct Cutter {
    pieces: Vec<u8>,
    hasher: RandomState,
    /// A TCP flow's hash, and the IPv4 identification of its last merged packet.
    ids: Vec<(u64, u16)>,
}

impl Cutter {
    pub fn cut(
        &mut self,
        frame: &mut [u8],
        offloads: Offloads,
    ) -> Option<impl Iterator<Item = &[u8]>> {
        let framing = Framing::of(frame)?;
        if framing.carriage == Carriage::Pppoe {
            frame[framing.len - 4..][..2].fill(0);
        }
        let is_udp = offloads.kind & !GSO_ECN == GSO_UDP;
        let merged = Merged {
            ip_at: framing.len,
            transport_at: offloads.checksum.and_then(|(rest, _)| frame.len().checked_sub(rest)),
            is_udp,
            size: offloads.size,
            has_one_cwr: offloads.kind & GSO_ECN != 0,
            has_one_id: !is_udp && self.keeps_its_id(&frame[framing.len..]),
        };
        self.pieces.clear();
        let each = merged.cut(frame, &mut self.pieces)?;
        self.pieces.chunks_mut(each).for_each(Framing::complete);
        Some(self.pieces.chunks(each))
    }

    /// GRO also merges packets that all have one identification, and does not say so.
    fn keeps_its_id(&mut self, packet: &[u8]) -> bool {
        let Some(header @ [0x45, _, _, _, _, _, 0x40, _, _, 6, ..]) = packet.get(..24) else {
            return false;
        };
        let (flow, id) = (self.hasher.hash_one(&header[12..]), be16(header, 4));
        self.ids.resize(FLOWS, (0, 0));
        let (known, last) = std::mem::replace(&mut self.ids[flow as usize % FLOWS], (flow, id));
        id == if known == flow { last } else { 0 }
    }
}
