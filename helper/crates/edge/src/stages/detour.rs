//! Tells originals that are lost from those that go round this edge.
//!
//! A link loses originals and repairs alike. If many originals are absent while the repairs all
//! come, the originals are taking another way, and rebuilding them would only make duplicates.

use maelstrom_fec::{Outline, Received, SIZE_CLASSES};
use maelstrom_wire::Repair;
use std::time::Duration;

/// Evidence is weighed after so many repairs. It counts once the loss should have taken this many
/// of them, or else chance would raise the suspicion every few seconds at 10% loss.
const REPAIRS: u64 = 48;
const SPARED: u64 = 12;
const MEMBERS: u64 = 200;
/// One long outage is no evidence.
const BURSTS: u64 = 8;
/// A sender that is over its cap leaves out repairs for longer than this. Where they are far
/// apart, the loss of a few takes as long, and is no pause.
const PAUSE: Duration = Duration::from_millis(150);
const FEW: i32 = 4;
/// A full queue also spares the repairs, which are shorter or come between the flights. So behind
/// one of this length, the evidence must last longer than a sender takes to slow down.
const QUEUE: Duration = Duration::from_millis(5);
const OVERFLOW: Duration = Duration::from_secs(3);
/// The peer only measures meanwhile, with few repairs. So many members can clear it without them.
const ACQUITTAL: u64 = 2 * MEMBERS;
const MAX_GAP: i32 = 1 << 20;

/// Counts of members, from the repairs that are the first to name any.
#[derive(Clone, Copy, Default)]
pub struct Coverage {
    pub repairs: u64,
    /// Those in the repairs that came.
    pub named: u64,
    /// Those that the sequence numbers show to have been sent.
    pub spanned: u64,
    /// A sliding window's repairs are its rows, of which so many were sent. Its announcements are
    /// short, and get through where originals do not.
    pub rows: u64,
}

#[derive(Default)]
pub struct Detour {
    pub suspected: bool,
    pub coverage: Coverage,
    /// For each size class, the last repair's epoch, sequence and time.
    last: [Option<(u16, u32, Duration)>; SIZE_CLASSES],
    last_row: Option<(u16, u16)>,
    /// The counts when the present stretch of evidence began.
    since: (Coverage, Received),
    /// Whether a queue has stood in it.
    was_queued: bool,
    /// When a stretch first looked like a detour, since the last that spoke against one.
    first_sign: Option<Duration>,
}

fn is_little(lost: u64, members: u64) -> bool {
    20 * lost < members
}

impl Detour {
    /// The shard has come or gone, so its next repair does not follow its last.
    pub fn forget(&mut self) {
        (self.suspected, self.first_sign, self.last, self.last_row) = Default::default();
    }

    pub fn repair(
        &mut self,
        repair: &Repair,
        Outline { named, row, .. }: Outline,
        queue: Duration,
        now: Duration,
        fates: impl FnOnce() -> Received,
    ) {
        self.was_queued |= queue >= QUEUE;
        if let Some(row) = row {
            let last = self.last_row.replace((repair.epoch(), row));
            let step =
                last.filter(|last| last.0 == repair.epoch()).map(|last| row.wrapping_sub(last.1));
            self.coverage.rows =
                self.coverage.rows.saturating_add_signed(step.map_or(1, |it| (it as i16).into()));
            self.coverage.repairs += 1;
        }
        if named == 0 {
            return;
        }
        let this = Some((repair.epoch(), repair.sequence(), now));
        let last = &mut self.last[repair.size_class() % SIZE_CLASSES];
        let step = last.and_then(|(epoch, sequence, time)| {
            let gap = repair.sequence().wrapping_sub(sequence) as i32;
            (epoch == repair.epoch() && gap.unsigned_abs() < MAX_GAP as u32).then_some((gap, time))
        });
        let Some((gap, time)) = step else {
            // What was lost under another code says nothing of this one's repairs.
            self.since = (self.coverage, fates());
            return *last = this;
        };
        if gap > 0 {
            *last = this;
            self.coverage.spanned += gap as u64;
        }
        self.coverage.repairs +=
            u64::from(self.last_row.is_none_or(|last| last.0 != repair.epoch()));
        self.coverage.named += u64::from(named);

        let paused = gap > FEW * named as i32 && now > time + PAUSE;
        if paused || self.coverage.repairs >= self.since.0.repairs + REPAIRS {
            self.judge(fates(), paused, now);
        } else if self.suspected {
            let (members, lost) = self.stretch(&fates());
            self.suspected = members < ACQUITTAL || !is_little(lost, members);
        }
    }

    /// Its members, and those of them that have not come.
    fn stretch(&self, fates: &Received) -> (u64, u64) {
        let before = &self.since.1;
        let lost = (fates.lost - before.lost).saturating_sub(fates.late() - before.late());
        (fates.members - before.members, lost)
    }

    fn judge(&mut self, fates: Received, paused: bool, now: Duration) {
        let ((coverage, before), (members, lost)) = (&self.since, self.stretch(&fates));
        let spanned = self.coverage.spanned - coverage.spanned;
        let repairs = self.coverage.repairs - coverage.repairs;
        let unnamed = match self.coverage.rows.saturating_sub(coverage.rows) {
            0 => spanned.saturating_sub(self.coverage.named - coverage.named),
            rows => members * rows.saturating_sub(repairs) / rows,
        };
        if members < MEMBERS {
            if !paused {
                return;
            }
        } else if is_little(lost, members) || (!paused && 3 * unnamed > lost) {
            (self.suspected, self.first_sign) = (false, None);
        } else if !paused && 10 * lost >= members && 10 * unnamed <= lost {
            if repairs * lost < SPARED * members {
                return;
            }
            let has_lasted = now >= *self.first_sign.get_or_insert(now) + OVERFLOW;
            self.suspected |=
                fates.bursts - before.bursts >= BURSTS && (has_lasted || !self.was_queued);
        }
        (self.since, self.was_queued) = ((self.coverage, fates), false);
    }
}
