//! What an edge keeps up with each peer: heartbeats, and who may speak in its name.

mod cadence;
mod cookies;
mod path_mtu;
mod peer;
mod round_trip;
mod seal;
mod sessions;

pub use cadence::IDLE_PERIOD;
pub use sessions::Sessions;
