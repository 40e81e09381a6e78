//! A configuration that has been checked, with the tables that say which packets it covers.

use super::Side;
use super::prefixes::PrefixMap;
use crate::config::{Attach, Config, Exclusion, Peer};
use crate::share::Seat;
use anyhow::{Result, anyhow, ensure};
use ipnet::IpNet;
use maelstrom_codec::{Code, Cookie, DecoderConfig, Envelope, Key, MAX_SHARDS, MIN_MTU, Packet};
use std::collections::HashSet;
use std::fmt::Display;
use std::hash::Hash;
use std::net::IpAddr;
use std::ops::RangeInclusive;
use std::time::Duration;

const MAX_MTU: usize = 9216;
const MAX_PEERS: usize = 255;
/// The bits above are the shard and the size class.
const MAX_CHANNEL: u16 = 0xFF;
const TCP: u8 = 6;
const HOUR_US: u64 = 3_600_000_000;

/// A peer is known by its position in the configuration.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Site {
    Local,
    Peer(usize),
}

#[derive(Clone, Copy)]
struct Place {
    site: Site,
    is_edge: bool,
}

/// What a packet's addresses make of it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Route {
    pub peer: usize,
    /// It is from or to an edge's own address, and so is never a member.
    pub of_an_edge: bool,
}

/// What it takes to talk to a peer.
pub struct Contact {
    pub envelope: Envelope,
    pub key: Option<Key>,
    /// What the peer's heartbeats say too, if the two sites agree on each other's prefixes.
    pub prefixes: u32,
    pub exclusions: u32,
}

impl Contact {
    /// What lies between the UDP header and a message, and behind it.
    pub fn wrapping_len(&self) -> usize {
        Cookie::HEADER_LEN + self.key.as_ref().map_or(0, |_| Key::OVERHEAD)
    }
}

pub struct Plan {
    pub config: Config,
    seat: Seat,
    /// This worker speaks for the edge.
    pub leads: bool,
    /// One per peer.
    pub contacts: Vec<Contact>,
    places: PrefixMap<Place>,
    has_parcels: bool,
}

impl Plan {
    pub fn new(config: Config, seat: Seat) -> Result<Self> {
        check(&config)?;
        let (edge, repairs) = (config.edge, config.repairs);
        let rules = config
            .exclude
            .iter()
            .map(|rule| serde_json::json!(rule).to_string());
        let exclusions =
            (rules.map(|rule| crc32fast::hash(rule.as_bytes()))).fold(0, u32::wrapping_add);
        let contacts = config.peers.iter().map(|peer| {
            let envelope = Envelope::new(
                edge.address,
                peer.address,
                repairs.port,
                repairs.dscp,
                repairs.source_ports,
            )
            .map_err(|cause| anyhow!("peer {}: {cause}", peer.name))?;
            Ok(Contact {
                envelope,
                key: peer.key.as_ref().map(|key| Key::new(key.as_bytes())),
                prefixes: digest(&[&config.prefixes[..], &peer.prefixes].concat()),
                exclusions,
            })
        });
        let contacts = contacts.collect::<Result<_>>()?;

        let peers = config.peers.iter().enumerate();
        let peers = peers.map(|(n, peer)| (Site::Peer(n), &peer.prefixes, peer.address));
        let sites = peers.chain([(Site::Local, &config.prefixes, edge.address)]);
        let hosts = sites.clone().flat_map(|(site, prefixes, _)| {
            prefixes.iter().map(move |&prefix| {
                (
                    prefix,
                    Place {
                        site,
                        is_edge: false,
                    },
                )
            })
        });
        // Last, so that an edge's address outranks an equal prefix.
        let edges = sites.map(|(site, _, address)| {
            (
                address.into(),
                Place {
                    site,
                    is_edge: true,
                },
            )
        });
        let places = PrefixMap::new(hosts.chain(edges));
        Ok(Self {
            has_parcels: config.peers.iter().any(Peer::has_parcels),
            leads: seat.leads(&config),
            config,
            seat,
            contacts,
            places,
        })
    }

    pub fn decoder_config(&self) -> DecoderConfig {
        let recovery = self.config.recovery;
        DecoderConfig {
            window_bytes: recovery.window_bytes / self.seat.workers,
            reorder: Duration::from_micros(recovery.reorder_us),
            jitter: Duration::from_micros(recovery.jitter_us),
            injection_pps: Some(recovery.injection_pps.div_ceil(self.seat.workers as u64)),
            ..DecoderConfig::default()
        }
    }

