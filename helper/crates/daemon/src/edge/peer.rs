//! What the edge keeps for each peer.

use super::channel::Channel;
use super::cookies::Cookies;
use super::ethernet::Link;
use super::gate::Gate;
use super::gauge::Gauge;
use super::losses::Losses;
use super::next_hop::{LearnedHop, Resolver};
use super::path_mtu::PathMtu;
use super::plan::Contact;
use super::pulse::Pulse;
use super::shard::Shard;
use super::ticks::Ticker;
use crate::config::{self, Config, Identity};
use crate::share;
use crate::status::{Buckets, Counts, Parcels, Path, PeerStatus, Received, Report, Sent, Traffic};
use maelstrom_codec::{
    Cookie, Datagram, Decoder, Heartbeat, Key, Message, Packet, Received as Fates, shard_of,
};
use maelstrom_stages::pacing::Pacer;
use maelstrom_stages::packing::{Packer, Unpacker};
use maelstrom_stages::sequencer::{self, Sequencer};
use std::time::Duration;

/// Parcels are not sent into a longer silence than this: three heartbeats, and some slack.
const PARCEL_SILENCE: Duration = Duration::from_millis(900);
/// A peer that was heard this lately has our cookie, and the same for the controller's reports.
const LATELY: Duration = Duration::from_secs(1);
const OUTDATED_FOR: Duration = Duration::from_secs(10);

/// One worker's part of the heartbeat.
#[derive(Clone, Copy, Default)]
pub struct Share {
    counts: Counts,
    longest_burst: u64,
    detour: bool,
}

impl Share {
    pub fn plus(self, more: Self) -> Self {
        Self {
            counts: self.counts.plus(more.counts),
            longest_burst: self.longest_burst.max(more.longest_burst),
            detour: self.detour || more.detour,
        }
    }
}

#[derive(Clone, Copy)]
pub enum Refusal {
    /// It has no cookie, like an earlier release's.
    Outdated,
    /// Its cookie is not ours. A heartbeat says which one its sender wants.
    Cookie(Option<Cookie>),
    Other(&'static str),
}

impl Refusal {
    pub fn reason(self) -> &'static str {
        match self {
            Self::Outdated => "no_cookie",
            Self::Cookie(_) => "bad_cookie",
            Self::Other(reason) => reason,
        }
    }
}

