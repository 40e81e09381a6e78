//! When a sliding window announces its members, and how many rows go with that.

use std::time::Duration;

use super::parameters::Slide;
use crate::credit::Credit;
use crate::scheme::EncoderConfig;
use crate::vector::dispatch::ROWS_AT_ONCE;

/// Announcements are this far apart at least. The receiver holds each packet until its own comes.
const BRISK: Duration = Duration::from_millis(2);
/// And this far, unless so many bytes wait. At once for so many members.
const USUAL: Duration = Duration::from_millis(4);
const BRISK_BYTES: usize = 12_000;
const MOST_MEMBERS: usize = 40;
/// Copies of names wait this long for a datagram that has another reason.
const REPEAT: Duration = Duration::from_millis(8);

const LONGEST_DEBT: Duration = Duration::from_millis(100);

pub(super) struct Pace {
    last_turn: Option<Duration>,
    last_row: Duration,
    /// Not yet announced.
    members: usize,
    bytes: usize,
    /// The rows that the code calls for, as of that time.
    owed: f64,
    owed_at: Duration,
    /// Those that would rebuild the newest members sooner, and go as far as the budget allows.
    wanted: f64,
    credit: Credit,
}

/// What is in the window.
#[derive(Clone, Copy)]
pub(super) struct Load {
    pub(super) members: usize,
    /// The rows that it would take to rebuild them all.
    pub(super) frames: f64,
    /// When the newest will leave.
    pub(super) until: Duration,
}

impl Pace {
    pub(super) fn new(config: &EncoderConfig) -> Self {
        Self {
            last_turn: None,
            last_row: Duration::ZERO,
            members: 0,
            bytes: 0,
            owed: 0.0,
            owed_at: Duration::ZERO,
            wanted: 0.0,
            credit: Credit::new(config.budget_bps, config.credit_cap()),
        }
    }

    pub(super) fn reconfigure(&mut self, config: &EncoderConfig) {
        self.credit.set_rate(config.budget_bps, config.credit_cap());
    }

    fn rows_a_second(code: &Slide, load: Load) -> f64 {
        code.extra(load.frames) / code.window().as_secs_f64()
    }

    /// Call it before the window changes.
    pub(super) fn advance(&mut self, code: &Slide, load: Load, now: Duration) {
        let elapsed = now.min(load.until).saturating_sub(self.owed_at);
        // A window that is full moves on by its members instead.
        if (1..Slide::SPAN).contains(&load.members) {
            self.owed += elapsed.as_secs_f64() * Self::rows_a_second(code, load);
        }
        self.owed_at = now;
        self.credit.earn(now);
    }

    /// A member of so many `frames` has joined the `load`.
    pub(super) fn add(&mut self, code: &Slide, load: Load, frames: f64, bytes: usize) {
        (self.members, self.bytes) = (self.members + 1, self.bytes + bytes);
        self.owed += code.share() * frames;
        if load.members == Slide::SPAN {
            self.owed += code.extra(load.frames) / Slide::SPAN as f64;
        }
        let again = (frames.ceil() + 1.0).max(self.wanted + 2.0 * code.share() * frames);
        self.wanted = again.min(frames.ceil() + 1.0 + 2.0 * code.share() * load.frames);
    }

    /// When the next turn is, if names are yet to be `repeated`.
    pub(super) fn due(&self, code: &Slide, load: Load, repeated: bool) -> Option<Duration> {
        let Some(last) = self.last_turn.filter(|_| self.members < MOST_MEMBERS) else {
            return (self.members > 0).then_some(Duration::ZERO);
        };
        if self.members > 0 {
            return Some(last + if self.bytes >= BRISK_BYTES { BRISK } else { USUAL });
        }
        // A little more than one, so that rounding cannot make it due again and again.
        let wait = (1.001 - self.owed).max(0.0) / Self::rows_a_second(code, load);
        let owed = self.owed_at + Duration::from_secs_f64(wait);
        let wanted = self.credit.above_at(0).filter(|_| self.wanted >= 1.0);
        let rows = [Some(owed), wanted].map(|due| due.map(|due| due.max(last + USUAL)));
        let rows = rows.into_iter().flatten().filter(|&due| load.members > 0 && due < load.until);
        rows.chain(repeated.then_some(last + REPEAT)).min()
    }

    /// Takes a turn, and returns its rows. With `all` they are as many as a whole window has.
    pub(super) fn turn(
        &mut self,
        code: &Slide,
        load: Load,
        config: &EncoderConfig,
        all: bool,
        now: Duration,
    ) -> usize {
        let wanted = match self.members {
            _ if all => self.wanted.max(code.extra(load.frames)),
            _ if config.budget_bps == 0 || !self.credit.covers(1) => 0.0,
            // The traffic has paused, so no more rows will come with it.
            0 => (self.wanted.floor() / 2.0).ceil(),
            _ if now >= self.last_row + config.flush_age => self.wanted.min(1.0),
            _ => 0.0,
        };
        // Where turns come fast, rows wait for each other: together they take half the time.
        let is_fast = self.members >= MOST_MEMBERS && now < self.last_row + BRISK;
        let lump = if is_fast && !all { (2 * ROWS_AT_ONCE) as f64 } else { 1.0 };
        let owed = (self.owed / lump).floor() * lump;
        let rows = if load.members == 0 { 0.0 } else { owed.max(wanted).floor() };
        self.owed = if load.members == 0 { 0.0 } else { (self.owed - rows).max(0.0) };
        self.wanted = if config.budget_bps == 0 { 0.0 } else { (self.wanted - rows).max(0.0) };
        (self.last_turn, self.members, self.bytes) = (Some(now), 0, 0);
        if rows > 0.0 {
            self.last_row = now;
        }
        rows as usize
    }

    /// All that is sent uses up the budget, so wanted rows only make up the difference.
    pub(super) fn spend(&mut self, bytes: u64, now: Duration) {
        if self.credit.above_at(0).is_some_and(|at| at < now + LONGEST_DEBT) {
            self.credit.spend(8 * bytes);
        }
    }
}
