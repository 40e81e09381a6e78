//! Refuses a configuration that the helper could not run, and names the cause.

use crate::config::{Config, Peer};
use anyhow::{Result, ensure};
use ipnet::IpNet;
use maelstrom_wire::{MAX_SHARDS, MIN_MTU};
use std::collections::HashSet;
use std::fmt::Display;
use std::hash::Hash;
use std::ops::RangeInclusive;

const MAX_MTU: usize = 9216;
const MAX_PEERS: usize = 255;
/// The bits above are the shard and the size class.
const MAX_CHANNEL: u64 = 0xFF;
const HOUR_US: u64 = 3_600_000_000;

pub fn check(config: &Config, beside_switch: bool) -> Result<()> {
    let Config { edge, recovery, peers, .. } = config;
    ensure!(edge.mac.is_unicast(), "edge.mac must be a unicast address, not {}", edge.mac);
    ensure!(edge.gateway != Some(edge.address), "edge.gateway is the edge's own address");
    within("edge.vlan", edge.vlan.unwrap_or(1), 1..=4094)?;
    within("edge.wan_mtu", edge.wan_mtu, MIN_MTU..=MAX_MTU)?;
    within("repairs.port", config.repairs.port, 1..=u16::MAX)?;
    within("recovery.window_bytes", recovery.window_bytes as u64, 1..=1 << 32)?;
    // On the packet thread, a refusal would end the process.
    let granted = Vec::<u8>::new().try_reserve_exact(recovery.window_bytes).is_ok();
    ensure!(granted, "this machine lacks the memory for recovery.window_bytes");
    within("recovery.reorder_us", recovery.reorder_us, 0..=HOUR_US)?;
    within("recovery.jitter_us", recovery.jitter_us, 0..=HOUR_US)?;
    power_of_two("workers", config.workers)?;
    ensure!(
        !config.in_rack
            || !(config.titration.is_some()
                || config.split.is_some()
                || config.cache.is_some()
                || peers.iter().any(Peer::has_parcels)),
        "a rack plays no active role but in-order release"
    );
    if let Some(cache) = &config.cache {
        within("cache.bytes", cache.bytes, 1 << 16..=1 << 32)?;
    }
    within("the number of peers", peers.len(), 0..=MAX_PEERS)?;
    for dscp in config.exclude.iter().filter_map(|rule| rule.dscp) {
        within("an excluded DSCP", dscp, 0..=63)?;
    }
    if let Some(titration) = &config.titration {
        within("titration.rate_bps", titration.rate_bps, 1000..=10u64.pow(13))?;
        within("titration.max_age_us", titration.max_age_us, 0..=HOUR_US)?;
    }
    for peer in peers {
        let name = &peer.name;
        let has_role = config.titration.is_some() || config.split.is_some() || peer.has_parcels();
        let by_switch = beside_switch && !peer.by_helper && !peer.is_off();
        ensure!(
            !by_switch || (peer.interleaving().is_some() && !has_role),
            "peer {name}: a switch can encode only XORs, and for no active role; set by_helper"
        );
        power_of_two(&format!("peer {name}: shards"), peer.shards)?;
        ensure!(
            !by_switch || peer.more_channels.len() + 1 == peer.shards,
            "peer {name}: more_channels must name the switch's channel for each further shard"
        );
        let delay = peer.aggregation.map_or(0, |each| each.delay_us);
        for (key, value, range) in [
            ("aggregation.delay_us", delay, 0..=HOUR_US),
            ("hold_us", peer.hold_us.unwrap_or(0), 0..=HOUR_US),
            ("channel", peer.channel.into(), 1..=MAX_CHANNEL),
            ("flush_age_us", peer.flush_age_us, 0..=HOUR_US),
            ("budget_bps", peer.budget_bps, 0..=10u64.pow(13)),
        ] {
            within(&format!("peer {name}: {key}"), value, range)?;
        }
    }

    let addresses = peers.iter().map(|peer| peer.address).chain([edge.address]);
    for address in addresses.clone() {
        let usable = !address.is_unspecified() && !address.is_multicast();
        ensure!(usable, "{address} cannot be an edge's address");
    }
    distinct("the address", addresses)?;
    distinct("the peer name", peers.iter().map(|peer| &peer.name))?;
    distinct("channel", peers.iter().map(|peer| peer.channel))?;
    let sites = peers.iter().map(|peer| &peer.prefixes).chain([&config.prefixes]);
    distinct(
        "the prefix",
        sites.flat_map(|site| site.iter().map(IpNet::trunc).collect::<HashSet<_>>()),
    )
}

pub fn within<T: PartialOrd + Display>(
    name: &str,
    value: T,
    range: RangeInclusive<T>,
) -> Result<()> {
    ensure!(
        range.contains(&value),
        "{name} must be {} to {}, not {value}",
        range.start(),
        range.end()
    );
    Ok(())
}

fn power_of_two(name: &str, value: usize) -> Result<()> {
    ensure!(value.is_power_of_two(), "{name} must be a power of two, not {value}");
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
