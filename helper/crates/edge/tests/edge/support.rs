//! The two edges, the link, and frames for them.

use crate::sieve::Steering;
pub use etherparse::PacketBuilder;
use etherparse::{ArpEthIpv4Packet, ArpOperation, ArpPacket, IpNumber};
use maelstrom_edge::Common;
pub use maelstrom_edge::Edge;
use maelstrom_io::ethernet::Ethernet;
pub use maelstrom_model::mac::Mac;
use maelstrom_model::merge::Merge;
use maelstrom_model::plan::{Placement, Plan};
pub use maelstrom_model::port::{Event, Exit, Side, Via};
use maelstrom_model::port::{Sink, Tick};
use maelstrom_roles::split::Relay;
use maelstrom_wire::Family;
pub use serde_json::{Value, json};
use std::net::IpAddr;
use std::rc::Rc;
pub use std::time::Duration;

pub const MS: Duration = Duration::from_millis(1);
pub const IPV4: u16 = 0x0800;
pub const ARP: u16 = 0x0806;
pub const IPV6: u16 = 0x86DD;
pub const ROUTER: Mac = Mac([2, 0, 0, 0, 0, 0xFE]);
pub const HOST: Mac = Mac([2, 0, 0, 0, 0, 1]);
pub const OUTWARD: Link = Link { destination: ROUTER, source: HOST, tag: None };
pub const INWARD: Link = Link { destination: HOST, source: ROUTER, tag: None };

#[derive(Clone, Copy)]
pub struct Link {
    pub destination: Mac,
    pub source: Mac,
    pub tag: Option<u16>,
}

impl Link {
    pub fn frame(self, ether_type: u16, payload: &[u8]) -> Vec<u8> {
        let words = self.tag.into_iter().flat_map(|tag| [0x8100, tag]).chain([ether_type]);
        let words: Vec<_> = words.flat_map(u16::to_be_bytes).collect();
        [&self.destination.0[..], &self.source.0, &words, payload].concat()
    }
}

/// A frame's EtherType and payload.
pub fn contents(frame: &[u8]) -> (u16, &[u8]) {
    let at = if frame[12..14] == [0x81, 0] { 16 } else { 12 };
    (u16::from_be_bytes([frame[at], frame[at + 1]]), &frame[at + 2..])
}

pub fn relinked(frame: &[u8], link: Link) -> Vec<u8> {
    link.frame(contents(frame).0, contents(frame).1)
}

/// What an edge has sent, at one moment.
#[derive(Default)]
pub struct Sent {
    pub now: Duration,
    pub frames: Vec<(Exit, Vec<u8>)>,
    pub ticks: Vec<Tick>,
}

pub fn sink(now: Duration) -> Sent {
    Sent { now, ..Sent::default() }
}

impl Sink for Sent {
    fn send(&mut self, exit: Exit, write: &dyn Fn(&mut Vec<u8>)) -> usize {
        let mut frame = Vec::new();
        write(&mut frame);
        self.frames.push((exit, frame.clone()));
        frame.len()
    }

    fn now(&self) -> Duration {
        self.now
    }

    fn stamp(&self) -> u64 {
        self.now.as_millis() as u64
    }

    fn tick(&mut self, tick: Tick) {
        self.ticks.push(tick);
    }
}

/// The configuration of site 1 or 2, each the other's peer.
pub fn site(own: u8) -> Value {
    let other = 3 - own;
    let prefixes = |n| json!([format!("10.{n}.0.0/24"), format!("fd00:{n}::/64")]);
    json!({
        "digest": "",
        "edge": {"address": format!("10.{own}.0.253"), "mac": format!("02:6d:00:00:00:0{own}"),
                 "gateway": null, "vlan": null, "wan_mtu": 1500},
        "repairs": {"port": 6235, "dscp": 8, "source_ports": 1},
        "recovery": {"window_bytes": 4_000_000, "reorder_us": 6000, "jitter_us": 1000, "injection_pps": 100_000},
        "prefixes": prefixes(own),
        "exclude": [{"protocol": 17, "port": 3784}, {"prefix": "10.2.0.64/26", "dscp": 0}],
        "peers": [{"name": "peer", "channel": 1, "address": format!("10.{other}.0.253"),
                   "prefixes": prefixes(other), "code": "xor:8:1,19,41", "delayed": false,
                   "one_way": false, "flush_age_us": 10_000, "budget_bps": 1_000_000, "resets": 0}]
    })
}

