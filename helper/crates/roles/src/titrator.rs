//! Makes the edge the link's bottleneck, and lets repairs use only the time that originals leave.
//!
//! ```text
//! originals ── shock absorber ──┐
//! express ──────────────────────┴─ residual ──┬── at the link's rate
//! repairs ──── redundancy ────────────────────┘   (repairs only while all else is empty)
//! ```
//!
//! Originals are dropped only on entry, and every one that entered leaves before any repair that
//! came after it. So whether a repair will be surplus is known when it is made.

use std::time::Duration;

use maelstrom_model::config::Titration as Settings;
use maelstrom_model::status::{Outcomes, Queued};
use maelstrom_wire::Need;

use crate::fifo::Fifo;

/// After a stall, at most this much of the link's time is made up for in a burst.
const CATCH_UP: Duration = Duration::from_millis(10);
const PICOSECONDS_PER_BYTE_AT_1_BPS: u128 = 8_000_000_000_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Original,
    Express,
    Repair { channel: u16 },
}

pub struct Titrator {
    settings: Settings,
    /// A lower rate that a receiver has asked for.
    steered: Option<u64>,
    shock_absorber: Fifo<()>,
    /// With each repair, when it was made and its channel.
    redundancy: Fifo<(Duration, u16)>,
    residual: Fifo<Kind>,
    /// When the link can start on another frame, in picoseconds: at 10 Gbit/s, nanoseconds would
    /// round a short frame by 2%.
    free_at: u128,
    outcomes: Outcomes,
    frame: Vec<u8>,
}

fn picoseconds(time: Duration) -> u128 {
    time.as_nanos() * 1000
}

impl Titrator {
    pub fn new(settings: Settings) -> Self {
        Self {
            settings,
            steered: None,
            shock_absorber: Fifo::default(),
            redundancy: Fifo::default(),
            residual: Fifo::default(),
            free_at: 0,
            outcomes: Outcomes::default(),
            frame: Vec::new(),
        }
    }

    /// What is queued stays, even above a new limit.
    pub fn configure(&mut self, settings: Settings) {
        self.settings = settings;
    }

    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    pub fn steer(&mut self, rate_bps: Option<u64>) {
        self.steered = rate_bps;
    }

    pub fn rate_bps(&self) -> u64 {
        (self.steered.unwrap_or(u64::MAX)).clamp(1, self.settings.rate_bps)
    }

    pub fn outcomes(&self) -> Outcomes {
        self.outcomes
    }

    pub fn queued(&self) -> Queued {
        Queued {
            shock_absorber: self.shock_absorber.bytes() as u64,
            redundancy: self.redundancy.bytes() as u64,
            residual: self.residual.bytes() as u64,
        }
    }

    /// Says whether the frame will be sent. First [`Self::release`] what was due before it came.
    pub fn original(&mut self, frame: &[u8], dscp: u8, now: Duration) -> bool {
        self.skip_idle_time(now);
        let settings = &self.settings;
        if settings.express.contains(&dscp) {
            // Under load the residual queue is full, so these have as much room again.
            let room = self.residual.has_room(frame.len(), 2 * settings.residual);
            match room {
                true => self.residual.push(frame, Kind::Express),
                false => self.outcomes.express_dropped += 1,
            }
            return room;
        }
        let room = (self.shock_absorber).has_room(frame.len(), settings.shock_absorber);
        match room {
            true => self.shock_absorber.push(frame, ()),
            false => self.outcomes.original_dropped += 1,
        }
        self.refill();
        room
    }

    /// Queues the segment that `write` appends, unless it is of no use.
    pub fn repair(
        &mut self,
        need: Need,
        channel: u16,
        now: Duration,
        write: impl FnOnce(&mut Vec<u8>),
    ) {
        match need {
            Need::Surplus => return self.outcomes.repair_surplus += 1,
            Need::Futile => return self.outcomes.repair_futile += 1,
            Need::Wanted => self.skip_idle_time(now),
        }
        self.frame.clear();
        write(&mut self.frame);
        // The oldest make way, since they are the nearest to being stale.
        while !(self.redundancy).has_room(self.frame.len(), self.settings.redundancy) {
            self.redundancy.discard();
            self.outcomes.repair_overflow += 1;
        }
        self.redundancy.push(&self.frame, (now, channel));
    }

    /// Books the link for a frame that was sent past the queues.
    pub fn charge(&mut self, len: usize, now: Duration) {
        self.skip_idle_time(now);
        self.occupy(len);
    }

    /// Emits the frames whose turn came by `due`. It is really `now`, which may be later.
    pub fn release(&mut self, due: Duration, now: Duration, mut emit: impl FnMut(&[u8], Kind)) {
        self.free_at = self.free_at.max(picoseconds(now.saturating_sub(CATCH_UP)));
        self.discard_stale(due);
        while self.free_at <= picoseconds(due)
            && let Some(kind) = self.take_next()
        {
            self.occupy(self.frame.len());
            emit(&self.frame, kind);
        }
    }

    /// Emits every original at once, and forgets the repairs.
    pub fn drain(&mut self, mut emit: impl FnMut(&[u8], Kind)) {
        self.discard_stale(Duration::MAX);
        while let Some(kind) = self.take_next() {
            emit(&self.frame, kind);
        }
    }

    /// When [`Self::release`] next has something to do.
    pub fn next_deadline(&self) -> Option<Duration> {
        let nanoseconds = self.free_at.div_ceil(1000) as u64;
        (!self.is_idle()).then(|| Duration::from_nanos(nanoseconds))
    }

    fn take_next(&mut self) -> Option<Kind> {
        self.refill();
        let kind = self.residual.pop_into(&mut self.frame).or_else(|| {
            let (_, channel) = self.redundancy.pop_into(&mut self.frame)?;
            Some(Kind::Repair { channel })
        })?;
        *match kind {
            Kind::Original => &mut self.outcomes.original_sent,
            Kind::Express => &mut self.outcomes.express_sent,
            Kind::Repair { .. } => &mut self.outcomes.repair_sent,
        } += 1;
        Some(kind)
    }

    fn refill(&mut self) {
        while let Some(&(len, ())) = self.shock_absorber.front()
            && self.residual.has_room(len, self.settings.residual)
        {
            self.shock_absorber.pop_into(&mut self.frame);
            self.residual.push(&self.frame, Kind::Original);
        }
    }

    fn discard_stale(&mut self, now: Duration) {
        let limit = now.saturating_sub(Duration::from_micros(self.settings.max_age_us));
        while (self.redundancy.front()).is_some_and(|&(_, (made, _))| made < limit) {
            self.redundancy.discard();
            self.outcomes.repair_stale += 1;
        }
    }

    fn is_idle(&self) -> bool {
        self.residual.is_empty() && self.shock_absorber.is_empty() && self.redundancy.is_empty()
    }

    /// Idle time earns no burst.
    fn skip_idle_time(&mut self, now: Duration) {
        if self.is_idle() {
            self.free_at = self.free_at.max(picoseconds(now));
        }
    }

    fn occupy(&mut self, len: usize) {
        let bytes = len.saturating_add_signed(self.settings.overhead.into()).max(1);
        let rate = u128::from(self.rate_bps());
        self.free_at += (bytes as u128 * PICOSECONDS_PER_BYTE_AT_1_BPS).div_ceil(rate);
    }
}
