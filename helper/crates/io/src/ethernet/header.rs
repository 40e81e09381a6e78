//! Ethernet headers: an 802.1Q tag, and whatever else wraps the packet.

use maelstrom_model::mac::Mac;
use maelstrom_model::port::Header;
use maelstrom_wire::framing::{Carriage, Framing, MAX_LABELS, MAX_TAGS, PPP_TYPES};

pub const IPV4: u16 = 0x0800;
pub const ARP: u16 = 0x0806;
pub const IPV6: u16 = 0x86DD;
const VLAN: u16 = 0x8100;

/// Further tags, and PPPoE or MPLS: from their EtherType on, without what depends on the packet.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Wrapping {
    bytes: [u8; 2 + 4 * (MAX_TAGS + MAX_LABELS)],
    len: u8,
    pub carriage: Carriage,
}

impl Wrapping {
    /// `bytes` start with an EtherType, and `framing` is what follows it.
    fn new(bytes: &[u8], Framing { len, carriage, .. }: Framing) -> Self {
        let len = match carriage {
            Carriage::Plain => len,
            Carriage::Pppoe => len - 2,
            Carriage::Mpls => len + 2,
        };
        let mut wrapping = Self { len: len as u8, carriage, ..Self::default() };
        wrapping.bytes[..len].copy_from_slice(&bytes[..len]);
        wrapping
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }
}

/// All that a header holds except the EtherType.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Addresses {
    pub destination: Mac,
    pub source: Mac,
    /// Priority and VLAN number.
    pub tag: Option<u16>,
    pub wrapping: Wrapping,
}

impl Addresses {
    pub fn new(destination: Mac, source: Mac, tag: Option<u16>) -> Self {
        Self { destination, source, tag, wrapping: Wrapping::default() }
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
        if !matches!(ether_type, IPV4 | IPV6)
            && let Some(framing) = Framing::read(ether_type, payload)
        {
            link.wrapping = Wrapping::new(&frame[frame.len() - payload.len() - 2..], framing);
            (ether_type, payload) = (framing.ether_type, &payload[framing.len..]);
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

    /// For an answer. MPLS labels hold for one direction only.
    pub fn reversed(self) -> Option<Self> {
        let back = Self { destination: self.source, source: self.destination, ..self };
        (self.wrapping.carriage != Carriage::Mpls).then_some(back)
    }

    /// For a frame of the edge's own. A session or a label belongs to its router's address.
    pub fn sent_by(self, edge: Mac) -> Self {
        let source = if self.wrapping.carriage == Carriage::Plain { edge } else { self.source };
        Self { source, ..self }
    }

    pub fn without_priority(self) -> Self {
        Self { tag: self.vlan(), ..self }
    }

    #[inline]
    pub fn header(&self, ether_type: u16) -> Header {
        let mut header = Header::new();
        header.extend(self.destination.0.into_iter().chain(self.source.0));
        header.extend(self.tag.into_iter().flat_map(|tag| [VLAN, tag]).flat_map(u16::to_be_bytes));
        header.extend(self.wrapping.bytes[..self.wrapping.len.into()].iter().copied());
        match self.wrapping.carriage {
            Carriage::Plain => header.extend(ether_type.to_be_bytes()),
            // The port fills in the length.
            Carriage::Pppoe => {
                header.extend(u32::from(PPP_TYPES[usize::from(ether_type == IPV6)]).to_be_bytes())
            }
            Carriage::Mpls => {}
        }
        header
    }

    pub fn frame(&self, ether_type: u16, payload: &[u8]) -> Vec<u8> {
        [&self.header(ether_type), payload].concat()
    }
}
