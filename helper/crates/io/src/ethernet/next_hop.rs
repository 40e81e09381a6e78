//! Where on the WAN side the frames for a peer go.

use super::discovery::{self, Discovery};
use super::header::Addresses;
use maelstrom_model::config::Identity;
use maelstrom_model::mac::Mac;
use maelstrom_model::port::{Exit, Sink};
use std::net::IpAddr;
use std::time::Duration;

const RETRY: Duration = Duration::from_millis(250);
const SLOW_RETRY: Duration = Duration::from_secs(1);
const QUICK_ATTEMPTS: u32 = 8;
const REFRESH: Duration = Duration::from_secs(5);
/// For this long, the path of the peer's own messages outranks that of other traffic.
const TRUST: Duration = Duration::from_secs(2);

/// Asks for one neighbour's MAC, and keeps asking. The last answer stays in use meanwhile.
#[derive(Default)]
pub struct Resolver {
    pub mac: Option<Mac>,
    pub due: Duration,
    unanswered: u32,
}

impl Resolver {
    /// Returns when to call again.
    pub fn poll(
        &mut self,
        edge: &Identity,
        target: IpAddr,
        now: Duration,
        sink: &mut dyn Sink,
    ) -> Duration {
        if now >= self.due {
            sink.frame(Exit::Wan, &[&discovery::solicitation(edge, edge.vlan, target)]);
            self.unanswered = self.unanswered.wrapping_add(1);
            self.due = now + if self.unanswered < QUICK_ATTEMPTS { RETRY } else { SLOW_RETRY };
        }
        self.due
    }

    pub fn hear(&mut self, said: &Discovery, now: Duration) {
        *self = Self { mac: Some(said.mac), due: now + REFRESH, unanswered: 0 };
    }
}

/// The next hop to one peer, when no gateway is configured or it does not answer.
#[derive(Default)]
pub struct LearnedHop {
    /// For a peer on the same segment, or behind a router that does proxy ARP.
    pub resolver: Resolver,
    seen: Option<Addresses>,
    trusted_until: Duration,
}

impl LearnedHop {
    pub fn link(&self, edge: &Identity) -> Option<Addresses> {
        let answered = || Some(Addresses::new(self.resolver.mac?, edge.mac, edge.vlan));
        Some(self.seen.or_else(answered)?.sent_by(edge.mac))
    }

    /// Where traffic is wrapped, a gateway that answers in the plain is of no use.
    pub fn is_wrapped(&self) -> bool {
        self.seen.is_some_and(|link| !link.wrapping.is_empty())
    }

    /// `outward` is how a frame to the peer looks. Returns whether that is news.
    pub fn learn_from_traffic(
        &mut self,
        edge: &Identity,
        outward: Option<Addresses>,
        now: Duration,
    ) -> bool {
        let is_on_our_vlan = |link: &Addresses| {
            link.vlan() == edge.vlan
                || (edge.vlan.is_none() && (edge.gateway.is_none() || !link.wrapping.is_empty()))
        };
        if now >= self.trusted_until
            && let Some(link) =
                outward.filter(|it| it.destination.is_unicast() && is_on_our_vlan(it))
        {
            let link = link.without_priority();
            return self.seen.replace(link) != Some(link);
        }
        false
    }

    /// From another worker.
    pub fn learn_from_labels(&mut self, outward: Addresses) {
        self.seen = Some(outward.without_priority());
    }

    pub fn learn_from_message(&mut self, edge: &Identity, link: &Addresses, now: Duration) {
        if let back @ Some(_) = link.reversed() {
            self.trusted_until = now;
            self.learn_from_traffic(edge, back, now);
            self.trusted_until = now + TRUST;
        }
    }
}
