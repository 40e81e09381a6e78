//! Puts rebuilt packets on the LAN, under the link-layer header that their originals would have.

use super::discovery;
use super::ethernet::Link;
use super::hosts::Hosts;
use super::{Output, Port};
use crate::config::Identity;
use crate::status::Tally;
use maelstrom_codec::{Family, Packet};
use std::net::IpAddr;
use std::time::Duration;

const MAX_WAITING: usize = 256;
/// A host behind the site's router never answers, so with a fallback at hand the wait is short.
const WAIT_WITH_FALLBACK: Duration = Duration::from_millis(50);
const WAIT: Duration = Duration::from_millis(250);

#[derive(Default)]
pub struct Delivery {
    pub hosts: Hosts,
    waiting: Vec<Waiting>,
}

struct Waiting {
    packet: Vec<u8>,
    host: IpAddr,
    fallback: Option<Link>,
    priority: Option<u8>,
    until: Duration,
}

impl Delivery {
    /// `fallback` is how the peer's traffic last went on, to whichever host.
    pub fn deliver(
        &mut self,
        packet: &Packet,
        (fallback, priority): (Option<Link>, Option<u8>),
        edge: &Identity,
        now: Duration,
        dropped: &mut Tally,
        out: &mut impl Output,
    ) {
        let host = packet.destination();
        if let Some(link) = self.hosts.get(host) {
            return send(link, priority, host, packet.bytes(), out);
        }
        if self.waiting.len() == MAX_WAITING {
            return dropped.add("neighbour_queue_full", 1);
        }
        if !self.waiting.iter().any(|waiting| waiting.host == host) {
            let other_vlan = fallback
                .map(|link| link.vlan())
                .filter(|&vlan| vlan != edge.vlan);
            for vlan in [edge.vlan].into_iter().chain(other_vlan) {
                out.frame(Port::Lan, &discovery::solicitation(edge, vlan, host));
            }
        }
        let until = now
            + if fallback.is_some() {
                WAIT_WITH_FALLBACK
            } else {
                WAIT
            };
        self.waiting.push(Waiting {
            packet: packet.bytes().to_vec(),
            host,
            fallback,
            priority,
            until,
        });
    }

    /// Sends what can wait no longer or need not, and returns when to look again.
    pub fn poll(
        &mut self,
        now: Duration,
        dropped: &mut Tally,
        out: &mut impl Output,
    ) -> Option<Duration> {
        self.hosts.age(now);
        self.waiting.retain(|waiting| {
            let known = self.hosts.get(waiting.host);
            if known.is_none() && now < waiting.until {
                return true;
            }
            match known.or(waiting.fallback) {
                Some(link) => send(link, waiting.priority, waiting.host, &waiting.packet, out),
                None => dropped.add("no_neighbour", 1),
            }
            false
        });
        self.waiting.iter().map(|waiting| waiting.until).min()
    }
}

fn send(link: Link, priority: Option<u8>, host: IpAddr, packet: &[u8], out: &mut impl Output) {
    let link = priority.map_or(link, |priority| link.with_priority(priority));
    out.send(Port::Lan, |frame| {
        link.write(Family::of(host).ether_type(), frame);
        frame.extend_from_slice(packet);
    });
}
