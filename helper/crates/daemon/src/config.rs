//! The configuration as the controller sends it. `edge::Plan` checks it.

use crate::edge::Mac;
use crate::share::Share;
use ipnet::IpNet;
use maelstrom_codec::{Code, Interleaving};
use maelstrom_stages::{cache, pacing, titrator};
use serde::{Deserialize, Serialize};
use std::net::IpAddr;
use std::path::PathBuf;
use std::sync::LazyLock;

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Config {
    pub digest: String,
    pub attach: Attach,
    pub edge: Identity,
    pub repairs: Repairs,
    pub recovery: Recovery,
    pub prefixes: Vec<IpNet>,
    pub exclude: Vec<Exclusion>,
    pub peers: Vec<Peer>,
    #[serde(default)]
    pub observe: bool,
    /// While this file exists, nothing is coded or injected.
    #[serde(default)]
    pub bypass_file: Option<PathBuf>,
    /// A symbolic link that overrules that file: bypass is on unless it points to `off`.
    #[serde(default)]
    pub bypass_override: Option<PathBuf>,
    #[serde(default)]
    pub titration: Option<titrator::Settings>,
    #[serde(default)]
    pub split: Option<Split>,
    #[serde(default)]
    pub cache: Option<cache::Settings>,
    /// Packet threads.
    #[serde(default = "one")]
    pub workers: usize,
    /// It serves only its `share`, which is nothing until it is told.
    #[serde(default)]
    pub in_rack: bool,
    /// What a rack's helpers all derive their cookies from.
    #[serde(default)]
    pub secret: Option<String>,
    #[serde(skip)]
    pub share: Share,
    /// Bypass is on, whether or not this machine has the file.
    #[serde(default)]
    pub bypass: bool,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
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

#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Aggregation {
    pub longest: usize,
    pub delay_us: u64,
}

fn one() -> usize {
    1
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(tag = "mode", rename_all = "lowercase", deny_unknown_fields)]
pub enum Attach {
    Tap {
        lan: String,
        wan: String,
        /// Where the kernel diverts frames from the LAN and from the WAN.
        #[serde(default)]
        sidings: Option<[String; 2]>,
    },
    Switch {
        interface: String,
        tick_bytes: usize,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Identity {
    pub address: IpAddr,
    pub mac: Mac,
    pub gateway: Option<IpAddr>,
    pub vlan: Option<u16>,
    pub wan_mtu: usize,
}

#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Repairs {
    pub port: u16,
    pub dscp: u8,
    pub source_ports: u16,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Recovery {
    pub window_bytes: usize,
    pub reorder_us: u64,
    pub jitter_us: u64,
    pub injection_pps: u64,
}

#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Exclusion {
    pub prefix: Option<IpNet>,
    pub protocol: Option<u8>,
    pub port: Option<u16>,
    pub dscp: Option<u8>,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Peer {
    pub name: String,
    pub channel: u16,
    pub address: IpAddr,
    pub prefixes: Vec<IpNet>,
    #[serde(with = "spelled")]
    pub code: Code,
    pub delayed: bool,
    pub one_way: bool,
    pub flush_age_us: u64,
    pub budget_bps: u64,
    pub resets: u64,
    #[serde(default)]
    pub by_size: bool,
    /// Its repairs are made, and not sent.
    #[serde(default)]
    pub muted: bool,
    /// It is asked to inject nothing.
    #[serde(default)]
    pub yields: bool,
    #[serde(default)]
    pub key: Option<String>,
    /// The switch leaves the encoding to the helper.
    #[serde(default)]
    pub by_helper: bool,
    #[serde(default)]
    pub patience_us: Option<u64>,
    /// How long its packets may be held, to be released in order.
    #[serde(default)]
    pub hold_us: Option<u64>,
    #[serde(default = "one")]
    pub shards: usize,
    /// The switch's channels for the shards after the first.
    #[serde(default)]
    pub more_channels: Vec<u16>,
    #[serde(default)]
    pub rate_control: Option<pacing::Scheme>,
    #[serde(default)]
    pub aggregation: Option<Aggregation>,
    #[serde(default)]
    pub groups: Vec<IpNet>,
}

impl Config {
    /// Unless one is given, each helper draws its own when it starts.
    pub fn secret(&self) -> &[u8] {
        static OWN: LazyLock<[u8; 32]> = LazyLock::new(|| {
            let mut secret = [0; 32];
            getrandom::fill(&mut secret).expect("the kernel has random bytes");
            secret
        });
        self.secret.as_ref().map_or(&OWN[..], String::as_bytes)
    }

    pub fn is_bypassed(&self) -> bool {
        let overruled = self.bypass_override.as_ref().map(std::fs::read_link);
        self.bypass
            || match overruled {
                Some(Ok(word)) => word.as_os_str() != "off",
                _ => self.bypass_file.as_ref().is_some_and(|file| file.exists()),
            }
    }

    /// Whether a role may have originals waiting in the helper.
    pub fn holds_frames(&self) -> bool {
        let waits = |peer: &Peer| peer.hold_us.is_some() || peer.has_parcels();
        self.titration.is_some() || self.peers.iter().any(waits)
    }

    /// Whether the kernel forwards, rather than a switch.
    pub fn is_tapped(&self) -> bool {
        matches!(self.attach, Attach::Tap { .. })
    }

    /// Whether the helper encodes, rather than a switch.
    pub fn encodes(&self, peer: &Peer) -> bool {
        self.is_tapped() || peer.by_helper
    }
}

impl Peer {
    pub fn has_group(&self, address: IpAddr) -> bool {
        !self.is_off() && self.groups.iter().any(|group| group.contains(&address))
    }

    pub fn has_parcels(&self) -> bool {
        self.aggregation.is_some() || !self.groups.is_empty()
    }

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
    use maelstrom_codec::Code;
    use serde::{Deserialize, Deserializer, Serializer, de::Error};

    pub fn serialize<S: Serializer>(code: &Code, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(code)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Code, D::Error> {
        String::deserialize(deserializer)?
            .parse()
            .map_err(D::Error::custom)
    }
}
