//! What all parts of the helper agree on. The controller's types are generated from these.

pub mod check;
pub mod config;
pub mod mac;
pub mod merge;
pub mod plan;
pub mod port;
mod prefixes;
pub mod status;
