//! Collects times, of which the median counts.

use std::collections::BTreeMap;
use std::hint::black_box;
use std::time::Instant;

/// Packets lie this far apart, as in a ring.
pub const SLOT: usize = 1600;

/// Times are in nanoseconds a packet.
pub type Figures = BTreeMap<&'static str, f64>;

#[derive(Default)]
pub struct Times(BTreeMap<&'static str, Vec<f64>>);

impl Times {
    pub fn take(&mut self, name: &'static str, packets: usize, work: impl FnOnce()) {
        let start = Instant::now();
        work();
        let each = start.elapsed().as_nanos() as f64 / packets as f64;
        self.0.entry(name).or_default().push(each);
    }

    pub fn medians(self) -> Figures {
        let median = |mut times: Vec<f64>| {
            let middle = times.len() / 2;
            *times.select_nth_unstable_by(middle, f64::total_cmp).1
        };
        self.0.into_iter().map(|(name, each)| (name, median(each))).collect()
    }
}

/// The yardstick.
pub fn copy(packets: &[&[u8]], slots: &mut [u8]) {
    for (to, from) in slots.chunks_mut(SLOT).zip(packets) {
        black_box(&mut to[..from.len()]).copy_from_slice(from);
    }
}
