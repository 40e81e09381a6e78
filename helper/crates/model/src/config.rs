//! The configuration as the controller sends it, but for the ports. A `Plan` checks it.

use crate::mac::Mac;
use ipnet::IpNet;
use maelstrom_fec::{Code, Interleaving};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::num::NonZeroU64;
use std::path::PathBuf;

macro_rules! settings {
    ($($item:item)*) => {$(
        #[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
        #[serde(deny_unknown_fields)]
        $item
    )*};
}

settings! {
    pub struct Config {
        /// Any text. The status repeats it.
        pub digest: String,
        pub edge: Identity,
        pub repairs: Repairs,
        pub recovery: Recovery,
        #[schemars(with = "Vec<String>")]
        pub prefixes: Vec<IpNet>,
        pub exclude: Vec<Exclusion>,
        pub peers: Vec<Peer>,
        #[serde(default)]
        pub observe: bool,
        /// Bypass is on, whether or not this machine has the file.
        #[serde(default)]
        pub bypass: bool,
        /// While this file exists, nothing is coded or injected.
        pub bypass_file: Option<PathBuf>,
        /// A symbolic link that overrules that file: bypass is on unless it points to `off`.
        pub bypass_override: Option<PathBuf>,
        pub titration: Option<Titration>,
        pub split: Option<Split>,
        pub cache: Option<Cache>,
        /// Packet threads.
        #[serde(default = "one")]
        pub workers: usize,
        /// It serves only its share, which is nothing until it is told.
        #[serde(default)]
        pub in_rack: bool,
        /// What a rack's helpers all derive their cookies from. A lone helper draws its own.
        pub secret: Option<String>,
    }

    #[derive(Copy)]
    pub struct Identity {
        pub address: IpAddr,
        pub mac: Mac,
        /// Without one the next hop is learned from traffic, and the VLAN too if that is unset.
        pub gateway: Option<IpAddr>,
        pub vlan: Option<u16>,
        pub wan_mtu: usize,
    }

    pub struct Repairs {
        pub port: u16,
        pub dscp: u8,
        pub source_ports: u16,
    }

    pub struct Recovery {
        pub window_bytes: usize,
        pub reorder_us: u64,
        pub jitter_us: u64,
        pub injection_pps: u64,
    }

    /// It matches when all of its fields that are set do. Prefix and port match either end.
    pub struct Exclusion {
        #[schemars(with = "Option<String>")]
        pub prefix: Option<IpNet>,
        pub protocol: Option<u8>,
        pub port: Option<u16>,
        pub dscp: Option<u8>,
    }

    pub struct Peer {
        pub name: String,
        /// From 1.
        pub channel: u16,
        pub address: IpAddr,
        #[schemars(with = "Vec<String>")]
        pub prefixes: Vec<IpNet>,
        /// With `off` it is neither encoded nor recovered, and gets no heartbeats.
        #[serde(with = "spelled")]
        #[schemars(with = "String")]
        pub code: Code,
        pub delayed: bool,
        pub one_way: bool,
        pub flush_age_us: u64,
        pub budget_bps: u64,
        /// A new value empties the bins, and starts a new epoch.
        pub resets: u64,
        #[serde(default)]
        pub by_size: bool,
        /// The helper chooses the code and the budget. Beside a switch, `code` is the switch's.
        pub auto: Option<Auto>,
        pub key: Option<String>,
        /// The switch leaves the encoding to the helper.
        #[serde(default)]
        pub by_helper: bool,
        pub patience_us: Option<u64>,
        #[serde(default)]
        pub in_order: Order,
        /// How long its packets may be held for that. By default it depends on the flow.
        pub hold_us: Option<u64>,
        #[serde(default = "one")]
        pub shards: usize,
        /// The switch's channels for the shards after the first.
        #[serde(default)]
        pub more_channels: Vec<u16>,
        pub rate_control: Option<RateControl>,
        pub aggregation: Option<Aggregation>,
        #[serde(default)]
        #[schemars(with = "Vec<String>")]
        pub groups: Vec<IpNet>,
    }

    #[derive(Copy)]
    pub struct Auto {
        /// Repairs may always take the peer's budget, even if that is more.
        pub max_overhead_ppm: u32,
        /// Unless a switch encodes, it may choose other codes than XORs.
        pub slides: bool,
        /// For XORs, and the cells that they may take in a Tofino.
        pub max_interleave: u16,
        pub cells: Option<u32>,
        /// What all of a Tofino's loopback ports carry together, for all peers.
        pub loopback_bps: Option<NonZeroU64>,
        /// It is a Tofino 2, which takes half as many trips round them.
        #[serde(default)]
        pub resubmits: bool,
    }

    #[derive(Copy, Default)]
    #[serde(rename_all = "snake_case")]
    pub enum Order {
        #[default]
        Never,
        WhileMasking,
        Always,
    }

    pub struct Titration {
        pub rate_bps: u64,
        /// What the link adds to each frame, or takes off.
        pub overhead: i16,
        pub shock_absorber: usize,
        pub redundancy: usize,
        pub residual: usize,
        pub max_age_us: u64,
        pub margin: u8,
        pub express: Vec<u8>,
    }

    pub struct Split {
        /// At either end. None stands for all.
        pub ports: Vec<u16>,
        pub connections: usize,
        /// Each way, towards the WAN.
        pub buffer: usize,
        /// For all buffers together.
        pub memory: usize,
        pub congestion: Option<String>,
    }

    #[derive(Copy)]
    pub struct Cache {
        pub port: u16,
        pub bytes: usize,
        pub max_age_us: u64,
        /// From each host.
        pub queries_a_second: u32,
    }

    #[derive(Copy)]
    #[serde(rename_all = "lowercase")]
    pub enum RateControl {
        Rounds,
        Asynch,
        Proactive,
    }

    #[derive(Copy)]
    pub struct Aggregation {
        pub longest: usize,
        pub delay_us: u64,
    }

    /// A helper's part in a rack. It is not saved: after a restart, another helper may have it.
    #[derive(Default)]
    pub struct Share {
        /// It sends the edge's heartbeats and ticks, and answers its neighbours.
        pub speaks: bool,
        /// The switch's ports to the other helpers, which must hear what is said to the edge.
        #[serde(rename = "colleagues")]
        pub relay_ports: Vec<u16>,
        /// By peer.
        pub shards: BTreeMap<String, BTreeSet<u8>>,
    }
}

fn one() -> usize {
    1
}

impl Config {
    /// Whether a role may have originals waiting in the helper.
    pub fn holds_frames(&self) -> bool {
        let waits = |peer: &Peer| peer.in_order != Order::Never || peer.has_parcels();
        self.titration.is_some() || self.peers.iter().any(waits)
    }
}

impl Peer {
    pub fn has_group(&self, address: IpAddr) -> bool {
        !self.is_off() && self.groups.iter().any(|group| group.contains(&address))
    }

    pub fn has_parcels(&self) -> bool {
        self.aggregation.is_some() || !self.groups.is_empty()
    }

    #[inline]
    pub fn is_off(&self) -> bool {
        self.code == Code::Off
    }

    /// The code, if it is one that a switch is to compute.
    pub fn interleaving(&self) -> Option<Interleaving> {
        match self.code {
            Code::Xor(interleaving) if !self.by_helper => Some(interleaving),
            _ => None,
        }
    }
}

mod spelled {
    use maelstrom_fec::Code;
    use serde::{Deserialize, Deserializer, Serializer, de::Error};

    pub fn serialize<S: Serializer>(code: &Code, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(code)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Code, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(D::Error::custom)
    }
}
