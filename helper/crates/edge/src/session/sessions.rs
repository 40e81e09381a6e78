//! Finds a message's session, and gives each its turn to speak.

use super::peer::Session;
use maelstrom_model::plan::Plan;
use maelstrom_model::status::Counts;
use maelstrom_roles::shared::Shared;
use maelstrom_roles::stage::{Next, Notice, Transit};
use maelstrom_wire::{Cookie, Message};
use std::net::IpAddr;
use std::time::Duration;

#[derive(Default)]
pub struct Sessions {
    pub peers: Vec<Session>,
    /// Where the last message that was no peer's came from.
    pub stranger: Option<IpAddr>,
    /// Until then none needs attention, which keeps a turn's cost apart from their number.
    due: Duration,
}

impl Sessions {
    pub fn configure(&mut self, plan: &Plan, old: Option<&Plan>, shared: &mut Shared) {
        plan.realign(old, &mut self.peers);
        plan.realign(old, &mut shared.peers);
        for (peer, session) in self.peers.iter_mut().enumerate() {
            session.configure(plan, old, peer, shared);
        }
    }

    pub fn speak_soon(&mut self) {
        self.peers.iter_mut().for_each(|session| session.cadence.stir());
    }

    pub fn notify(&mut self, notice: Notice) {
        if matches!(notice, Notice::Wake) {
            self.due = Duration::ZERO;
        }
    }

    /// Opens a datagram to the edge's port. The error is the reason for the drop.
    #[inline(always)]
    pub fn admit<'a>(
        &mut self,
        source: IpAddr,
        payload: &'a [u8],
        transit: &Transit,
        next: &mut Next,
    ) -> Result<(usize, Message<'a>), &'static str> {
        let Some(peer) = next.plan.peer_at(source) else {
            self.stranger = Cookie::split(payload).map(|_| source).or(self.stranger);
            return Err("unknown_peer");
        };
        Ok((peer, self.peers[peer].admit(peer, payload, transit, next)?))
    }

    /// `own` gives this worker's part of a peer's heartbeat.
    pub fn poll(
        &mut self,
        now: Duration,
        own: impl Fn(usize) -> Counts,
        next: &mut Next,
    ) -> Option<Duration> {
        let plan = next.plan;
        if now >= self.due && plan.leads {
            let used =
                self.peers.iter_mut().enumerate().filter(|(peer, _)| !plan.peer(*peer).is_off());
            let deadlines =
                used.flat_map(|(peer, session)| session.poll(peer, now, || own(peer), next));
            self.due = deadlines.min().unwrap_or(Duration::MAX);
        }
        plan.leads.then_some(self.due)
    }
}
