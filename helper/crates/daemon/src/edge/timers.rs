//! What the edge does because time has passed.

use super::channel::Outlet;
use super::ethernet::Link;
use super::plan::Contact;
use super::{Edge, Output, Port, Tick, discovery};
use maelstrom_codec::{Heartbeat, Message, Offer, Rebuilt};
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
        let Self {
            plan,
            peers,
            decoder,
            dropped,
            delivery,
            gateway,
            syns,
            titrator,
            clocks: [lan_clock, wan_clock],
            ..
        } = self;
        let edge = &plan.config.edge;
        let mut deadline = now + LONGEST_SLEEP;
        let mut wake = |time: Option<Duration>| deadline = deadline.min(time.unwrap_or(deadline));

        if !std::mem::replace(&mut self.announced, true) {
            let announcement = discovery::announcement(edge);
            out.frame(Port::Lan, &announcement);
            out.frame(Port::Wan, &announcement);
        }
        if let Some(address) = edge.gateway {
            gateway.poll(edge, address, now, out);
            wake(Some(gateway.due));
        }

        for (n, peer) in peers
            .iter_mut()
            .enumerate()
            .filter(|(_, peer)| !peer.config.is_off())
        {
            let contact = &plan.contacts[n];
            let link = peer.next_hop(edge, gateway);
            if let Some(link) = link {
                if now >= peer.pulse.due {
                    let report = Heartbeat {
                        bypass: peer.bypass,
                        yields: peer.config.yields,
                        unsealed: !peer.encodes,
                        titrates: titrator.is_some(),
                        detour: peer.detour.suspected,
                        prefixes: contact.prefixes,
                        ..decoder.report(peer.id, now)
                    };
                    let mut heartbeat = peer.pulse.beat(report, now);
                    let mut bytes = send_heartbeat(heartbeat, 0, link, contact, out);
                    if !peer.bypass && peer.pulse.take_probe(now) {
                        heartbeat.probe = true;
                        bytes += send_heartbeat(heartbeat, edge.wan_mtu, link, contact, out);
                    }
                    if let Some(titrator) = titrator {
                        titrator.charge(bytes, now);
                    }
                }
                wake(Some(peer.pulse.due));
            }
            if edge.gateway.is_none() && !peer.pulse.is_alive(now) {
                peer.hop.resolver.poll(edge, peer.config.address, now, out);
                wake(Some(peer.hop.resolver.due));
            }

            let muted = peer.config.muted;
            if let Some(channel) = peer.sending_channel(now) {
                wake(channel.flush(
                    *lan_clock,
                    Outlet {
                        link,
                        contact,
                        muted,
                        titrator: titrator.as_mut(),
                        dropped,
                        out,
                    },
                ));
            }
        }

        decoder.poll(
            *wan_clock,
            |Rebuilt {
                 peer: id,
                 identifier,
                 packet,
                 ..
             }| {
                // A repair may only yield what its sender's channel covers.
                let route = plan.route(packet.destination(), packet.source());
                let peer = route
                    .filter(|route| !route.of_an_edge)
                    .map(|route| &mut peers[route.peer]);
                let Some(peer) = peer.filter(|peer| peer.id == id) else {
                    return Offer::Vetoed;
                };
                let clamped = syns.came_clamped(&packet).then_some("mss_clamped");
                if let Some(reason) = clamped.or(peer.objection(&plan.config, now)) {
                    dropped.add(reason, 1);
                    return Offer::Withheld;
                }
                let inward = peer.inward;
                match peer.holding().zip(delivery.hosts.get(packet.destination())) {
                    Some((sequencer, link)) => {
                        let write = |frame: &mut Vec<u8>| {
                            link.write(packet.family().ether_type(), frame);
                            frame.extend_from_slice(packet.bytes());
                        };
                        let emit = |frame: &[u8]| out.frame(Port::Lan, frame);
                        sequencer.hold(identifier, *wan_clock, write, emit);
                    }
                    None => delivery.deliver(&packet, inward, edge, now, dropped, out),
                }
                Offer::Taken
            },
        );
        wake(decoder.next_deadline());
        wake(delivery.poll(now, dropped, out));
        wake(self.run_stages(now, out));
        self.deadline = deadline;
    }

    /// Emits the ticks that are due, for a switch.
    pub fn ticks(&mut self, now: Duration, mut emit: impl FnMut(Tick)) {
        let sending = self
            .peers
            .iter()
            .filter(|peer| peer.needs_ticks(now))
            .count() as u32;
        self.next_tick = Duration::MAX;
        for peer in self.peers.iter_mut().filter(|peer| peer.needs_ticks(now)) {
            if let Some(tick) = peer.ticker.poll(&peer.config, sending, now) {
                emit(tick);
            }
            self.next_tick = self.next_tick.min(peer.ticker.due());
        }
    }
}

/// Returns the frame's length.
fn send_heartbeat(
    heartbeat: Heartbeat,
    least: usize,
    link: Link,
    contact: &Contact,
    out: &mut impl Output,
) -> usize {
    let seal = contact.key.as_ref().map(|key| (key, out.stamp()));
    let mut len = 0;
    out.send(Port::Wan, |frame| {
        let start = frame.len();
        link.write(contact.envelope.family().ether_type(), frame);
        (contact.envelope).append(&Message::Heartbeat(heartbeat), seal, least, frame);
        len = frame.len() - start;
    });
    len
}
