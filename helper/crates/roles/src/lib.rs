//! The active roles. Each is a [`stage::Stage`] or two, and knows nothing of the others.

pub mod cache;
pub mod class;
mod fifo;
pub mod flow_rates;
pub mod order;
pub mod pacer;
pub mod packer;
pub mod parcels;
pub mod rate_control;
pub mod recent;
pub mod reply;
pub mod shared;
pub mod split;
pub mod stage;
pub mod titration;
pub mod titrator;
