//! A checked view of an IP packet, and the fields of it that routers rewrite.

use std::net::IpAddr;

use internet_checksum::checksum;

pub(crate) const TCP: u8 = 6;
pub(crate) const UDP: u8 = 17;
pub(crate) const UDP_HEADER: usize = 8;
const SCTP: u8 = 132;

/// Every field that routers rewrite lies within this many bytes of a packet's start.
pub const MUTABLE_SPAN: usize = 12;
pub const MAX_LEN: usize = u16::MAX as usize;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Family {
    V4,
    V6,
}

impl Family {
    #[inline]
    pub fn of(address: IpAddr) -> Self {
        match address {
            IpAddr::V4(_) => Self::V4,
            IpAddr::V6(_) => Self::V6,
        }
    }

    /// By the first byte of a packet.
    #[inline]
    pub fn of_version(byte: u8) -> Option<Self> {
        match byte >> 4 {
            4 => Some(Self::V4),
            6 => Some(Self::V6),
            _ => None,
        }
    }

    /// Bytes of IP and UDP header in an envelope.
    pub fn envelope_len(self) -> usize {
        match self {
            Self::V4 => 20 + UDP_HEADER,
            Self::V6 => 40 + UDP_HEADER,
        }
    }

    #[inline]
    pub fn ether_type(self) -> u16 {
        match self {
            Self::V4 => 0x0800,
            Self::V6 => 0x86dd,
        }
    }
}

/// A whole IPv4 or IPv6 packet, without link-layer header or padding.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Packet<'a>(&'a [u8]);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PacketError {
    /// The version is neither 4 nor 6.
    NotIp,
    /// The header contradicts itself, or claims more bytes than there are.
    Malformed,
    /// Over 65,535 bytes, which an identifier cannot express.
    TooLong,
}

/// What a recipe restores: the fields that the canonical form leaves out.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Marks {
    /// TTL or hop limit.
    pub ttl: u8,
    /// DSCP and ECN.
    pub traffic_class: u8,
}

impl<'a> Packet<'a> {
    /// Reads the packet at the start of `bytes`. What follows its own length is padding.
    #[inline]
    pub fn parse(bytes: &'a [u8]) -> Result<Self, PacketError> {
        let len = match bytes.first().map(|byte| byte >> 4) {
            Some(4) if bytes.len() >= 20 => {
                let len = usize::from(be16(bytes, 2));
                if !(20..=len).contains(&Self(bytes).header_len()) {
                    return Err(PacketError::Malformed);
                }
                len
            }
            Some(6) if bytes.len() >= 40 => match usize::from(be16(bytes, 4)) {
                // A hop-by-hop header in an empty payload announces a jumbogram.
                0 if bytes[6] == 0 && bytes.len() > MAX_LEN => return Err(PacketError::TooLong),
                payload => 40 + payload,
            },
            Some(4 | 6) => return Err(PacketError::Malformed),
            _ => return Err(PacketError::NotIp),
        };
        match bytes.get(..len) {
            None => Err(PacketError::Malformed),
            Some(_) if len > MAX_LEN => Err(PacketError::TooLong),
            Some(packet) => Ok(Self(packet)),
        }
    }

