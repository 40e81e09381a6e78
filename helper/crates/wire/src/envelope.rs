//! The IP and UDP headers around the edges' messages.

use std::net::IpAddr;

use internet_checksum::Checksum;

use crate::cookie::Cookie;
use crate::message::Message;
use crate::packet::{Family, Marks, Packet, UDP, UDP_HEADER, be16};
use crate::seal::Key;

pub const DEFAULT_PORT: u16 = 6235;
/// The smallest WAN MTU that the wire format allows.
pub const MIN_MTU: usize = 1280;

/// Each shard has 256 from here on, by which a switch steers. Other messages have the one before.
const FIRST_SOURCE_PORT: u16 = 49152;
const INITIAL_TTL: u8 = 255;

type Seal<'a> = Option<(&'a Key, u64)>;

/// How one edge addresses its messages to another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Envelope {
    source: IpAddr,
    destination: IpAddr,
    port: u16,
    dscp: u8,
    source_ports: u16,
    cookie: Option<Cookie>,
}

impl Envelope {
    /// The error names the argument that is out of range.
    pub fn new(
        source: IpAddr,
        destination: IpAddr,
        port: u16,
        dscp: u8,
        source_ports: u16,
    ) -> Result<Self, &'static str> {
        if Family::of(source) != Family::of(destination) {
            return Err("the two edges' addresses must both be IPv4 or both be IPv6");
        }
        if dscp > 63 {
            return Err("the DSCP must be 0 to 63");
        }
        if !source_ports.is_power_of_two() || source_ports > 256 {
            return Err("the number of source ports must be a power of two, up to 256");
        }
        Ok(Self { source, destination, port, dscp, source_ports, cookie: None })
    }

    /// Only captures hold messages without one.
    pub fn with_cookie(self, cookie: Cookie) -> Self {
        Self { cookie: Some(cookie), ..self }
    }

    fn headers_len(&self) -> usize {
        self.family().envelope_len() + self.cookie.map_or(0, |_| Cookie::HEADER_LEN)
    }

    /// `dscp` is below 64.
    pub fn with_dscp(self, dscp: u8) -> Self {
        Self { dscp, ..self }
    }

    pub fn family(&self) -> Family {
        Family::of(self.source)
    }

    /// Appends an IP packet of at least `least` bytes; only a heartbeat may be padded so. A seal
    /// takes a key and the time, in milliseconds since 1970.
    pub fn append(&self, message: &Message, seal: Seal, least: usize, out: &mut Vec<u8>) {
        let length = self.headers_len() + seal.map_or(0, |_| Key::OVERHEAD) + message.len();
        let start = out.len();
        out.resize(start + length.max(least), 0);
        self.write(message, seal, &mut out[start..]);
    }

    fn write(&self, message: &Message, seal: Seal, out: &mut [u8]) {
        let write = |room: &mut [u8]| message.write(room);
        let source_port = match message {
            Message::Repair(repair) => {
                let spread = (repair.sequence() / 256) as u16 % self.source_ports;
                FIRST_SOURCE_PORT + 256 * repair.shard() as u16 + spread
            }
            _ => FIRST_SOURCE_PORT - 1,
        };
        let mut payload = self.write_headers(source_port, out);
        if let Some(cookie) = self.cookie {
            cookie.write_header(payload);
            payload = &mut payload[Cookie::HEADER_LEN..];
        }
        match seal {
            Some((key, stamp)) => key.seal([self.source, self.destination], stamp, payload, write),
            None => write(payload),
        }
        // Identifiers vouch for a sum, but many IPv6 paths drop UDP that has no checksum.
        let is_sum = matches!(message, Message::Repair(repair) if repair.is_sum);
        if !is_sum || self.family() == Family::V6 {
            let headers = self.family().envelope_len();
            let sum = match udp_checksum(self.family(), out, headers - UDP_HEADER) {
                0 => 0xffff,
                sum => sum,
            };
            out[headers - 2..headers].copy_from_slice(&sum.to_be_bytes());
        }
    }

    /// Fills in the headers of the packet `out`, and returns the room for its payload.
    fn write_headers<'a>(&self, source_port: u16, out: &'a mut [u8]) -> &'a mut [u8] {
        let ip_len = out.len() as u16;
        let (headers, payload) = out.split_at_mut(self.family().envelope_len());
        let udp_len = (UDP_HEADER + payload.len()) as u16;
        headers.fill(0);
        let (ip, udp) = headers.split_at_mut(headers.len() - UDP_HEADER);
        match (self.source, self.destination) {
            (IpAddr::V4(source), IpAddr::V4(destination)) => {
                ip[0] = 0x45;
                ip[2..4].copy_from_slice(&ip_len.to_be_bytes());
                ip[6] = 0x40;
                ip[9] = UDP;
                ip[12..16].copy_from_slice(&source.octets());
                ip[16..].copy_from_slice(&destination.octets());
            }
            (IpAddr::V6(source), IpAddr::V6(destination)) => {
                ip[0] = 0x60;
                ip[4..6].copy_from_slice(&udp_len.to_be_bytes());
                ip[6] = UDP;
                ip[8..24].copy_from_slice(&source.octets());
                ip[24..].copy_from_slice(&destination.octets());
            }
            _ => unreachable!("`new` refuses mixed families"),
        }
        let marks = Marks { ttl: INITIAL_TTL, traffic_class: self.dscp << 2 };
        marks.restore(ip);
        let words = [source_port, self.port, udp_len, 0];
        udp.copy_from_slice(words.map(u16::to_be_bytes).as_flattened());
        payload
    }
}

