//! Merges TCP segments that follow each other, as GRO does. Cutting gives the same ones back.

use crate::merged::{finish_ip, pseudo_header, transport_sum};
use crate::packet::{MAX_LEN, TCP, be16, be32};
use internet_checksum::checksum;

const IP_AT: usize = 14;
const PSH: u8 = 0x08;
const ACK: u8 = 0x10;
const ECE: u8 = 0x40;

/// Two or more Ethernet frames without a tag. Offsets count from a frame's start.
#[derive(Clone, Copy)]
pub struct Run<'a> {
    pub frames: &'a [&'a [u8]],
    pub transport_at: usize,
    pub payload_at: usize,
}

/// Where TCP and its payload start, if the frame holds just a segment of a stream's middle.
fn offsets(frame: &[u8]) -> Option<(usize, usize)> {
    let (transport_at, end) = match frame.get(12..24)? {
        [0x08, 0x00, 0x45, _, _, _, _, _, 0 | 0x40, 0, _, TCP] => {
            (IP_AT + 20, IP_AT + usize::from(be16(frame, IP_AT + 2)))
        }
        [0x86, 0xDD, 0x60..=0x6F, _, _, _, _, _, TCP, ..] => {
            (IP_AT + 40, IP_AT + 40 + usize::from(be16(frame, IP_AT + 4)))
        }
        _ => return None,
    };
    let tcp = frame.get(transport_at..transport_at + 20)?;
    let payload_at = transport_at + 4 * usize::from(tcp[12] >> 4);
    let is_whole = end == frame.len() && (transport_at + 20..end).contains(&payload_at);
    (is_whole && tcp[13] & !(PSH | ECE) == ACK).then_some((transport_at, payload_at))
}

impl<'a> Run<'a> {
    /// The longest that `frames` begin with, of packets of at most `mtu` bytes.
    pub fn at_start_of(frames: &'a [&'a [u8]], mtu: usize) -> Option<Self> {
        let first = frames.first().filter(|first| first.len() <= IP_AT + mtu)?;
        let (transport_at, payload_at) = offsets(first)?;
        let mut run = Self { frames: &frames[..1], transport_at, payload_at };
        let most = (MAX_LEN + IP_AT - payload_at) / run.size();
        for (number, frame) in frames.iter().enumerate().take(most).skip(1) {
            if !(run.goes_on_with(frame) && run.is_intact(frame)) {
                break;
            }
            run.frames = &frames[..=number];
        }
        (run.frames.len() > 1 && run.is_intact(first)).then_some(run)
    }

    /// The payload of each frame but the last.
    pub fn size(&self) -> usize {
        self.frames[0].len() - self.payload_at
    }

    pub fn is_ipv4(&self) -> bool {
        self.transport_at == IP_AT + 20
    }

    fn goes_on_with(&self, frame: &[u8]) -> bool {
        let (count, tcp) = (self.frames.len(), self.transport_at);
        let (first, last) = (self.frames[0], self.frames[count - 1]);
        let same = |from: usize, to: usize| first[from..to] == frame[from..to];
        let has_same_ip = || match self.is_ipv4() {
            true => {
                be16(frame, IP_AT + 4) == be16(last, IP_AT + 4).wrapping_add(1)
                    && same(0, IP_AT + 2)
                    && same(IP_AT + 6, IP_AT + 10)
                    && same(IP_AT + 12, tcp)
            }
            false => same(0, IP_AT + 4) && same(IP_AT + 6, tcp),
        };
        (last.len() == first.len() && last[tcp + 13] & PSH == 0)
            && (frame.len() <= first.len() && offsets(frame) == Some((tcp, self.payload_at)))
            && be32(frame, tcp + 4) == be32(last, tcp + 4).wrapping_add(self.size() as u32)
            && has_same_ip()
            && (same(tcp, tcp + 4) && same(tcp + 8, tcp + 13) && same(tcp + 14, tcp + 16))
            && (frame[tcp + 13] & !PSH == first[tcp + 13] && same(tcp + 18, self.payload_at))
    }

    /// Cutting makes new checksums, which must not hide damage. Zero has two spellings, and whoever
    /// cuts may choose the other.
    fn is_intact(&self, frame: &[u8]) -> bool {
        let (ip, tcp) = frame[IP_AT..].split_at(self.transport_at - IP_AT);
        (!self.is_ipv4() || (checksum(ip) == [0, 0] && be16(ip, 10) != 0xFFFF))
            && !matches!(be16(tcp, 16), 0 | 0xFFFF)
            && transport_sum(ip, TCP, tcp) == [0, 0]
    }

    /// Appends the merged frame. As on its way to a NIC, TCP's checksum is only the pseudo-header's sum.
    pub fn merge(&self, out: &mut Vec<u8>) {
        let (start, tcp) = (out.len(), self.transport_at);
        out.extend_from_slice(&self.frames[0][..self.payload_at]);
        self.frames.iter().for_each(|frame| out.extend_from_slice(&frame[self.payload_at..]));
        let frame = &mut out[start..];
        finish_ip(&mut frame[IP_AT..], 0);
        frame[tcp + 13] = self.frames[self.frames.len() - 1][tcp + 13];
        let sum = pseudo_header(&frame[IP_AT..], TCP, frame.len() - tcp).checksum();
        frame[tcp + 16..tcp + 18].copy_from_slice(&sum.map(|byte| !byte));
    }
}
