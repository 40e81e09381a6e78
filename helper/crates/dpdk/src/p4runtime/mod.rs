//! The part of P4Runtime that a Maelstrom controller uses. The rest answers UNIMPLEMENTED.

mod arbitration;
mod batch;
mod bytestring;
mod counters;
mod entry;
mod program;
mod schema;
mod server;
mod sessions;
mod tables;

#[allow(clippy::all, dead_code, deprecated)]
mod generated {
    include!(concat!(env!("OUT_DIR"), "/p4runtime.rs"));
}

use generated::google::rpc;
use generated::p4::{config::v1 as info, v1 as proto};
use maelstrom_swx::Handle;

type Result<T> = std::result::Result<T, tonic::Status>;

pub type Service = proto::p4_runtime_server::P4RuntimeServer<server::Server>;

pub fn service(device_id: u64, switch: Handle) -> Service {
    Service::new(server::Server::new(device_id, switch))
}

/// Returns from the function with a gRPC status.
macro_rules! refuse {
    ($code:ident, $($message:tt)+) => {
        return Err(tonic::Status::new(tonic::Code::$code, format!($($message)+)))
    };
}
use refuse;
