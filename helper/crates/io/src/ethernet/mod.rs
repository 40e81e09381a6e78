//! The link layer of an Ethernet port: headers, ARP and neighbour discovery, and the way to each host.

mod discovery;
mod header;
mod hosts;
mod labels;
mod link;
mod next_hop;
mod waiting;

pub use link::Ethernet;
