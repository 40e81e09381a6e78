//! Ethernet headers, with at most one 802.1Q tag.

use maelstrom_model::mac::Mac;
use maelstrom_model::port::Header;

pub const IPV4: u16 = 0x0800;
pub const ARP: u16 = 0x0806;
pub const IPV6: u16 = 0x86DD;
const VLAN: u16 = 0x8100;
/// What carries IP packets out of our sight: a second tag in its three spellings, MPLS and PPPoE.
pub const ENCAPSULATIONS: [u16; 5] = [VLAN, 0x88A8, 0x9100, 0x8847, 0x8864];

/// All that a header holds except the EtherType.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Addresses {
    pub destination: Mac,
    pub source: Mac,
    /// Priority and VLAN number.
    pub tag: Option<u16>,
}

impl Addresses {
    pub fn new(destination: Mac, source: Mac, tag: Option<u16>) -> Self {
        Self { destination, source, tag }
    }

    /// Splits a frame into its addresses, EtherType and payload.
    #[inline]
    pub fn parse(frame: &[u8]) -> Option<(Self, u16, &[u8])> {
        fn word(bytes: &[u8]) -> Option<(u16, &[u8])> {
            bytes.split_first_chunk().map(|(word, rest)| (u16::from_be_bytes(*word), rest))
        }
        let (destination, rest) = frame.split_first_chunk()?;
        let (source, rest) = rest.split_first_chunk()?;
        let mut link = Self::new(Mac(*destination), Mac(*source), None);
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
        self.tag.map(|tag| tag & 0x0FFF).filter(|&number| number != 0)
    }

    /// The tag's top four bits, of which the last says that the frame may be dropped.
    pub fn priority(&self) -> u8 {
        (self.tag.unwrap_or(0) >> 12) as u8
    }

    pub fn with_priority(self, priority: Option<u8>) -> Self {
        let tag = u16::from(priority.unwrap_or(self.priority())) << 12 | self.vlan().unwrap_or(0);
        let is_tagged = tag != 0 || self.tag == Some(0);
        Self { tag: is_tagged.then_some(tag), ..self }
    }

    pub fn is_unicast(&self) -> bool {
        self.destination.is_unicast() && self.source.is_unicast()
    }

    /// For an answer.
    pub fn reversed(self) -> Self {
        Self::new(self.source, self.destination, self.tag)
    }

    #[inline]
    pub fn header(&self, ether_type: u16) -> Header {
        let mut header = Header::new();
        header.extend(self.destination.0.into_iter().chain(self.source.0));
        let words = self.tag.into_iter().flat_map(|tag| [VLAN, tag]).chain([ether_type]);
        header.extend(words.flat_map(u16::to_be_bytes));
        header
    }

    pub fn frame(&self, ether_type: u16, payload: &[u8]) -> Vec<u8> {
        [&self.header(ether_type), payload].concat()
    }
}
