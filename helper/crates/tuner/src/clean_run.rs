//! Notices that a lossy link has become clean, by a long run of members without loss.

use crate::sample::Sample;

#[derive(Default)]
pub(crate) struct CleanRun {
    /// Those since the last loss, and what was known of the link then.
    members: f64,
    at_last_loss: Sample,
    /// The losses that late originals have taken back and no others have made up for, and the most
    /// that there were since the last new one. While there are fewer, members are being lost.
    taken_back: u64,
    most_taken_back: u64,
}

impl CleanRun {
    /// `lost` is the decoder's count, which a late original lowers, and `highest` its peak before.
    pub(crate) fn count(&mut self, lost: u64, highest: u64) {
        self.taken_back = highest.saturating_sub(lost);
        self.most_taken_back = self.most_taken_back.max(self.taken_back);
        if lost > highest && self.most_taken_back > 0 {
            self.start_over();
        }
    }

    fn start_over(&mut self) {
        (self.members, self.most_taken_back) = (0.0, self.taken_back);
    }

    /// A member was lost, on a link of which this is known.
    pub(crate) fn end(&mut self, link: Sample) {
        (self.members, self.at_last_loss) = (0.0, link);
    }

    /// Returns the run, if it refutes what is known of the link.
    pub(crate) fn add(&mut self, stretch: Sample, link: Sample) -> Option<Sample> {
        self.members += stretch.members;
        if stretch.lost > 0.0 {
            self.end(link);
        }
        if self.taken_back < self.most_taken_back {
            // That loss may have ended since, which a new run will show.
            if self.at_last_loss.is_refuted_by(self.members / 2.0) {
                self.start_over();
            }
            return None;
        }
        (self.at_last_loss.is_refuted_by(self.members) && link.is_lossy()).then(|| {
            self.at_last_loss = Sample { members: self.members, ..Sample::default() };
            self.at_last_loss
        })
    }
}
