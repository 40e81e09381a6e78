//! Notices when repairs achieve little, whatever the estimate says.
//!
//! A policer that the originals alone overload drops the repairs first. The loss then looks mild.

use maelstrom_wire::Heartbeat;

/// So many seconds in a row must each have lost so many, and have had under this share rebuilt. One
/// overflow of a queue does not last that long.
const SECONDS: u32 = 3;
const LOSSES: u32 = 20;
const SHARE: f64 = 1.0 / 3.0;

#[derive(Default)]
pub(crate) struct Outcome {
    /// When the present second began, and the peer's word then.
    since: Option<(f64, Heartbeat)>,
    futile_seconds: u32,
}

impl Outcome {
    /// `report` is the peer's last heartbeat, while it is meant to be rebuilding.
    pub(crate) fn is_futile(&mut self, report: Option<&Heartbeat>, now: f64) -> bool {
        let Some(report) = report else {
            *self = Self::default();
            return false;
        };
        let (began, before) = *self.since.get_or_insert((now, *report));
        if now >= began + 1.0 {
            let lost = report.lost.wrapping_sub(before.lost);
            let recovered = report.recovered.wrapping_sub(before.recovered);
            let was_futile = before.epoch == report.epoch
                && lost >= LOSSES
                && f64::from(recovered) < SHARE * f64::from(lost);
            self.futile_seconds = if was_futile { self.futile_seconds + 1 } else { 0 };
            self.since = Some((now, *report));
        }
        self.futile_seconds >= SECONDS
    }
}
