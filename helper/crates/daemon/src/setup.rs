//! All that the controller tells a helper: how it is attached, and its edge's configuration.

use anyhow::Result;
use maelstrom_io::Attach;
use maelstrom_model::config::{Config, Share};
use maelstrom_model::plan::{Placement, Plan};
use maelstrom_wire::MIN_MTU;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use std::sync::LazyLock;

static SECRET: LazyLock<[u8; 32]> = LazyLock::new(|| {
    let mut secret = [0; 32];
    getrandom::fill(&mut secret).expect("the kernel has random bytes");
    secret
});

#[derive(Clone, Deserialize, Serialize, schemars::JsonSchema)]
#[serde(try_from = "Map<String, Value>")]
#[schemars(!try_from, deny_unknown_fields)]
pub struct Setup {
    pub attach: Attach,
    #[serde(flatten)]
    pub config: Config,
    #[serde(skip)]
    pub share: Share,
}

/// A flattened field would pass over unknown keys.
impl TryFrom<Map<String, Value>> for Setup {
    type Error = serde_json::Error;

    fn try_from(mut keys: Map<String, Value>) -> Result<Self, Self::Error> {
        let attach = keys.remove("attach").ok_or(serde::de::Error::missing_field("attach"))?;
        Ok(Self {
            attach: Attach::deserialize(attach)?,
            config: Config::deserialize(keys)?,
            share: Share::default(),
        })
    }
}

impl Setup {
    pub fn plan(&self, worker: usize) -> Result<Plan> {
        let (attach, mut config) = (&self.attach, self.config.clone());
        if let Some(mtu) = attach.mtu() {
            config.edge.wan_mtu = config.edge.wan_mtu.min(mtu.max(MIN_MTU));
        }
        let placement = Placement {
            worker,
            beside_switch: attach.is_beside_switch(),
            shares_address: attach.shares_address(),
            share: self.share.clone(),
            secret: *SECRET,
        };
        Plan::new(config, placement)
    }

    pub fn is_bypassed(&self) -> bool {
        let config = &self.config;
        config.bypass
            || match config.bypass_override.as_ref().map(std::fs::read_link) {
                Some(Ok(word)) => word.as_os_str() != "off",
                _ => config.bypass_file.as_ref().is_some_and(|file| file.exists()),
            }
    }
}