pub struct Peer {
    pub config: config::Peer,
    /// There may be more than are in use, for the sake of their counters.
    pub shards: Vec<Shard>,
    /// What the other workers have to report, and the other helpers.
    pub others: Share,
    pub elsewhere: Counts,
    pub told_at: Option<Duration>,
    /// The loss in our last heartbeat, which a late original must not make fall.
    reported_lost: u64,
    pub losses: Losses,
    pub cookies: Cookies,
    pub outdated_at: Option<Duration>,
    pub mtu: PathMtu,
    pub pulse: Pulse,
    pub hop: LearnedHop,
    /// How its traffic last went on into the LAN.
    pub inward: Option<Link>,
    pub sent: Traffic,
    pub received: Traffic,
    /// As in [`Counts`].
    pub originals_sent: u64,
    pub arrived: u64,
    pub gaps: u64,
    pub exclusions_differ: bool,
    pub fragments: u64,
    pub filtered: u64,
    gate: Gate,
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
    pub fn new(all: &Config, config: &config::Peer, rng: &mut fastrand::Rng) -> Self {
        Self {
            config: config.clone(),
            shards: Vec::new(),
            others: Share::default(),
            elsewhere: Counts::default(),
            told_at: None,
            reported_lost: 0,
            losses: Losses::default(),
            cookies: Cookies::new(
                Key::new(all.secret()),
                None,
                config.address,
                all.edge.address,
            ),
            outdated_at: None,
            mtu: PathMtu::default(),
            sent: Traffic::default(),
            pulse: Pulse::new(rng.u16(..)),
            hop: LearnedHop::default(),
            inward: None,
            received: Traffic::default(),
            originals_sent: 0,
            arrived: 0,
            gaps: 0,
            exclusions_differ: false,
            filtered: 0,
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
        contact: &Contact,
        decoder: &mut Decoder,
        rng: &mut fastrand::Rng,
        now: Duration,
    ) {
        let old = std::mem::replace(&mut self.config, new.clone());
        if old.address != new.address {
            self.pulse.forget_peer();
            self.hop = LearnedHop::default();
        }
        if (old.address, self.mtu.limit()) != (new.address, all.edge.wan_mtu) {
            self.mtu = PathMtu::new(all.edge.wan_mtu, rng.u8(..));
        }
        let edge = Identity {
            wan_mtu: self.mtu.get(),
            ..all.edge
        };
        let (secret, key) = (Key::new(all.secret()), contact.key.as_ref());
        self.cookies
            .replace(Cookies::new(secret, key, new.address, edge.address));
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
                self.gaps += 1;
            }
            match &mut shard.channel {
                _ if number >= used => {}
                Some(channel) if was_served && !shard.served => channel.flush_soon(),
                Some(channel) => {
                    let reset = reset || shard.served != was_served;
                    channel.configure(&edge, new, number, reset, rng)
                }
                none => *none = Some(Channel::new(&edge, new, number, rng)),
            }
        }
        self.encodes = !new.is_off() && all.encodes(new);
    }

    pub fn next_hop(&self, edge: &Identity, gateway: &Resolver) -> Option<Link> {
        let by_gateway = gateway.mac.map(|destination| Link {
            destination,
            source: edge.mac,
            tag: edge.vlan,
        });
        // A router may ignore ARP from outside its subnet.
        by_gateway.or_else(|| self.hop.link(edge))
    }

    /// What to put into messages to it.
    pub fn cookie(&self, now: Duration) -> Option<Cookie> {
        self.cookies
            .to_send(self.config.one_way && !self.pulse.is_alive(now))
    }

    /// Opens a datagram from its address. `stamp` is our clock, for seals.
    pub fn admit<'a>(
        &mut self,
        key: Option<&Key>,
        datagram: &Datagram<'a>,
        stamp: impl FnOnce() -> u64,
    ) -> Result<(Message<'a>, Cookie), Refusal> {
        let Some((cookie, payload)) = Cookie::split(datagram.payload) else {
            return Err(match datagram.payload {
                [1, ..] => Refusal::Outdated,
                _ => Refusal::Other("unknown_version"),
            });
        };
        let inner = Datagram {
            payload,
            ..*datagram
        };
        let message = self
            .gate
            .admit(key, &inner, stamp)
            .map_err(Refusal::Other)?;
        match message {
            _ if self.cookies.admits(cookie, &message) => Ok((message, cookie)),
            Message::Heartbeat(beat) if !beat.probe => Err(Refusal::Cookie(Some(beat.cookie))),
            _ => Err(Refusal::Cookie(None)),
        }
    }

    pub fn needs_hello(&self, now: Duration) -> bool {
        !self.pulse.heard_within(LATELY, now)
    }

    /// For each worker. The heartbeat was admitted with `cookie`.
    pub fn hear(
        &mut self,
        heartbeat: &Heartbeat,
        cookie: Cookie,
        contact: &Contact,
        now: Duration,
    ) {
        self.cookies.hear(heartbeat, cookie);
        self.exclusions_differ = heartbeat.exclusions != contact.exclusions;
        let before = self.mtu.get();
        self.mtu.hear(heartbeat, now);
        if self.mtu.get() != before {
            let channels = self.shards.iter_mut().flat_map(|shard| &mut shard.channel);
            channels.for_each(|channel| channel.set_mtu(self.mtu.get()));
        }
    }

    /// For the one who speaks for the edge.
    pub fn take_census(
        &mut self,
        heartbeat: &Heartbeat,
        all: &Config,
        contact: &Contact,
        decoder: &Decoder,
        now: Duration,
    ) {
        let comparable = !self.bypass
            && heartbeat.prefixes == contact.prefixes
            && (!all.in_rack || self.is_told(now));
        let (seen, trails) = (
            self.whole(decoder, now).counts,
            all.in_rack || all.workers > 1,
        );
        self.losses.census.hear(heartbeat, seen, comparable, trails);
    }

    /// The counts that this worker speaks of are now of other workers or helpers than before.
    pub fn start_speaking(&mut self) {
        (self.others, self.reported_lost) = Default::default();
        self.losses.census.forget();
        self.pulse.new_epoch();
    }

    fn is_told(&self, now: Duration) -> bool {
        self.told_at.is_some_and(|time| now < time + LATELY)
    }

    /// The heartbeat to send now, and the lengths of the probes to send in front of it.
    pub fn beat(
        &mut self,
        all: &Config,
        contact: &Contact,
        decoder: &Decoder,
        stamp: u64,
        now: Duration,
    ) -> (Heartbeat, Vec<usize>) {
        let Share {
            counts,
            longest_burst,
            detour,
        } = self.whole(decoder, now);
        self.reported_lost = self
            .reported_lost
            .max(counts.lost.saturating_sub(counts.late));
        let needs_controller = all.in_rack || !self.encodes;
        let report = Heartbeat {
            shards: self.config.shards as u8,
            bypass: self.bypass,
            yields: self.config.yields,
            unsealed: !self.encodes,
            detour,
            titrates: all.titration.is_some(),
            unpacks: self.config.has_parcels() && !self.bypass,
            observes: all.observe,
            sent_trails: needs_controller || all.workers > 1,
            sent_unknown: needs_controller && !self.is_told(now),
            members: counts.members as u32,
            lost: self.reported_lost as u32,
            recovered: counts.recovered as u32,
            bursts: counts.bursts as u32,
            longest_burst: longest_burst.try_into().unwrap_or(u32::MAX),
            prefixes: contact.prefixes,
            exclusions: contact.exclusions,
            sent: counts.sent as u32,
            segments: counts.segments as u32,
            named: counts.named as u32,
            cookie: self.cookies.to_give(stamp),
            ..Heartbeat::default()
        };
        let mut heartbeat = self.pulse.beat(report, now);
        let may_probe = !self.bypass && self.pulse.says(now, |last| last.heard);
        let probes = self.mtu.beat(&mut heartbeat, may_probe, now);
        (heartbeat, probes)
    }

    pub fn settle_losses(&mut self, decoder: &Decoder, now: Duration) {
        let yields = self.pulse.says(now, |last| last.yields);
        self.losses.settle(&self.fates(decoder), yields, now);
    }

    fn fates(&self, decoder: &Decoder) -> Fates {
        self.shards
            .iter()
            .map(|shard| decoder.received(shard.id))
            .sum()
    }

    fn is_sending(&self, now: Duration) -> bool {
        let wanted = self.pulse.last(now).map(|last| !last.bypass);
        !self.config.is_off()
            && !self.bypass
            && wanted.unwrap_or(self.config.one_way)
            && self.cookie(now).is_some()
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
            && !self.mtu.too_small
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

    pub fn share(&self, decoder: &Decoder, now: Duration) -> Share {
        let fates = self.fates(decoder);
        let bursts = (self.shards.iter()).map(|shard| decoder.recent_longest_burst(shard.id, now));
        Share {
            counts: Counts {
                sent: self.originals_sent,
                arrived: self.arrived,
                segments: self.received.repair_segments,
                named: (self.shards.iter())
                    .map(|shard| shard.detour.coverage.named)
                    .sum(),
                members: fates.members,
                lost: fates.lost,
                late: fates.late(),
                excused: fates.excused,
                recovered: fates.recovered,
                bursts: fates.bursts,
                gaps: self.gaps,
            },
            longest_burst: bursts.max().unwrap_or(0),
            detour: self.suspects_detour(),
        }
    }

    fn whole(&self, decoder: &Decoder, now: Duration) -> Share {
        let mut whole = self.share(decoder, now).plus(self.others);
        whole.counts = whole.counts.plus(self.elsewhere);
        whole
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
        let (fates, losses) = (self.fates(decoder), &self.losses);
        let channels = || self.shards.iter().flat_map(|shard| &shard.channel);
        let sequencers = self.shards.iter().flat_map(|shard| &shard.sequencer);
        PeerStatus {
            alive: self.pulse.is_alive(now),
            hears_us: self.pulse.says(now, |last| last.heard),
            outdated: !self.pulse.is_alive(now)
                && self
                    .outdated_at
                    .is_some_and(|time| now < time + OUTDATED_FOR),
            sending: self.is_sending(now),
            cookie: self.cookie(now).map(|cookie| cookie.to_string()),
            counts: self.share(decoder, now).counts,
            report: self.pulse.last(now).map(Report::from),
            path: Path {
                prefixes_differ: self
                    .pulse
                    .says(now, |last| last.prefixes != contact.prefixes),
                long_packets_vanish: self.mtu.too_small && self.pulse.is_alive(now),
                detour: self.suspects_detour(),
                mtu: self.mtu.get(),
                sent: losses.census.sent,
                came: losses.census.came,
                fragments: self.fragments,
                filtered: self.filtered,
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
            in_order: sequencers
                .map(Sequencer::counts)
                .reduce(sequencer::Counts::plus),
            rate_control: self.pacer.as_ref().map(Pacer::counts),
            parcels: self.config.has_parcels().then_some(self.parcels),
            received: Received {
                traffic: self.received,
                members: self.arrived + losses.lost(),
                lost: losses.lost(),
                recovered: fates.recovered,
                unrecovered: losses.unrecovered(),
                congestion_lost: losses.congestion,
                late_originals: fates.late(),
                duplicates: fates.duplicates,
                bursts: fates.bursts,
                longest_burst: fates.longest_burst,
                burst_lengths: Buckets::new(&Fates::BURST_BOUNDS, fates.burst_lengths),
                latency_us: Buckets::new(&Fates::LATENCY_BOUNDS_US, fates.latency_us),
            },
        }
    }
}
