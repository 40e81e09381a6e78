//! What may stand between an EtherType and the IP packet: VLAN tags, and then PPPoE or MPLS.

use crate::packet::{Family, be16};

pub const TAG_TYPES: [u16; 3] = [0x8100, 0x88A8, 0x9100];
pub const PPPOE: u16 = 0x8864;
pub const MPLS: u16 = 0x8847;
/// PPP's numbers for IPv4 and IPv6.
pub const PPP_TYPES: [u16; 2] = [0x21, 0x57];
pub const MAX_TAGS: usize = 2;
pub const MAX_LABELS: usize = 4;

const ETHERNET: usize = 14;
const FAMILIES: [Family; 2] = [Family::V4, Family::V6];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Carriage {
    /// Behind an EtherType of its own.
    #[default]
    Plain,
    Pppoe,
    Mpls,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Framing {
    /// The bytes in front of the contents.
    pub len: usize,
    /// What the contents are.
    pub ether_type: u16,
    pub carriage: Carriage,
}

impl Framing {
    /// Reads what follows an EtherType. PPPoE and MPLS must hold IP.
    #[inline]
    pub fn read(mut ether_type: u16, bytes: &[u8]) -> Option<Self> {
        let mut len = 0;
        while TAG_TYPES.contains(&ether_type) && len < 4 * MAX_TAGS {
            (ether_type, len) = (be16(bytes.get(len..len + 4)?, 2), len + 4);
        }
        let (more, family, carriage) = match ether_type {
            PPPOE => {
                let header = bytes.get(len..len + 8).filter(|it| it.starts_with(&[0x11, 0]))?;
                let family = PPP_TYPES.iter().position(|&kind| kind == be16(header, 6))?;
                (8, FAMILIES[family], Carriage::Pppoe)
            }
            MPLS => {
                let mut labels = bytes[len..].chunks_exact(4).take(MAX_LABELS);
                let more = 4 + 4 * labels.position(|label| label[2] & 1 == 1)?;
                (more, Family::of_version(*bytes.get(len + more)?)?, Carriage::Mpls)
            }
            _ => return Some(Self { len, ether_type, carriage: Carriage::Plain }),
        };
        Some(Self { len: len + more, ether_type: family.ether_type(), carriage })
    }

    /// Of an Ethernet frame, with its header counted in.
    #[inline]
    pub fn of(frame: &[u8]) -> Option<Self> {
        let (header, rest) = frame.split_at_checked(ETHERNET)?;
        let framing = Self::read(be16(header, 12), rest)?;
        Some(Self { len: ETHERNET + framing.len, ..framing })
    }

    /// Gives a PPPoE header the length of the rest of its frame, unless it has one.
    #[inline]
    pub fn complete(frame: &mut [u8]) {
        if let Some(Self { len, carriage: Carriage::Pppoe, .. }) = Self::of(frame)
            && be16(frame, len - 4) == 0
        {
            let length = (frame.len() - len + 2) as u16;
            frame[len - 4..len - 2].copy_from_slice(&length.to_be_bytes());
        }
    }
}
