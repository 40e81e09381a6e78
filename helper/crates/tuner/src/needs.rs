//! What a code is chosen for.

/// One shard's. Bytes are those of frames.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Traffic {
    pub packets_a_second: f64,
    pub bytes_a_second: f64,
    pub longest: f64,
}

impl Traffic {
    pub(crate) fn mean(&self) -> f64 {
        match self.packets_a_second > 0.0 {
            true => self.bytes_a_second / self.packets_a_second,
            false => self.longest,
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Needs {
    pub loss: f64,
    /// The mean length.
    pub burst: f64,
    pub traffic: Traffic,
    /// The repairs may have this share of the data's bytes, or else so many bytes a second.
    pub cap: f64,
    pub floor: f64,
    /// The traffic fills the link, so that each repair takes from it.
    pub is_scarce: bool,
    /// The round trip of a sender that stalls until its losses are rebuilt.
    pub stalls: Option<f64>,
}

impl Needs {
    /// Bytes a second. It aims a little low, since the costs are estimates.
    pub(crate) fn allowance(&self) -> f64 {
        0.95 * (self.cap * self.traffic.bytes_a_second).max(self.floor)
    }
}
