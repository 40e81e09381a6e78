//! A configuration that has been checked, with the tables that say which packets it covers.

use crate::check::check;
use crate::config::{Config, Exclusion, Peer, Share};
use crate::prefixes::PrefixMap;
use anyhow::{Result, anyhow};
use ipnet::IpNet;
use maelstrom_wire::{Cookie, Envelope, Family, Key, Packet, shard_of};
use std::net::IpAddr;

/// Where in the edge one packet thread stands.
#[derive(Clone, Default)]
pub struct Placement {
    pub worker: usize,
    /// A switch forwards, and encodes unless it says otherwise.
    pub beside_switch: bool,
    /// The edge's address is the machine's, and has other traffic too.
    pub shares_address: bool,
    pub share: Share,
    /// For cookies, unless the configuration has one.
    pub secret: [u8; 32],
}

/// These never cross a router, so a wide prefix does not cover them: link-local, multicast, broadcast.
const UNROUTED: [&str; 5] =
    ["0.0.0.0/32", "169.254.0.0/16", "224.0.0.0/3", "fe80::/10", "ff00::/8"];

/// A peer is known by its position in the configuration.
#[derive(Clone, Copy)]
struct Place {
    /// `None` for this site.
    peer: Option<usize>,
    is_edge: bool,
}

/// What a packet's addresses make of it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Route {
    pub peer: usize,
    /// It is from or to an edge's own address, and so is no member unless it is a parcel. An address
    /// that is also listed as a prefix counts as a host's.
    pub of_an_edge: bool,
}

/// A peer's shard `s` is that of worker `(first + s % shards) % workers`.
#[derive(Clone, Copy)]
pub struct Spread {
    pub shards: usize,
    pub first: usize,
}

/// What it takes to talk to a peer.
pub struct Contact {
    pub envelope: Envelope,
    /// The source and destination of its messages to us.
    pub ends: [IpAddr; 2],
    pub key: Option<Key>,
    /// The cookies that follow from that key: from the peer, and to it.
    pub keyed: Option<[Cookie; 2]>,
    /// What the peer's heartbeats say too, if the two sites agree.
    pub prefixes: u32,
    pub exclusions: u32,
    /// A bit for each of its shards that this helper serves.
    served: u64,
}

impl Contact {
    /// What lies between the UDP header and a message, and behind it.
    pub fn wrapping_len(&self) -> usize {
        Cookie::HEADER_LEN + self.key.as_ref().map_or(0, |_| Key::OVERHEAD)
    }

    #[inline]
    pub fn serves(&self, shard: usize) -> bool {
        self.served >> shard & 1 == 1
    }

    pub fn served(&self) -> u64 {
        self.served
    }
}

pub struct Plan {
    pub config: Config,
    pub placement: Placement,
    /// This worker alone speaks for the edge.
    pub leads: bool,
    pub secret: Key,
    /// One per peer.
    pub contacts: Vec<Contact>,
    places: PrefixMap<Option<Place>>,
}

impl Plan {
    pub fn new(config: Config, placement: Placement) -> Result<Self> {
        check(&config, placement.beside_switch)?;
        let (own, repairs) = (config.edge.address, &config.repairs);
        let rules = config.exclude.iter().map(|rule| serde_json::json!(rule).to_string());
        let exclusions =
            (rules.map(|rule| crc32fast::hash(rule.as_bytes()))).fold(0, u32::wrapping_add);
        let contacts = config.peers.iter().map(|peer| {
            let envelope =
                Envelope::new(own, peer.address, repairs.port, repairs.dscp, repairs.source_ports);
            let key = peer.key.as_ref().map(|key| Key::new(key.as_bytes()));
            let ways = [[peer.address, own], [own, peer.address]];
            let shards = placement.share.shards.get(&peer.name).into_iter().flatten();
            let bit = |&shard: &u8| 1u64.checked_shl(shard.into()).unwrap_or(0);
            Ok(Contact {
                envelope: envelope.map_err(|cause| anyhow!("peer {}: {cause}", peer.name))?,
                ends: ways[0],
                keyed: key.as_ref().map(|key| ways.map(|ends| key.cookie(ends, Cookie::KEYED))),
                key,
                prefixes: digest(&config.prefixes).wrapping_add(digest(&peer.prefixes)),
                exclusions,
                served: if config.in_rack { shards.map(bit).sum() } else { u64::MAX },
            })
        });
        let contacts = contacts.collect::<Result<_>>()?;

        let peers = config.peers.iter().enumerate();
        let peers = peers.map(|(n, peer)| (Some(n), &peer.prefixes, peer.address));
        let sites = peers.chain([(None, &config.prefixes, own)]);
        let place = |peer, is_edge| Some(Place { peer, is_edge });
        let hosts = (sites.clone()).flat_map(|(peer, prefixes, _)| {
            prefixes.iter().map(move |&each| (each, place(peer, false)))
        });
        let edges = sites.map(|(peer, _, address)| (address.into(), place(peer, true)));
        let unrouted = UNROUTED.map(|prefix| (prefix.parse().expect("it is one"), None));
        Ok(Self {
            // Of equal prefixes, the last counts.
            places: PrefixMap::new(unrouted.into_iter().chain(edges).chain(hosts)),
            leads: placement.worker == 0 && (!config.in_rack || placement.share.speaks),
            secret: Key::new(
                (config.secret.as_ref()).map_or(&placement.secret[..], String::as_bytes),
            ),
            config,
            placement,
            contacts,
        })
    }

