//! Gives the decoder the peers' members and repairs, and judges what it rebuilds.

use super::clamping::Syns;
use super::congestion::{Sign, marked};
use super::flows::Flows;
use super::inbound::{Inbound, Shard};
use super::losses::SETTLING;
use super::silence::Silence;
use maelstrom_fec::{Decoder, DecoderConfig, Offer, PeerId, outline};
use maelstrom_model::config::{Config, Peer};
use maelstrom_model::plan::Plan;
use maelstrom_model::port::{Side, Sighting, Unread};
use maelstrom_model::status::{Counts, PeerStatus, Status};
use maelstrom_roles::class::Class;
use maelstrom_roles::shared::Shared;
use maelstrom_roles::stage::{Heeds, Item, Next, Notice, Stage, Transit, Way};
use maelstrom_wire::{Identifier, Message, MessageError, Packet, Repair};
use std::time::Duration;

/// While traffic comes, its loss is judged this often. While any is lacking, so is asking for more.
const JUDGING: Duration = Duration::from_millis(21);
const ASKING: Duration = Duration::from_millis(5);
/// A configuration that was announced and has not come by then was refused.
const CHANGING: Duration = Duration::from_secs(5);

pub struct Decode {
    decoder: Decoder,
    peers: Vec<Inbound>,
    flows: Flows,
    /// By peer.
    syns: Vec<Syns>,
    silence: Silence,
    /// The times that originals may have come unseen.
    gaps: u64,
    next_settlement: Duration,
    next_judgement: Option<Duration>,
    next_ask: Option<Duration>,
    marked: Vec<u8>,
}

fn settings(plan: &Plan) -> DecoderConfig {
    let (recovery, workers) = (&plan.config.recovery, plan.config.workers);
    DecoderConfig {
        window_bytes: recovery.window_bytes / workers,
        reorder: Duration::from_micros(recovery.reorder_us),
        jitter: Duration::from_micros(recovery.jitter_us),
        injection_pps: Some(recovery.injection_pps.div_ceil(workers as u64)),
        ..DecoderConfig::default()
    }
}

/// Whether other originals of this peer are watched under the one than under the other.
fn watches_others(peer: &Peer, config: &Config, other: &Config) -> bool {
    let alike = |it: &Peer| {
        (&it.name, &it.prefixes, it.shards, it.is_off())
            == (&peer.name, &peer.prefixes, peer.shards, peer.is_off())
    };
    config.prefixes != other.prefixes || !other.peers.iter().any(alike)
}

/// Whether a peer that both plans have may have sent originals which the old one passed over.
fn watches_more(plan: &Plan, old: &Plan) -> bool {
    let kept = |peer: &&Peer| !peer.is_off() && old.number_of(&peer.name).is_some();
    let mut kept = plan.config.peers.iter().filter(kept);
    kept.any(|peer| watches_others(peer, &plan.config, &old.config))
}

impl Decode {
    pub fn new(plan: &Plan) -> Self {
        Self {
            decoder: Decoder::new(settings(plan)),
            peers: Vec::new(),
            flows: Flows::default(),
            syns: Vec::new(),
            silence: Silence::default(),
            gaps: 0,
            next_settlement: Duration::ZERO,
            next_judgement: None,
            next_ask: None,
            marked: Vec::new(),
        }
    }

    fn blind(&mut self, time: Duration) {
        self.decoder.blind(time);
        self.gaps += 1;
    }

    #[inline]
    fn hear_a_peer(&mut self, plan: &Plan, time: Duration) {
        if plan.placement.beside_switch && self.silence.ends_at(time) {
            self.decoder.blind(time);
        }
    }

    /// Lets `feed` give the decoder something, and passes on what that tells of the members' order.
    #[inline]
    fn feed<T>(
        &mut self,
        peer: usize,
        shard: usize,
        time: Duration,
        next: &mut Next,
        feed: impl FnOnce(&mut Decoder, PeerId) -> T,
    ) -> T {
        let id = self.peers[peer].shards[shard].id;
        self.hear_a_peer(next.plan, time);
        self.decoder.tell_order(id, next.shared.peers[peer].is_ordered);
        self.next_judgement.get_or_insert_with(|| time + JUDGING);
        let result = feed(&mut self.decoder, id);
        self.decoder.take_named(|named| _ = next.push(&Item::Named { peer, shard, named }));
        result
    }

