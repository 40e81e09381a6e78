//! Cuts a packet that offloads have merged into those that the wire carries, as a NIC would.

use internet_checksum::{Checksum, checksum};

use crate::packet::{Family, MAX_LEN, TCP, UDP, UDP_HEADER, be16, be32};

const GRE: u8 = 47;
const TUNNELS: [u8; 4] = [4, UDP, 41, GRE];
const FIN_PSH: u8 = 0x09;
const CWR: u8 = 0x80;

/// Offsets count from the frame's start.
#[derive(Clone, Copy, Debug)]
pub struct Merged {
    pub ip_at: usize,
    /// Where TCP or UDP starts, if that is known. It may be inside a tunnel.
    pub transport_at: Option<usize>,
    pub is_udp: bool,
    /// The payload of each packet but the last.
    pub size: usize,
    /// The CWR flag is the first packet's alone.
    pub has_one_cwr: bool,
    /// IPv4's identification is the same in all, where it usually counts up.
    pub has_one_id: bool,
}

/// The headers that each packet repeats.
struct Head {
    bytes: Vec<u8>,
    ip_at: usize,
    /// The same, unless there is a tunnel.
    inner_at: usize,
    transport_at: usize,
}

impl Merged {
    /// Appends the frames to `out`, and returns the length of each but the last.
    pub fn cut(&self, frame: &[u8], out: &mut Vec<u8>) -> Option<usize> {
        let (head, payload) = self.split(frame)?;
        let count = payload.len().div_ceil(self.size);
        for (number, part) in payload.chunks(self.size).enumerate() {
            let start = out.len();
            out.extend_from_slice(&head.bytes);
            out.extend_from_slice(part);
            self.finish(&head, &mut out[start..], number, number + 1 == count);
        }
        Some(head.bytes.len() + self.size)
    }

    /// Of all headers from `ip_at` on.
    pub fn headers_len(&self, frame: &[u8]) -> Option<usize> {
        Some(self.split(frame)?.0.bytes.len() - self.ip_at)
    }

    /// Whether its transport's checksum holds, as that of a packet from a wire does.
    pub fn is_finished(&self, frame: &[u8]) -> bool {
        self.split(frame).is_some_and(|(head, _)| {
            let (ip, segment) = (&frame[head.inner_at..], &frame[head.transport_at..]);
            transport_sum(ip, self.protocol(), segment) == [0, 0]
        })
    }

    fn protocol(&self) -> u8 {
        if self.is_udp { UDP } else { TCP }
    }

