//! A stage: one step of the way from the LAN to the WAN, or back.
//!
//! It gets each [`Item`], and gives that or others to the [`Next`] stage, at once or later. It owns
//! its state, its deadline and its counters. Every method has a default that does nothing.

use crate::class::Class;
use crate::shared::{Peer, Shared};
use maelstrom_fec::Named;
use maelstrom_model::config::Config;
use maelstrom_model::plan::{Plan, Route};
use maelstrom_model::port::{Exit, Frame, Header, Hop, Side, Sink, Unread};
use maelstrom_model::status::{Counts, PeerStatus, Status};
use maelstrom_wire::{Ask, Cookie, Family, Heartbeat, Message, Need, Packet};
use std::time::Duration;

pub trait Stage {
    /// Whatever the new plan leaves as it was keeps its state.
    fn configure(&mut self, _plan: &Plan, _old: Option<&Plan>, _: &mut Shared, _now: Duration) {}

    /// Whether such a packet is diverted for this stage's sake, under this plan or the one before.
    fn claims(&self, _: &Plan, _: &Packet, _: Option<Route>) -> bool {
        false
    }

    /// Whether it needs frames to be diverted now.
    fn is_diverting(&self, _: &Plan, _: &Shared) -> bool {
        false
    }

    /// Which of the frequent items it has any use for, under the plan that it was just given.
    fn heeds(&self, _: &Plan) -> Heeds {
        Heeds::ALL
    }

    /// Returns false if the item was dropped, or was a request that nobody took.
    fn push(&mut self, item: &Item, next: &mut Next) -> bool {
        next.push(item)
    }

    /// Does what is due, and returns when more will be. It follows every batch, so it must be cheap.
    fn poll(&mut self, _now: Duration, _: &mut Next) -> Option<Duration> {
        None
    }

    fn notify(&mut self, _: Notice, _: &Plan, _: &mut Shared) {}

    /// Adds its part of the heartbeat to this peer.
    fn count(&self, _peer: usize, _: &mut Counts, _now: Duration) {}

    fn report(&self, _: &Plan, _: &mut Status) {}

    fn report_peer(&self, _: &Plan, _peer: usize, _: &mut PeerStatus) {}
}

/// A set of the frequent sorts of item. Those that a stage does not heed go round it.
#[derive(Clone, Copy)]
pub struct Heeds(u8);

impl Heeds {
    pub const NONE: Self = Self(0);
    /// Tapped packets, and repairs that have come.
    pub const COPIES: Self = Self(1);
    /// All other packets and frames, and their names.
    pub const FRAMES: Self = Self(2);
    pub const ALL: Self = Self(3);

    pub fn all_if(is_on: bool) -> Self {
        if is_on { Self::ALL } else { Self::NONE }
    }

    #[inline(always)]
    fn needed_for(item: &Item) -> Self {
        match item {
            Item::Packet(Transit { way: Way::Tapped, .. })
            | Item::Message { message: Message::Repair(_), .. } => Self::COPIES,
            Item::Packet(_) | Item::Bytes(..) | Item::Named { .. } => Self::FRAMES,
            _ => Self::NONE,
        }
    }
}

/// A stage in its place.
pub struct Step {
    pub stage: Box<dyn Stage>,
    pub heeds: Heeds,
}

pub enum Item<'a> {
    Packet(Transit<'a>),
    /// A frame that needs only to be sent on.
    Bytes(&'a [u8], Duration),
    /// Outward: the frame that `write` appends. One that was `queued` has had its low priority.
    Repair {
        peer: usize,
        need: Need,
        queued: bool,
        time: Duration,
        write: &'a dyn Fn(&mut Vec<u8>),
    },
    /// Inward, as are all below: a message that was admitted, in the packet that carried it.
    Message {
        transit: Transit<'a>,
        peer: usize,
        message: Message<'a>,
        hops: u8,
    },
    /// UDP from the LAN for the edge's own address.
    Request {
        transit: Transit<'a>,
        port: u16,
        payload: &'a [u8],
    },
    /// A packet without a frame: rebuilt with this priority, or out of a parcel.
    Bare {
        peer: usize,
        packet: Packet<'a>,
        rebuilt: Option<u8>,
        time: Duration,
    },
    /// A member that has come, and goes no further.
    Consumed {
        peer: usize,
        packet: Packet<'a>,
        time: Duration,
    },
    /// A recipe has given these members' places.
    Named {
        peer: usize,
        shard: usize,
        named: &'a [Named],
    },
}

#[derive(Clone, Copy)]
pub struct Transit<'a> {
    pub frame: Frame<'a>,
    pub route: Option<Route>,
    pub class: Class,
    pub way: Way,
    pub time: Duration,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Way {
    /// A copy of a frame that has gone on by itself.
    Tapped,
    Diverted,
    /// Diverted in bypass, or for a role that is gone. If anything encodes it, that is the tap.
    Stray,
    /// The edge made it: a parcel, or a packet out of one.
    Own,
}

impl Transit<'_> {
    /// The peer of a packet between two sites' hosts.
    #[inline]
    pub fn peer(&self) -> Option<usize> {
        (self.route.filter(|route| !route.of_an_edge)).map(|route| route.peer)
    }
}