pub fn with(mut config: Value, pointer: &str, value: Value) -> Value {
    let (parent, key) = pointer.rsplit_once('/').unwrap();
    config.pointer_mut(parent).unwrap()[key] = value;
    config
}

pub fn beside_a_switch(config: Value) -> Value {
    with(config, "/switch", json!(true))
}

pub fn plan(config: Value) -> Plan {
    plan_of(config, 0)
}

pub fn plan_of(mut config: Value, worker: usize) -> Plan {
    let beside_switch = config.as_object_mut().unwrap().remove("switch").is_some();
    Plan::new(
        serde_json::from_value(config).unwrap(),
        Placement { worker, beside_switch, ..Placement::default() },
    )
    .unwrap()
}

pub fn edge(config: Value, relay: Option<Rc<dyn Relay>>, now: Duration) -> Edge {
    Edge::new(
        plan(config),
        Box::<Ethernet>::default(),
        Common::default(),
        relay,
        1 + now.as_secs(),
        now,
    )
}

pub fn ip(text: &str) -> IpAddr {
    text.parse().unwrap()
}

pub fn mac_of(edge: usize) -> Mac {
    Mac([2, 0x6d, 0, 0, 0, edge as u8 + 1])
}

/// An IP packet of a protocol that has no ports.
pub fn wrap(from: &str, to: &str, payload: &[u8]) -> Vec<u8> {
    let builder = match (ip(from), ip(to)) {
        (IpAddr::V4(from), IpAddr::V4(to)) => PacketBuilder::ipv4(from.octets(), to.octets(), 64),
        (IpAddr::V6(from), IpAddr::V6(to)) => PacketBuilder::ipv6(from.octets(), to.octets(), 64),
        _ => panic!("two families"),
    };
    let mut packet = Vec::new();
    builder.write(&mut packet, IpNumber::EXPERIMENTAL_AND_TESTING_0, payload).unwrap();
    packet
}

/// A frame with an IP packet of `length` bytes, which `number` makes unique.
pub fn packet(link: Link, from: &str, to: &str, number: u8, length: usize) -> Vec<u8> {
    let family = Family::of(ip(from));
    link.frame(
        family.ether_type(),
        &wrap(from, to, &vec![number; length + 8 - family.envelope_len()]),
    )
}

/// A neighbour's request, which is an announcement if it seeks its own address.
pub fn arp(mac: Mac, own: [u8; 4], sought: [u8; 4]) -> Vec<u8> {
    let request = ArpEthIpv4Packet {
        operation: ArpOperation::REQUEST,
        sender_mac: mac.0,
        sender_ipv4: own,
        target_mac: [0; 6],
        target_ipv4: sought,
    };
    Link { destination: Mac::BROADCAST, source: mac, tag: None }.frame(ARP, &request.to_bytes())
}

pub fn read_arp(frame: &[u8]) -> Option<ArpEthIpv4Packet> {
    ArpPacket::from_slice(contents(frame).1).ok()?.try_eth_ipv4().ok()
}

/// A message of neighbour discovery from `HOST`, which has this address.
pub fn nd(kind: etherparse::Icmpv6Type, own: &str, target: &str) -> Vec<u8> {
    let octets = |text: &str| text.parse::<std::net::Ipv6Addr>().unwrap().octets();
    let mut packet = Vec::new();
    (PacketBuilder::ipv6(octets(own), octets("ff02::1"), 255).icmpv6(kind))
        .write(&mut packet, &octets(target))
        .unwrap();
    OUTWARD.frame(IPV6, &packet)
}

pub fn datagram(ports: (u16, u16), payload: &[u8]) -> Vec<u8> {
    let builder = PacketBuilder::ipv4([10, 1, 0, 1], [10, 2, 0, 1], 64).udp(ports.0, ports.1);
    let mut packet = Vec::new();
    builder.write(&mut packet, payload).unwrap();
    OUTWARD.frame(IPV4, &packet)
}

