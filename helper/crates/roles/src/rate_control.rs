//! Rate control: reports this edge's load to its peers, and sets the rate that their reports ask for.

use crate::pacer::{INTERVAL, Pacer};
use crate::shared::{Shared, lock};
use crate::stage::{Heeds, Item, Next, Notice, Stage, Way};
use foldhash::HashMap;
use maelstrom_model::plan::Plan;
use maelstrom_model::status::PeerStatus;
use maelstrom_wire::{Load, Message};
use std::sync::{Arc, Mutex};
use std::time::Duration;

/// What all workers have taken from the WAN.
#[derive(Default)]
pub struct Loads {
    /// By channel: the bytes that were diverted, and those that were tapped.
    bytes: HashMap<u16, [u64; 2]>,
    dropped: u64,
    /// When each last added its own, and how full its ring was then.
    workers: Vec<(Duration, u32)>,
}

#[derive(Default)]
pub struct RateControl {
    loads: Arc<Mutex<Loads>>,
    peers: Vec<Meter>,
    /// Those with a pacer.
    paced: Vec<usize>,
    /// The WAN's frames that found no room since the last poll, and the thousandths of it that are
    /// filled.
    dropped: u64,
    fill: u32,
}

#[derive(Default)]
struct Meter {
    pacer: Option<Pacer>,
    /// Both since the last poll.
    diverted_bytes: u64,
    tapped_bytes: u64,
    sequence: u32,
    /// When the last report was sent, and the bytes and drops up to then.
    last: Option<(Duration, [u64; 3])>,
}

impl RateControl {
    pub fn new(loads: Arc<Mutex<Loads>>) -> Self {
        Self { loads, ..Self::default() }
    }

    /// Returns the time up to which all workers have added theirs, and how full the fullest ring is.
    fn add_load(&mut self, plan: &Plan, now: Duration) -> (Duration, u32) {
        let loads = &mut *lock(&self.loads);
        for &peer in &self.paced {
            let (meter, [diverted, tapped]) =
                (&mut self.peers[peer], loads.bytes.entry(plan.peer(peer).channel).or_default());
            *diverted += std::mem::take(&mut meter.diverted_bytes);
            *tapped += std::mem::take(&mut meter.tapped_bytes);
        }
        loads.dropped += std::mem::take(&mut self.dropped);
        loads.workers.resize(plan.config.workers, Default::default());
        loads.workers[plan.placement.worker] = (now, self.fill);
        (loads.workers.iter())
            .fold((now, 0), |(until, most), &(at, fill)| (until.min(at), most.max(fill)))
    }

    /// Sends the peer a report if one is due, and returns when the next is.
    fn report_load(
        &mut self,
        peer: usize,
        (known_until, fill): (Duration, u32),
        now: Duration,
        next: &mut Next,
    ) -> Option<Duration> {
        let (header, cookie) = (next.header_to(peer)?, next.peer(peer, now).cookie()?);
        let meter = &mut self.peers[peer];
        let counts = {
            let loads = lock(&self.loads);
            let [diverted, tapped] = loads.bytes[&next.plan.peer(peer).channel];
            [diverted, tapped, loads.dropped]
        };
        let (at, before) = *meter.last.get_or_insert((now, counts));
        if now < at + INTERVAL {
            return Some(at + INTERVAL);
        }
        // Without a slow worker's part it would seem clean. A stalled one silences the edge, which
        // is what tells the peer of it.
        if known_until <= at {
            return None;
        }
        let grown = |n: usize| counts[n].saturating_sub(before[n]).try_into().unwrap_or(u32::MAX);
        (meter.last, meter.sequence) = (Some((now, counts)), meter.sequence.wrapping_add(1));
        let load = Load {
            sequence: meter.sequence,
            interval_us: (now - at).as_micros().try_into().unwrap_or(u32::MAX),
            // Where frames pass through the helper, those are what limits it.
            bytes: if grown(0) > 0 { grown(0) } else { grown(1) },
            dropped: grown(2),
            fill,
        };
        next.tell(peer, &header, cookie, &Message::Load(load), 0);
        Some(now + INTERVAL)
    }
}

impl Stage for RateControl {
    fn configure(&mut self, plan: &Plan, old: Option<&Plan>, _: &mut Shared, _: Duration) {
        plan.realign(old, &mut self.peers);
        for (meter, peer) in self.peers.iter_mut().zip(&plan.config.peers) {
            if meter.pacer.as_ref().map(Pacer::scheme) != peer.rate_control {
                meter.pacer = peer.rate_control.map(Pacer::new);
            }
        }
        self.paced = (0..self.peers.len()).filter(|&n| self.peers[n].pacer.is_some()).collect();
    }

    fn heeds(&self, _: &Plan) -> Heeds {
        Heeds::all_if(!self.paced.is_empty())
    }

    fn push(&mut self, item: &Item, next: &mut Next) -> bool {
        match *item {
            _ if self.paced.is_empty() => {}
            Item::Message { peer, message: Message::Load(load), transit, .. } => {
                if let (Some(pacer), Some(titration)) =
                    (&mut self.peers[peer].pacer, &next.plan.config.titration)
                {
                    pacer.hear(load, titration.rate_bps, transit.time);
                }
            }
            Item::Message { peer, transit, .. } => {
                self.peers[peer].tapped_bytes += transit.frame.bytes.len() as u64
            }
            Item::Packet(transit) => {
                if let Some(meter) = transit.peer().map(|peer| &mut self.peers[peer]) {
                    *match transit.way {
                        Way::Tapped => &mut meter.tapped_bytes,
                        _ => &mut meter.diverted_bytes,
                    } += transit.frame.bytes.len() as u64;
                }
            }
            _ => {}
        }
        next.push(item)
    }

    fn poll(&mut self, now: Duration, next: &mut Next) -> Option<Duration> {
        let pacers = self.paced.iter().flat_map(|&peer| &self.peers[peer].pacer);
        let link = next.plan.config.titration.as_ref().map(|each| each.rate_bps);
        next.shared.rate_limit =
            pacers.clone().filter_map(|pacer| Some(pacer.rate(link?, now))).min();
        let change = pacers.filter_map(|pacer| pacer.next_change(now)).min();
        if self.paced.is_empty() {
            return None;
        }
        let load = self.add_load(next.plan, now);
        let reporting = if next.plan.leads && !next.shared.bypass { self.paced.len() } else { 0 };
        let reports =
            (0..reporting).filter_map(|at| self.report_load(self.paced[at], load, now, next));
        // An idle worker must not hold up a report.
        reports.chain(change).chain([now + INTERVAL / 2]).min()
    }

    fn notify(&mut self, notice: Notice, _: &Plan, _: &mut Shared) {
        if let Notice::Backlog { dropped, fill } = notice
            && !self.paced.is_empty()
        {
            (self.dropped, self.fill) = (self.dropped + dropped, fill);
        }
    }

    fn report_peer(&self, _: &Plan, peer: usize, status: &mut PeerStatus) {
        status.rate_control = self.peers[peer].pacer.as_ref().map(Pacer::counts);
    }
}
