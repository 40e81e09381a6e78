//! What the edge keeps for each peer.

use super::channel::Channel;
use super::ethernet::Link;
use super::next_hop::{LearnedHop, Resolver};
use super::pulse::Pulse;
use super::ticks::Ticker;
use crate::config::{self, Config, Identity};
use crate::status::{PeerStatus, Received, Traffic};
use maelstrom_codec::{Decoder, PeerId};
use std::time::Duration;

pub struct Peer {
    pub config: config::Peer,
    pub id: PeerId,
    pub pulse: Pulse,
    pub hop: LearnedHop,
    /// How its traffic last went on into the LAN.
    pub inward: Option<Link>,
    pub received: Traffic,
    pub ticker: Ticker,
    /// Absent beside a switch. It stays while the code is `off`, for its counters.
    channel: Option<Channel>,
}

impl Peer {
    /// [`Self::configure`] completes it.
    pub fn new(config: &config::Peer, id: PeerId, rng: &mut fastrand::Rng) -> Self {
        Self {
            config: config.clone(),
            id,
            pulse: Pulse::new(rng.u16(..)),
            hop: LearnedHop::default(),
            inward: None,
            received: Traffic::default(),
            ticker: Ticker::default(),
            channel: None,
        }
    }

    pub fn configure(&mut self, all: &Config, new: &config::Peer, rng: &mut fastrand::Rng) {
        let old = std::mem::replace(&mut self.config, new.clone());
        if old.address != new.address {
            self.pulse.forget_peer();
            self.hop = LearnedHop::default();
        }
        if old.flush_age_us != new.flush_age_us {
            self.ticker.hurry();
        }
        match (&mut self.channel, new.interleaving()) {
            _ if !all.encodes() => self.channel = None,
            (Some(channel), Some(code)) => {
                let reset = old.is_off() || (old.resets, old.address) != (new.resets, new.address);
                channel.configure(&all.edge, new, code, reset, rng);
            }
            (None, Some(code)) => self.channel = Some(Channel::new(&all.edge, new, code, rng)),
            (_, None) => {}
        }
    }

    pub fn next_hop(&self, edge: &Identity, gateway: &Resolver) -> Option<Link> {
        match edge.gateway {
            Some(_) => Some(Link {
                destination: gateway.mac?,
                source: edge.mac,
                tag: edge.vlan,
            }),
            None => self.hop.link(edge),
        }
    }

    fn is_sending(&self, now: Duration) -> bool {
        !self.config.is_off() && (self.config.one_way || self.pulse.is_alive(now))
    }

    pub fn sending_channel(&mut self, now: Duration) -> Option<&mut Channel> {
        let sending = self.is_sending(now);
        self.channel.as_mut().filter(|_| sending)
    }

    pub fn needs_ticks(&self, now: Duration) -> bool {
        self.is_sending(now) && self.config.budget_bps > 0
    }

    pub fn status(&self, next_hop: Option<Link>, decoder: &Decoder, now: Duration) -> PeerStatus {
        let fates = decoder.received(self.id);
        PeerStatus {
            alive: self.pulse.is_alive(now),
            hears_us: self.pulse.hears_us(now),
            next_hop: next_hop.map(|link| link.destination),
            sent: self
                .channel
                .as_ref()
                .map(Channel::status)
                .unwrap_or_default(),
            received: Received {
                traffic: self.received,
                members: fates.members,
                lost: fates.lost,
                recovered: fates.recovered,
                unrecovered: fates.unrecovered,
                late_originals: fates.late_originals,
                bursts: fates.bursts,
                longest_burst: fates.longest_burst,
            },
        }
    }
}
