//! The part of P4Runtime that a Maelstrom controller uses. The rest answers UNIMPLEMENTED.

mod arbitration;
mod batch;
mod bytestring;
mod common;
mod counters;
mod entry;
mod program;
mod schema;
mod server;
mod sessions;
mod tables;

use common::proto;
use maelstrom_swx::Handle;

pub type Service = proto::p4_runtime_server::P4RuntimeServer<server::Server>;

pub fn service(device_id: u64, switch: Handle) -> Service {
    Service::new(server::Server::new(device_id, switch))
}
