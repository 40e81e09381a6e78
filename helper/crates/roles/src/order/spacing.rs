//! Lets a flow's frames leave almost as far apart as they came.
//!
//! Released all at once after a gap, they would be acknowledged all at once. Their sender would then
//! send as many at once, and overflow any short queue on the way.

use std::collections::VecDeque;
use std::time::Duration;

use foldhash::HashMap;
use maelstrom_wire::FlowTag;

/// A flow catches up by this part of the time between its frames, and by all beyond the longest. All
/// that it catches up turns into a queue, unless it has paused.
const CATCHING_UP: u32 = 32;
const LONGEST_STEP: Duration = Duration::from_millis(2);
/// It may run this far ahead, which saves a timer for each frame.
const SLACK: Duration = Duration::from_micros(2500);

#[derive(Clone, Copy, Default)]
struct Pace {
    arrived: Duration,
    leaves: Duration,
}

#[derive(Default)]
pub(super) struct Spacing<T> {
    /// By tag, once there is any.
    flows: Vec<Pace>,
    waiting: HashMap<FlowTag, VecDeque<(Duration, T)>>,
}

impl<T> Spacing<T> {
    /// Hands the item back if it is to leave now. Without the time it `arrived`, it keeps no distance.
    pub(super) fn admit(
        &mut self,
        flow: FlowTag,
        arrived: Option<Duration>,
        item: T,
        now: Duration,
    ) -> Option<T> {
        self.flows.resize(256, Pace::default());
        let pace = &mut self.flows[usize::from(flow.0)];
        let arrived = arrived.unwrap_or_default().max(pace.arrived);
        let step = arrived - std::mem::replace(&mut pace.arrived, arrived);
        pace.leaves = now.max(pace.leaves + (step - step / CATCHING_UP).min(LONGEST_STEP));
        if pace.leaves <= now + SLACK && !self.waiting.contains_key(&flow) {
            return Some(item);
        }
        self.waiting.entry(flow).or_default().push_back((pace.leaves, item));
        None
    }

    pub(super) fn release(&mut self, now: Duration, mut send: impl FnMut(T)) {
        self.waiting.retain(|_, queue| {
            while queue.front().is_some_and(|(leaves, _)| leaves.saturating_sub(SLACK) <= now) {
                send(queue.pop_front().expect("there is one").1);
            }
            !queue.is_empty()
        });
    }

    pub(super) fn next_deadline(&self) -> Option<Duration> {
        self.waiting.values().map(|queue| queue[0].0.saturating_sub(SLACK / 2)).min()
    }
}
