//! Finds the longest packet that reaches a peer, by probes as in RFC 8899.
//!
//! Routers' notices play no part: they are often filtered, and anyone can forge them. Probes go out
//! with each heartbeat of a round, and the round ends once the peer has heard enough of those
//! heartbeats. So neither an outage nor a long round trip passes for a small MTU.

use maelstrom_wire::{Heartbeat, MIN_MTU, MtuEcho, MtuSearch};
use std::time::Duration;

const CHECK_PERIOD: Duration = Duration::from_secs(20);
const HEARTBEATS_A_ROUND: u8 = 4;
const PROBES_A_SEARCH: usize = 6;

#[derive(Default)]
pub struct PathMtu {
    /// The configured MTU.
    limit: usize,
    own: MtuSearch,
    phase: Phase,
    /// Not even the shortest probe gets through.
    pub too_small: bool,
    /// Our result, as the peer repeats it. That way it reaches every worker and helper.
    repeated: Option<usize>,
    /// What we have heard of the peer's search.
    echo: MtuEcho,
}

#[derive(Clone, Copy)]
enum Phase {
    Resting {
        until: Duration,
    },
    /// Whether the result still passes, and one byte more still does not.
    Checking,
    Searching {
        passes: usize,
        fails: usize,
    },
}

impl Default for Phase {
    fn default() -> Self {
        Self::Resting { until: Duration::ZERO }
    }
}

impl PathMtu {
    /// `round` should differ from that of this helper's predecessor.
    pub fn new(limit: usize, round: u8) -> Self {
        Self { limit, own: MtuSearch { round, mtu: 0 }, ..Self::default() }
    }

    pub fn limit(&self) -> usize {
        self.limit
    }

    /// What repairs must fit.
    pub fn get(&self) -> usize {
        (self.repeated).map_or(self.limit, |mtu| mtu.clamp(MIN_MTU, self.limit))
    }

    pub fn is_resting(&self) -> bool {
        matches!(self.phase, Phase::Resting { .. })
    }

    pub fn fill(&self, heartbeat: &mut Heartbeat) {
        (heartbeat.search, heartbeat.echo) = (self.own, self.echo);
    }

    /// Returns the lengths of the probes to send in front of a heartbeat.
    pub fn beat(&mut self, may_probe: bool, now: Duration) -> Vec<usize> {
        match self.phase {
            _ if !may_probe => self.phase = Phase::default(),
            Phase::Resting { until } if now >= until => self.begin(Phase::Checking),
            _ => {}
        }
        self.lengths()
    }

    pub fn hear_probe(&mut self, probe: &Heartbeat, length: usize) {
        self.follow(probe.search);
        self.echo.longest = self.echo.longest.max(length as u16);
    }

    pub fn hear(&mut self, heartbeat: &Heartbeat, now: Duration) {
        self.follow(heartbeat.search);
        self.echo.heartbeats = self.echo.heartbeats.saturating_add(1);

        let echo = heartbeat.echo;
        if echo.search.mtu != 0 {
            self.repeated = Some(echo.search.mtu.into());
        }
        let (lengths, longest) = (self.lengths(), usize::from(echo.longest));
        let is_over = echo.heartbeats >= HEARTBEATS_A_ROUND || lengths.last() == Some(&longest);
        if echo.search.round != self.own.round || !is_over {
            return;
        }
        let unbounded = self.limit + 1;
        match self.phase {
            Phase::Resting { .. } => {}
            Phase::Checking if longest == self.result() => self.narrow(longest, longest + 1, now),
            Phase::Checking if longest > self.result() => self.narrow(longest, unbounded, now),
            // The result stands until the search agrees, as the probes may just have been lost.
            Phase::Checking => {
                self.begin(Phase::Searching { passes: MIN_MTU - 1, fails: unbounded })
            }
            Phase::Searching { passes, fails } => {
                let failed = lengths.into_iter().find(|&length| length > longest);
                self.narrow(passes.max(longest), failed.unwrap_or(fails), now);
            }
        }
    }

    fn follow(&mut self, search: MtuSearch) {
        if search.round != self.echo.search.round {
            self.echo = MtuEcho::default();
        }
        self.echo.search = search;
    }

    fn result(&self) -> usize {
        match self.own.mtu {
            0 => self.limit,
            mtu => mtu.into(),
        }
    }

    fn narrow(&mut self, passes: usize, fails: usize, now: Duration) {
        self.too_small = passes < MIN_MTU;
        self.own.mtu = passes.clamp(MIN_MTU, self.limit) as u16;
        match passes + 1 < fails {
            true => self.begin(Phase::Searching { passes, fails }),
            false => {
                let until = now + CHECK_PERIOD;
                self.phase = Phase::Resting { until };
            }
        }
    }

    fn begin(&mut self, phase: Phase) {
        (self.phase, self.own.round) = (phase, self.own.round.wrapping_add(1));
    }

    /// Rising.
    fn lengths(&self) -> Vec<usize> {
        let (first, last) = match self.phase {
            Phase::Resting { .. } => return Vec::new(),
            Phase::Checking => (self.result(), self.limit.min(self.result() + 1)),
            Phase::Searching { passes, fails } => (passes + 1, fails - 1),
        };
        let step = |n| first + (last - first) * n / (PROBES_A_SEARCH - 1);
        let mut lengths: Vec<_> = (0..PROBES_A_SEARCH).map(step).collect();
        lengths.dedup();
        lengths
    }
}
