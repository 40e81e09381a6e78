//! What the edge does because time has passed.

use super::channel::Outlet;
use super::ethernet::Link;
use super::peer::Peer;
use super::plan::Contact;
use super::{Edge, Output, Port, Side, Tick, discovery};
use maelstrom_codec::{Cookie, Heartbeat, Message, Offer, Packet};
use std::time::Duration;

/// The host table ages even when nothing else is due.
const LONGEST_SLEEP: Duration = Duration::from_secs(10);

impl Edge {
    /// When [`Self::run_timers`] is next needed, unless frames come first.
    pub fn deadline(&self) -> Duration {
        self.deadline
    }

    /// When [`Self::ticks`] is next needed, unless frames come first.
    pub fn next_tick(&self) -> Duration {
        self.next_tick
    }

    pub fn run_timers(&mut self, now: Duration, out: &mut impl Output) {
        if now >= self.peers_due {
            let neighbours = self.ask_neighbours(now, out);
            let paced = self.follow_pacers(now);
            let peers = (0..self.peers.len()).flat_map(|peer| {
                [
                    self.send_due_parcel(peer, now, out),
                    self.tend(peer, now, out),
                    self.report_load(peer, now, out),
                ]
            });
            self.peers_due = (peers.chain([neighbours, paced]).flatten())
                .fold(now + LONGEST_SLEEP, Duration::min);
        }
        self.inject(now, out);
        let deadlines = [
            self.decoder.next_deadline(),
            self.delivery.poll(now, &mut self.dropped, out),
            self.run_stages(now, out),
        ];
        self.deadline = (deadlines.into_iter().flatten()).fold(self.peers_due, Duration::min);
    }

    fn ask_neighbours(&mut self, now: Duration, out: &mut impl Output) -> Option<Duration> {
        let edge = &self.plan.config.edge;
        if self.plan.leads && !std::mem::replace(&mut self.announced, true) {
            let announcement = discovery::announcement(edge);
            out.frame(Port::Lan, &announcement);
            out.frame(Port::Wan, &announcement);
        }
        // The other workers overhear the answers, once they have had one.
        let config = &self.plan.config;
        let is_idle = config.in_rack && config.share.shards.is_empty();
        let asks = self.plan.leads || (self.gateway.mac.is_none() && !is_idle);
        self.gateway
            .poll(edge, edge.gateway.filter(|_| asks)?, now, out);
        Some(self.gateway.due)
    }

    /// Returns when the peer's parcel is due, if that is not yet.
    fn send_due_parcel(
        &mut self,
        number: usize,
        now: Duration,
        out: &mut impl Output,
    ) -> Option<Duration> {
        let due = self.peers[number].packer.due()?;
        if due <= now {
            self.send_parcel(number, self.inline_clocks[Side::Lan as usize], out);
        }
        Some(due).filter(|&due| due > now)
    }

    /// Sends a peer's heartbeat and flushes its bins, if they are due. Returns when they next are.
    fn tend(&mut self, number: usize, now: Duration, out: &mut impl Output) -> Option<Duration> {
        let (peer, contact) = (&mut self.peers[number], &self.plan.contacts[number]);
        if peer.config.is_off() {
            return None;
        }
        let (edge, leads) = (&self.plan.config.edge, self.plan.leads);
        let mut next = None;
        let mut wake = |time: Option<Duration>| next = next.into_iter().chain(time).min();

        let link = peer.next_hop(edge, &self.gateway);
        if let Some(link) = link.filter(|_| leads) {
            if now >= peer.pulse.due {
                let config = &self.plan.config;
                let (heartbeat, probes) =
                    peer.beat(config, contact, &self.decoder, out.stamp(), now);
                let to = (contact, peer.cookie(now).unwrap_or_default());
                let probe = Heartbeat {
                    probe: true,
                    ..heartbeat
                };
                let messages =
                    (probes.into_iter().map(|length| (probe, length))).chain([(heartbeat, 0)]);
                let bytes = messages
                    .map(|(each, least)| {
                        send_message(Message::Heartbeat(each), least, link, to, out)
                    })
                    .sum();
                if let Some(titrator) = &mut self.titrator {
                    titrator.charge(bytes, now);
                }
            }
            wake(Some(peer.pulse.due));
        }
        if leads && edge.gateway.is_none() && (link.is_none() || !peer.pulse.is_alive(now)) {
            peer.hop.resolver.poll(edge, peer.config.address, now, out);
            wake(Some(peer.hop.resolver.due));
        }

        if now >= peer.losses.due {
            peer.settle_losses(&self.decoder, now);
        }
        wake(Some(peer.losses.due));

        let cookie = peer.cookie(now).unwrap_or_default();
        let used = if peer.is_encoding(now) {
            peer.config.shards
        } else {
            0
        };
        for channel in peer.shards[..used]
            .iter_mut()
            .flat_map(|shard| &mut shard.channel)
        {
            let outlet = Outlet {
                link,
                contact,
                cookie,
                muted: peer.config.muted,
                titrator: self.titrator.as_mut(),
                traffic: &mut peer.sent,
                dropped: &mut self.dropped,
                out,
            };
            wake(channel.flush(self.clocks[Side::Lan as usize], outlet));
        }
        next
    }