    /// The peer and the shard that the decoder knows by this name.
    fn find(peers: &[Inbound], id: PeerId) -> Option<(usize, usize)> {
        let shard = |inbound: &Inbound| inbound.shards.iter().position(|shard| shard.id == id);
        peers.iter().enumerate().find_map(|(peer, inbound)| Some((peer, shard(inbound)?)))
    }

    fn judge(&mut self, now: Duration, next: &mut Next) {
        for (inbound, state) in self.peers.iter_mut().zip(&mut next.shared.peers) {
            let bytes = inbound.bytes + inbound.repair_bytes;
            inbound.congestion.observe(&inbound.fates(&self.decoder), bytes, now);
            let judge = &inbound.congestion.judge;
            (state.overflows, state.is_congested) = (judge.overflows(now), judge.is_congested(now));
        }
    }

    /// Returns whether anything is still lacking.
    fn ask(&mut self, now: Duration, next: &mut Next) -> bool {
        let round_trip = |id| {
            let peer = next.peer(Self::find(&self.peers, id)?.0, now);
            let last = peer.last.filter(|_| peer.objection().is_none() && !peer.state.overflows)?;
            Some(Duration::from_micros(last.round_trip.into()))
        };
        let (mut asks, time) = (Vec::new(), next.shared.tapped[Side::Wan as usize]);
        let lacks = self.decoder.ask(round_trip, time, |id, ask| asks.push((id, ask)));
        for (id, ask) in asks {
            if let Some((peer, _)) = Self::find(&self.peers, id)
                && let Some((header, cookie)) =
                    next.header_to(peer).zip(next.peer(peer, now).cookie())
            {
                next.tell(peer, &header, cookie, &Message::Ask(ask), 0);
                self.peers[peer].asks += 1;
            }
        }
        lacks
    }

    #[inline(always)]
    fn member(
        &mut self,
        peer: usize,
        &Transit { ref frame, class, time, .. }: &Transit,
        next: &mut Next,
    ) -> Option<Identifier> {
        let (plan, packet, inbound) = (next.plan, &frame.packet, &mut self.peers[peer]);
        inbound.bytes += frame.bytes.len() as u64;
        // Counting too many hides a little loss, whereas too few would invent some.
        let heard = next.shared.peers[peer].heard.as_ref();
        let counts = !class.is_excluded
            || heard.is_some_and(|(_, last)| last.exclusions != plan.contacts[peer].exclusions);
        if counts {
            inbound.arrived += 1;
            inbound.fragments += u64::from(packet.is_fragment());
            inbound.congestion.arrived(packet, class.tag, &mut next.shared.peers[peer], time);
        }
        if class.is_news {
            self.flows.arrived(packet, frame.priority, time);
        }
        let feed = |this: &mut Self, packet: &Packet, next: &mut Next| {
            this.feed(peer, class.shard.into(), time, next, |decoder, id| {
                if !counts {
                    decoder.excluded(id);
                }
                decoder.original(id, packet, time)
            })
        };
        if !packet.is_syn() {
            return feed(self, packet, next);
        }
        let mut syns = std::mem::take(&mut self.syns[peer]);
        let identifier = feed(self, &syns.arrived(*packet), next);
        self.syns[peer] = syns;
        identifier
    }

