//! What an edge keeps up with each peer: heartbeats, and who may speak in its name.

mod cookies;
mod delay;
mod path_mtu;
mod peer;
mod seal;
mod sessions;

pub use sessions::Sessions;
