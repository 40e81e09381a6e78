//! Makes the repairs for what goes to each peer, where no switch does.

use super::auto::{Auto, Walks};
use super::channel::Channel;
use maelstrom_fec::{Code, EncoderConfig};
use maelstrom_model::plan::Plan;
use maelstrom_model::port::{Side, Sighting, Unread};
use maelstrom_model::status::{Counts, PeerStatus, Status, Unprotected};
use maelstrom_roles::shared::Shared;
use maelstrom_roles::stage::{Item, Next, Notice, Stage, Transit, Way};
use maelstrom_tuner::loopbacks::Meter;
use maelstrom_tuner::{Choice, Tuner};
use maelstrom_wire::{Ask, Message, Repair};
use std::time::Duration;

/// No code has anything due sooner than this after a member.
const SOONEST: Duration = Duration::from_millis(1);
/// While there is traffic, and while there is none.
const TUNING: [Duration; 2] = [Duration::from_millis(50), Duration::from_millis(250)];

#[derive(Default)]
pub struct Encode {
    peers: Vec<Outbound>,
    /// No bin is due sooner.
    due: Duration,
    next_tuning: Duration,
    asks: Vec<(usize, Ask)>,
    unprotected: Unprotected,
    encapsulated: u64,
}

#[derive(Default)]
struct Outbound {
    /// By shard, with the originals that each has taken. They outlast their use, for their counters.
    channels: Vec<(Channel, u64)>,
    /// Encoded or held.
    originals: u64,
    bytes: u64,
    auto: Auto,
    /// Of what a switch encodes.
    meter: Meter,
    /// The peer's count of repairs' bytes, at the last choice.
    repair_bytes: u64,
    /// A switch has reported since.
    is_reported: bool,
    measures: bool,
}

fn settings(
    plan: &Plan,
    (number, shard): (usize, usize),
    wan_mtu: usize,
    choice: Option<Choice>,
) -> (Code, EncoderConfig) {
    let (peer, contact) = (plan.peer(number), &plan.contacts[number]);
    let channels: usize = plan.config.peers.iter().map(|each| each.shards).sum();
    let memory = plan.config.recovery.window_bytes / 4 / channels;
    let config = EncoderConfig {
        memory: memory.max(EncoderConfig::MIN_MEMORY),
        most_copies: choice.map_or(u8::MAX, |choice| choice.most_copies),
        delayed: choice.map_or(peer.delayed, |choice| choice.delayed),
        by_size: peer.by_size,
        reserved: contact.wrapping_len(),
        channel: peer.channel | (shard as u16) << 8,
        shard_bits: peer.shards.ilog2() as u8,
        epoch: 0,
        family: contact.envelope.family(),
        wan_mtu,
        link_overhead: if plan.config.edge.vlan.is_some() { 18 } else { 14 },
        flush_age: Duration::from_micros(peer.flush_age_us),
        patience: peer.patience_us.map(Duration::from_micros),
        budget_bps: choice.map_or(peer.budget_bps.div_ceil(peer.shards as u64), |it| it.budget_bps),
        margin: plan.config.titration.as_ref().map_or(0, |each| each.margin),
    };
    (choice.map_or(peer.code, |choice| choice.code), config)
}

fn send(peer: usize, auto: &Auto, mut repair: Repair, time: Duration, next: &mut Next) {
    if auto.choice.is_some_and(|choice| choice.muted) {
        return next.discard("muted");
    }
    let Some(header) = next.header_to(peer) else {
        return next.discard("no_next_hop");
    };
    // The encoder runs on the times of arrival. An age without our backlog would make the peer
    // think that it was watching for members which passed long before.
    let backlog = next.sink.now().saturating_sub(time).as_millis();
    repair.age_ms = repair.age_ms.saturating_add(backlog.try_into().unwrap_or(u16::MAX));
    let contact = &next.plan.contacts[peer];
    let envelope = contact.envelope.with_cookie(next.peer(peer, time).cookie().unwrap_or_default());
    let seal = contact.key.as_ref().map(|key| (key, next.sink.stamp()));
    let write = &|frame: &mut Vec<u8>| {
        frame.extend_from_slice(&header);
        envelope.append(&Message::Repair(repair), seal, 0, frame);
    };
    next.push(&Item::Repair { peer, need: repair.need, queued: false, time, write });
}