pub fn tcp(ports: (u16, u16), syn: bool, ack: bool) -> Vec<u8> {
    let mut builder =
        PacketBuilder::ipv4([10, 1, 0, 1], [10, 2, 0, 1], 64).tcp(ports.0, ports.1, 1, 1);
    if syn {
        builder = builder.syn();
    }
    if ack {
        builder = builder.ack(1);
    }
    let mut packet = Vec::new();
    builder.write(&mut packet, &[]).unwrap();
    OUTWARD.frame(IPV4, &packet)
}

/// One of a single flow.
pub fn udp(number: u32) -> Vec<u8> {
    datagram((40_000, 9), &number.to_be_bytes())
}

pub fn peer_with(mut config: Value, key: &str, value: Value) -> Value {
    config["peers"][0][key] = value;
    config
}

pub fn keyed(own: u8, key: &str) -> Value {
    peer_with(site(own), "key", json!(key))
}

pub fn numbered(number: usize, length: usize) -> Vec<u8> {
    let payload = [&[0; 4][..], &number.to_be_bytes(), &vec![0; length - 32]].concat();
    let packet = wrap("10.1.0.1", "10.2.0.1", &payload);
    OUTWARD.frame(IPV4, &packet)
}

/// Sends these packets, of which every `nth` does not reach the far edge. Returns how many it injected.
pub fn injected(pair: &mut Pair, numbers: std::ops::Range<usize>, nth: usize) -> usize {
    for number in numbers {
        let frame = numbered(number, [1500, 60, 500][number % 3]);
        match number % nth == nth / 2 {
            true => pair.lose(&frame),
            false => pair.carry(&frame, INWARD),
        }
        pair.run(1);
    }
    pair.run(500);
    pair.take(1, Exit::Lan).len()
}

pub type Loses = Box<dyn FnMut(&[u8]) -> bool>;

/// Site 1 sends and site 2 receives.
pub struct Pair {
    /// The leaders.
    pub edges: [Edge; 2],
    /// The other workers, if there are any.
    pub followers: [Option<(Vec<Edge>, Steering)>; 2],
    /// This worker of the far edge is not polled.
    pub stalled: Option<usize>,
    pub now: Duration,
    pub connected: bool,
    /// Longer packets between the edges vanish.
    pub mtu: usize,
    /// Says which frames from the near edge the link loses.
    pub loses: Loses,
    /// What each edge has sent, except ARP.
    pub sent: [Vec<(Exit, Vec<u8>)>; 2],
}

impl Pair {
    pub fn new(configs: [Value; 2]) -> Self {
        Self {
            edges: configs.map(|config| edge(config, None, Duration::ZERO)),
            followers: [None, None],
            stalled: None,
            now: Duration::ZERO,
            connected: true,
            mtu: usize::MAX,
            loses: Box::new(|_| false),
            sent: Default::default(),
        }
    }

    /// Starts an edge afresh, with a worker for each of these. Returns their plans.
    pub fn restart(
        &mut self,
        edge: usize,
        config: Value,
        relays: &[Option<Rc<dyn Relay>>],
    ) -> Vec<Plan> {
        let (config, common) = (with(config, "/workers", json!(relays.len())), Common::default());
        let plans = || (0..relays.len()).map(|worker| plan_of(config.clone(), worker));
        let mut workers = plans().zip(relays).map(|(plan, relay)| {
            let (link, seed) = (Box::<Ethernet>::default(), plan.placement.worker as u64);
            Edge::new(plan, link, common.clone(), relay.clone(), seed, self.now)
        });
        let plans: Vec<_> = plans().collect();
        self.edges[edge] = workers.next().unwrap();
        self.followers[edge] = Some((workers.collect(), Steering::new(&plans)));
        plans
    }

    fn workers(&self, edge: usize) -> impl Iterator<Item = &Edge> {
        let followers = self.followers[edge].iter().flat_map(|(followers, _)| followers);
        [&self.edges[edge]].into_iter().chain(followers)
    }

    pub fn worker(&mut self, edge: usize, number: usize) -> &mut Edge {
        match &mut self.followers[edge] {
            Some((followers, _)) if number > 0 => &mut followers[number - 1],
            _ => &mut self.edges[edge],
        }
    }