/// A received envelope whose lengths and checksums hold. The caller checks addresses and port.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Datagram<'a> {
    pub source: IpAddr,
    pub destination: IpAddr,
    /// The destination port.
    pub port: u16,
    /// Routers crossed.
    pub hops: u8,
    pub payload: &'a [u8],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EnvelopeError {
    NotUdp,
    /// Something between the edges has a smaller MTU, and ignored don't-fragment.
    Fragment,
    Length,
    Checksum,
}

impl EnvelopeError {
    /// The name under which a drop for this cause is counted.
    pub fn reason(self) -> &'static str {
        match self {
            Self::NotUdp => "not_udp",
            Self::Fragment => "fragment",
            Self::Length => "bad_length",
            Self::Checksum => "bad_checksum",
        }
    }
}

impl<'a> Datagram<'a> {
    #[inline]
    pub fn open(packet: &Packet<'a>) -> Result<Self, EnvelopeError> {
        let (bytes, udp) = (packet.bytes(), packet.payload());
        if packet.protocol() != UDP {
            return Err(EnvelopeError::NotUdp);
        }
        if packet.family() == Family::V4 {
            if !packet.has_intact_header() {
                return Err(EnvelopeError::Checksum);
            }
            if be16(bytes, 6) & 0x3fff != 0 {
                return Err(EnvelopeError::Fragment);
            }
        }
        if udp.len() < UDP_HEADER || usize::from(be16(udp, 4)) != udp.len() {
            return Err(EnvelopeError::Length);
        }
        if be16(udp, 6) != 0 && udp_checksum(packet.family(), bytes, packet.header_len()) != 0 {
            return Err(EnvelopeError::Checksum);
        }
        Ok(Self {
            source: packet.source(),
            destination: packet.destination(),
            port: be16(udp, 2),
            hops: INITIAL_TTL - packet.marks().ttl,
            payload: &udp[UDP_HEADER..],
        })
    }
}

fn udp_checksum(family: Family, packet: &[u8], udp_at: usize) -> u16 {
    let addresses = match family {
        Family::V4 => &packet[12..20],
        Family::V6 => &packet[8..40],
    };
    let udp = &packet[udp_at..];
    let mut sum = Checksum::new();
    for part in [addresses, &[0, UDP], &udp[4..6], udp] {
        sum.add_bytes(part);
    }
    u16::from_be_bytes(sum.checksum())
}
