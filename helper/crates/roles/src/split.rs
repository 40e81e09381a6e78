//! Split mode: decides which TCP packets are the relay's, and frames those that come from it.

use crate::shared::Shared;
use crate::stage::{Heeds, Item, Next, Stage, Transit, Way};
use foldhash::HashMap;
use maelstrom_model::config;
use maelstrom_model::plan::{Plan, Route};
use maelstrom_model::port::{Exit, Header, Hop, Side};
use maelstrom_model::status::{Connections, Status};
use maelstrom_wire::Packet;
use std::cell::RefCell;
use std::net::SocketAddr;
use std::rc::Rc;
use std::time::Duration;

const BATCH: usize = 64;
const TCP: u8 = 6;
const SYN: u8 = 0x02;
const ACK: u8 = 0x10;
const RST: u8 = 0x04;
/// For a connection's last packets, if they are sent again.
const LINGER: Duration = Duration::from_secs(30);
/// For the SYNs of one whose server was not reached.
const RETRY: Duration = Duration::from_secs(5);
const MAX_ENDED: usize = 65_536;
const SWEEP: Duration = Duration::from_secs(1);

/// A connection's end at this site, and the one at the peer's.
pub type Ends = [SocketAddr; 2];

/// A TCP that ends both halves of each connection, and takes the hosts' addresses for it.
pub trait Relay {
    fn open(&self, request: Request);
    fn write(&self, packet: &[u8]);
    /// The length of the next IP packet that it has made, if there is one.
    fn read(&self, packet: &mut [u8]) -> Option<usize>;
    /// The connections that have ended since the last call.
    fn outcomes(&self) -> Vec<(Ends, Outcome)>;
}

/// Asks the relay to reach the server, and only then to answer the client's SYN.
pub struct Request {
    pub ends: Ends,
    pub client: Side,
    pub dscp: u8,
    pub syn: Vec<u8>,
    pub settings: config::Split,
    pub mtu: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// The server refused, or did not answer.
    Unreached,
    Closed,
    Reset,
}

enum State {
    /// With the client's first frame, which goes on by itself if the server is not reached.
    Open(Vec<u8>),
    Ended(Duration),
    EndToEnd(Duration),
}

struct Connection {
    client: Side,
    /// How frames go from the client's side to the server's.
    header: Header,
    state: State,
}

#[derive(Default)]
struct Table {
    connections: HashMap<Ends, Connection>,
    counts: Connections,
    /// The relay has been asked for something, and so may have something to say.
    is_used: bool,
}

/// The stage for the packets that come from one side.
pub struct Split {
    from: Side,
    relay: Option<Rc<dyn Relay>>,
    table: Rc<RefCell<Table>>,
    next_sweep: Duration,
    packet: Vec<u8>,
    frame: Vec<u8>,
}

/// `side` is where the packet comes from.
fn ends(packet: &Packet, side: Side) -> Option<Ends> {
    let (from, to) = packet.ports()?;
    let mut ends = [(packet.source(), from).into(), (packet.destination(), to).into()];
    if side == Side::Wan {
        ends.reverse();
    }
    Some(ends)
}

impl Split {
    /// The outward stage and the inward one.
    pub fn pair(relay: Option<Rc<dyn Relay>>) -> [Self; 2] {
        let table = Rc::default();
        [Side::Lan, Side::Wan].map(|from| Self {
            from,
            relay: relay.clone(),
            table: Rc::clone(&table),
            next_sweep: Duration::ZERO,
            packet: vec![0; u16::MAX.into()],
            frame: Vec::new(),
        })
    }

    /// Gives a packet to the relay, if it is one of its own or opens a connection.
    fn take(&self, transit: &Transit, next: &Next) -> Option<()> {
        let (packet, plan, relay) = (&transit.frame.packet, next.plan, self.relay.as_ref()?);
        let is_claimed = !transit.frame.is_wrapped && self.claims(plan, packet, transit.route);
        let settings = plan.config.split.as_ref().filter(|_| is_claimed)?;
        let (ends, flags) = (ends(packet, self.from)?, packet.payload().get(13)?);
        let (opens, table) = (flags & (SYN | ACK | RST) == SYN, &mut *self.table.borrow_mut());
        match table.connections.get(&ends).map(|known| &known.state) {
            Some(State::EndToEnd(_)) => return None,
            // The relay answers the first one, when it can.
            Some(State::Open(_)) if opens => return Some(()),
            Some(_) if !opens => {
                relay.write(packet.bytes());
                return Some(());
            }
            None if !opens => return None,
            _ => table.connections.remove(&ends),
        };
        let limit = if next.shared.bypass { 0 } else { settings.connections };
        if table.counts.open >= limit as u64 || table.connections.len() >= limit + MAX_ENDED {
            table.counts.over_limit += u64::from(limit > 0);
            return None;
        }
        (table.counts.open, table.is_used) = (table.counts.open + 1, true);
        let connection = Connection {
            client: self.from,
            header: transit.frame.header.try_into().ok()?,
            state: State::Open(transit.frame.bytes.to_vec()),
        };
        table.connections.insert(ends, connection);
        relay.open(Request {
            ends,
            client: self.from,
            dscp: packet.dscp(),
            syn: packet.bytes().to_vec(),
            settings: settings.clone(),
            mtu: plan.config.edge.wan_mtu,
        });
        Some(())
    }
}

