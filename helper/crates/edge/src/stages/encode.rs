//! Makes the repairs for what goes to each peer, where no switch does.

use super::channel::Channel;
use maelstrom_fec::EncoderConfig;
use maelstrom_model::plan::Plan;
use maelstrom_model::port::{Side, Sighting, Unread};
use maelstrom_model::status::{Counts, PeerStatus, Status, Unprotected};
use maelstrom_roles::shared::Shared;
use maelstrom_roles::stage::{Item, Next, Notice, Stage, Transit, Way};
use maelstrom_wire::{Message, Repair};
use std::time::Duration;

#[derive(Default)]
pub struct Encode {
    peers: Vec<Outbound>,
    /// No bin is due sooner.
    due: Duration,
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
}

fn settings(plan: &Plan, number: usize, shard: usize, wan_mtu: usize) -> EncoderConfig {
    let (peer, contact) = (plan.peer(number), &plan.contacts[number]);
    EncoderConfig {
        delayed: peer.delayed,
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
        budget_bps: peer.budget_bps.div_ceil(peer.shards as u64),
        margin: plan.config.titration.as_ref().map_or(0, |each| each.margin),
    }
}

fn send(peer: usize, mut repair: Repair, time: Duration, next: &mut Next) {
    if next.plan.peer(peer).muted {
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
                (next.shared.link).learn(
                    next.plan,
                    route.peer,
                    Sighting::ToPeer,
                    &transit.frame,
                    transit.time,
                );
                if route.of_an_edge || next.plan.excludes(packet) {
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
        let shard = plan.shard_of(peer, packet);
        let served = plan.contacts[peer].serves(shard);
        outbound.originals += u64::from(served);
        if !(served && plan.encodes(plan.peer(peer)) && next.peer(peer, time).wants_repairs()) {
            return self.unprotected.held += 1;
        }
        let (channel, packets) = &mut outbound.channels[shard];
        *packets += 1;
        outbound.bytes += transit.frame.bytes.len() as u64;
        channel.encoder.add(packet, dropped, time, |repair| send(peer, repair, time, next));
        self.due = self.due.min(time + Duration::from_micros(plan.peer(peer).flush_age_us));
    }
}

impl Stage for Encode {
    fn configure(&mut self, plan: &Plan, old: Option<&Plan>, shared: &mut Shared, _: Duration) {
        plan.realign(old, &mut self.peers);
        let peers = self.peers.iter_mut().zip(&plan.config.peers).enumerate();
        for (number, (Outbound { channels, .. }, peer)) in
            peers.filter(|(_, (_, peer))| plan.encodes(peer))
        {
            let former = plan.former(old, number);
            let reset = (former.zip(old)).is_none_or(|((before, _), old)| {
                !old.encodes(before)
                    || (before.resets, before.address) != (peer.resets, peer.address)
            });
            for shard in 0..peer.shards {
                let new = settings(plan, number, shard, shared.peers[number].mtu);
                let (was_served, served) = (
                    former.is_some_and(|(_, each)| each.serves(shard)),
                    plan.contacts[number].serves(shard),
                );
                match channels.get_mut(shard) {
                    Some((channel, _)) if was_served && !served => channel.flush_wanted = true,
                    Some((channel, _)) => channel.configure(
                        peer.code,
                        new,
                        reset || served != was_served,
                        &mut shared.rng,
                    ),
                    None => channels.push((Channel::new(peer.code, new, shared.rng.u16(..)), 0)),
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
        if now >= self.due {
            self.due = Duration::MAX;
            for (peer, outbound) in self.peers.iter_mut().enumerate() {
                let encodes = plan.encodes(plan.peer(peer)) && next.peer(peer, now).wants_repairs();
                for (channel, _) in outbound.channels.iter_mut().take(if encodes {
                    plan.peer(peer).shards
                } else {
                    0
                }) {
                    let due = channel.flush(time, |repair| send(peer, repair, time, next));
                    self.due = self.due.min(due.unwrap_or(Duration::MAX));
                }
            }
        }
        Some(self.due)
    }

    fn notify(&mut self, notice: Notice, _: &Plan, shared: &mut Shared) {
        match notice {
            Notice::Wake => self.due = Duration::ZERO,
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
        counts.sent = self.peers[peer].originals;
    }

    fn report(&self, _: &Plan, status: &mut Status) {
        (status.unprotected, status.encapsulated) = (self.unprotected, self.encapsulated);
    }

    fn report_peer(&self, _: &Plan, peer: usize, status: &mut PeerStatus) {
        let Outbound { channels, bytes, .. } = &self.peers[peer];
        status.sent.epoch =
            channels.first().map_or(0, |(channel, _)| channel.encoder.config().epoch);
        status.sent.packets = channels.iter().map(|(_, packets)| packets).sum();
        status.sent.bytes = *bytes;
        status.sent.flushes = channels.iter().map(|(channel, _)| channel.flushes()).sum();
        (status.shard_packets.iter_mut().zip(channels))
            .for_each(|(sum, (_, packets))| *sum += packets);
    }
}
