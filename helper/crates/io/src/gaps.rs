//! Tells where frames may be missing among those that a device lends.

use crate::clock;
use crate::device::Arrival;
use maelstrom_model::status::Reasons;

#[derive(Default)]
pub struct Gaps {
    /// A device says that it dropped frames, but not where: any nanosecond up to this one is suspect.
    until: Option<u64>,
    drops: u64,
    is_behind: bool,
}

impl Gaps {
    #[inline]
    pub fn precede(&mut self, frame: &Arrival) -> bool {
        let is_suspect = frame.after_drops || self.until.is_some();
        self.until.take_if(|until| frame.nanos > *until);
        is_suspect
    }

    /// Ends a turn, after which `more` may be waiting. Returns whether a gap follows its last frame.
    pub fn end_turn(&mut self, more: bool, drops: u64, dropped: &mut Reasons) -> bool {
        self.is_behind = more || drops > 0;
        if drops > 0 {
            dropped.add("ring", drops);
            (self.drops, self.until) = (self.drops + drops, Some(clock::nanos(clock::now())));
        }
        !self.is_behind && self.until.take().is_some()
    }

    pub fn is_behind(&self) -> bool {
        self.is_behind
    }

    /// The frames dropped since the last call, and the thousandths of the room that are filled.
    pub fn backlog(&mut self, fill: impl FnOnce() -> u32) -> (u64, u32) {
        (std::mem::take(&mut self.drops), if self.is_behind { fill() } else { 0 })
    }
}