/// What every stage hears, on both ways.
#[derive(Clone, Copy)]
pub enum Notice<'a> {
    /// The ports are about to be opened anew. For a moment, old and new ones get the same frames.
    Reopening(Duration),
    /// A switch may follow this configuration from then on. The stages get it next.
    Coming(&'a Config, Duration),
    /// The ports are new.
    Attached,
    /// Originals from the WAN may have come unseen up to this time.
    Missed(Duration),
    Unread(Side, Unread),
    Backlog {
        dropped: u64,
        fill: u32,
    },
    /// Whether the peers want repairs may have changed.
    Wake,
    /// `seen` is the whole edge's count, unless a rack's other helpers are `missing` from it.
    Heartbeat {
        peer: usize,
        heartbeat: &'a Heartbeat,
        seen: Counts,
        missing: bool,
        time: Duration,
    },
    /// A peer wants more of a channel's repairs.
    Ask {
        peer: usize,
        ask: Ask,
    },
    /// What a switch, or a rack's other helpers, have counted since the last such word.
    Reported {
        peer: usize,
        counts: Counts,
    },
    /// The operator wants this peer's part-filled bins sent.
    Flush(usize),
}

/// The stages that follow, and behind them the port on the side that they lead `to`.
pub struct Next<'a> {
    pub stages: &'a mut [Step],
    pub to: Side,
    pub plan: &'a Plan,
    pub shared: &'a mut Shared,
    pub sink: &'a mut dyn Sink,
}

impl Next<'_> {
    #[inline(always)]
    pub fn push(&mut self, item: &Item) -> bool {
        let Heeds(needed) = Heeds::needed_for(item);
        match self.stages.iter().position(|step| step.heeds.0 & needed == needed) {
            Some(skipped) => {
                let (stage, mut next) = self.step(skipped);
                stage.push(item, &mut next)
            }
            None => needed == Heeds::COPIES.0 || self.leave(item),
        }
    }

    fn leave(&mut self, item: &Item) -> bool {
        match *item {
            Item::Packet(Transit { frame: Frame { bytes, .. }, .. }) | Item::Bytes(bytes, _) => {
                self.sink.frame(self.to.into(), &[bytes]);
            }
            Item::Repair { peer, queued, write, .. } => {
                let len = self.sink.send(if queued { Exit::Wan } else { Exit::Repairs }, write);
                self.shared.peers[peer].repair_segments += 1;
                self.shared.peers[peer].repair_bytes += len as u64;
            }
            Item::Request { .. } => return false,
            Item::Message { .. }
            | Item::Bare { .. }
            | Item::Consumed { .. }
            | Item::Named { .. } => {}
        }
        true
    }

    /// Polls each stage in turn, and returns the earliest deadline.
    pub fn poll(&mut self, now: Duration) -> Option<Duration> {
        let all = 0..self.stages.len();
        let due = |at| {
            let (stage, mut next) = self.step(at);
            stage.poll(now, &mut next)
        };
        all.filter_map(due).min()
    }

    #[inline(always)]
    fn step(&mut self, skipped: usize) -> (&mut dyn Stage, Next<'_>) {
        let (step, stages) =
            self.stages[skipped..].split_first_mut().expect("there is such a stage");
        let (to, plan) = (self.to, self.plan);
        (&mut *step.stage, Next { stages, to, plan, shared: self.shared, sink: self.sink })
    }

    #[inline]
    pub fn claims(&self, packet: &Packet, route: Option<Route>) -> bool {
        self.stages.iter().any(|step| step.stage.claims(self.plan, packet, route))
    }

    /// Whether this frame from the LAN is diverted for a stage's sake.
    #[inline]
    pub fn is_claimed(&self, Transit { frame, route, .. }: &Transit) -> bool {
        !self.shared.bypass && !frame.is_wrapped && self.claims(&frame.packet, *route)
    }

    #[inline]
    pub fn peer(&self, number: usize, now: Duration) -> Peer<'_> {
        self.shared.peer(self.plan, number, now)
    }

    /// The route of a packet that goes this way.
    #[inline]
    pub fn route(&self, packet: &Packet) -> Option<Route> {
        self.plan.route_of(packet, self.to == Side::Lan)
    }

    /// For a frame that a stage has put together, or has kept.
    pub fn open<'b>(&self, bytes: &'b [u8], way: Way, time: Duration) -> Option<Transit<'b>> {
        let frame = self.shared.link.open(bytes).ok()?;
        let (route, class) = Class::of(self.plan, &frame.packet, self.to);
        Some(Transit { frame, route, class, way, time })
    }

    pub fn header(&self, hop: Hop, family: Family) -> Option<Header> {
        self.shared.link.header(self.plan, hop, family)
    }

    pub fn header_to(&self, peer: usize) -> Option<Header> {
        self.header(Hop::Peer(peer), self.plan.contacts[peer].envelope.family())
    }

    pub fn discard(&mut self, reason: &'static str) {
        self.shared.dropped.add(reason, 1);
    }

    /// Sends a message of at least `least` bytes past all stages.
    pub fn tell(
        &mut self,
        peer: usize,
        header: &[u8],
        cookie: Cookie,
        message: &Message,
        least: usize,
    ) {
        let contact = &self.plan.contacts[peer];
        let seal = contact.key.as_ref().map(|key| (key, self.sink.stamp()));
        self.shared.unqueued += self.sink.send(Exit::Wan, &|out| {
            out.extend_from_slice(header);
            (contact.envelope.with_cookie(cookie)).append(message, seal, least, out);
        });
    }
}
