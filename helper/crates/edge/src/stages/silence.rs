//! Tells when a switch may have forwarded without mirroring.
//!
//! A switch that has restarted is a plain wire until its tables are back, and nothing tells the
//! helper. But the peers' heartbeats stop reaching it too.

use crate::session::IDLE_PERIOD;
use std::time::Duration;

/// Four heartbeats in a row.
const SUSPICIOUS: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Silence {
    last_frame: Option<Duration>,
    last_heartbeat: Option<Duration>,
    /// The last one said that the next may be seconds away.
    is_idle: bool,
}

impl Silence {
    /// Notes a frame from any peer, and returns whether it is the first after such a time.
    #[inline]
    pub fn ends_at(&mut self, time: Duration) -> bool {
        let Some(last) = self.last_frame.replace(time) else {
            return true;
        };
        if time.as_secs() == last.as_secs() {
            return false;
        }
        // Where heartbeats never get through, silence means only that there is no traffic.
        let was_heard = self.last_heartbeat.is_some_and(|beat| last < beat + SUSPICIOUS);
        was_heard && time > last + SUSPICIOUS + IDLE_PERIOD * self.is_idle.into()
    }

    pub fn heartbeat(&mut self, is_idle: bool, time: Duration) {
        (self.last_heartbeat, self.is_idle) = (Some(time), is_idle);
    }
}
