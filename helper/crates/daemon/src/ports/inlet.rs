//! Turns a receive ring into what the edge needs: frames with their times of arrival, and word of
//! the gaps between them.

use crate::clock;
use crate::status::Tally;
use maelstrom_packet_io::{Frame, Receiver};
use std::time::{Duration, SystemTime};

const BATCH: usize = 64;

pub enum Event<'a> {
    Frame(Frame<'a>),
    /// The ring overflowed, so frames may be missing before this time.
    Gap,
    /// Every frame that arrived before this time has been handed over.
    CaughtUp,
}

pub struct Inlet {
    pub receiver: Receiver,
    /// The kernel says that it dropped frames, but not where: any time up to this one is suspect.
    gaps_until: Option<Duration>,
    drops: u64,
}

impl Inlet {
    pub fn new(receiver: Receiver) -> Self {
        Self {
            receiver,
            gaps_until: None,
            drops: 0,
        }
    }

    /// The frames dropped since the last call, and the thousandths of the ring that are filled.
    pub fn strain(&mut self) -> (u64, u32) {
        (std::mem::take(&mut self.drops), self.receiver.fill())
    }

    /// Reads one batch, and returns whether more may be waiting.
    ///
    /// Times are the kernel's. By our own clock, a helper that was kept from running would take an
    /// original for lost while it still lay in the ring.
    pub fn read(&mut self, dropped: &mut Tally, mut handle: impl FnMut(Event, Duration)) -> bool {
        let now = clock::now();
        let (mut own_clock, mut wall_clock) = (now, SystemTime::now());
        let mut warned = false;
        let count = self.receiver.receive(BATCH, |frame| {
            if frame.arrived > wall_clock {
                (own_clock, wall_clock) = (clock::now(), SystemTime::now());
            }
            let waited = wall_clock.duration_since(frame.arrived).unwrap_or_default();
            let arrived = own_clock.saturating_sub(waited);
            warned |= frame.after_drops;
            if frame.after_drops || self.gaps_until.is_some() {
                handle(Event::Gap, arrived);
                self.gaps_until.take_if(|until| arrived > *until);
            }
            handle(Event::Frame(frame), arrived);
        });
        let more = count == BATCH;
        // A ring that overflowed yields a full batch, so light traffic never pays for this call.
        if more || warned {
            let drops = self.receiver.take_drops();
            if drops > 0 {
                dropped.add("ring", drops);
                self.drops += drops;
                self.gaps_until = Some(clock::now());
                return true;
            }
        }
        if !more {
            if self.gaps_until.take().is_some() {
                handle(Event::Gap, now);
            }
            handle(Event::CaughtUp, now);
        }
        more
    }
}