impl Encode {
    /// The peer whose channel an original belongs to.
    fn classify(&mut self, transit: &Transit, next: &mut Next) -> Option<usize> {
        let (packet, counts) = (&transit.frame.packet, &mut self.unprotected);
        *match transit.route {
            Some(route) if transit.way == Way::Own => return Some(route.peer),
            // The next router will discard it, and a repair would bring it back with a good checksum.
            _ if !packet.has_intact_header() => &mut counts.malformed,
            None => &mut counts.no_channel,
            Some(route) => {
                if transit.class.is_news {
                    let (link, plan) = (&mut next.shared.link, next.plan);
                    link.learn(plan, route.peer, Sighting::ToPeer, &transit.frame, transit.time);
                }
                if route.of_an_edge || transit.class.is_excluded {
                    &mut counts.excluded
                } else if packet.bytes().len() > next.shared.peers[route.peer].mtu {
                    &mut counts.too_long
                } else {
                    return Some(route.peer);
                }
            }
        } += 1;
        None
    }

    fn encode(&mut self, peer: usize, transit: &Transit, dropped: bool, next: &mut Next) {
        let (plan, packet, time, outbound) =
            (next.plan, &transit.frame.packet, transit.time, &mut self.peers[peer]);
        let shard = usize::from(transit.class.shard);
        let served = plan.contacts[peer].serves(shard);
        outbound.originals += u64::from(served);
        if !(served && plan.encodes(plan.peer(peer)) && next.peer(peer, time).wants_repairs()) {
            return self.unprotected.held += 1;
        }
        let (channel, packets) = &mut outbound.channels[shard];
        *packets += 1;
        outbound.bytes += transit.frame.bytes.len() as u64;
        let (auto, len) = (&mut outbound.auto, transit.frame.bytes.len());
        (auto.sent.packets, auto.sent.bytes) =
            (auto.sent.packets + 1, auto.sent.bytes + len as u64);
        (auto.sent.longest, auto.shards) =
            (auto.sent.longest.max(Some(len)), auto.shards | 1 << shard);
        channel.encoder.add(packet, dropped, time, |repair| send(peer, auto, repair, time, next));
        self.due = self.due.min(time + SOONEST);
    }

    /// Returns whether there was any traffic.
    fn tune(&mut self, plan: &Plan, shared: &mut Shared, now: Duration) -> bool {
        let mut is_busy = false;
        let walks = Walks::read(plan, self.peers.iter_mut().map(|each| &mut each.meter), now);
        for (number, (outbound, peer)) in self.peers.iter_mut().zip(&plan.config.peers).enumerate()
        {
            let (auto, channels) = (&mut outbound.auto, &mut outbound.channels);
            let encodes = plan.encodes(peer);
            let Some(limits) = peer.auto.filter(|_| !peer.is_off()) else {
                (*auto, outbound.measures) = (Auto::default(), matches!(peer.code, Code::Count(_)));
                continue;
            };
            let repair_bytes = shared.peers[number].repair_bytes;
            auto.sent.repair_bytes += repair_bytes - outbound.repair_bytes;
            (outbound.repair_bytes, is_busy) = (repair_bytes, is_busy || auto.sent.packets > 0);
            let part = walks.part(number, &limits);
            if (std::mem::take(&mut outbound.is_reported) || encodes)
                && auto.choose(shared.peer(plan, number, now), &limits, part, encodes, now)
            {
                for (shard, (channel, _)) in channels.iter_mut().enumerate().take(peer.shards) {
                    let (code, new) =
                        settings(plan, (number, shard), shared.peers[number].mtu, auto.choice);
                    channel.configure(code, new, false, &mut shared.rng);
                }
                self.due = Duration::ZERO;
            }
            outbound.measures = match auto.choice {
                Some(choice) if encodes => choice.measures,
                _ => peer.code == Tuner::measuring_xor(),
            };
        }
        is_busy
    }
}

impl Stage for Encode {
    fn configure(&mut self, plan: &Plan, old: Option<&Plan>, shared: &mut Shared, now: Duration) {
        plan.realign(old, &mut self.peers);
        self.tune(plan, shared, now);
        let peers = self.peers.iter_mut().zip(&plan.config.peers).enumerate();
        for (number, (Outbound { channels, auto, .. }, peer)) in
            peers.filter(|(_, (_, peer))| plan.encodes(peer))
        {
            let former = plan.former(old, number);
            let reset = (former.zip(old)).is_none_or(|((before, _), old)| {
                !old.encodes(before)
                    || (before.resets, before.address) != (peer.resets, peer.address)
            });
            for shard in 0..peer.shards {
                let (code, new) =
                    settings(plan, (number, shard), shared.peers[number].mtu, auto.choice);
                let (was_served, served) = (
                    former.is_some_and(|(_, each)| each.serves(shard)),
                    plan.contacts[number].serves(shard),
                );
                match channels.get_mut(shard) {
                    Some((channel, _)) if was_served && !served => channel.flush_wanted = true,
                    Some((channel, _)) => {
                        channel.configure(code, new, reset || served != was_served, &mut shared.rng)
                    }
                    None => channels.push((Channel::new(code, new, shared.rng.u16(..)), 0)),
                }
            }
        }
    }

