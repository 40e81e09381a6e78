//! The sorts of traffic that the path has lately let through. Only those are rebuilt.
//!
//! To the decoder, what a firewall drops is lost like any other packet. So a rebuilt packet needs a
//! precedent between the same two hosts: its own flow, a request to the same service, or a reply
//! from the same service. The precedent also gives it its VLAN priority.

use etherparse::{Ipv6ExtensionsSlice, ip_number};
use maelstrom_wire::{Family, Packet};
use std::hash::{BuildHasher, Hash, Hasher};
use std::time::Duration;

const SETS: usize = 1 << 14;
const WAYS: usize = 4;
/// Times are counted in these.
const TICK_MS: u64 = 125;
const LATELY: u32 = (600_000 / TICK_MS) as u32;
/// A sort is taken to be filtered now, once so many were rebuilt and none has come for so long.
const MISSES: u8 = 8;
const QUIET: u32 = (1000 / TICK_MS) as u32;

const FIRST_USER_PORT: u16 = 1024;
/// From here up, hosts choose their clients' ports at random.
const FIRST_EPHEMERAL_PORT: u16 = 32768;

/// Full sets forget their oldest, so a scan costs repairs and lets nothing in.
pub struct Flows {
    hasher: foldhash::quality::RandomState,
    sets: Vec<[Entry; WAYS]>,
    /// By DSCP, the priority that it last came with.
    priorities: [Option<u8>; 64],
}

#[derive(Clone, Copy, Default)]
struct Entry {
    key: u64,
    /// When it was last seen to arrive, if it has been.
    arrived: u32,
    is_proven: bool,
    /// Rebuilt since then.
    misses: u8,
    /// Of the last that arrived.
    port: u16,
    dscp: u8,
    priority: u8,
}

/// What a filter commonly goes by.
#[derive(Clone, Copy)]
struct Flow {
    family: Family,
    ends: [u128; 2],
    protocol: u8,
    has_options: bool,
    /// For ICMP, its type and code. A later fragment has none.
    ports: Option<(u16, u16)>,
    /// It is a SYN that opens a connection, which a stateful filter judges apart.
    opens: bool,
}

enum Sort {
    Flow(Flow),
    /// With the client's port left out, but for whether it was ephemeral.
    Requests(Flow, bool),
    Replies(Flow),
}

/// In three writes, since every packet is hashed.
impl Hash for Sort {
    #[inline]
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        let (kind, flow) = match *self {
            Self::Flow(flow) => (0, flow),
            Self::Replies(flow) => (1, flow),
            Self::Requests(flow, is_ephemeral) => (2 + u8::from(is_ephemeral), flow),
        };
        let ports =
            flow.ports.map_or(0, |(from, to)| 1 << 32 | u64::from(from) << 16 | u64::from(to));
        let flags = kind << 3
            | (flow.family as u8) << 2
            | u8::from(flow.has_options) << 1
            | u8::from(flow.opens);
        flow.ends.into_iter().for_each(|end| hasher.write_u128(end));
        hasher.write_u64(ports << 16 | u64::from(flow.protocol) << 8 | u64::from(flags));
    }
}

impl Flow {
    #[inline]
    fn of(packet: &Packet) -> Self {
        let (protocol, header, has_options) = transport(packet);
        let word = |at| Some(u16::from_be_bytes(*header.get(at..)?.first_chunk()?));
        let ports = match protocol.into() {
            ip_number::ICMP | ip_number::IPV6_ICMP => word(0).map(|kind| (0, kind)),
            ip_number::TCP | ip_number::UDP | ip_number::SCTP | ip_number::DCCP => {
                word(0).zip(word(2))
            }
            _ => None,
        };
        const SYN: u8 = 0x02;
        const ACK: u8 = 0x10;
        let flags = header.get(13).filter(|_| protocol == ip_number::TCP.0);
        Self {
            family: packet.family(),
            ends: packet.addresses(),
            protocol,
            has_options,
            ports,
            opens: flags.is_some_and(|flags| flags & (SYN | ACK) == SYN),
        }
    }

    /// The wider sorts that it is of, and whether one flow is enough to prove each.
    fn kin(self) -> impl Iterator<Item = (Sort, bool)> {
        let (from, to) = self.ports.unwrap_or_default();
        let with = |ports| Self { ports: Some(ports), ..self };
        let is_ephemeral = |port| port >= FIRST_EPHEMERAL_PORT;
        let requests = (from >= FIRST_USER_PORT)
            .then(|| (Sort::Requests(with((0, to)), is_ephemeral(from)), true));
        // Any program may send from a user port, and seem to be a service.
        let replies =
            (is_ephemeral(to) && (1..FIRST_EPHEMERAL_PORT).contains(&from) && !self.opens)
                .then(|| (Sort::Replies(with((from, 0))), from < FIRST_USER_PORT));
        requests.into_iter().chain(replies)
    }
}

