//! Finds the TCP packets in a capture that offloads had merged, and cuts them as the wire had them.

use maelstrom_wire::{Merged, Packet, PacketError};

use crate::link::Link;

/// The frames that this one stands for, unless it was on a wire as it is.
///
/// TSO leaves the IP length at 0, or the checksum unfinished, and GRO the latter. The capture does not
/// say how long the packets were, so they are made to fill the MTU.
pub fn cut(link: Link, frame: &[u8], mtu: usize) -> Option<Vec<Vec<u8>>> {
    let (_, ip_at, _) = link.locate(frame).ok()?;
    let ip = frame.get(ip_at..)?;
    let has_length = !matches!(ip, [0x40..=0x4f, _, 0, 0, ..] | [0x60..=0x6f, _, _, _, 0, 0, ..]);
    let frame = match Packet::parse(ip) {
        Ok(packet) if has_length && packet.bytes().len() > mtu && !packet.is_fragment() => {
            &frame[..ip_at + packet.bytes().len()]
        }
        Ok(_) | Err(PacketError::Malformed | PacketError::TooLong) if !has_length => frame,
        _ => return None,
    };
    let mut merged = Merged {
        ip_at,
        transport_at: None,
        is_udp: false,
        size: 1,
        has_one_cwr: true,
        has_one_id: false,
    };
    if has_length && merged.is_finished(frame) {
        return None;
    }
    merged.size = mtu.checked_sub(merged.headers_len(frame)?)?;
    let mut frames = Vec::new();
    let each = merged.cut(frame, &mut frames)?;
    Some(frames.chunks(each).map(Vec::from).collect())
}