    fn push(&mut self, item: &Item, next: &mut Next) -> bool {
        let sent = next.push(item);
        if let Item::Packet(transit) = item
            && transit.way != Way::Stray
            && let Some(peer) = self.classify(transit, next)
        {
            self.encode(peer, transit, !sent, next);
        }
        sent
    }

    fn poll(&mut self, now: Duration, next: &mut Next) -> Option<Duration> {
        let (plan, time) = (next.plan, next.shared.tapped[Side::Lan as usize]);
        if now >= self.next_tuning {
            self.next_tuning = now + TUNING[usize::from(!self.tune(plan, next.shared, now))];
        }
        for (peer, ask) in self.asks.drain(..) {
            let Outbound { channels, auto, .. } = &mut self.peers[peer];
            if let Some((channel, _)) = channels.get_mut(ask.shard())
                && auto.choice.is_none_or(|choice| choice.answers)
            {
                channel.encoder.answer(&ask, time, |repair| send(peer, auto, repair, time, next));
            }
        }
        if now >= self.due {
            self.due = Duration::MAX;
            for (peer, outbound) in self.peers.iter_mut().enumerate() {
                let encodes = plan.encodes(plan.peer(peer)) && next.peer(peer, now).wants_repairs();
                for (channel, _) in outbound.channels.iter_mut().take(if encodes {
                    plan.peer(peer).shards
                } else {
                    0
                }) {
                    let due = channel
                        .flush(time, |repair| send(peer, &outbound.auto, repair, time, next));
                    self.due = self.due.min(due.unwrap_or(Duration::MAX));
                }
            }
        }
        Some(self.due.min(self.next_tuning))
    }

    fn notify(&mut self, notice: Notice, plan: &Plan, shared: &mut Shared) {
        match notice {
            Notice::Wake => self.due = Duration::ZERO,
            Notice::Ask { peer, ask } if !shared.bypass => self.asks.push((peer, ask)),
            Notice::Reported { peer, counts }
                if counts.link.is_none() && !plan.encodes(plan.peer(peer)) =>
            {
                self.peers[peer].meter.add(counts.sent, counts.bytes);
                let Outbound { auto: Auto { sent, .. }, is_reported, .. } = &mut self.peers[peer];
                (sent.packets, sent.bytes) =
                    (sent.packets + counts.sent, sent.bytes + counts.bytes);
                sent.repair_bytes += counts.repair_bytes;
                (*is_reported, self.next_tuning) = (true, Duration::ZERO);
            }
            Notice::Flush(peer) => {
                (self.peers[peer].channels.iter_mut())
                    .for_each(|(channel, _)| channel.flush_wanted = true);
                self.due = Duration::ZERO;
            }
            Notice::Heartbeat { peer, .. } => {
                let wan_mtu = shared.peers[peer].mtu;
                let encoders =
                    self.peers[peer].channels.iter_mut().map(|(channel, _)| &mut channel.encoder);
                for encoder in encoders.filter(|encoder| encoder.config().wan_mtu != wan_mtu) {
                    encoder.reconfigure(EncoderConfig { wan_mtu, ..*encoder.config() });
                }
            }
            Notice::Unread(Side::Lan, Unread::Malformed) => self.unprotected.malformed += 1,
            Notice::Unread(Side::Lan, Unread::TooLong) => self.unprotected.too_long += 1,
            Notice::Unread(Side::Lan, cause @ (Unread::NotIp | Unread::Encapsulated)) => {
                self.unprotected.not_ip += 1;
                self.encapsulated += u64::from(cause == Unread::Encapsulated);
            }
            _ => {}
        }
    }

    fn count(&self, peer: usize, counts: &mut Counts, _: Duration) {
        (counts.sent, counts.measures) = (self.peers[peer].originals, self.peers[peer].measures);
    }

    fn report(&self, _: &Plan, status: &mut Status) {
        (status.unprotected, status.encapsulated) = (self.unprotected, self.encapsulated);
    }

    fn report_peer(&self, plan: &Plan, peer: usize, status: &mut PeerStatus) {
        let Outbound { channels, bytes, auto, .. } = &self.peers[peer];
        status.tuning = auto.status(plan.peer(peer).shards);
        status.sent.epoch =
            channels.first().map_or(0, |(channel, _)| channel.encoder.config().epoch);
        status.sent.packets = channels.iter().map(|(_, packets)| packets).sum();
        status.sent.bytes = *bytes;
        status.sent.flushes = channels.iter().map(|(channel, _)| channel.flushes()).sum();
        (status.shard_packets.iter_mut().zip(channels))
            .for_each(|(sum, (_, packets))| *sum += packets);
    }
}
