//! Split mode: decides which TCP packets are the relay's, and frames those that come from it.

use super::ethernet::Link;
use super::{Arrival, Side};
use foldhash::HashMap;
use maelstrom_codec::Packet;
use maelstrom_stages::Fifo;
use serde::Serialize;
use std::net::SocketAddr;
use std::time::Duration;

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

/// Asks the relay to reach the server, and only then to answer the client's SYN.
pub struct Request {
    pub ends: Ends,
    pub client: Side,
    pub dscp: u8,
    pub syn: Vec<u8>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// The server refused, or did not answer.
    Unreached,
    Closed,
    Reset,
}

#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Counts {
    pub open: usize,
    pub closed: u64,
    pub reset: u64,
    pub unreached: u64,
    /// Went end to end, since so many were open.
    pub over_limit: u64,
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
    link: Link,
    state: State,
}

#[derive(Default)]
pub struct Splitter {
    connections: HashMap<Ends, Connection>,
    counts: Counts,
    next_sweep: Duration,
    pub requests: Vec<Request>,
    /// IP packets.
    pub to_relay: Fifo<()>,
    pub from_relay: Fifo<()>,
    /// First frames that are to go on, and the side that they came in on.
    pub released: Vec<(Side, Vec<u8>)>,
}

/// `side` is where the packet comes from.
fn ends(packet: &Packet, side: Side) -> Option<Ends> {
    let (from, to) = packet.ports()?;
    let mut ends = [
        (packet.source(), from).into(),
        (packet.destination(), to).into(),
    ];
    if side == Side::Wan {
        ends.reverse();
    }
    Some(ends)
}

impl Splitter {
    pub fn counts(&self) -> Counts {
        self.counts
    }

    /// Takes a chosen TCP packet if it is the relay's. At most `limit` connections are opened.
    pub fn take(&mut self, side: Side, arrival: &Arrival, frame: &[u8], limit: usize) -> bool {
        let packet = &arrival.packet;
        let (Some(ends), Some(flags)) = (ends(packet, side), packet.payload().get(13)) else {
            return false;
        };
        let opens = flags & (SYN | ACK | RST) == SYN;
        match self.connections.get(&ends).map(|known| &known.state) {
            Some(State::EndToEnd(_)) => return false,
            // The relay answers the first one, when it can.
            Some(State::Open(_)) if opens => return true,
            Some(_) if !opens => {
                self.to_relay.push(packet.bytes(), ());
                return true;
            }
            None if !opens => return false,
            _ => self.connections.remove(&ends),
        };
        if self.counts.open >= limit || self.connections.len() >= limit + MAX_ENDED {
            self.counts.over_limit += u64::from(limit > 0);
            return false;
        }
        self.counts.open += 1;
        let connection = Connection {
            client: side,
            link: arrival.link,
            state: State::Open(frame.to_vec()),
        };
        self.connections.insert(ends, connection);
        self.requests.push(Request {
            ends,
            client: side,
            dscp: packet.dscp(),
            syn: packet.bytes().to_vec(),
        });
        true
    }

    /// The side by which a packet of the relay's leaves, and its link-layer header there.
    pub fn route(&self, packet: &Packet) -> Option<(Side, Link)> {
        [Side::Lan, Side::Wan].into_iter().find_map(|from| {
            let known = self.connections.get(&ends(packet, from)?)?;
            let link = if from == known.client {
                known.link
            } else {
                known.link.reversed()
            };
            (!matches!(known.state, State::EndToEnd(_))).then_some((from.other(), link))
        })
    }

    pub fn ended(&mut self, ends: Ends, outcome: Outcome, now: Duration) {
        let Some(known) = self.connections.get_mut(&ends) else {
            return;
        };
        let (count, state) = match outcome {
            Outcome::Unreached => (&mut self.counts.unreached, State::EndToEnd(now + RETRY)),
            Outcome::Closed => (&mut self.counts.closed, State::Ended(now + LINGER)),
            Outcome::Reset => (&mut self.counts.reset, State::Ended(now + LINGER)),
        };
        if let State::Open(frame) = std::mem::replace(&mut known.state, state) {
            *count += 1;
            self.counts.open -= 1;
            // So the client gets the server's own refusal, or the network's.
            (self.released)
                .extend((outcome == Outcome::Unreached).then_some((known.client, frame)));
        }
    }

    /// Forgets the connections that have lingered.
    pub fn sweep(&mut self, now: Duration) {
        if now >= self.next_sweep {
            self.next_sweep = now + SWEEP;
            self.connections.retain(|_, known| match known.state {
                State::Open(_) => true,
                State::Ended(until) | State::EndToEnd(until) => now < until,
            });
        }
    }

    pub fn is_idle(&self) -> bool {
        self.connections.is_empty()
    }
}
