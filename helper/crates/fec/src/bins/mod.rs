//! What the codes share that sum their members in bins: the XOR layers, and the block codes.

pub(crate) mod bin;
pub(crate) mod gather;
pub(crate) mod runs;
pub(crate) mod schedule;
pub(crate) mod segment;
