//! What became of a peer's originals, in counts that never have to be taken back.
//!
//! The decoder counts a loss at once, for the tuner's sake, and knows only of the members that
//! recipes name. Here a loss is counted once its original can no longer come, and the peer's own
//! count of what it sent shows the rest, as after an outage.

use maelstrom_fec::Received;
use maelstrom_model::status::Counts;
use maelstrom_wire::Heartbeat;
use std::collections::VecDeque;
use std::time::Duration;

/// Longer than an original may come after its rebuilt copy.
pub const SETTLING: Duration = Duration::from_millis(250);
/// Longer than the decoder waits for a repair, and the census for a shortfall to last.
const HOPE: Duration = Duration::from_millis(4500);
/// A shortfall must last for this many heartbeats, after which no repair can make it good.
const HEARTBEATS: usize = 16;

#[derive(Default)]
pub struct Losses {
    /// The decoder's `recovered` and `unrecovered`, at the last settlement.
    pending: (u64, u64),
    /// The losses put down to congestion so far, those not yet settled, and until when they may be.
    blamed: u64,
    unsettled: (u64, Duration),
    made_good: u64,
    /// The rest of the losses, and those of them that were left as a sign of congestion.
    left: u64,
    pub congestion: u64,
    named_left: u64,
    pub census: Census,
}

impl Losses {
    pub fn lost(&self) -> u64 {
        self.made_good + self.left
    }

    pub fn unrecovered(&self) -> u64 {
        self.left - self.congestion
    }

    /// `blamed` counts the losses that were put down to congestion, rebuilt or not.
    pub fn settle(&mut self, fates: &Received, blamed: u64, now: Duration) {
        let (unsettled, until) = &mut self.unsettled;
        match blamed - std::mem::replace(&mut self.blamed, blamed) {
            0 if now >= *until => *unsettled = 0,
            0 => {}
            more => (*unsettled, *until) = (*unsettled + more, now + HOPE),
        }
        let (recovered, unrecovered) =
            std::mem::replace(&mut self.pending, (fates.recovered, fates.unrecovered));
        self.made_good = (self.made_good).max(recovered.saturating_sub(fates.duplicates));
        let named = (self.named_left).max(unrecovered.saturating_sub(fates.late_after_withholding));
        let left = self.left.max(named + self.census.unnamed);
        let congestion = (left - self.left).min(self.unsettled.0);
        self.unsettled.0 -= congestion;
        self.congestion += congestion;
        (self.named_left, self.left) = (named, left);
    }
}

/// Compares what the peer says it sent with what the whole edge has seen.
#[derive(Default)]
pub struct Census {
    /// Lost without a recipe having named them.
    unnamed: u64,
    /// Over the times that could be compared.
    pub sent: u64,
    pub came: u64,
    last: Option<(Heartbeat, Counts)>,
    /// At each recent heartbeat, the originals not accounted for, and those that had just come.
    recent: VecDeque<(i64, i64)>,
}

impl Census {
    /// `seen` is the whole edge's, and `trails` if it is gathered from other threads or helpers.
    pub fn hear(&mut self, heartbeat: &Heartbeat, seen: Counts, comparable: bool, trails: bool) {
        let (last, before) = (self.last.replace((*heartbeat, seen))).unwrap_or_default();
        let came = seen.arrived.saturating_sub(before.arrived) as i64;
        let is_sound = |each: &Heartbeat| !(each.sent_unknown || each.bypass);
        let follows = !self.recent.is_empty()
            && (last.epoch, before.gaps) == (heartbeat.epoch, seen.gaps)
            && is_sound(&last);
        if !(comparable && follows && is_sound(heartbeat)) {
            // A count that trails will yet rise for packets which have already come.
            let margin = came + self.recent.iter().rev().take(2).map(|at| at.1).sum::<i64>();
            let start = if heartbeat.sent_trails { -margin } else { 0 };
            self.recent.iter_mut().for_each(|at| at.0 = start);
            return self.push(start, came);
        }

        let sent = heartbeat.sent.wrapping_sub(last.sent);
        self.sent += u64::from(sent);
        self.came += came as u64;
        let named = seen.explained() - before.explained();
        let mut short = self.recent.back().map_or(0, |at| at.0) + i64::from(sent) - came - named;
        // A slow channel's recipe may name a loss long after it was counted here.
        let twice = (-short).min(named).clamp(0, self.unnamed as i64);
        self.unnamed -= twice as u64;
        short += twice;
        self.push(short, came);
        if self.recent.len() < HEARTBEATS {
            return;
        }

        let (shorts, rates) =
            (self.recent.iter().map(|at| at.0), self.recent.iter().map(|at| at.1));
        let (least, most) = (shorts.clone().min(), shorts.max());
        // So many may have been overtaken by the heartbeat, or not been reported to us yet.
        let in_flight = rates.max().unwrap_or(0);
        let certain = least.unwrap_or(0) - if trails { 2 * in_flight } else { 0 };
        let settled = if certain > in_flight {
            self.unnamed += certain as u64;
            certain
        } else {
            // Packets that the peer never counted must not hide later losses.
            (most.unwrap_or(0) + 8 * in_flight).min(0)
        };
        self.recent.iter_mut().for_each(|at| at.0 -= settled);
    }

    /// The edge's counts are about to jump.
    pub fn forget(&mut self) {
        self.last = None;
        self.recent.clear();
    }

    fn push(&mut self, short: i64, came: i64) {
        if self.recent.len() == HEARTBEATS {
            self.recent.pop_front();
        }
        self.recent.push_back((short, came));
    }
}
