//! The edge's encoder and decoder, run on capture files (`docs/pcap.md`).

mod addresses;
mod capture;
mod learned;
mod link;
mod offloads;
mod output;
pub mod protect;
mod reader;
pub mod recover;
mod summary;

pub use output::Output;
pub use reader::Reader;