    fn repair(
        &mut self,
        peer: usize,
        repair: &Repair,
        hops: u8,
        transit: &Transit,
        next: &mut Next,
    ) -> Result<(), &'static str> {
        let (outline, shard, time) =
            (outline(repair).map_err(MessageError::reason)?, repair.shard(), transit.time);
        if repair.shards() != next.plan.peer(peer).shards || shard >= repair.shards() {
            return Err("shards_differ");
        }
        if !next.plan.contacts[peer].serves(shard) {
            return Err("shard_moved");
        }
        let inbound = &mut self.peers[peer];
        if time < inbound.changes_until {
            return Err("changing");
        }
        inbound.repair_bytes += transit.frame.bytes.len() as u64;
        next.shared.peers[peer].is_layered = outline.is_layered;
        let Shard { id, ref mut detour } = inbound.shards[shard];
        let suspected = detour.suspected;
        // A titrator sends repairs just when originals are absent.
        if next.peer(peer, time).says(|last| last.titrates) {
            detour.suspected = false;
        } else {
            let queue = inbound.congestion.judge.standing_queue(time);
            detour.repair(repair, outline, queue, time, || self.decoder.received(id));
        }
        if detour.suspected != suspected {
            next.shared.peers[peer].detour = inbound.suspects_detour();
        }
        self.next_ask.get_or_insert_with(|| time + ASKING);
        self.feed(peer, shard, time, next, |decoder, id| {
            _ = decoder.repair(id, repair, hops, time)
        });
        Ok(())
    }

    /// Sends on the rebuilt packets whose originals are overdue.
    fn inject(&mut self, now: Duration, next: &mut Next) {
        let (plan, time) = (next.plan, next.shared.tapped[Side::Wan as usize]);
        self.decoder.poll(time, |rebuilt| {
            let packet = rebuilt.packet;
            // A repair may only yield what its sender's channel covers, and that edge's parcels.
            let Some(route) = next.route(&packet) else {
                return Offer::Vetoed;
            };
            let (peer, inbound) = (route.peer, &mut self.peers[route.peer]);
            let is_parcel = [packet.source(), packet.destination()] == plan.contacts[peer].ends
                && time < next.shared.peers[peer].unpacked_until;
            if (route.of_an_edge && !is_parcel)
                || inbound.shards[plan.shard_of(peer, &packet)].id != rebuilt.peer
            {
                return Offer::Vetoed;
            }
            let Some(priority) = self.flows.admit(&packet, now) else {
                inbound.filtered += 1;
                return Offer::Filtered;
            };
            let Some(mut packet) = self.syns[peer].rebuilt(packet) else {
                next.discard("mss_clamped");
                return Offer::Withheld;
            };
            if let Some(reason) = next.peer(peer, now).objection() {
                next.discard(reason);
                return Offer::Withheld;
            }
            // A titrator is the bottleneck itself, and repairs its own drops on purpose.
            let titrates = next.peer(peer, now).says(|last| last.titrates);
            let pick = || inbound.congestion.pick(&packet, &next.shared.peers[peer], now);
            match (!titrates).then(pick).flatten() {
                Some(Sign::Loss) => {
                    next.discard("congestion");
                    return Offer::Withheld;
                }
                Some(Sign::Mark) => {
                    packet = marked(&packet, &mut self.marked);
                    inbound.marked += 1;
                }
                None => {}
            }
            next.shared.peers[peer].rebuilt_at = Some(now);
            next.push(&Item::Bare { peer, packet, rebuilt: Some(priority), time });
            Offer::Taken
        });
        self.decoder.take_named(|all| {
            for named in all.chunk_by(|a, b| a.peer == b.peer) {
                if let Some((peer, shard)) = Self::find(&self.peers, named[0].peer) {
                    next.push(&Item::Named { peer, shard, named });
                }
            }
        });
    }
}

impl Stage for Decode {
    fn configure(&mut self, plan: &Plan, old: Option<&Plan>, shared: &mut Shared, now: Duration) {
        self.decoder.reconfigure(settings(plan), now);
        if old.is_some_and(|old| watches_more(plan, old)) {
            self.blind(now);
        }
        plan.realign(old, &mut self.syns);
        for gone in plan.realign(old, &mut self.peers).iter().flat_map(|peer| &peer.shards) {
            self.decoder.remove_peer(gone.id);
        }
        for (peer, inbound) in self.peers.iter_mut().enumerate() {
            if old.is_some_and(|old| {
                (old.leads, old.config.workers) != (plan.leads, plan.config.workers)
            }) {
                inbound.losses.census.forget();
            }
            inbound.changes_until = Duration::ZERO;
            let served = plan.contacts[peer].served();
            let moved = plan.former(old, peer).map_or(0, |(_, contact)| contact.served() ^ served);
            for (_, shard) in
                inbound.shards.iter_mut().enumerate().filter(|(n, _)| moved >> n & 1 == 1)
            {
                self.decoder.blind_to(shard.id, now);
                shard.detour.forget();
                self.gaps += 1;
            }
            while inbound.shards.len() < plan.peer(peer).shards {
                inbound
                    .shards
                    .push(Shard { id: self.decoder.add_peer(now), detour: Default::default() });
            }
            shared.peers[peer].detour = inbound.suspects_detour();
        }
    }

