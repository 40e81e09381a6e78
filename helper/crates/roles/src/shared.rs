//! What an edge's stages have in common: the link, the clocks, and what is known of each peer.

use crate::flow_rates::FlowRates;
use etherparse::ip_number;
use maelstrom_model::config;
use maelstrom_model::plan::{Contact, Plan};
use maelstrom_model::port::{Link, Side, Via};
use maelstrom_model::status::Reasons;
use maelstrom_wire::{Cookie, Heartbeat, Identifier, Packet};
use std::sync::{Mutex, MutexGuard};
use std::time::Duration;

const SILENCE: Duration = Duration::from_secs(10);

/// For what a role has in common with the other workers'.
pub(crate) fn lock<T>(common: &Mutex<T>) -> MutexGuard<'_, T> {
    common.lock().expect("a panic ends the process")
}

pub struct Shared {
    pub link: Box<dyn Link>,
    /// In the order of the configuration.
    pub peers: Vec<PeerState>,
    /// For each side, the time up to which its tapped frames have been handled. Encoders and
    /// decoders run on these, so that a backlog is not taken for silence.
    pub tapped: [Duration; 2],
    /// The same for the frames that are diverted.
    pub diverted: [Duration; 2],
    /// The edge only answers its neighbours, and tells its peers so.
    pub bypass: bool,
    /// The least rate that any peer has asked for.
    pub rate_limit: Option<u64>,
    /// Bytes of messages that went to the WAN without passing the stages.
    pub unqueued: usize,
    /// The channels and shards that this worker keeps in order.
    pub ordered: Vec<[u8; 2]>,
    /// Of the frame at hand, if the decoder has had it too.
    pub identifier: Option<Identifier>,
    pub dropped: Reasons,
    pub rng: fastrand::Rng,
}

#[derive(Default)]
pub struct PeerState {
    pub heard: Option<(Duration, Heartbeat)>,
    /// The cookie that it last gave us.
    pub cookie: Option<Cookie>,
    pub mtu: usize,
    pub mtu_is_too_small: bool,
    /// What seems lost of its traffic goes round the edge.
    pub detour: bool,
    /// A stage wants to know its members' order.
    pub is_ordered: bool,
    /// Its last repair was of a code with several layers.
    pub is_layered: bool,
    /// When one of its packets was last rebuilt and sent on.
    pub rebuilt_at: Option<Duration>,
    /// Of the traffic from it.
    pub flows: FlowRates,
    /// Until then, traffic counts as going to it too.
    pub answered_until: Duration,
    /// Until then, its parcels are taken.
    pub unpacked_until: Duration,
    /// Congestion is dropping that traffic, so a gap is unlikely to be filled.
    pub overflows: bool,
    /// That, or a queue stands in its way: its senders are due to be slowed down.
    pub is_congested: bool,
    /// The repairs that have left for it.
    pub repair_segments: u64,
    pub repair_bytes: u64,
}

/// One peer, at one moment.
#[derive(Clone, Copy)]
pub struct Peer<'a> {
    pub config: &'a config::Peer,
    pub contact: &'a Contact,
    pub state: &'a PeerState,
    /// Its last word, unless it has fallen silent.
    pub last: Option<&'a Heartbeat>,
    bypass: bool,
    observes: bool,
}

impl Shared {
    pub fn new(link: Box<dyn Link>, seed: u64, now: Duration) -> Self {
        Self {
            link,
            peers: Vec::new(),
            tapped: [now; 2],
            diverted: [now; 2],
            bypass: false,
            rate_limit: None,
            unqueued: 0,
            ordered: Vec::new(),
            identifier: None,
            dropped: Reasons::default(),
            rng: fastrand::Rng::with_seed(seed),
        }
    }

    /// Moves a clock on to this time, and returns what it then shows.
    #[inline]
    pub fn advance(&mut self, side: Side, via: Via, time: Duration) -> Duration {
        let clocks = if via == Via::Diversion { &mut self.diverted } else { &mut self.tapped };
        clocks[side as usize] = time.max(clocks[side as usize]);
        clocks[side as usize]
    }

    #[inline]
    pub fn peer<'a>(&'a self, plan: &'a Plan, number: usize, now: Duration) -> Peer<'a> {
        let state = &self.peers[number];
        let heard = state.heard.as_ref().filter(|(time, _)| now < *time + SILENCE);
        Peer {
            config: plan.peer(number),
            contact: &plan.contacts[number],
            state,
            last: heard.map(|(_, heartbeat)| heartbeat),
            bypass: self.bypass,
            observes: plan.config.observe,
        }
    }
}

impl PeerState {
    /// Whether this packet's sender may be hearing back. If not, it knows of no loss and no delay.
    #[inline]
    pub fn is_answered(&self, packet: &Packet, now: Duration) -> bool {
        packet.protocol() == ip_number::TCP.0 || now < self.answered_until
    }

    pub fn heard_within(&self, span: Duration, now: Duration) -> bool {
        self.heard.is_some_and(|(time, _)| now < time + span)
    }
}

impl Peer<'_> {
    #[inline]
    pub fn says(&self, what: impl FnOnce(&Heartbeat) -> bool) -> bool {
        self.last.is_some_and(what)
    }

    /// What to put into messages to it. A one-way sender would not hear of a new one.
    #[inline]
    pub fn cookie(&self) -> Option<Cookie> {
        let keyed = self.contact.keyed.filter(|_| self.config.one_way && self.last.is_none());
        keyed.map(|[_, outward]| outward).or(self.state.cookie)
    }

    /// Whether it takes part in coding, as far as we know.
    #[inline]
    pub fn is_active(&self) -> bool {
        self.last.map_or(self.config.one_way, |last| !last.bypass)
    }

    #[inline]
    pub fn wants_repairs(&self) -> bool {
        !self.config.is_off() && !self.bypass && self.is_active() && self.cookie().is_some()
    }

    /// Why its rebuilt packets are not to be injected, if they are not.
    pub fn objection(&self) -> Option<&'static str> {
        let objections =
            [(self.bypass, "bypass"), (self.state.detour, "detour"), (self.observes, "observed")];
        (objections.into_iter()).find_map(|(holds, reason)| holds.then_some(reason))
    }
}