    /// Whether a peer that both plans have may have sent originals which the old one passed over.
    pub fn watches_more_than(&self, old: &Self) -> bool {
        let (old, new) = (&old.config, &self.config);
        let widened = |peer: &Peer| {
            let before = old.peers.iter().find(|before| before.name == peer.name);
            before.is_some_and(|before| {
                (&before.prefixes, before.shards) != (&peer.prefixes, peer.shards)
                    || (before.is_off() && !peer.is_off())
            })
        };
        old.prefixes != new.prefixes || new.peers.iter().any(widened)
    }

    pub fn is_local(&self, address: IpAddr) -> bool {
        self.places
            .get(address)
            .is_some_and(|place| place.site == Site::Local)
    }

    pub fn is_of(&self, peer: usize, address: IpAddr) -> bool {
        (self.places.get(address))
            .is_some_and(|place| place.site == Site::Peer(peer) && !place.is_edge)
    }

    /// Whether split mode is for this packet, which came in on `side`.
    pub fn splits(&self, side: Side, packet: &Packet) -> bool {
        let Some(split) = self
            .config
            .split
            .as_ref()
            .filter(|_| packet.protocol() == TCP)
        else {
            return false;
        };
        let ends = [packet.source(), packet.destination()];
        let route = self.route(ends[side as usize], ends[side.other() as usize]);
        let chosen = |(from, to)| {
            split.ports.is_empty() || split.ports.contains(&from) || split.ports.contains(&to)
        };
        route.is_some_and(|route| !route.of_an_edge)
            && packet.ports().is_some_and(chosen)
            && !self.excludes(packet)
    }

    /// Whether a packet from the LAN is encoded when it comes diverted, and so not from a tap.
    pub fn diverts_outward(&self, packet: &Packet) -> bool {
        let (config, to) = (&self.config, packet.destination());
        let aggregated = |route: Route| config.peers[route.peer].aggregation.is_some();
        config.titration.is_some()
            || self.splits(Side::Lan, packet)
            || (self.has_parcels
                && match to.is_multicast() {
                    true => config.peers.iter().any(|peer| peer.has_group(to)),
                    false => self.route(packet.source(), to).is_some_and(aggregated),
                })
    }

    /// The route between these addresses, if one is ours and the other that of a peer in use.
    pub fn route(&self, local: IpAddr, remote: IpAddr) -> Option<Route> {
        let (local, remote) = (self.places.get(local)?, self.places.get(remote)?);
        match (local.site, remote.site) {
            (Site::Local, Site::Peer(peer)) if !self.config.peers[peer].is_off() => Some(Route {
                peer,
                of_an_edge: local.is_edge || remote.is_edge,
            }),
            _ => None,
        }
    }

    /// The peer in use whose edge has this address.
    pub fn peer_at(&self, address: IpAddr) -> Option<usize> {
        let peer = self.route(self.config.edge.address, address)?.peer;
        (self.config.peers[peer].address == address).then_some(peer)
    }

    pub fn excludes(&self, packet: &Packet) -> bool {
        self.config.exclude.iter().any(|rule| matches(rule, packet))
    }
}

/// The same for any list that covers the same addresses.
fn digest(prefixes: &Vec<IpNet>) -> u32 {
    let mut merged = IpNet::aggregate(prefixes);
    merged.sort();
    let texts: Vec<_> = merged.iter().map(IpNet::to_string).collect();
    crc32fast::hash(texts.join(",").as_bytes())
}

fn matches(rule: &Exclusion, packet: &Packet) -> bool {
    let at_either_end =
        |prefix: IpNet| prefix.contains(&packet.source()) || prefix.contains(&packet.destination());
    rule.protocol
        .is_none_or(|protocol| protocol == packet.protocol())
        && rule.dscp.is_none_or(|dscp| dscp == packet.dscp())
        && rule.port.is_none_or(|port| {
            packet
                .ports()
                .is_some_and(|(from, to)| port == from || port == to)
        })
        && rule.prefix.is_none_or(at_either_end)
}

