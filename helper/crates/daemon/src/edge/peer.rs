//! What the edge keeps for each peer.

use super::channel::Channel;
use super::ethernet::Link;
use super::gate::Gate;
use super::gauge::Gauge;
use super::next_hop::{LearnedHop, Resolver};
use super::plan::Contact;
use super::pulse::Pulse;
use super::shard::Shard;
use super::ticks::Ticker;
use crate::config::{self, Config, Identity};
use crate::share;
use crate::status::{Buckets, Parcels, Path, PeerStatus, Received, Report, Sent, Traffic};
use maelstrom_codec::{Decoder, Heartbeat, Packet, Received as Fates, shard_of};
use maelstrom_stages::pacing::Pacer;
use maelstrom_stages::packing::{Packer, Unpacker};
use maelstrom_stages::sequencer::{Counts, Sequencer};
use std::time::Duration;

/// Parcels are not sent into a longer silence than this: three heartbeats, and some slack.
const PARCEL_SILENCE: Duration = Duration::from_millis(900);

pub struct Peer {
    pub config: config::Peer,
    /// There may be more than are in use, for the sake of their counters.
    pub shards: Vec<Shard>,
    /// What the other workers have to report, and the other helpers.
    pub others: Heartbeat,
    pub elsewhere: Heartbeat,
    pub pulse: Pulse,
    pub hop: LearnedHop,
    /// How its traffic last went on into the LAN.
    pub inward: Option<Link>,
    pub sent: Traffic,
    pub received: Traffic,
    /// Of its originals, those that it should have encoded, and the fragments among them.
    pub eligible: u64,
    pub fragments: u64,
    pub gate: Gate,
    pub ticker: Ticker,
    pub gauge: Gauge,
    pub pacer: Option<Pacer>,
    pub packer: Packer,
    pub unpacker: Unpacker,
    pub parcels: Parcels,
    /// This edge is in bypass.
    pub bypass: bool,
    /// Its packets are being held for the sequencer.
    pub holds: bool,
    /// The helper encodes for it.
    pub encodes: bool,
}

impl Peer {
    /// [`Self::configure`] completes it.
    pub fn new(config: &config::Peer, rng: &mut fastrand::Rng) -> Self {
        Self {
            config: config.clone(),
            shards: Vec::new(),
            others: Heartbeat::default(),
            elsewhere: Heartbeat::default(),
            sent: Traffic::default(),
            pulse: Pulse::new(rng.u16(..)),
            hop: LearnedHop::default(),
            inward: None,
            received: Traffic::default(),
            eligible: 0,
            fragments: 0,
            gate: Gate::default(),
            ticker: Ticker::default(),
            gauge: Gauge::default(),
            pacer: None,
            packer: Packer::default(),
            unpacker: Unpacker::default(),
            parcels: Parcels::default(),
            bypass: false,
            holds: false,
            encodes: false,
        }
    }

    pub fn configure(
        &mut self,
        all: &Config,
        new: &config::Peer,
        decoder: &mut Decoder,
        rng: &mut fastrand::Rng,
        now: Duration,
    ) {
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
        if self.pacer.as_ref().map(Pacer::scheme) != new.rate_control {
            self.pacer = new.rate_control.map(Pacer::new);
        }
        while self.shards.len() < new.shards {
            self.shards.push(Shard::new(decoder.add_peer(now)));
        }
        let reset = !self.encodes || (old.resets, old.address) != (new.resets, new.address);
        let used = if new.is_off() || !all.encodes(new) {
            0
        } else {
            new.shards
        };
        let served = share::served(all, new);
        for (number, shard) in self.shards.iter_mut().enumerate() {
            let was_served = std::mem::replace(&mut shard.served, served >> number & 1 == 1);
            if shard.served != was_served {
                decoder.blind_to(shard.id, now);
                shard.detour.forget();
            }
            match &mut shard.channel {
                _ if number >= used => {}
                Some(channel) if was_served && !shard.served => channel.flush_soon(),
                Some(channel) => {
                    let reset = reset || shard.served != was_served;
                    channel.configure(&all.edge, new, number, reset, rng)
                }
                none => *none = Some(Channel::new(&all.edge, new, number, rng)),
            }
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
            (self.suspects_detour(), "detour"),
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

    pub fn takes_parcels(&self, now: Duration) -> bool {
        let willing = self.pulse.says(now, |last| last.unpacks && last.heard);
        willing
            && !self.bypass
            && self.pulse.heard_within(PARCEL_SILENCE, now)
            && !self.pulse.long_packets_vanish(now)
    }

    pub fn shard_of(&self, packet: &Packet) -> usize {
        match self.config.shards {
            1 => 0,
            shards => shard_of(packet.source(), packet.destination(), shards),
        }
    }

    pub fn holding(&mut self, shard: usize) -> Option<&mut Sequencer> {
        self.shards[shard].sequencer.as_mut().filter(|_| self.holds)
    }

    fn suspects_detour(&self) -> bool {
        self.shards.iter().any(|shard| shard.detour.suspected)
    }

    /// This worker's part of the loss report.
    pub fn report(&self, decoder: &Decoder, now: Duration) -> Heartbeat {
        let start = Heartbeat {
            detour: self.suspects_detour(),
            ..Heartbeat::default()
        };
        let reports = self
            .shards
            .iter()
            .map(|shard| decoder.report(shard.id, now));
        reports.fold(start, Heartbeat::plus)
    }

    pub fn flush_soon(&mut self) {
        match self.config.interleaving().filter(|_| !self.encodes) {
            Some(code) => self.ticker.sweep(&code, self.config.shards),
            None => (self.shards.iter_mut().flat_map(|shard| &mut shard.channel))
                .for_each(Channel::flush_soon),
        }
    }

    pub fn is_encoding(&self, now: Duration) -> bool {
        self.encodes && self.is_sending(now)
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
        let fates: Fates = self
            .shards
            .iter()
            .map(|shard| decoder.received(shard.id))
            .sum();
        let detours = || self.shards.iter().map(|shard| &shard.detour);
        let channels = || self.shards.iter().flat_map(|shard| &shard.channel);
        let sequencers = self.shards.iter().flat_map(|shard| &shard.sequencer);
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
                detour: self.suspects_detour(),
                eligible: self.eligible,
                fragments: self.fragments,
                named: detours().map(|detour| detour.coverage.named).sum(),
                spanned: detours().map(|detour| detour.coverage.spanned).sum(),
                reach: detours().map(|detour| detour.reach).max().unwrap_or(0)
                    * self.config.shards as u32,
            },
            next_hop: next_hop.map(|link| link.destination),
            sent: Sent {
                epoch: channels().next().map_or(0, Channel::epoch),
                traffic: self.sent,
                flushes: channels().map(Channel::flushes).sum(),
            },
            shard_packets: (self.shards[..self.config.shards].iter())
                .map(|shard| shard.packets)
                .collect(),
            in_order: sequencers.map(Sequencer::counts).reduce(Counts::plus),
            rate_control: self.pacer.as_ref().map(Pacer::counts),
            parcels: self.config.has_parcels().then_some(self.parcels),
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
