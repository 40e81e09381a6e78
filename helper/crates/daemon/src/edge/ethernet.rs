//! Ethernet headers, with at most one 802.1Q tag.

use maelstrom_codec::Packet;
use serde::{Deserialize, Serialize};
use std::fmt;
use std::net::IpAddr;

pub const IPV4: u16 = 0x0800;
pub const ARP: u16 = 0x0806;
pub const IPV6: u16 = 0x86DD;
const VLAN: u16 = 0x8100;
/// What carries IP packets out of our sight: a second tag in its three spellings, MPLS and PPPoE.
pub const ENCAPSULATIONS: [u16; 5] = [VLAN, 0x88A8, 0x9100, 0x8847, 0x8864];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(try_from = "String", into = "String")]
pub struct Mac(pub [u8; 6]);

impl Mac {
    pub const BROADCAST: Self = Self([0xFF; 6]);

    pub fn of_group(group: IpAddr) -> Self {
        Self(match group {
            IpAddr::V4(group) => {
                let [_, a, b, c] = group.octets();
                [0x01, 0x00, 0x5E, a & 0x7F, b, c]
            }
            IpAddr::V6(group) => {
                let [.., a, b, c, d] = group.octets();
                [0x33, 0x33, a, b, c, d]
            }
        })
    }

    pub fn is_unicast(self) -> bool {
        self.0[0] & 1 == 0 && self.0 != [0; 6]
    }
}

impl TryFrom<String> for Mac {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let byte = |part: &str| {
            u8::from_str_radix(part, 16)
                .ok()
                .filter(|_| part.len() == 2)
        };
        let bytes: Option<Vec<u8>> = text.split(':').map(byte).collect();
        let mac = bytes.and_then(|bytes| bytes.try_into().ok());
        mac.map(Self)
            .ok_or_else(|| format!("{text:?} is not a MAC address"))
    }
}

impl fmt::Display for Mac {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0.map(|byte| format!("{byte:02x}")).join(":"))
    }
}

impl From<Mac> for String {
    fn from(mac: Mac) -> Self {
        mac.to_string()
    }
}

/// All that a header holds except the EtherType.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Link {
    pub destination: Mac,
    pub source: Mac,
    /// Priority and VLAN number.
    pub tag: Option<u16>,
}

impl Link {
    /// Splits a frame into its link, EtherType and payload.
    pub fn parse(frame: &[u8]) -> Option<(Self, u16, &[u8])> {
        fn word(bytes: &[u8]) -> Option<(u16, &[u8])> {
            bytes
                .split_first_chunk()
                .map(|(word, rest)| (u16::from_be_bytes(*word), rest))
        }
        let (destination, rest) = frame.split_first_chunk()?;
        let (source, rest) = rest.split_first_chunk()?;
        let mut link = Self {
            destination: Mac(*destination),
            source: Mac(*source),
            tag: None,
        };
        let (mut ether_type, mut payload) = word(rest)?;
        if ether_type == VLAN {
            let (tag, rest) = word(payload)?;
            link.tag = Some(tag);
            (ether_type, payload) = word(rest)?;
        }
        Some((link, ether_type, payload))
    }

    /// A tag with number 0 only carries a priority.
    pub fn vlan(&self) -> Option<u16> {
        self.tag
            .map(|tag| tag & 0x0FFF)
            .filter(|&number| number != 0)
    }

    /// The tag's top four bits, of which the last says that the frame may be dropped.
    pub fn priority(&self) -> u8 {
        (self.tag.unwrap_or(0) >> 12) as u8
    }

    pub fn with_priority(self, priority: u8) -> Self {
        let tag = u16::from(priority) << 12 | self.vlan().unwrap_or(0);
        let is_tagged = tag != 0 || self.tag == Some(0);
        Self {
            tag: is_tagged.then_some(tag),
            ..self
        }
    }

    pub fn is_unicast(&self) -> bool {
        self.destination.is_unicast() && self.source.is_unicast()
    }

    /// For an answer.
    pub fn reversed(self) -> Self {
        Self {
            destination: self.source,
            source: self.destination,
            ..self
        }
    }

    /// Replaces what `frame` holds with this header and the packet.
    pub fn enclose(&self, packet: &Packet, frame: &mut Vec<u8>) {
        frame.clear();
        self.write(packet.family().ether_type(), frame);
        frame.extend_from_slice(packet.bytes());
    }

    /// A whole frame. This allocates, so it is for the rare ones.
    pub fn frame(&self, ether_type: u16, payload: &[u8]) -> Vec<u8> {
        let mut frame = Vec::new();
        self.write(ether_type, &mut frame);
        frame.extend_from_slice(payload);
        frame
    }

    pub fn write(&self, ether_type: u16, frame: &mut Vec<u8>) {
        frame.extend_from_slice(&self.destination.0);
        frame.extend_from_slice(&self.source.0);
        if let Some(tag) = self.tag {
            frame.extend_from_slice(&VLAN.to_be_bytes());
            frame.extend_from_slice(&tag.to_be_bytes());
        }
        frame.extend_from_slice(&ether_type.to_be_bytes());
    }
}
