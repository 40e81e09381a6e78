//! What an edge and its ports say to each other.
//!
//! A port lends the edge batches of [`Event`]s, and takes its frames through a [`Sink`]. What stands
//! in front of the IP packet in a frame is the business of the port's [`Link`], and may be nothing.

use crate::plan::Plan;
use crate::status::Reasons;
use arrayvec::ArrayVec;
use maelstrom_wire::{Family, Packet};
use std::net::IpAddr;
use std::time::Duration;

/// The numbers are those of the shim.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    Lan = 0,
    Wan = 1,
}

impl Side {
    #[inline]
    pub fn other(self) -> Self {
        [Self::Wan, Self::Lan][self as usize]
    }
}

/// How a frame reached the helper.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Via {
    /// It has gone on by itself, unless it is for the edge.
    Tap,
    /// The same, as a rack's speaker has passed it on.
    Relay,
    /// It goes no further unless the helper sends it.
    Diversion,
}

/// Each comes with a time since the helper started, which for a frame is that of its arrival.
#[derive(Clone, Copy)]
pub enum Event<'a> {
    Frame(Side, Via, &'a [u8]),
    /// A frame that was diverted from the WAN, and of which no copy was tapped.
    Intercepted(&'a [u8]),
    /// A tapped frame that was too long to capture.
    Oversized(Side),
    /// Tapped frames from before this time may not have been handed over.
    Gap(Side),
    /// Every frame from before this time has been handed over.
    CaughtUp(Side, Via),
    /// A switch has stopped diverting for a while, and has not mirrored instead.
    LeaseLapsed,
    /// The helper has been away for so long that its shards may be another's.
    ShardsForfeited,
    /// Of the WAN's frames: those dropped since the last word, and thousandths of the room filled.
    Backlog {
        dropped: u64,
        fill: u32,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Lan,
    Wan,
    /// The WAN, at low priority.
    Repairs,
}

impl From<Side> for Exit {
    fn from(side: Side) -> Self {
        [Self::Lan, Self::Wan][side as usize]
    }
}

/// What is to come by the diversion.
#[derive(Clone, Copy, Default)]
pub struct Diverted<'a> {
    pub for_roles: bool,
    /// The channels and shards that are kept in order.
    pub shards: &'a [[u8; 2]],
}

/// Has a switch, which has no timers, flush these bins if they are due.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tick {
    pub channel: u16,
    pub credit: u32,
    pub bins: [u16; 4],
}

pub trait Sink {
    /// Sends the frame that `write` appends, and returns its length.
    fn send(&mut self, exit: Exit, write: &dyn Fn(&mut Vec<u8>)) -> usize;

    /// The time, as late as it can be told. Frames may be handled long after they arrived.
    fn now(&self) -> Duration;

    /// Milliseconds since 1970, for seals and cookies.
    fn stamp(&self) -> u64;

    /// Only a switch has a use for these two.
    fn tick(&mut self, _: Tick) {}
    fn relay(&mut self, _port: u16, _from: Side, _frame: &[u8]) {}

    /// Sends these bytes, one piece behind the other.
    fn frame(&mut self, exit: Exit, pieces: &[&[u8]]) {
        self.send(exit, &|out| pieces.iter().for_each(|piece| out.extend_from_slice(piece)));
    }
}

/// A link-layer header.
pub type Header = ArrayVec<u8, 48>;

/// An IP packet and the frame around it.
#[derive(Clone, Copy)]
pub struct Frame<'a> {
    pub bytes: &'a [u8],
    pub header: &'a [u8],
    pub packet: Packet<'a>,
    /// The link's own class of service.
    pub priority: u8,
    /// It is in PPPoE, QinQ or MPLS, where no active role gets it.
    pub is_wrapped: bool,
}

/// Why a frame yields no packet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unread {
    NotIp,
    Encapsulated,
    Malformed,
    TooLong,
    /// The link has dealt with it.
    Taken,
}

/// Where a frame is to go.
#[derive(Clone, Copy)]
pub enum Hop<'a> {
    /// Towards this peer's edge.
    Peer(usize),
    /// To a host on the LAN, by default with the priority of its last frame.
    Host(IpAddr, Option<u8>),
    /// As this peer's traffic last went on into the LAN.
    Inward(usize),
    Group(IpAddr),
    /// From the edge to whoever sent this header.
    Reply(&'a [u8]),
    /// The other way than this header, as if from its addressee.
    Back(&'a [u8]),
}

/// What a frame shows of the way to a peer, or to a host.
#[derive(Clone, Copy)]
pub enum Sighting {
    ToPeer,
    FromPeer,
    /// A message that was admitted.
    FromEdge,
}

pub trait Link {
    fn configure(&mut self, plan: &Plan, old: Option<&Plan>);

    /// The ports are new, and so may the neighbours be.
    fn attached(&mut self);

    fn open<'a>(&self, bytes: &'a [u8]) -> Result<Frame<'a>, Unread>;

    /// The same for a tapped frame, which it may have to answer. The flag says that the frame was
    /// a neighbour's word, which every worker gets.
    fn receive<'a>(
        &mut self,
        plan: &Plan,
        side: Side,
        bytes: &'a [u8],
        time: Duration,
        sink: &mut dyn Sink,
    ) -> (Result<Frame<'a>, Unread>, bool);

    fn learn(
        &mut self,
        plan: &Plan,
        peer: usize,
        sighting: Sighting,
        frame: &Frame,
        time: Duration,
    );

    /// `None` while the way is not known.
    fn header(&self, plan: &Plan, hop: Hop, family: Family) -> Option<Header>;

    /// Sends a packet, perhaps from this peer, to a host that must first be found.
    fn resolve(
        &mut self,
        plan: &Plan,
        peer: Option<usize>,
        packet: &Packet,
        priority: Option<u8>,
        sink: &mut dyn Sink,
    );

    /// Looks for a peer that is silent, or has no next hop. Returns when to do so again.
    fn seek(
        &mut self,
        plan: &Plan,
        peer: usize,
        now: Duration,
        sink: &mut dyn Sink,
    ) -> Option<Duration>;

    /// Does what is due, and returns when more will be.
    fn poll(&mut self, plan: &Plan, now: Duration, sink: &mut dyn Sink) -> Option<Duration>;

    /// For the status.
    fn next_hop(&self, plan: &Plan, peer: usize) -> Option<String>;
    fn dropped(&self) -> &Reasons;
}
