//! Keeps recent UDP packets, and finds them by the query that `docs/roles.md` gives.

use std::collections::VecDeque;
use std::net::{IpAddr, Ipv6Addr, SocketAddr};
use std::time::Duration;

use foldhash::HashMap;
use maelstrom_model::config::Cache as Settings;
use maelstrom_model::port::Header;
use maelstrom_model::status::Queries as Counts;
use maelstrom_wire::Packet;

const UDP: u8 = 17;
const UDP_HEADER: usize = 8;
/// What an entry takes besides its bytes, and its flow's place in the index.
const BOOKKEEPING: usize = 384;
/// A query looks at so many of its flow's packets, newest first.
const SEARCH: usize = 16_384;
const MAX_PATTERN: usize = 32;
/// All hosts together may ask so many times as often as one.
const HOSTS_AT_ONCE: u32 = 8;
/// Queries are counted over this long.
const PERIOD: Duration = Duration::from_millis(100);

/// The sender, and the receiving host.
type Flow = (SocketAddr, SocketAddr);

struct Entry {
    flow: Flow,
    stored: Duration,
    /// Where in the stream of all stored bytes it lies, and where its UDP payload begins.
    start: u64,
    payload: u64,
    end: u64,
    /// The number of its flow's packet before.
    previous: Option<u64>,
    way: Option<Header>,
}

pub struct Recent {
    settings: Settings,
    bytes: VecDeque<u8>,
    entries: VecDeque<Entry>,
    /// The number of the oldest entry.
    first: u64,
    newest: HashMap<Flow, u64>,
    asked: HashMap<IpAddr, u32>,
    asked_by_all: u32,
    period_ends: Duration,
    counts: Counts,
}

pub struct Answer {
    /// For the asker: whether it was found.
    pub reply: [u8; 8],
    /// With the link-layer header that it went on with, if that was known.
    pub packet: Option<(Option<Header>, Vec<u8>)>,
}

impl Recent {
    pub fn new(settings: Settings) -> Self {
        Self {
            settings,
            bytes: VecDeque::with_capacity(settings.bytes),
            entries: VecDeque::new(),
            first: 0,
            newest: HashMap::default(),
            asked: HashMap::default(),
            asked_by_all: 0,
            period_ends: Duration::ZERO,
            counts: Counts::default(),
        }
    }

    pub fn settings(&self) -> Settings {
        self.settings
    }

    pub fn counts(&self) -> Counts {
        self.counts
    }

    /// Whether it is a whole UDP packet to one host.
    pub fn keeps(packet: &Packet) -> bool {
        packet.protocol() == UDP
            && !packet.is_fragment()
            && packet.payload().len() >= UDP_HEADER
            && !packet.destination().is_multicast()
    }

    /// Passes over what it does not keep.
    pub fn store(&mut self, packet: &Packet, way: Option<Header>, now: Duration) {
        let Some((from, to)) = packet.ports().filter(|_| Self::keeps(packet)) else {
            return;
        };
        let (len, start) = (packet.bytes().len(), self.entries.back().map_or(0, |last| last.end));
        while self.bytes.len() + len + BOOKKEEPING * self.entries.len() > self.settings.bytes
            && let Some(oldest) = self.entries.pop_front()
        {
            self.bytes.drain(..(oldest.end - oldest.start) as usize);
            if self.newest.get(&oldest.flow) == Some(&self.first) {
                self.newest.remove(&oldest.flow);
            }
            self.first += 1;
        }
        let flow = ((packet.source(), from).into(), (packet.destination(), to).into());
        let previous = self.newest.insert(flow, self.first + self.entries.len() as u64);
        self.bytes.extend(packet.bytes());
        self.entries.push_back(Entry {
            flow,
            stored: now,
            start,
            payload: start + (len - packet.payload().len() + UDP_HEADER) as u64,
            end: start + len as u64,
            previous,
            way,
        });
        self.counts.stored += 1;
    }

    /// Only a packet that was addressed to `host` can be found. `None` calls for no reply.
    pub fn query(&mut self, host: IpAddr, query: &[u8], now: Duration) -> Option<Answer> {
        if !self.admits(host, now) {
            self.counts.rate_limited += 1;
            return None;
        }
        let parts = query.split_first_chunk::<28>();
        let Some((head, pattern)) =
            parts.filter(|(head, rest)| head.starts_with(b"MLC1") && rest.len() <= MAX_PATTERN)
        else {
            self.counts.malformed += 1;
            return None;
        };
        let word = |at: usize| u16::from_be_bytes([head[at], head[at + 1]]);
        let sender = Ipv6Addr::from(*head.last_chunk::<16>()?).to_canonical();
        let flow = ((sender, word(6)).into(), (host, word(8)).into());
        let packet = self.find(&flow, word(10).into(), pattern, now);
        self.counts.hit += u64::from(packet.is_some());
        self.counts.miss += u64::from(packet.is_none());
        let reply = [b'M', b'L', b'C', b'2', head[4], head[5], packet.is_some().into(), 0];
        Some(Answer { reply, packet })
    }

    fn find(
        &self,
        flow: &Flow,
        offset: u64,
        pattern: &[u8],
        now: Duration,
    ) -> Option<(Option<Header>, Vec<u8>)> {
        let origin = self.entries.front()?.start;
        let entry = |number: u64| self.entries.get(number.checked_sub(self.first)? as usize);
        let bytes =
            |from: u64, to: u64| self.bytes.range((from - origin) as usize..(to - origin) as usize);
        let oldest = now.saturating_sub(Duration::from_micros(self.settings.max_age_us));
        let chain =
            std::iter::successors(entry(*self.newest.get(flow)?), |each| entry(each.previous?));
        let found = chain.take(SEARCH).take_while(|each| each.stored >= oldest).find(|each| {
            let (from, to) = (each.payload + offset, each.payload + offset + pattern.len() as u64);
            to <= each.end && bytes(from, to).eq(pattern)
        })?;
        Some((found.way.clone(), bytes(found.start, found.end).copied().collect()))
    }

    fn admits(&mut self, host: IpAddr, now: Duration) -> bool {
        if now >= self.period_ends {
            self.asked.clear();
            (self.asked_by_all, self.period_ends) = (0, now + PERIOD);
        }
        let each = self.settings.queries_a_second.div_ceil(10);
        if self.asked_by_all >= each.saturating_mul(HOSTS_AT_ONCE) {
            return false;
        }
        let asked = self.asked.entry(host).or_default();
        let admitted = *asked < each;
        *asked += u32::from(admitted);
        self.asked_by_all += u32::from(admitted);
        admitted
    }
}
