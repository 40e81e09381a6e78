//! Titration: all that goes to the WAN passes a titrator, which makes the edge the bottleneck.

use crate::shared::Shared;
use crate::stage::{Item, Next, Stage, Way};
use crate::titrator::{Kind, Titrator};
use maelstrom_model::plan::{Plan, Route};
use maelstrom_model::port::Side;
use maelstrom_model::status::{self, Status};
use maelstrom_wire::{Need, Packet};
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

pub struct Titration {
    /// Only the leader has one. If that is no longer wanted, it goes once it has been drained.
    titrator: Option<Titrator>,
    /// The bytes of all workers' messages that it has yet to be charged for.
    unqueued: Arc<AtomicUsize>,
}

impl Titration {
    pub fn new(unqueued: Arc<AtomicUsize>) -> Self {
        Self { titrator: None, unqueued }
    }
}

fn pass_on(next: &mut Next, time: Duration) -> impl FnMut(&[u8], Kind) {
    move |frame, kind| {
        let Kind::Repair { channel } = kind else {
            next.push(&Item::Bytes(frame, time));
            return;
        };
        let write = &|out: &mut Vec<u8>| out.extend_from_slice(frame);
        if let Some(peer) = (next.plan.config.peers.iter()).position(|peer| peer.channel == channel)
        {
            next.push(&Item::Repair { peer, need: Need::Wanted, queued: true, time, write });
        }
    }
}

impl Stage for Titration {
    fn configure(&mut self, plan: &Plan, _: Option<&Plan>, _: &mut Shared, _: Duration) {
        match (&mut self.titrator, plan.config.titration.clone().filter(|_| plan.leads)) {
            (Some(titrator), Some(settings)) => titrator.configure(settings),
            (None, settings) => self.titrator = settings.map(Titrator::new),
            (Some(_), None) => {}
        }
    }

    fn claims(&self, plan: &Plan, _: &Packet, _: Option<Route>) -> bool {
        plan.config.titration.is_some()
    }

    fn push(&mut self, item: &Item, next: &mut Next) -> bool {
        let Some(titrator) = self.titrator.as_mut().filter(|_| !next.shared.bypass) else {
            return next.push(item);
        };
        let (frame, dscp, time) = match *item {
            Item::Packet(transit) if matches!(transit.way, Way::Diverted | Way::Own) => {
                (transit.frame.bytes, transit.frame.packet.dscp(), transit.time)
            }
            Item::Bytes(frame, time) => (frame, 0, time),
            Item::Repair { peer, need, time, write, .. } => {
                titrator.repair(need, next.plan.peer(peer).channel, time, write);
                return true;
            }
            _ => return next.push(item),
        };
        titrator.release(time, next.sink.now(), pass_on(next, time));
        titrator.original(frame, dscp, time)
    }

    fn poll(&mut self, now: Duration, next: &mut Next) -> Option<Duration> {
        let (own, wanted) =
            (std::mem::take(&mut next.shared.unqueued), next.plan.config.titration.is_some());
        if wanted && own > 0 {
            self.unqueued.fetch_add(own, Relaxed);
        }
        let titrator = self.titrator.as_mut()?;
        titrator.steer(next.shared.rate_limit);
        let unqueued = self.unqueued.swap(0, Relaxed);
        if unqueued > 0 {
            titrator.charge(unqueued, now);
        }
        let due = next.shared.diverted[Side::Lan as usize];
        match wanted && !next.shared.bypass {
            true => titrator.release(due, now, pass_on(next, due)),
            false => titrator.drain(pass_on(next, due)),
        }
        self.titrator.take_if(|_| !wanted);
        self.titrator.as_ref()?.next_deadline()
    }

    fn report(&self, _: &Plan, status: &mut Status) {
        status.titrator = self.titrator.as_ref().map(|titrator| status::Titrator {
            rate_bps: titrator.rate_bps(),
            outcomes: titrator.outcomes(),
            queued: titrator.queued(),
        });
    }
}
