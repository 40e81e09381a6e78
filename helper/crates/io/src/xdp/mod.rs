//! AF_XDP as the device under a port to a switch.

mod device;
mod hub;

pub use device::Xdp;
pub use hub::Detour;