/// The protocol behind any options, its header if the packet has that, and whether there are any.
#[inline]
fn transport<'a>(packet: &Packet<'a>) -> (u8, &'a [u8], bool) {
    let (bytes, payload) = (packet.bytes(), packet.payload());
    if packet.family() == Family::V4 {
        let is_later = u16::from_be_bytes([bytes[6], bytes[7]]) & 0x1FFF != 0;
        let header = if is_later { &[] } else { payload };
        return (packet.protocol(), header, bytes.len() - payload.len() > 20);
    }
    let (extensions, protocol, rest, _) =
        Ipv6ExtensionsSlice::from_slice_lax(packet.protocol().into(), payload);
    let is_later = extensions.clone().into_iter().any(|each| {
        matches!(each, etherparse::Ipv6ExtensionSlice::Fragment(it) if it.fragment_offset().value() != 0)
    });
    let header = if is_later { &[] } else { rest };
    (protocol.0, header, !extensions.is_empty())
}

impl Default for Flows {
    fn default() -> Self {
        Self {
            hasher: Default::default(),
            sets: vec![Default::default(); SETS],
            priorities: [None; 64],
        }
    }
}

impl Flows {
    /// `priority` is the top four bits of its VLAN tag.
    pub fn arrived(&mut self, packet: &Packet, priority: u8, now: Duration) {
        let (flow, now, dscp) = (Flow::of(packet), ticks(now), packet.dscp());
        self.priorities[usize::from(dscp)] = Some(priority);
        let port = flow.ports.unwrap_or_default().1;
        let note = |entry: &mut Entry, proves: bool| {
            entry.is_proven |= proves || (entry.arrived != 0 && entry.port != port);
            (entry.arrived, entry.misses) = (now, 0);
            (entry.port, entry.dscp, entry.priority) = (port, dscp, priority);
        };
        let own = self.entry(Sort::Flow(flow), now);
        let is_news = (own.arrived, own.misses) != (now, 0);
        note(own, true);
        for (sort, proves) in flow.kin().filter(|_| is_news) {
            note(self.entry(sort, now), proves);
        }
    }

    /// The priority to give a rebuilt packet, unless the path may have dropped it on purpose.
    pub fn admit(&mut self, packet: &Packet, now: Duration) -> Option<u8> {
        let (flow, now) = (Flow::of(packet), ticks(now));
        let own = self.find(Sort::Flow(flow), now);
        if own.is_some_and(|own| own.is_shut(now)) {
            return None;
        }
        let opened = Flow { opens: true, ..flow };
        let sorts = [Sort::Flow(flow), Sort::Flow(opened)];
        let mut sorts = sorts.into_iter().chain(flow.kin().map(|(sort, _)| sort));
        let (key, precedent) = sorts.find_map(|sort| {
            let found = self.find(sort, now)?;
            (found.is_proven && !found.is_shut(now)).then_some((found.key, found))
        })?;
        let own_key = self.hasher.hash_one(Sort::Flow(flow));
        for key in std::iter::once(own_key).chain((key != own_key).then_some(key)) {
            let entry = self.slot(key, now);
            entry.misses = entry.misses.saturating_add(1);
        }
        let by_dscp = self.priorities[usize::from(packet.dscp())];
        Some((by_dscp.filter(|_| precedent.dscp != packet.dscp())).unwrap_or(precedent.priority))
    }

    fn find(&self, sort: Sort, now: u32) -> Option<Entry> {
        let key = self.hasher.hash_one(sort);
        let mut set = self.sets[key as usize % SETS].into_iter();
        set.find(|entry| entry.key == key && !entry.has_lapsed(now))
    }

    #[inline]
    fn entry(&mut self, sort: Sort, now: u32) -> &mut Entry {
        self.slot(self.hasher.hash_one(sort), now)
    }

    #[inline]
    fn slot(&mut self, key: u64, now: u32) -> &mut Entry {
        let set = &mut self.sets[key as usize % SETS];
        let oldest = || (0..WAYS).min_by_key(|&way| (set[way].arrived, set[way].misses));
        let way = set.iter().position(|entry| entry.key == key).or_else(oldest);
        let entry = &mut set[way.expect("a set is not empty")];
        if entry.key != key || entry.has_lapsed(now) {
            *entry = Entry { key, ..Entry::default() };
        }
        entry
    }
}

impl Entry {
    fn has_lapsed(&self, now: u32) -> bool {
        self.arrived != 0 && now > self.arrived + LATELY
    }

    fn is_shut(&self, now: u32) -> bool {
        self.misses >= MISSES && now >= self.arrived + QUIET
    }
}

/// Far enough from 0 for that to stand for "never".
fn ticks(time: Duration) -> u32 {
    QUIET + (time.as_millis() as u64 / TICK_MS) as u32
}
