//! Two edges and the WAN between them, in simulated time.

mod auto;
mod basics;
mod congestion;
mod counting;
mod filters;
mod forgery;
mod merging;
mod mtu;
mod network;
mod restraint;
mod roles;
mod sieve;
mod support;
mod workers;
