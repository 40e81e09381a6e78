//! Rate control: what this edge reports of its own load, and the rate that its peers' reports set.

use super::timers::send_message;
use super::{Edge, Output};
use maelstrom_codec::{Load, Message};
use maelstrom_stages::pacing::INTERVAL;
use std::time::Duration;

/// The state of the rings that take the WAN's frames.
#[derive(Clone, Copy, Default)]
pub struct Strain {
    /// Since the start.
    pub dropped: u64,
    /// In thousandths.
    pub fill: u32,
}

/// For one peer.
#[derive(Default)]
pub struct Gauge {
    pub diverted_bytes: u64,
    sequence: u32,
    /// When the last report was sent, and the bytes and drops up to then.
    last: Option<(Duration, [u64; 3])>,
}

impl Edge {
    /// Whether [`Self::strained`] is of any use.
    pub fn reports_load(&self) -> bool {
        self.reports_load
    }

    pub fn strained(&mut self, dropped: u64, fill: u32) {
        self.strain.dropped += dropped;
        self.strain.fill = fill;
    }

    /// Sends the peer a report if one is due, and returns when the next is.
    pub(super) fn report_load(
        &mut self,
        number: usize,
        now: Duration,
        out: &mut impl Output,
    ) -> Option<Duration> {
        let peer = &mut self.peers[number];
        peer.pacer.as_ref().filter(|_| !self.bypass)?;
        let link = peer.next_hop(&self.plan.config.edge, &self.gateway)?;
        let cookie = peer.cookie(now)?;
        let (gauge, received) = (&mut peer.gauge, &peer.received);
        let counts = [
            gauge.diverted_bytes,
            received.bytes + received.repair_bytes,
            self.strain.dropped,
        ];
        let (at, before) = *gauge.last.get_or_insert((now, counts));
        if now < at + INTERVAL {
            return Some(at + INTERVAL);
        }
        let grown = |n: usize| (counts[n] - before[n]).try_into().unwrap_or(u32::MAX);
        gauge.last = Some((now, counts));
        gauge.sequence = gauge.sequence.wrapping_add(1);
        let load = Load {
            sequence: gauge.sequence,
            interval_us: (now - at).as_micros().try_into().unwrap_or(u32::MAX),
            // Where frames pass through the helper, those are what limits it.
            bytes: if grown(0) > 0 { grown(0) } else { grown(1) },
            dropped: grown(2),
            fill: self.strain.fill,
        };
        let bytes = send_message(
            Message::Load(load),
            0,
            link,
            (&self.plan.contacts[number], cookie),
            out,
        );
        if let Some(titrator) = &mut self.titrator {
            titrator.charge(bytes, now);
        }
        Some(now + INTERVAL)
    }

    /// Sets the titrator to the least rate that any peer asks for. Returns when to look again.
    pub(super) fn follow_pacers(&mut self, now: Duration) -> Option<Duration> {
        let titrator = self.titrator.as_mut()?;
        let (link, pacers) = (
            titrator.settings().rate_bps,
            self.peers.iter().flat_map(|peer| &peer.pacer),
        );
        titrator.steer(pacers.clone().map(|pacer| pacer.rate(link, now)).min());
        pacers.filter_map(|pacer| pacer.next_change(now)).min()
    }
}
