//! Packets for hosts on the LAN that must first be found.

use super::discovery;
use super::header::Addresses;
use super::hosts::Hosts;
use maelstrom_model::config::Identity;
use maelstrom_model::port::{Exit, Sink};
use maelstrom_model::status::Reasons;
use maelstrom_wire::{Family, Packet};
use std::net::IpAddr;
use std::time::Duration;

const MAX_WAITING: usize = 256;
/// A host behind the site's router never answers, so with a fallback at hand the wait is short.
const WAIT_WITH_FALLBACK: Duration = Duration::from_millis(50);
const WAIT: Duration = Duration::from_millis(250);

#[derive(Default)]
pub struct Waiting(Vec<Entry>);

struct Entry {
    packet: Vec<u8>,
    host: IpAddr,
    fallback: Option<Addresses>,
    priority: Option<u8>,
    until: Duration,
}

impl Waiting {
    /// `fallback` is how the peer's traffic last went on, to whichever host. False if there is no room.
    pub fn add(
        &mut self,
        packet: &Packet,
        fallback: Option<Addresses>,
        priority: Option<u8>,
        edge: &Identity,
        sink: &mut dyn Sink,
    ) -> bool {
        let host = packet.destination();
        if self.0.len() == MAX_WAITING {
            return false;
        }
        if !self.0.iter().any(|entry| entry.host == host) {
            let other_vlan = fallback.map(|link| link.vlan()).filter(|&vlan| vlan != edge.vlan);
            for vlan in [edge.vlan].into_iter().chain(other_vlan) {
                sink.frame(Exit::Lan, &[&discovery::solicitation(edge, vlan, host)]);
            }
        }
        let until = sink.now() + fallback.map_or(WAIT, |_| WAIT_WITH_FALLBACK);
        self.0.push(Entry { packet: packet.bytes().to_vec(), host, fallback, priority, until });
        true
    }

    /// Sends what can wait no longer or need not, and returns when to look again.
    pub fn poll(
        &mut self,
        hosts: &Hosts,
        now: Duration,
        dropped: &mut Reasons,
        sink: &mut dyn Sink,
    ) -> Option<Duration> {
        let is_over = |entry: &mut Entry| now >= entry.until || hosts.get(entry.host).is_some();
        for entry in self.0.extract_if(.., is_over) {
            match hosts.get(entry.host).or(entry.fallback) {
                Some(link) => {
                    let header = link
                        .with_priority(entry.priority)
                        .header(Family::of(entry.host).ether_type());
                    sink.frame(Exit::Lan, &[&header, &entry.packet]);
                }
                None => dropped.add("no_neighbour", 1),
            }
        }
        self.0.iter().map(|entry| entry.until).min()
    }
}
