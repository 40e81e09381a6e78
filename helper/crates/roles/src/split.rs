//! Split mode: decides which TCP packets are the relay's, and frames those that come from it.
//!
//! A connection's two directions are in different shards, so all workers share one table.

use crate::shared::{Shared, lock};
use crate::stage::{Heeds, Item, Next, Stage, Transit, Way};
use foldhash::HashMap;
use maelstrom_model::config;
use maelstrom_model::plan::{Plan, Route};
use maelstrom_model::port::{Exit, Header, Hop, Side};
use maelstrom_model::status::{Connections, Status};
use maelstrom_wire::Packet;
use std::net::SocketAddr;
use std::rc::Rc;
use std::sync::{Arc, Mutex};
use std::time::Duration;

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

/// One worker's way to a TCP that ends both halves of each connection, and takes the hosts'
/// addresses for it.
pub trait Relay {
    fn open(&self, request: Request);
    /// Queues a packet for it.
    fn write(&self, packet: &Packet);
    /// Gives it what is queued, and lends a batch of the packets that it has made for this worker.
    /// Returns whether more may be waiting.
    fn exchange(&self, take: &mut dyn FnMut(&Packet)) -> bool;
}

/// Asks the relay to reach the server, and only then to answer the client's SYN.
pub struct Request {
    pub ends: Ends,
    pub client: Side,
    pub dscp: u8,
    pub syn: Vec<u8>,
    pub settings: config::Split,
    pub mtu: usize,
    table: Arc<Mutex<Table>>,
}

impl Request {
    /// If the server was not reached, the relay must then send `syn` as a packet of its own. So the
    /// client gets the server's own refusal, or the network's.
    pub fn end(&self, outcome: Outcome, now: Duration) {
        let Table { connections, counts } = &mut *lock(&self.table);
        let (count, state) = match outcome {
            Outcome::Unreached => (&mut counts.unreached, State::EndToEnd(now + RETRY)),
            Outcome::Closed => (&mut counts.closed, State::Ended(now + LINGER)),
            Outcome::Reset => (&mut counts.reset, State::Ended(now + LINGER)),
        };
        if let Some(Connection { state: open @ State::Open, .. }) = connections.get_mut(&self.ends)
        {
            (*open, *count) = (state, *count + 1);
            counts.open -= 1;
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// The server refused, or did not answer.
    Unreached,
    Closed,
    Reset,
}

enum State {
    Open,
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
pub struct Table {
    connections: HashMap<Ends, Connection>,
    counts: Connections,
}

/// The stage for the packets that come from one side.
pub struct Split {
    from: Side,
    relay: Option<Rc<dyn Relay>>,
    table: Arc<Mutex<Table>>,
    next_sweep: Duration,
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

fn opens(packet: &Packet) -> Option<bool> {
    Some(packet.payload().get(13)? & (SYN | ACK | RST) == SYN)
}

impl Split {
    /// The outward stage and the inward one.
    pub fn pair(relay: Option<Rc<dyn Relay>>, table: &Arc<Mutex<Table>>) -> [Self; 2] {
        [Side::Lan, Side::Wan].map(|from| Self {
            from,
            relay: relay.clone(),
            table: Arc::clone(table),
            next_sweep: Duration::ZERO,
            frame: Vec::new(),
        })
    }

    /// Gives a packet to the relay, if it is one of its own or opens a connection.
    fn take(&self, transit: &Transit, next: &Next) -> Option<()> {
        let (packet, plan, relay) = (&transit.frame.packet, next.plan, self.relay.as_ref()?);
        let is_claimed = !transit.frame.is_wrapped && self.claims(plan, packet, transit.route);
        let settings = plan.config.split.as_ref().filter(|_| is_claimed)?;
        let (ends, opens) = (ends(packet, self.from)?, opens(packet)?);
        let mut table = lock(&self.table);
        match table.connections.get(&ends).map(|known| &known.state) {
            Some(State::EndToEnd(_)) => return None,
            // The relay answers the first one, when it can.
            Some(State::Open) if opens => return Some(()),
            Some(_) if !opens => {
                drop(table);
                relay.write(packet);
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
        let header = transit.frame.header.try_into().ok()?;
        table.counts.open += 1;
        table
            .connections
            .insert(ends, Connection { client: self.from, header, state: State::Open });
        drop(table);
        relay.open(Request {
            ends,
            client: self.from,
            dscp: packet.dscp(),
            syn: packet.bytes().to_vec(),
            settings: settings.clone(),
            mtu: plan.config.edge.wan_mtu,
            table: Arc::clone(&self.table),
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
            (!matches!(known.state, State::EndToEnd(_)) || opens(packet)?).then_some((from, header))
        })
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
        (plan.config.split.is_some() && !shared.bypass) || !lock(&self.table).connections.is_empty()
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
        let relay = self.relay.as_ref().filter(|_| self.from == Side::Lan)?;
        let more = relay.exchange(&mut |packet| {
            let Some((from, header)) = lock(&self.table).route(packet, next) else {
                return;
            };
            header[..].clone_into(&mut self.frame);
            self.frame.extend_from_slice(packet.bytes());
            send(&self.frame, from, next);
        });
        if next.plan.leads && now >= self.next_sweep {
            self.next_sweep = now + SWEEP;
            lock(&self.table).connections.retain(|_, known| match known.state {
                State::Open => true,
                State::Ended(until) | State::EndToEnd(until) => now < until,
            });
        }
        more.then_some(now)
    }

    fn report(&self, plan: &Plan, status: &mut Status) {
        status.split =
            (plan.config.split.is_some() && plan.leads).then(|| lock(&self.table).counts);
    }
}