    fn heeds(&self, _: &Plan) -> Heeds {
        Heeds::COPIES
    }

    fn push(&mut self, item: &Item, next: &mut Next) -> bool {
        match *item {
            Item::Packet(ref transit @ Transit { way: Way::Tapped, route: Some(route), .. }) => {
                if transit.class.is_news {
                    let (link, plan) = (&mut next.shared.link, next.plan);
                    link.learn(plan, route.peer, Sighting::FromPeer, &transit.frame, transit.time);
                }
                if !route.of_an_edge && !next.shared.bypass {
                    next.shared.identifier = self.member(route.peer, transit, next);
                }
            }
            _ if next.shared.bypass => {}
            Item::Message { peer, ref transit, message: Message::Parcel(_), .. } => {
                // What was news may have been a heartbeat, which has the same ports.
                let class = Class { is_news: true, ..transit.class };
                self.member(peer, &Transit { class, ..*transit }, next);
            }
            Item::Message { peer, ref transit, message: Message::Repair(ref repair), hops } => {
                return self
                    .repair(peer, repair, hops, transit, next)
                    .map_err(|reason| next.discard(reason))
                    .is_ok();
            }
            _ => {}
        }
        next.push(item)
    }

    fn poll(&mut self, now: Duration, next: &mut Next) -> Option<Duration> {
        if now >= self.next_settlement {
            self.next_settlement = now + SETTLING;
            for inbound in &mut self.peers {
                let blamed = inbound.congestion.judge.blamed();
                inbound.losses.settle(&inbound.fates(&self.decoder), blamed, now);
            }
            self.next_judgement.get_or_insert(now);
        }
        self.inject(now, next);
        if self.next_judgement.take_if(|due| now >= *due).is_some() {
            self.judge(now, next);
        }
        if self.next_ask.is_some_and(|due| now >= due) {
            self.next_ask = self.ask(now, next).then_some(now + ASKING);
        }
        let own = [self.next_judgement, self.next_ask, Some(self.next_settlement)];
        own.into_iter().chain([self.decoder.next_deadline()]).flatten().min()
    }

    fn notify(&mut self, notice: Notice, plan: &Plan, shared: &mut Shared) {
        match notice {
            Notice::Attached => self.silence = Silence::default(),
            Notice::Missed(time) => self.blind(time),
            Notice::Coming(config, now) if plan.placement.beside_switch => {
                for (inbound, peer) in self.peers.iter_mut().zip(&plan.config.peers) {
                    if watches_others(peer, &plan.config, config) {
                        inbound.changes_until = now + CHANGING;
                    }
                }
            }
            Notice::Unread(Side::Wan, Unread::TooLong) => {
                shared.dropped.add("too_long", 1);
                self.gaps += 1;
            }
            Notice::Heartbeat { peer, heartbeat, seen, missing, time } => {
                self.peers[peer].congestion.hear(heartbeat, &mut shared.peers[peer], time);
                if plan.leads && !heartbeat.interim {
                    let comparable = !shared.bypass
                        && !missing
                        && heartbeat.prefixes == plan.contacts[peer].prefixes;
                    let trails = plan.config.in_rack || plan.config.workers > 1;
                    self.peers[peer].losses.census.hear(heartbeat, seen, comparable, trails);
                }
                self.hear_a_peer(plan, time);
                self.silence.heartbeat(heartbeat.idle, time);
            }
            _ => {}
        }
    }

    fn count(&self, peer: usize, counts: &mut Counts, now: Duration) {
        counts.gaps = self.gaps;
        self.peers[peer].count(&self.decoder, counts, now);
    }

    fn report(&self, _: &Plan, status: &mut Status) {
        (self.decoder.drops().by_reason().into_iter())
            .for_each(|(reason, count)| status.dropped.add(reason, count));
    }

    fn report_peer(&self, _: &Plan, peer: usize, status: &mut PeerStatus) {
        self.peers[peer].report(&self.decoder, status);
    }
}
