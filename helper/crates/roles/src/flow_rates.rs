//! Which of a peer's flows are heavy.

use maelstrom_wire::FlowTag;
use std::time::Duration;

/// Bytes count half after each of these.
const HALF_LIFE_MS: u64 = 128;
/// So much of each packet does not count, since calls, games and acknowledgements have no more.
const SHORT: usize = 256;
/// Six full-size packets in a flight, or about 350 kbit/s of them for long.
const HEAVY: u32 = 7000;

#[derive(Clone, Copy, Default)]
struct Rate {
    bytes: u32,
    period: u32,
}

impl Rate {
    #[inline]
    fn at(self, period: u32) -> u32 {
        self.bytes.checked_shr(period.saturating_sub(self.period)).unwrap_or(0)
    }
}

#[derive(Default)]
pub struct FlowRates {
    /// By tag, once there is any.
    flows: Vec<Rate>,
    heaviest: Rate,
}

#[inline]
fn period(now: Duration) -> u32 {
    (now.as_millis() as u64 / HALF_LIFE_MS) as u32
}

impl FlowRates {
    /// Returns whether the flow is heavy.
    #[inline]
    pub fn add(&mut self, flow: FlowTag, bytes: usize, now: Duration) -> bool {
        if flow == FlowTag::UNORDERED {
            return false;
        }
        if self.flows.is_empty() {
            self.flows.resize(256, Rate::default());
        }
        let (rate, period) = (&mut self.flows[usize::from(flow.0)], period(now));
        *rate = Rate {
            bytes: rate.at(period).saturating_add(bytes.saturating_sub(SHORT) as u32),
            period,
        };
        if rate.bytes > self.heaviest.at(period) {
            self.heaviest = *rate;
        }
        rate.bytes >= HEAVY
    }

    fn of(&self, flow: FlowTag) -> Rate {
        self.flows.get(usize::from(flow.0)).copied().unwrap_or_default()
    }

    /// Whether it gains more from order than it loses by waiting.
    pub fn is_heavy(&self, flow: FlowTag, now: Duration) -> bool {
        self.of(flow).at(period(now).saturating_sub(1)) >= HEAVY
    }

    /// Whether its slowing down would make a difference to a queue.
    pub fn is_among_heaviest(&self, flow: FlowTag, now: Duration) -> bool {
        let bytes = self.of(flow).at(period(now));
        bytes >= HEAVY && bytes >= self.heaviest.at(period(now)) / 2
    }
}
