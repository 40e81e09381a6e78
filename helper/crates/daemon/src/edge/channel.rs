//! The sending direction of one of a peer's shards, where the helper encodes.

use super::ethernet::Link;
use super::plan::Contact;
use super::{Output, Port};
use crate::config::{Identity, Peer};
use crate::status::{Tally, Traffic};
use maelstrom_codec::{Cookie, Encoder, EncoderConfig, Family, Key, Message, Packet, Segment};
use maelstrom_stages::titrator::Titrator;
use std::time::Duration;

/// How many former epochs a new one must differ from.
const REMEMBERED_EPOCHS: usize = 32;

pub struct Channel {
    encoder: Encoder,
    /// Newest first.
    epochs: [u16; REMEMBERED_EPOCHS],
    /// The last epoch's encoder, until its part-filled bins have gone out.
    retired: Option<Encoder>,
    flush_wanted: bool,
    flushes_before: u64,
}

/// Where a channel's repairs go.
pub struct Outlet<'a, O> {
    pub link: Option<Link>,
    pub contact: &'a Contact,
    pub cookie: Cookie,
    pub muted: bool,
    pub titrator: Option<&'a mut Titrator>,
    pub traffic: &'a mut Traffic,
    pub dropped: &'a mut Tally,
    pub out: &'a mut O,
}

impl Channel {
    pub fn new(edge: &Identity, peer: &Peer, shard: usize, rng: &mut fastrand::Rng) -> Self {
        let epoch = rng.u16(..);
        Self {
            encoder: Encoder::new(settings(edge, peer, shard, epoch)),
            epochs: [epoch; REMEMBERED_EPOCHS],
            retired: None,
            flush_wanted: false,
            flushes_before: 0,
        }
    }

    /// Starts a new epoch if `reset` asks for one, or if the old bins do not suit the settings.
    pub fn configure(
        &mut self,
        edge: &Identity,
        peer: &Peer,
        shard: usize,
        reset: bool,
        rng: &mut fastrand::Rng,
    ) {
        let mut new = settings(edge, peer, shard, self.epochs[0]);
        if !reset && self.encoder.config().has_same_bins(&new) {
            return self.encoder.reconfigure(new);
        }
        while self.epochs.contains(&new.epoch) {
            new.epoch = rng.u16(..);
        }
        self.epochs.rotate_right(1);
        self.epochs[0] = new.epoch;
        let old = std::mem::replace(&mut self.encoder, Encoder::new(new));
        self.flushes_before += old.sent().flushes;
        self.retired = (!reset).then_some(old);
    }

    pub fn set_mtu(&mut self, wan_mtu: usize) {
        self.encoder.reconfigure(EncoderConfig {
            wan_mtu,
            ..*self.encoder.config()
        });
    }

    /// Makes every bin due, whatever its age and the budget.
    pub fn flush_soon(&mut self) {
        self.flush_wanted = true;
    }

    pub fn encode(
        &mut self,
        packet: &Packet,
        dropped: bool,
        now: Duration,
        mut outlet: Outlet<impl Output>,
    ) {
        let send = |segment: Segment| outlet.send(segment, now);
        match dropped {
            true => self.encoder.push_dropped(packet, now, send),
            false => self.encoder.push(packet, now, send),
        }
    }

    /// Flushes the bins that are due, and returns when the next will be.
    pub fn flush(&mut self, now: Duration, mut outlet: Outlet<impl Output>) -> Option<Duration> {
        let mut send = |segment: Segment| outlet.send(segment, now);
        if let Some(mut retired) = self.retired.take() {
            retired.flush_all(now, &mut send);
        }
        if std::mem::take(&mut self.flush_wanted) {
            self.encoder.flush_all(now, &mut send);
        }
        self.encoder.flush(now, send);
        self.encoder.next_deadline()
    }

    pub fn epoch(&self) -> u16 {
        self.epochs[0]
    }

    pub fn flushes(&self) -> u64 {
        self.flushes_before + self.encoder.sent().flushes
    }
}

impl<O: Output> Outlet<'_, O> {
    fn send(&mut self, segment: Segment, fired: Duration) {
        if self.muted {
            return self.dropped.add("muted", 1);
        }
        let Some(link) = self.link else {
            return self.dropped.add("no_next_hop", 1);
        };
        // The encoder runs on the times of arrival. An age without our backlog would make the peer
        // think that it was watching for members which passed long before.
        let backlog = self
            .out
            .now()
            .saturating_sub(fired)
            .as_millis()
            .try_into()
            .unwrap_or(u16::MAX);
        let segment = segment.with_age(segment.header().age_ms.saturating_add(backlog));
        let Contact { envelope, key, .. } = self.contact;
        let seal = key.as_ref().map(|key| (key, self.out.stamp()));
        let write = |frame: &mut Vec<u8>| {
            link.write(envelope.family().ether_type(), frame);
            envelope
                .with_cookie(self.cookie)
                .append(&Message::Repair(segment), seal, 0, frame);
        };
        if let Some(titrator) = &mut self.titrator {
            let need = segment.need(titrator.settings().margin);
            return titrator.repair(need, segment.header().channel_number(), fired, write);
        }
        self.out.send(Port::Repairs, |frame| {
            let start = frame.len();
            write(frame);
            self.traffic.count_segment(frame.len() - start);
        });
    }
}

fn settings(edge: &Identity, peer: &Peer, shard: usize, epoch: u16) -> EncoderConfig {
    EncoderConfig {
        code: peer.code,
        delayed: peer.delayed,
        by_size: peer.by_size,
        reserved: Cookie::HEADER_LEN + peer.key.as_ref().map_or(0, |_| Key::OVERHEAD),
        channel: peer.channel | (shard as u16) << 8,
        shard_bits: peer.shards.ilog2() as u8,
        epoch,
        family: Family::of(edge.address),
        wan_mtu: edge.wan_mtu,
        link_overhead: if edge.vlan.is_some() { 18 } else { 14 },
        flush_age: Duration::from_micros(peer.flush_age_us),
        patience: peer.patience_us.map(Duration::from_micros),
        budget_bps: peer.budget_bps.div_ceil(peer.shards as u64),
    }
}