    /// Sends on the rebuilt packets whose originals are overdue.
    fn inject(&mut self, now: Duration, out: &mut impl Output) {
        let plan = &self.plan;
        self.decoder
            .poll(self.clocks[Side::Wan as usize], |rebuilt| {
                let packet = rebuilt.packet;
                // A repair may only yield what its sender's channel covers, and that edge's parcels.
                let Some(route) = plan.route(packet.destination(), packet.source()) else {
                    return Offer::Vetoed;
                };
                let peer = &mut self.peers[route.peer];
                let between_edges = (packet.source(), packet.destination())
                    == (peer.config.address, plan.config.edge.address);
                let covered = !route.of_an_edge || (between_edges && peer.config.has_parcels());
                if !covered || peer.shards[peer.shard_of(&packet)].id != rebuilt.peer {
                    return Offer::Vetoed;
                }
                let Some(priority) = self.flows.admit(&packet, now) else {
                    peer.filtered += 1;
                    return Offer::Filtered;
                };
                let clamped = self.syns.came_clamped(&packet).then_some("mss_clamped");
                if let Some(reason) = clamped.or(peer.objection(&plan.config, now)) {
                    self.dropped.add(reason, 1);
                    return Offer::Withheld;
                }
                self.rebuilt.push(packet.bytes(), (route.peer, priority));
                Offer::Taken
            });
        if self.rebuilt.is_empty() {
            return;
        }
        let mut rebuilt = std::mem::take(&mut self.rebuilt);
        rebuilt.drain(|bytes, (peer, priority)| {
            let packet = Packet::parse(bytes).expect("the decoder has checked it");
            if packet.destination() != self.plan.config.edge.address {
                self.deliver(peer, &packet, Some(priority), now, out);
            } else if let Err(reason) = self.rebuilt_parcel(peer, &packet, now, out) {
                self.dropped.add(reason, 1);
            }
        });
        self.rebuilt = rebuilt;
    }

    /// Emits the ticks that are due, for a switch.
    pub fn ticks(&mut self, now: Duration, mut emit: impl FnMut(Tick)) {
        if now < self.next_tick {
            return;
        }
        let leads = self.plan.leads;
        let needs_ticks = |peer: &Peer| leads && peer.needs_ticks(now);
        let sending = self.peers.iter().filter(|peer| needs_ticks(peer));
        let sending = sending.map(|peer| peer.config.shards as u32).sum();
        self.next_tick = Duration::MAX;
        for peer in self.peers.iter_mut().filter(|peer| needs_ticks(peer)) {
            if let Some(tick) = peer.ticker.poll(&peer.config, sending, now) {
                emit(tick);
            }
            self.next_tick = self.next_tick.min(peer.ticker.due());
        }
    }
}

/// Returns the frame's length.
pub(super) fn send_message(
    message: Message,
    least: usize,
    link: Link,
    (contact, cookie): (&Contact, Cookie),
    out: &mut impl Output,
) -> usize {
    let seal = contact.key.as_ref().map(|key| (key, out.stamp()));
    let mut len = 0;
    out.send(Port::Wan, |frame| {
        let start = frame.len();
        link.write(contact.envelope.family().ether_type(), frame);
        (contact.envelope.with_cookie(cookie)).append(&message, seal, least, frame);
        len = frame.len() - start;
    });
    len
}