    fn split<'a>(&self, frame: &'a [u8]) -> Option<(Head, &'a [u8])> {
        let ip_at = self.ip_at;
        let (protocol, behind) = read_ip(frame, ip_at)?;
        // A packet of over 64 kB may give its length in a hop-by-hop header, which the wire never sees.
        let jumbo = match frame[behind..] {
            [next, 0, 0xC2, ..] if protocol == 0 && be16(frame, ip_at + 4) == 0 => Some(next),
            _ => None,
        };
        let (protocol, skipped) = jumbo.map_or((protocol, 0), |next| (next, 8));
        let direct = (protocol == self.protocol()).then_some(behind + skipped);
        let transport_at = self.transport_at.or(direct).filter(|&at| at >= behind + skipped)?;
        let is_inner = |&at: &usize| {
            at >= behind && read_ip(frame, at) == Some((self.protocol(), transport_at))
        };
        let inner_at = match transport_at > behind && TUNNELS.contains(&protocol) {
            true if skipped > 0 => return None,
            true => {
                [20, 40].map(|len| transport_at.saturating_sub(len)).into_iter().find(is_inner)?
            }
            false => ip_at,
        };
        let header = match self.is_udp {
            true => UDP_HEADER,
            false => {
                Some(4 * usize::from(frame.get(transport_at + 12)? >> 4)).filter(|&n| n >= 20)?
            }
        };
        let (all, payload) = frame.split_at_checked(transport_at + header)?;
        let mut bytes = [&all[..behind], &all[behind + skipped..]].concat();
        if let Some(next) = jumbo {
            bytes[ip_at + 6] = next;
        }
        let has_room =
            inner_at == ip_at || !matches!(protocol, UDP | GRE) || inner_at >= behind + 4;
        let fits = (1..=MAX_LEN.saturating_sub(bytes.len() - ip_at)).contains(&self.size);
        let head = Head { bytes, ip_at, inner_at, transport_at: transport_at - skipped };
        (has_room && fits && !payload.is_empty()).then_some((head, payload))
    }

    fn finish(&self, head: &Head, frame: &mut [u8], number: usize, is_last: bool) {
        let Head { ip_at, inner_at, transport_at, .. } = *head;
        if !self.is_udp {
            let tcp = &mut frame[transport_at..];
            let sequence = be32(tcp, 4).wrapping_add((number * self.size) as u32);
            tcp[4..8].copy_from_slice(&sequence.to_be_bytes());
            tcp[13] &= !(FIN_PSH * u8::from(!is_last));
            tcp[13] &= !(CWR * u8::from(self.has_one_cwr && number > 0));
        }
        finish_transport(frame, inner_at, transport_at, self.protocol());
        if inner_at != ip_at {
            finish_ip(&mut frame[inner_at..], number);
            match read_ip(frame, ip_at) {
                Some((UDP, at)) if be16(frame, at + 6) == 0 => put(frame, at + 4, frame.len() - at),
                Some((UDP, at)) => finish_transport(frame, ip_at, at, UDP),
                Some((GRE, at)) if frame[at] & 0x80 != 0 => {
                    put(frame, at + 4, 0);
                    let sum = checksum(&frame[at..]);
                    frame[at + 4..at + 6].copy_from_slice(&sum);
                }
                _ => {}
            }
        }
        finish_ip(&mut frame[ip_at..], if self.has_one_id { 0 } else { number });
    }
}

/// The protocol behind the IP header at this place, and where that starts.
fn read_ip(frame: &[u8], at: usize) -> Option<(u8, usize)> {
    let (len, protocol_at) = match Family::of_version(*frame.get(at)?)? {
        Family::V4 => (4 * usize::from(frame[at] & 0x0f), 9),
        Family::V6 => (40, 6),
    };
    let header = frame.get(at..at + len).filter(|_| len >= 20)?;
    Some((header[protocol_at], at + len))
}

fn put(bytes: &mut [u8], at: usize, value: usize) {
    bytes[at..at + 2].copy_from_slice(&(value as u16).to_be_bytes());
}

pub(crate) fn finish_ip(packet: &mut [u8], number: usize) {
    if packet[0] >> 4 == 6 {
        return put(packet, 4, packet.len() - 40);
    }
    put(packet, 2, packet.len());
    put(packet, 4, usize::from(be16(packet, 4)) + number);
    put(packet, 10, 0);
    let sum = checksum(&packet[..4 * usize::from(packet[0] & 0x0f)]);
    packet[10..12].copy_from_slice(&sum);
}

fn finish_transport(frame: &mut [u8], ip_at: usize, at: usize, protocol: u8) {
    let sum_at = at + if protocol == UDP { 6 } else { 16 };
    if protocol == UDP {
        put(frame, at + 4, frame.len() - at);
    }
    put(frame, sum_at, 0);
    let sum = match transport_sum(&frame[ip_at..], protocol, &frame[at..]) {
        [0, 0] if protocol == UDP => [0xff; 2],
        sum => sum,
    };
    frame[sum_at..sum_at + 2].copy_from_slice(&sum);
}

pub(crate) fn pseudo_header(ip: &[u8], protocol: u8, length: usize) -> Checksum {
    let addresses = if ip[0] >> 4 == 4 { &ip[12..20] } else { &ip[8..40] };
    let mut sum = Checksum::new();
    for part in [addresses, &[0, protocol], &(length as u32).to_be_bytes()] {
        sum.add_bytes(part);
    }
    sum
}

pub(crate) fn transport_sum(ip: &[u8], protocol: u8, segment: &[u8]) -> [u8; 2] {
    let mut sum = pseudo_header(ip, protocol, segment.len());
    sum.add_bytes(segment);
    sum.checksum()
}
