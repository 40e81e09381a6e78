//! The repairs that the helper's encoder makes of given packets. The self-test holds a switch to them.

use anyhow::{Result, anyhow, ensure};
use maelstrom_fec::{Code, Encoder, EncoderConfig};
use maelstrom_wire::{Cookie, Envelope, MIN_MTU, Message, Packet, Repair};
use serde::Deserialize;
use serde_json::{Value, json};
use std::net::IpAddr;
use std::time::Duration;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Channel {
    code: String,
    delayed: bool,
    channel: u16,
    epoch: u16,
    wan_mtu: usize,
    source: IpAddr,
    destination: IpAddr,
    port: u16,
    dscp: u8,
    source_ports: u16,
    cookie: (u32, u64),
    packets: Vec<Vec<u8>>,
}

/// IP packets: those that follow each member, and those of flushing every bin at the end.
pub fn encode(given: &Channel) -> Result<Value> {
    let code: Code = given.code.parse()?;
    ensure!(matches!(code, Code::Xor(_)), "{code} is not a layered code");
    ensure!(given.wan_mtu >= MIN_MTU, "the MTU is below {MIN_MTU}");
    let envelope =
        Envelope::new(given.source, given.destination, given.port, given.dscp, given.source_ports)
            .map_err(|cause| anyhow!(cause))?
            .with_cookie(Cookie { number: given.cookie.0, value: given.cookie.1 });
    let wrap = |repair: Repair| {
        let mut packet = Vec::new();
        envelope.append(&Message::Repair(repair), None, 0, &mut packet);
        packet
    };
    let config = EncoderConfig {
        delayed: given.delayed,
        channel: given.channel,
        epoch: given.epoch,
        family: envelope.family(),
        wan_mtu: given.wan_mtu,
        reserved: Cookie::HEADER_LEN,
        ..EncoderConfig::default()
    };
    let mut encoder = Encoder::new(code, config);
    let (mut fired, mut flushed) = (Vec::new(), Vec::new());
    for (number, bytes) in given.packets.iter().enumerate() {
        let packet = Packet::parse(bytes).map_err(|cause| anyhow!("packet {number}: {cause:?}"))?;
        let mut segments = Vec::new();
        encoder.push(&packet, Duration::ZERO, |repair| segments.push(wrap(repair)));
        fired.push(segments);
    }
    encoder.flush_all(Duration::ZERO, |repair| flushed.push(wrap(repair)));
    Ok(json!({"fired": fired, "flushed": flushed}))
}