    #[inline]
    pub fn bytes(&self) -> &'a [u8] {
        self.0
    }

    #[inline]
    pub fn family(&self) -> Family {
        match self.0[0] >> 4 {
            4 => Family::V4,
            _ => Family::V6,
        }
    }

    #[inline]
    pub fn source(&self) -> IpAddr {
        match self.family() {
            Family::V4 => array::<4>(self.0, 12).into(),
            Family::V6 => array::<16>(self.0, 8).into(),
        }
    }

    #[inline]
    pub fn destination(&self) -> IpAddr {
        match self.family() {
            Family::V4 => array::<4>(self.0, 16).into(),
            Family::V6 => array::<16>(self.0, 24).into(),
        }
    }

    /// The first header after IP, which may be an IPv6 extension header.
    #[inline]
    pub fn protocol(&self) -> u8 {
        match self.family() {
            Family::V4 => self.0[9],
            Family::V6 => self.0[6],
        }
    }

    /// Source and destination port, where a switch can read them too: in TCP, UDP or SCTP
    /// directly behind a fixed-size IP header, and not in a later fragment.
    #[inline]
    pub fn ports(&self) -> Option<(u16, u16)> {
        let reachable = match self.family() {
            Family::V4 => self.header_len() == 20 && be16(self.0, 6) & 0x1fff == 0,
            Family::V6 => true,
        };
        let payload = self.payload();
        (reachable && matches!(self.protocol(), TCP | UDP | SCTP) && payload.len() >= 4)
            .then(|| (be16(payload, 0), be16(payload, 2)))
    }

    /// Whether it opens a TCP connection, or answers one that does.
    #[inline]
    pub fn is_syn(&self) -> bool {
        self.protocol() == TCP
            && self.payload().get(13).is_some_and(|flags| flags & 0x02 != 0)
            && self.ports().is_some()
    }

    #[inline]
    pub fn is_fragment(&self) -> bool {
        const FRAGMENT_HEADER: u8 = 44;
        match self.family() {
            Family::V4 => be16(self.bytes(), 6) & 0x3fff != 0,
            Family::V6 => self.protocol() == FRAGMENT_HEADER,
        }
    }

    /// A copy in `out`, as it would be after so many routers, unless they would have dropped it.
    pub fn aged<'b>(&self, hops: u8, out: &'b mut Vec<u8>) -> Option<Packet<'b>> {
        let mut marks = self.marks();
        marks.ttl = marks.ttl.checked_sub(hops).filter(|&left| left > 0)?;
        self.0.clone_into(out);
        self.cancel_mutable_bits(out);
        Some(marks.restore(out))
    }

    #[inline]
    pub fn dscp(&self) -> u8 {
        self.marks().traffic_class >> 2
    }

    #[inline]
    pub fn marks(&self) -> Marks {
        let (ttl, traffic_class) = match self.family() {
            Family::V4 => (self.0[8], self.0[1]),
            Family::V6 => (self.0[7], self.0[0] << 4 | self.0[1] >> 4),
        };
        Marks { ttl, traffic_class }
    }

    /// What follows the IPv4 header and its options, or the fixed IPv6 header.
    #[inline]
    pub fn payload(&self) -> &'a [u8] {
        &self.0[self.header_len()..]
    }

    /// Whether routers will take its header as it is.
    #[inline]
    pub fn has_intact_header(&self) -> bool {
        // A header is too short for the library to pay: the words of a sound one add up to a
        // multiple of 0xffff, in either byte order.
        let words = || self.0[..self.header_len()].as_chunks().0.iter();
        self.family() == Family::V6
            || words().map(|&word| u64::from(u32::from_ne_bytes(word))).sum::<u64>() % 0xffff == 0
    }

    /// Source and destination as numbers, which unlike an `IpAddr` stay in registers.
    #[inline]
    pub fn addresses(&self) -> [u128; 2] {
        match self.family() {
            Family::V4 => [be32(self.0, 12).into(), be32(self.0, 16).into()],
            Family::V6 => {
                [u128::from_be_bytes(array(self.0, 8)), u128::from_be_bytes(array(self.0, 24))]
            }
        }
    }

    #[inline]
    pub(crate) fn header_len(&self) -> usize {
        match self.family() {
            Family::V4 => usize::from(self.0[0] & 0x0f) * 4,
            Family::V6 => 40,
        }
    }

    /// The bits that routers rewrite. XORing them into the packet gives its canonical form.
    #[inline]
    pub fn mutable_bits(&self) -> [u8; MUTABLE_SPAN] {
        let mask = self.family().mutable_mask();
        std::array::from_fn(|at| self.0[at] & mask[at])
    }

    /// XORs the mutable bits out of `copy`, which holds this packet.
    #[inline]
    pub fn cancel_mutable_bits(&self, copy: &mut [u8]) {
        for (byte, bits) in copy.iter_mut().zip(self.mutable_bits()) {
            *byte ^= bits;
        }
    }
}

impl Family {
    #[inline]
    pub const fn mutable_mask(self) -> [u8; MUTABLE_SPAN] {
        match self {
            Self::V4 => [0, 0xff, 0, 0, 0, 0, 0, 0, 0xff, 0, 0xff, 0xff],
            Self::V6 => [0x0f, 0xf0, 0, 0, 0, 0, 0, 0xff, 0, 0, 0, 0],
        }
    }
}

impl Marks {
    /// Turns a canonical form, which must hold a whole IP header, into a packet fit to send.
    #[inline]
    pub fn restore(self, canonical: &mut [u8]) -> Packet<'_> {
        match Packet(canonical).family() {
            Family::V4 => {
                canonical[1] = self.traffic_class;
                canonical[8] = self.ttl;
                let sum = checksum(&canonical[..Packet(canonical).header_len()]);
                canonical[10..12].copy_from_slice(&sum);
            }
            Family::V6 => {
                canonical[0] |= self.traffic_class >> 4;
                canonical[1] |= self.traffic_class << 4;
                canonical[7] = self.ttl;
            }
        }
        Packet(canonical)
    }
}

#[inline]
fn array<const N: usize>(bytes: &[u8], at: usize) -> [u8; N] {
    let mut field = [0; N];
    field.copy_from_slice(&bytes[at..at + N]);
    field
}

#[inline]
pub fn be16(bytes: &[u8], at: usize) -> u16 {
    u16::from_be_bytes(array(bytes, at))
}

#[inline]
pub fn be32(bytes: &[u8], at: usize) -> u32 {
    u32::from_be_bytes(array(bytes, at))
}
