//! The kernel diverts frames only while a lease holds, which frames to their interface renew or end.

use maelstrom_sys::Sender;
use std::time::Duration;

const RENEWAL: Duration = Duration::from_millis(100);
/// EtherTypes.
const RENEW: [u8; 2] = [0x88, 0xB5];
const END: [u8; 2] = [0x88, 0xB6];

pub struct Lease {
    sender: Sender,
    holds: bool,
    due: Duration,
}

impl Lease {
    pub fn new(sender: Sender) -> Self {
        Self { sender, holds: false, due: Duration::ZERO }
    }

    /// Returns when to call again.
    pub fn keep(&mut self, wanted: bool, now: Duration) -> Duration {
        if std::mem::replace(&mut self.holds, wanted) != wanted || now >= self.due {
            let mut frame = [2; 60];
            frame[12..14].copy_from_slice(if wanted { &RENEW } else { &END });
            self.sender.push(&frame);
            self.sender.flush();
            self.due = now + RENEWAL;
        }
        self.due
    }
}

impl Drop for Lease {
    /// A rule that comes back soon must not find it still holding.
    fn drop(&mut self) {
        self.keep(false, self.due);
    }
}