/// For the outward stage. Nothing follows the inward one.
fn send(frame: &[u8], from: Side, next: &mut Next) {
    match next.open(frame, Way::Diverted, next.shared.diverted[Side::Lan as usize]) {
        Some(transit) if from == Side::Lan => _ = next.push(&Item::Packet(transit)),
        _ => next.sink.frame(Exit::Lan, &[frame]),
    }
}

impl Table {
    /// The side that a packet of the relay's seems to come from, and its link-layer header.
    fn route(&self, packet: &Packet, next: &Next) -> Option<(Side, Header)> {
        [Side::Lan, Side::Wan].into_iter().find_map(|from| {
            let known = self.connections.get(&ends(packet, from)?)?;
            let header = match from == known.client {
                true => known.header.clone(),
                false => next.header(Hop::Back(&known.header), packet.family())?,
            };
            (!matches!(known.state, State::EndToEnd(_))).then_some((from, header))
        })
    }

    /// Returns the client's first frame, if that is to go on: so the client gets the server's own
    /// refusal, or the network's.
    fn end(&mut self, ends: Ends, outcome: Outcome, now: Duration) -> Option<(Side, Vec<u8>)> {
        let known = self.connections.get_mut(&ends)?;
        let (count, state) = match outcome {
            Outcome::Unreached => (&mut self.counts.unreached, State::EndToEnd(now + RETRY)),
            Outcome::Closed => (&mut self.counts.closed, State::Ended(now + LINGER)),
            Outcome::Reset => (&mut self.counts.reset, State::Ended(now + LINGER)),
        };
        let State::Open(frame) = std::mem::replace(&mut known.state, state) else {
            return None;
        };
        *count += 1;
        self.counts.open -= 1;
        (outcome == Outcome::Unreached).then_some((known.client, frame))
    }
}

impl Stage for Split {
    fn claims(&self, plan: &Plan, packet: &Packet, route: Option<Route>) -> bool {
        let Some(split) = plan.config.split.as_ref().filter(|_| packet.protocol() == TCP) else {
            return false;
        };
        let chosen = |(from, to)| {
            split.ports.is_empty() || split.ports.contains(&from) || split.ports.contains(&to)
        };
        route.is_some_and(|route| !route.of_an_edge)
            && packet.ports().is_some_and(chosen)
            && !plan.excludes(packet)
    }

    /// In bypass, split connections still run out.
    fn is_diverting(&self, plan: &Plan, shared: &Shared) -> bool {
        (plan.config.split.is_some() && !shared.bypass)
            || !self.table.borrow().connections.is_empty()
    }

    fn heeds(&self, plan: &Plan) -> Heeds {
        Heeds::all_if(plan.config.split.is_some())
    }

    fn push(&mut self, item: &Item, next: &mut Next) -> bool {
        let transit = match *item {
            _ if next.plan.config.split.is_none() => None,
            Item::Packet(transit) if transit.way != Way::Tapped => Some(transit),
            Item::Bytes(frame, time) => next.open(frame, Way::Diverted, time),
            _ => None,
        };
        transit.and_then(|transit| self.take(&transit, next)).is_some() || next.push(item)
    }

    fn poll(&mut self, now: Duration, next: &mut Next) -> Option<Duration> {
        let table = &mut *self.table.borrow_mut();
        let relay = self.relay.as_ref().filter(|_| table.is_used && self.from == Side::Lan)?;
        let lengths = (0..BATCH).map_while(|_| {
            let len = relay.read(&mut self.packet)?;
            if let Ok(packet) = Packet::parse(&self.packet[..len])
                && let Some((from, header)) = table.route(&packet, next)
            {
                header[..].clone_into(&mut self.frame);
                self.frame.extend_from_slice(packet.bytes());
                send(&self.frame, from, next);
            }
            Some(())
        });
        let more = lengths.count() == BATCH;
        for (ends, outcome) in relay.outcomes() {
            if let Some((from, frame)) = table.end(ends, outcome, now) {
                send(&frame, from, next);
            }
        }
        if now >= self.next_sweep {
            self.next_sweep = now + SWEEP;
            table.connections.retain(|_, known| match known.state {
                State::Open(_) => true,
                State::Ended(until) | State::EndToEnd(until) => now < until,
            });
        }
        more.then_some(now)
    }

    fn report(&self, plan: &Plan, status: &mut Status) {
        status.split = plan.config.split.as_ref().map(|_| self.table.borrow().counts);
    }
}
