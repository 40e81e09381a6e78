//! A port's two strict-priority queues, and its rate limit. Time is an argument.

use std::collections::VecDeque;
use std::time::Duration;

/// Frames in each queue.
const DEPTH: usize = 4096;
/// How much of a late wake-up a limited port makes up for, and so its longest burst.
const CATCH_UP: Duration = Duration::from_micros(500);

struct Waiting {
    frame: Vec<u8>,
    deadline: Option<Duration>,
}

#[derive(Default)]
pub struct Queues {
    /// The urgent one first.
    queues: [VecDeque<Waiting>; 2],
    /// Bits of frame a second. 0 is no limit.
    rate: u64,
    free_at: Duration,
    pub overflows: u64,
}

impl Queues {
    pub fn limit(&mut self, bits_per_second: u64) {
        self.rate = bits_per_second;
        self.free_at = Duration::ZERO;
    }

    pub fn clear(&mut self) {
        self.queues = Default::default();
    }

    pub fn push(&mut self, frame: &[u8], urgent: bool, deadline: Option<Duration>) {
        let queue = &mut self.queues[usize::from(!urgent)];
        if queue.len() < DEPTH {
            let frame = frame.to_vec();
            queue.push_back(Waiting { frame, deadline });
        } else {
            self.overflows += 1;
        }
    }

    /// When the next frame may leave, if there is one.
    pub fn next_departure(&self) -> Option<Duration> {
        let waiting = self.queues.iter().any(|queue| !queue.is_empty());
        waiting.then_some(self.free_at)
    }

    /// Offers the next frame to `accept`, unless it must wait, and returns it if it was taken.
    /// A frame that is past its deadline comes back as the error instead.
    pub fn pop(
        &mut self,
        now: Duration,
        accept: impl FnOnce(&[u8]) -> bool,
    ) -> Result<Option<Vec<u8>>, Vec<u8>> {
        for queue in &mut self.queues {
            let deadline = queue.front().and_then(|first| first.deadline);
            if deadline.is_some_and(|deadline| now > deadline)
                && let Some(expired) = queue.pop_front()
            {
                return Err(expired.frame);
            }
        }
        let Some(queue) = self.queues.iter_mut().find(|queue| !queue.is_empty()) else {
            return Ok(None);
        };
        if now < self.free_at || !accept(&queue[0].frame) {
            return Ok(None);
        }
        if let Some(nanos) = (queue[0].frame.len() as u64 * 8_000_000_000).checked_div(self.rate) {
            let start = self.free_at.max(now.saturating_sub(CATCH_UP));
            self.free_at = start + Duration::from_nanos(nanos);
        }
        Ok(queue.pop_front().map(|waiting| waiting.frame))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(milliseconds: u64) -> Duration {
        Duration::from_millis(milliseconds)
    }

    #[test]
    fn urgent_frames_overtake_and_a_refused_frame_stays() {
        let mut queues = Queues::default();
        for (frame, urgent) in [(1, false), (2, true), (3, false), (4, true)] {
            queues.push(&[frame], urgent, None);
        }
        assert_eq!(queues.pop(at(0), |_| false), Ok(None));
        let order = std::iter::from_fn(|| queues.pop(at(0), |_| true).unwrap());
        assert_eq!(order.flatten().collect::<Vec<_>>(), [2, 4, 1, 3]);
        assert_eq!(queues.next_departure(), None);
    }

    #[test]
    fn a_limited_port_keeps_its_rate_and_saves_nothing_up() {
        let mut queues = Queues::default();
        queues.limit(8_000_000);
        for _ in 0..500 {
            queues.push(&[0; 1000], true, None);
        }
        let sent: usize = (1000..1100)
            .map(|now| std::iter::from_fn(|| queues.pop(at(now), |_| true).unwrap()).count())
            .sum();
        assert_eq!(sent, 100);
    }

    #[test]
    fn a_starved_frame_expires() {
        let mut queues = Queues::default();
        queues.push(&[1], false, Some(at(5)));
        queues.push(&[2], true, None);
        assert_eq!(queues.pop(at(5), |_| false), Ok(None));
        assert_eq!(queues.pop(at(6), |_| false), Err(vec![1]));
        assert_eq!(queues.pop(at(6), |_| true), Ok(Some(vec![2])));
    }

    #[test]
    fn a_full_queue_drops_only_its_own() {
        let mut queues = Queues::default();
        for _ in 0..DEPTH + 3 {
            queues.push(&[1], false, None);
        }
        queues.push(&[2], true, None);
        assert_eq!(queues.overflows, 3);
        assert_eq!(queues.pop(at(0), |_| true), Ok(Some(vec![2])));
    }
}
