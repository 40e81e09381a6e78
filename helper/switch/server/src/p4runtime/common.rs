//! What all parts of the service use: the protocol's types, its refusals, and the way to the pipeline.

use anyhow::Context;
use maelstrom_swx::{Handle, Pipeline};
use tonic::Status;

#[allow(clippy::all, dead_code, deprecated)]
pub mod generated {
    include!(concat!(env!("OUT_DIR"), "/p4runtime.rs"));
}

pub use generated::google::rpc;
pub use generated::p4::{config::v1 as info, v1 as proto};

pub type Result<T> = std::result::Result<T, Status>;

pub fn on_pipeline<T: Send + 'static>(
    switch: &Handle,
    command: impl FnOnce(&mut Pipeline) -> anyhow::Result<T> + Send + 'static,
) -> Result<T> {
    switch
        .call(|switch| command((switch.fabric.pipeline.as_mut()).context("no pipeline runs")?))
        .map_err(|error| Status::internal(format!("{error:#}")))
}

/// Returns from the function with a gRPC status.
macro_rules! refuse {
    ($code:ident, $($message:tt)+) => {
        return Err(tonic::Status::new(tonic::Code::$code, format!($($message)+)))
    };
}
pub(super) use refuse;
