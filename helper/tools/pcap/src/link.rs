//! Link-layer headers: finding the IP packet behind one, and reusing one for another packet.

use maelstrom_wire::framing::TAG_TYPES;
use maelstrom_wire::{Family, Packet, PacketError};

/// Room for a cooked header and four VLAN tags, or Ethernet and five.
pub const MAX_HEADER: usize = 36;

const AF_INET: u32 = 2;
/// NetBSD and OpenBSD, FreeBSD, macOS, Linux, Windows.
const AF_INET6: [u32; 5] = [24, 28, 30, 10, 23];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Link {
    Ethernet,
    Cooked,
    Cooked2,
    /// BSD loopback: an address family, in either byte order.
    Loopback,
    /// No header, and only the given family if there is one.
    Raw(Option<Family>),
}

/// The link-layer header of a frame that held an IP packet.
#[derive(Clone, Copy, Debug)]
pub struct Header {
    pub link: Link,
    bytes: [u8; MAX_HEADER],
    len: usize,
    /// Where the EtherType that announces IP is.
    type_at: usize,
    family: Family,
}

/// A frame's two parts, or why it holds no IP packet.
pub type Opened<'a> = Result<(Header, Packet<'a>), PacketError>;

impl Link {
    pub const KNOWN: &str = "Ethernet, Linux cooked v1 and v2, raw IP and BSD loopback";

    pub fn from_number(number: u32) -> Option<Self> {
        match number {
            1 => Some(Self::Ethernet),
            113 => Some(Self::Cooked),
            276 => Some(Self::Cooked2),
            0 | 108 => Some(Self::Loopback),
            // 12 and 14 are the numbers that some systems use for raw IP.
            12 | 14 | 101 => Some(Self::Raw(None)),
            228 => Some(Self::Raw(Some(Family::V4))),
            229 => Some(Self::Raw(Some(Family::V6))),
            _ => None,
        }
    }

    pub fn carries(self, family: Family) -> bool {
        !matches!(self, Self::Raw(Some(only)) if only != family)
    }

    /// Where the EtherType is, where the packet starts, and the family that is announced.
    pub fn locate(self, frame: &[u8]) -> Result<(usize, usize, Option<Family>), PacketError> {
        Ok(match self {
            Self::Ethernet => skip_tags(frame, 12, 14)?,
            Self::Cooked => skip_tags(frame, 14, 16)?,
            Self::Cooked2 => skip_tags(frame, 0, 20)?,
            Self::Loopback => (0, 4, Some(loopback_family(frame)?)),
            Self::Raw(only) => (0, 0, only),
        })
    }

    pub fn open(self, frame: &[u8]) -> Opened<'_> {
        let (type_at, len, announced) = self.locate(frame)?;
        let (head, rest) = frame.split_at_checked(len).ok_or(PacketError::Malformed)?;
        let packet = match (Packet::parse(rest), announced) {
            (Ok(packet), Some(family)) if packet.family() != family => Err(PacketError::Malformed),
            (Err(PacketError::NotIp), Some(_)) => Err(PacketError::Malformed),
            (result, _) => result,
        }?;
        let mut header =
            Header { link: self, bytes: [0; MAX_HEADER], len, type_at, family: packet.family() };
        header.bytes[..len].copy_from_slice(head);
        Ok((header, packet))
    }
}

/// Returns where the innermost EtherType is, where its packet starts, and that packet's family.
fn skip_tags(
    frame: &[u8],
    mut type_at: usize,
    mut len: usize,
) -> Result<(usize, usize, Option<Family>), PacketError> {
    loop {
        let field = frame.get(type_at..).and_then(<[u8]>::first_chunk);
        let ether_type = u16::from_be_bytes(*field.ok_or(PacketError::Malformed)?);
        if TAG_TYPES.contains(&ether_type) && len + 4 <= MAX_HEADER {
            (type_at, len) = (len + 2, len + 4);
            continue;
        }
        let mut families = [Family::V4, Family::V6].into_iter();
        let family = families.find(|family| family.ether_type() == ether_type);
        return Ok((type_at, len, Some(family.ok_or(PacketError::NotIp)?)));
    }
}

fn loopback_family(frame: &[u8]) -> Result<Family, PacketError> {
    let number = u32::from_be_bytes(*frame.first_chunk().ok_or(PacketError::Malformed)?);
    match number.min(number.swap_bytes()) {
        AF_INET => Ok(Family::V4),
        number if AF_INET6.contains(&number) => Ok(Family::V6),
        _ => Err(PacketError::NotIp),
    }
}

impl Header {
    pub fn len(&self) -> usize {
        self.len
    }

    /// The header of a reply, where the link tells enough to make one.
    pub fn reversed(mut self) -> Option<Self> {
        match self.link {
            Link::Ethernet => self.bytes[..12].rotate_left(6),
            Link::Cooked | Link::Cooked2 => return None,
            Link::Loopback | Link::Raw(_) => {}
        }
        Some(self)
    }

    /// Starts a frame for a packet of `family`.
    pub fn start_frame(&self, family: Family) -> Vec<u8> {
        let mut frame = self.bytes[..self.len].to_vec();
        match self.link {
            _ if family == self.family => {}
            Link::Ethernet | Link::Cooked | Link::Cooked2 => {
                frame[self.type_at..][..2].copy_from_slice(&family.ether_type().to_be_bytes());
            }
            Link::Loopback => {
                let low_byte = if frame[0] == 0 { 3 } else { 0 };
                frame[low_byte] = match family {
                    Family::V4 => AF_INET as u8,
                    Family::V6 => AF_INET6[0] as u8,
                };
            }
            Link::Raw(_) => {}
        }
        frame
    }
}
