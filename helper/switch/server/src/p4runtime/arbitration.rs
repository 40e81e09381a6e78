//! Which client is the primary: the one that holds the highest election id ever seen.

use super::common::proto::{self, stream_message_response::Update};
use super::common::{Result, refuse, rpc};
use std::collections::BTreeMap;
use tokio::sync::mpsc;
use tonic::Code;

pub type Outbox = mpsc::Sender<Result<proto::StreamMessageResponse>>;

struct Client {
    /// Without one, it never becomes the primary.
    election_id: Option<u128>,
    outbox: Outbox,
}

#[derive(Default)]
pub struct Arbitration {
    /// By stream.
    clients: BTreeMap<u64, Client>,
    highest: Option<u128>,
}

fn number(id: Option<proto::Uint128>) -> Option<u128> {
    id.map(|id| u128::from(id.high) << 64 | u128::from(id.low))
}

impl Arbitration {
    pub fn knows(&self, stream: u64) -> bool {
        self.clients.contains_key(&stream)
    }

    /// The primary's stream.
    pub fn primary(&self) -> Option<u64> {
        self.holder(self.highest?)
    }

    fn holder(&self, election_id: u128) -> Option<u64> {
        let mut clients = self.clients.iter();
        clients.find_map(|(stream, c)| (c.election_id == Some(election_id)).then_some(*stream))
    }

    pub fn require_primary(&self, election_id: Option<proto::Uint128>) -> Result<()> {
        if self.primary().is_none() || number(election_id) != self.highest {
            refuse!(PermissionDenied, "that election id is not the primary's");
        }
        Ok(())
    }

    pub fn bid(
        &mut self,
        device_id: u64,
        stream: u64,
        election_id: Option<proto::Uint128>,
        outbox: Outbox,
    ) -> Result<()> {
        let election_id = number(election_id);
        let holder = election_id.and_then(|id| self.holder(id));
        if holder.is_some_and(|holder| holder != stream) {
            // Clients such as finsy know this refusal by its wording, and then bid lower.
            refuse!(InvalidArgument, "that election id is used by another client");
        }
        let before = (self.primary(), self.highest);
        let client = Client { election_id, outbox };
        self.clients.insert(stream, client);
        self.highest = self.highest.max(election_id);
        let changed = before != (self.primary(), self.highest);
        self.announce(device_id, |to| changed || to == stream);
        Ok(())
    }

    pub fn leave(&mut self, device_id: u64, stream: u64) {
        let was_primary = self.primary() == Some(stream);
        self.clients.remove(&stream);
        self.announce(device_id, |_| was_primary);
    }

    fn announce(&self, device_id: u64, concerns: impl Fn(u64) -> bool) {
        let primary = self.primary();
        for (stream, client) in self.clients.iter().filter(|(to, _)| concerns(**to)) {
            let (code, message) = match primary {
                Some(primary) if primary == *stream => (Code::Ok, "you are the primary"),
                Some(_) => (Code::AlreadyExists, "another client is the primary"),
                None => (Code::NotFound, "there is no primary"),
            };
            let update = Some(Update::Arbitration(proto::MasterArbitrationUpdate {
                device_id,
                role: None,
                election_id: self
                    .highest
                    .map(|id| proto::Uint128 { high: (id >> 64) as u64, low: id as u64 }),
                status: Some(rpc::Status {
                    code: code.into(),
                    message: message.into(),
                    details: Vec::new(),
                }),
            }));
            // A client that has stopped reading misses it, and learns from its next write.
            let _ = (client.outbox).try_send(Ok(proto::StreamMessageResponse { update }));
        }
    }
}
