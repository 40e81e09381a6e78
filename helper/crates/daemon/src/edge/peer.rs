//! What the edge keeps for each peer.

use super::channel::Channel;
use super::detour::Detour;
use super::ethernet::Link;
use super::gate::Gate;
use super::next_hop::{LearnedHop, Resolver};
use super::plan::Contact;
use super::pulse::Pulse;
use super::ticks::Ticker;
use crate::config::{self, Config, Identity};
use crate::status::{Buckets, Path, PeerStatus, Received, Report, Traffic};
use maelstrom_codec::{Decoder, PeerId, Received as Fates};
use maelstrom_stages::sequencer::Sequencer;
use std::time::Duration;

pub struct Peer {
    pub config: config::Peer,
    pub id: PeerId,
    pub pulse: Pulse,
    pub hop: LearnedHop,
    /// How its traffic last went on into the LAN.
    pub inward: Option<Link>,
    pub received: Traffic,
    /// Of its originals, those that it should have encoded, and the fragments among them.
    pub eligible: u64,
    pub fragments: u64,
    pub detour: Detour,
    pub gate: Gate,
    pub ticker: Ticker,
    /// This edge is in bypass.
    pub bypass: bool,
    pub sequencer: Option<Sequencer>,
    /// Its packets are being held for the sequencer.
    pub holds: bool,
    /// The helper encodes for it.
    pub encodes: bool,
    /// It outlasts that, for its counters.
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
            eligible: 0,
            fragments: 0,
            detour: Detour::default(),
            gate: Gate::default(),
            ticker: Ticker::default(),
            bypass: false,
            sequencer: None,
            holds: false,
            encodes: false,
            channel: None,
        }
    }

    pub fn configure(&mut self, all: &Config, new: &config::Peer, rng: &mut fastrand::Rng) {
        let old = std::mem::replace(&mut self.config, new.clone());
        if old.address != new.address {
            self.pulse.forget_peer();
            self.hop = LearnedHop::default();
        }
        if (old.address, &old.key) != (new.address, &new.key) {
            self.gate = Gate::default();
        }
        if old.yields != new.yields {
            self.pulse.due = Duration::ZERO;
        }
        if old.flush_age_us != new.flush_age_us {
            self.ticker.hurry();
        }
        match &mut self.channel {
            _ if new.is_off() || !all.encodes(new) => {}
            Some(channel) => {
                let reset = !self.encodes || (old.resets, old.address) != (new.resets, new.address);
                channel.configure(&all.edge, new, reset, rng);
            }
            None => self.channel = Some(Channel::new(&all.edge, new, rng)),
        }
        self.encodes = !new.is_off() && all.encodes(new);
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
        let wanted = self.pulse.last(now).map(|last| !last.bypass);
        !self.config.is_off() && !self.bypass && wanted.unwrap_or(self.config.one_way)
    }

    /// Why its rebuilt packets are not to be injected, if they are not.
    pub fn objection(&self, all: &Config, now: Duration) -> Option<&'static str> {
        let objections = [
            (self.bypass, "bypass"),
            (self.detour.suspected, "detour"),
            (all.observe, "observed"),
            (self.pulse.says(now, |last| last.yields), "yielded"),
        ];
        (objections.into_iter()).find_map(|(holds, reason)| holds.then_some(reason))
    }

    /// Whether waiting for its repairs can be of use.
    pub fn may_be_repaired(&self, all: &Config, now: Duration) -> bool {
        let repairs = self.pulse.last(now).map(|last| !last.bypass);
        repairs.unwrap_or(self.config.one_way) && self.objection(all, now).is_none()
    }

    pub fn holding(&mut self) -> Option<&mut Sequencer> {
        self.sequencer.as_mut().filter(|_| self.holds)
    }

    pub fn count_segment(&mut self, frame_len: usize) {
        if let Some(channel) = &mut self.channel {
            channel.traffic.count_segment(frame_len);
        }
    }

    pub fn flush_soon(&mut self) {
        match (&mut self.channel, self.config.interleaving()) {
            (Some(channel), _) if self.encodes => channel.flush_soon(),
            (_, Some(code)) => self.ticker.sweep(&code),
            (_, None) => {}
        }
    }

    pub fn sending_channel(&mut self, now: Duration) -> Option<&mut Channel> {
        let sending = self.encodes && self.is_sending(now);
        self.channel.as_mut().filter(|_| sending)
    }

    pub fn needs_ticks(&self, now: Duration) -> bool {
        !self.encodes
            && self.is_sending(now)
            && (self.config.budget_bps > 0 || self.ticker.is_sweeping())
    }

    pub fn status(
        &self,
        next_hop: Option<Link>,
        contact: &Contact,
        decoder: &Decoder,
        now: Duration,
    ) -> PeerStatus {
        let fates = decoder.received(self.id);
        PeerStatus {
            alive: self.pulse.is_alive(now),
            hears_us: self.pulse.says(now, |last| last.heard),
            sending: self.is_sending(now),
            report: self.pulse.last(now).map(Report::from),
            path: Path {
                prefixes_differ: self
                    .pulse
                    .says(now, |last| last.prefixes != contact.prefixes),
                long_packets_vanish: self.pulse.long_packets_vanish(now),
                detour: self.detour.suspected,
                eligible: self.eligible,
                fragments: self.fragments,
                named: self.detour.coverage.named,
                spanned: self.detour.coverage.spanned,
                reach: self.detour.reach,
            },
            next_hop: next_hop.map(|link| link.destination),
            sent: self
                .channel
                .as_ref()
                .map(Channel::status)
                .unwrap_or_default(),
            in_order: self.sequencer.as_ref().map(Sequencer::counts),
            received: Received {
                traffic: self.received,
                members: fates.members,
                lost: fates.lost,
                recovered: fates.recovered,
                unrecovered: fates.unrecovered,
                late_originals: fates.late_originals,
                bursts: fates.bursts,
                longest_burst: fates.longest_burst,
                burst_lengths: Buckets::new(&Fates::BURST_BOUNDS, fates.burst_lengths),
                latency_us: Buckets::new(&Fates::LATENCY_BOUNDS_US, fates.latency_us),
            },
        }
    }
}