    /// Edges that have found each other through one packet to a host of no further interest.
    pub fn acquainted(configs: [Value; 2]) -> Self {
        let mut pair = Self::new(configs);
        pair.lose(&packet(OUTWARD, "10.1.0.9", "10.2.0.9", 0, 60));
        pair.run(500);
        pair.sent = Default::default();
        pair
    }

    pub fn usual() -> Self {
        Self::acquainted([site(1), site(2)])
    }

    pub fn count(&self, edge: usize, pointer: &str) -> u64 {
        self.status(edge, pointer).as_u64().unwrap_or(0)
    }

    /// A count of what the far edge has received.
    pub fn received(&self, name: &str) -> u64 {
        self.count(1, &format!("/peers/peer/received/{name}"))
    }

    pub fn tell(&mut self, edge: usize, event: Event, time: Duration) {
        let mut out = sink(self.now);
        let workers = match (&self.followers[edge], event) {
            (Some((_, steering)), Event::Frame(side, via, frame)) => {
                steering.workers(side, via, frame)
            }
            _ => vec![0],
        };
        for worker in workers {
            self.worker(edge, worker).handle(&[(event, time)], &mut out);
        }
        self.route(edge, out);
    }

    /// A tap's copy of a frame.
    pub fn feed(&mut self, edge: usize, side: Side, frame: &[u8]) {
        self.tell(edge, Event::Frame(side, Via::Tap, frame), self.now);
    }

    /// A frame that is tapped, and goes on only if the edge sends it.
    pub fn divert(&mut self, edge: usize, side: Side, frame: &[u8]) {
        self.feed(edge, side, frame);
        self.tell(edge, Event::Frame(side, Via::Diversion, frame), self.now);
    }

    pub fn route(&mut self, from: usize, out: Sent) {
        for (exit, frame) in out.frames.into_iter().filter(|(_, frame)| contents(frame).0 != ARP) {
            if exit != Exit::Lan
                && self.connected
                && frame.len() - 14 <= self.mtu
                && !(from == 0 && (self.loses)(&frame))
            {
                match contents(&frame) {
                    (IPV4, packet) if packet[19] != 253 => {
                        self.divert(1 - from, Side::Wan, &relinked(&frame, INWARD))
                    }
                    _ => self.feed(
                        1 - from,
                        Side::Wan,
                        &relinked(&frame, Link { destination: mac_of(1 - from), ..INWARD }),
                    ),
                }
            }
            self.sent[from].push((exit, frame));
        }
    }

    pub fn run(&mut self, milliseconds: u32) {
        self.step(milliseconds, MS);
    }

    pub fn run_coarsely(&mut self, seconds: u32) {
        self.step(4 * seconds, 250 * MS);
    }

    fn step(&mut self, steps: u32, each: Duration) {
        for _ in 0..steps {
            self.now += each;
            for edge in 0..2 {
                let (mut out, now) = (sink(self.now), self.now);
                let stalled = self.stalled.filter(|_| edge == 1);
                for number in (0..self.workers(edge).count()).filter(|&it| Some(it) != stalled) {
                    let worker = self.worker(edge, number);
                    for via in [Via::Tap, Via::Diversion] {
                        let both = [Side::Lan, Side::Wan];
                        worker
                            .handle(&both.map(|side| (Event::CaughtUp(side, via), now)), &mut out);
                    }
                    assert!(worker.poll(now, &mut out) > now, "the helper would spin");
                }
                self.route(edge, out);
            }
        }
    }

    pub fn carry(&mut self, frame: &[u8], arriving: Link) {
        self.feed(1, Side::Wan, &relinked(frame, arriving));
        self.feed(0, Side::Lan, frame);
    }

    pub fn lose(&mut self, frame: &[u8]) {
        self.feed(0, Side::Lan, frame);
    }

    pub fn take(&mut self, edge: usize, exit: Exit) -> Vec<Vec<u8>> {
        self.sent[edge].extract_if(.., |sent| sent.0 == exit).map(|sent| sent.1).collect()
    }

    pub fn status(&self, edge: usize, pointer: &str) -> Value {
        let mut status = None;
        self.workers(edge).for_each(|worker| status.absorb(Some(worker.status(self.now))));
        json!(status).pointer(pointer).cloned().unwrap_or_default()
    }
}