    #[inline]
    pub fn peer(&self, number: usize) -> &Peer {
        &self.config.peers[number]
    }

    pub fn number_of(&self, name: &str) -> Option<usize> {
        self.config.peers.iter().position(|peer| peer.name == name)
    }

    /// What an `old` plan had for this one's peer.
    pub fn former<'a>(
        &self,
        old: Option<&'a Self>,
        peer: usize,
    ) -> Option<(&'a Peer, &'a Contact)> {
        let number = old?.number_of(&self.peer(peer).name)?;
        Some((old?.peer(number), &old?.contacts[number]))
    }

    /// Puts what is kept for each peer into this plan's order, and returns what has no place there.
    pub fn realign<T: Default>(&self, old: Option<&Self>, kept: &mut Vec<T>) -> Vec<T> {
        let mut former: Vec<_> = kept.drain(..).map(Some).collect();
        let mut take = |peer: &Peer| former[old?.number_of(&peer.name)?].take();
        kept.extend(self.config.peers.iter().map(|peer| take(peer).unwrap_or_default()));
        former.into_iter().flatten().collect()
    }

    /// Whether the helper encodes for it, rather than a switch or nobody.
    #[inline]
    pub fn encodes(&self, peer: &Peer) -> bool {
        !peer.is_off() && (peer.by_helper || !self.placement.beside_switch)
    }

    #[inline]
    pub fn shard_of(&self, peer: usize, packet: &Packet) -> usize {
        match self.peer(peer).shards {
            1 => 0,
            shards => shard_of(packet.source(), packet.destination(), shards),
        }
    }

    pub fn spread(&self, number: usize) -> Spread {
        let (peer, workers) = (self.peer(number), self.config.workers);
        // A parcel holds packets of any shard, and is itself a member of one.
        let shards = if peer.aggregation.is_some() { 1 } else { peer.shards };
        let first = match peer.groups.is_empty() {
            // Channels start at different workers, so that peers spread too.
            true => peer.channel.into(),
            // One packet may be for several peers, so the leader makes all their parcels.
            false => workers - shard_of(self.config.edge.address, peer.address, shards) % workers,
        };
        Spread { shards, first }
    }

    /// Whether this worker gets the shard's packets from the peer.
    pub fn works_on(&self, peer: usize, shard: usize) -> bool {
        let Spread { shards, first } = self.spread(peer);
        let worker = (first + shard % shards) % self.config.workers;
        worker == self.placement.worker && self.contacts[peer].serves(shard)
    }

    #[inline]
    fn place(&self, address: IpAddr) -> Option<Place> {
        self.places.get(address).flatten()
    }

    /// Whether the packet ends at the edge.
    #[inline(always)]
    pub fn is_for_edge(&self, packet: &Packet) -> bool {
        self.is_to_own_address(packet)
            && (!self.placement.shares_address || self.is_message(packet))
    }

    #[inline]
    pub fn is_to_own_address(&self, packet: &Packet) -> bool {
        match (self.config.edge.address, packet.family()) {
            (IpAddr::V4(own), Family::V4) => packet.bytes()[16..20] == own.octets(),
            (IpAddr::V6(own), Family::V6) => packet.bytes()[24..40] == own.octets(),
            _ => false,
        }
    }

    /// Whether it goes to the edges' port.
    #[inline]
    pub fn is_message(&self, packet: &Packet) -> bool {
        const UDP: u8 = 17;
        packet.protocol() == UDP
            && packet.ports().is_some_and(|(_, port)| port == self.config.repairs.port)
    }

    pub fn is_local(&self, address: IpAddr) -> bool {
        self.place(address).is_some_and(|place| place.peer.is_none())
    }

    pub fn is_of(&self, peer: usize, address: IpAddr) -> bool {
        self.place(address).is_some_and(|place| place.peer == Some(peer) && !place.is_edge)
    }

    /// The route between these addresses, if one is ours and the other that of a peer in use.
    pub fn route(&self, local: IpAddr, remote: IpAddr) -> Option<Route> {
        self.between(self.place(local)?, self.place(remote)?)
    }

    /// The same for a packet, which is either outward or inward.
    #[inline]
    pub fn route_of(&self, packet: &Packet, is_inward: bool) -> Option<Route> {
        let ends = self.places.ends(packet);
        self.between(ends[usize::from(is_inward)]??, ends[usize::from(!is_inward)]??)
    }

    #[inline]
    fn between(&self, local: Place, remote: Place) -> Option<Route> {
        let peer =
            (remote.peer).filter(|&peer| local.peer.is_none() && !self.peer(peer).is_off())?;
        let of_an_edge = local.is_edge || remote.is_edge;
        Some(Route { peer, of_an_edge })
    }

    /// The peer in use whose edge has this address.
    #[inline]
    pub fn peer_at(&self, address: IpAddr) -> Option<usize> {
        let peer = self.place(address)?.peer?;
        (self.peer(peer).address == address && !self.peer(peer).is_off()).then_some(peer)
    }

    #[inline]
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
    rule.protocol.is_none_or(|protocol| protocol == packet.protocol())
        && rule.dscp.is_none_or(|dscp| dscp == packet.dscp())
        && rule
            .port
            .is_none_or(|port| packet.ports().is_some_and(|(from, to)| port == from || port == to))
        && rule.prefix.is_none_or(at_either_end)
}