fn check(config: &Config) -> Result<()> {
    let Config {
        edge,
        recovery,
        peers,
        ..
    } = config;
    match &config.attach {
        Attach::Tap { lan, wan, .. } => ensure!(lan != wan, "the LAN and WAN ports are both {lan}"),
        Attach::Switch { tick_bytes, .. } => within("attach.tick_bytes", *tick_bytes, 30..=16_384)?,
    }
    ensure!(
        edge.mac.is_unicast(),
        "edge.mac must be a unicast address, not {}",
        edge.mac
    );
    ensure!(
        edge.gateway != Some(edge.address),
        "edge.gateway is the edge's own address"
    );
    within("edge.vlan", edge.vlan.unwrap_or(1), 1..=4094)?;
    within("edge.wan_mtu", edge.wan_mtu, MIN_MTU..=MAX_MTU)?;
    within("repairs.port", config.repairs.port, 1..=u16::MAX)?;
    within(
        "recovery.window_bytes",
        recovery.window_bytes as u64,
        1..=1 << 32,
    )?;
    // On the packet thread, a refusal would end the process.
    let granted = Vec::<u8>::new()
        .try_reserve_exact(recovery.window_bytes)
        .is_ok();
    ensure!(
        granted,
        "this machine lacks the memory for recovery.window_bytes"
    );
    within("recovery.reorder_us", recovery.reorder_us, 0..=HOUR_US)?;
    within("recovery.jitter_us", recovery.jitter_us, 0..=HOUR_US)?;
    power_of_two("workers", config.workers)?;
    let needs_leader = |peer: &Peer| peer.has_parcels() || peer.rate_control.is_some();
    ensure!(
        config.workers == 1
            || !(config.split.is_some()
                || config.cache.is_some()
                || peers.iter().any(needs_leader)),
        "split mode, the cache, rate control, aggregation and multicast need a single worker"
    );
    ensure!(
        !config.in_rack
            || !(config.holds_frames() || config.split.is_some() || config.cache.is_some()),
        "a rack plays no active role"
    );
    if let Some(cache) = &config.cache {
        within("cache.bytes", cache.bytes, 1 << 16..=1 << 32)?;
    }
    within("the number of peers", peers.len(), 0..=MAX_PEERS)?;
    for dscp in config.exclude.iter().filter_map(|rule| rule.dscp) {
        within("an excluded DSCP", dscp, 0..=63)?;
    }
    if let Some(titration) = &config.titration {
        within(
            "titration.rate_bps",
            titration.rate_bps,
            1000..=10u64.pow(13),
        )?;
        within("titration.max_age_us", titration.max_age_us, 0..=HOUR_US)?;
    }
    for peer in peers {
        let name = &peer.name;
        let needs_helper = config.titration.is_some()
            || config.split.is_some()
            || peer.has_parcels()
            || matches!(peer.code, Code::Block(_));
        ensure!(
            peer.is_off() || config.encodes(peer) || !needs_helper,
            "peer {name}: a switch cannot encode for a block code or an active role; set by_helper"
        );
        power_of_two(&format!("peer {name}: shards"), peer.shards)?;
        ensure!(
            peer.interleaving().is_none()
                || config.is_tapped()
                || peer.more_channels.len() + 1 == peer.shards,
            "peer {name}: more_channels must name the switch's channel for each further shard"
        );
        let delay = peer
            .aggregation
            .map_or(0, |aggregation| aggregation.delay_us);
        within(
            &format!("peer {name}: aggregation.delay_us"),
            delay,
            0..=HOUR_US,
        )?;
        let hold = peer.hold_us.unwrap_or(0);
        within(&format!("peer {name}: hold_us"), hold, 0..=HOUR_US)?;
        within(
            &format!("peer {name}: channel"),
            peer.channel,
            1..=MAX_CHANNEL,
        )?;
        within(
            &format!("peer {name}: flush_age_us"),
            peer.flush_age_us,
            0..=HOUR_US,
        )?;
        within(
            &format!("peer {name}: budget_bps"),
            peer.budget_bps,
            0..=10u64.pow(13),
        )?;
    }

    let addresses = peers.iter().map(|peer| peer.address).chain([edge.address]);
    for address in addresses.clone() {
        let usable = !address.is_unspecified() && !address.is_multicast();
        ensure!(usable, "{address} cannot be an edge's address");
    }
    distinct("the address", addresses)?;
    distinct("the peer name", peers.iter().map(|peer| &peer.name))?;
    distinct("channel", peers.iter().map(|peer| peer.channel))?;
    let sites = peers
        .iter()
        .map(|peer| &peer.prefixes)
        .chain([&config.prefixes]);
    distinct(
        "the prefix",
        sites.flat_map(|site| site.iter().map(IpNet::trunc).collect::<HashSet<_>>()),
    )
}

fn within<T: PartialOrd + Display>(name: &str, value: T, range: RangeInclusive<T>) -> Result<()> {
    ensure!(
        range.contains(&value),
        "{name} must be {} to {}, not {value}",
        range.start(),
        range.end()
    );
    Ok(())
}

fn power_of_two(name: &str, value: usize) -> Result<()> {
    ensure!(
        value.is_power_of_two(),
        "{name} must be a power of two, not {value}"
    );
    within(name, value, 1..=MAX_SHARDS)
}

fn distinct<T: Copy + Eq + Hash + Display>(
    what: &str,
    values: impl Iterator<Item = T>,
) -> Result<()> {
    let mut seen = HashSet::new();
    for value in values {
        ensure!(seen.insert(value), "{what} {value} is used twice");
    }
    Ok(())
}
