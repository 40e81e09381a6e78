//! Decides whether a channel is protected, and when its code changes. Times here are in seconds.

use std::time::Duration;

use maelstrom_fec::{Code, Count, Interleaving};
use maelstrom_wire::Heartbeat;

use crate::account::Account;
use crate::layered::{self, BURSTY, Room};
use crate::loopbacks::one_layer;
use crate::needs::{Needs, Traffic};
use crate::outcome::Outcome;
use crate::sample::Sample;
use crate::sliding::{self, Sliding};

/// A link is clean after so many members without loss, or after fewer and that long.
const CLEAN_MEMBERS: (f64, f64) = (25_000.0, 500.0);
const CLEAN_SECONDS: f64 = 8.0;
/// Loss that the peer has yet to judge is protected against for so long, and not again for that long.
const BENEFIT_OF_THE_DOUBT: (f64, f64) = (1.5, 30.0);
/// A peer that cannot report is taken to lose this much.
const UNHEARD: Sample = Sample { members: 4000.0, lost: 50.0, bursts: 50.0 };
/// No fewer bursts than this show that a link is beyond repair.
const BEYOND_DOUBT: f64 = 30.0;
/// Repairs may be what overloads it, so the next try waits this long, and then twice as long.
const REST: (f64, f64) = (4.0, 240.0);
/// Rates are averaged over about this long.
const SMOOTHING: f64 = 0.5;
const PEAK_FADES: f64 = 60.0;
/// Bytes a second that even a full link can spare, and that flushes for measuring may take.
const LEAST_FLOOR: f64 = 4000.0;
/// Only they are this short on average, and they do well without repairs.
const ACKNOWLEDGEMENTS: f64 = 110.0;
/// So many packets a second fill any first layer's bin within the default flush age.
const FILLS_BINS: f64 = 5600.0;
/// A new XOR costs the old one's bins, and a write to the switch.
const XOR_STAYS: (f64, f64) = (0.4, 5.0);

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Limits {
    pub cap: f64,
    pub floor_bps: u64,
    /// Only for XORs. Without it the code is a sliding window.
    pub room: Option<Room>,
    /// The encoder can send tallies.
    pub counts: bool,
    /// The traffic is spread over so many encoders.
    pub shards: usize,
}

/// What a channel has sent since the last call. Bytes are those of frames.
#[derive(Clone, Copy, Debug, Default)]
pub struct Sent {
    pub packets: u64,
    pub bytes: u64,
    pub repair_bytes: u64,
    /// If it is known.
    pub longest: Option<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Choice {
    pub code: Code,
    pub delayed: bool,
    pub most_copies: u8,
    pub budget_bps: u64,
    /// Unless the cap has no room for them, requests for more rows are answered.
    pub answers: bool,
    /// Over the cap, so its repairs are to be dropped.
    pub muted: bool,
    /// The loopback ports do not even carry this code, so the switch is not to encode at all.
    pub crowded_out: bool,
    /// The code is not meant to repair anything.
    pub measures: bool,
    /// No code that the cap and the loopback ports allow is worth its cost.
    pub beyond_cap: bool,
    /// The link's own; `None` until there is evidence.
    pub loss: Option<f64>,
}

#[derive(Default)]
pub struct Tuner {
    account: Account,
    outcome: Outcome,
    traffic: Traffic,
    /// Of the bytes a second, of late.
    peak: f64,
    updated: Option<f64>,
    /// Since when there have been enough members without loss.
    clean_since: Option<f64>,
    doubted_at: Option<f64>,
    /// While the link is beyond repair: when to try again, and the cap that was too low.
    rest: Option<(f64, f64)>,
    rests: i32,
    rested_at: f64,
    sliding: Option<Sliding>,
    /// With the time when it was chosen.
    xor: Option<(Interleaving, f64)>,
    looked_at: f64,
    is_crowded_out: bool,
}

fn worthwhile(needs: &Needs, room: Room) -> Option<Interleaving> {
    layered::choose(needs, room).filter(|best| layered::left(best, needs) <= needs.loss * 2.0 / 3.0)
}

impl Tuner {
    /// `report` is the peer's last heartbeat, unless it has fallen silent.
    pub fn choose(
        &mut self,
        limits: &Limits,
        sent: Sent,
        report: Option<&Heartbeat>,
        now: Duration,
    ) -> Choice {
        let now = now.as_secs_f64();
        let seconds = (now - self.updated.replace(now).unwrap_or(0.0)).max(1e-3);
        self.measure(limits, sent, seconds);
        let says = |what: fn(&Heartbeat) -> bool| report.is_some_and(what);
        let link = report.map_or(UNHEARD, |report| report.evidence.into());
        // The peer's word is for some time past, and the traffic may have ended since.
        let is_near_peak = self.traffic.bytes_a_second >= 0.55 * self.peak;
        let is_scarce = is_near_peak && says(|last| last.queued || last.congested);
        let full_floor = limits.floor_bps as f64 / 8.0;
        let floor = if is_scarce { full_floor.min(LEAST_FLOOR) } else { full_floor };
        let earned = (limits.cap * sent.bytes as f64).max(floor * seconds);
        self.account.settle(earned, sent.repair_bytes as f64, seconds);

        let is_clean = self.is_clean(link, now);
        if is_clean && says(|last| last.unjudged) {
            self.doubted_at.take_if(|at| now >= *at + BENEFIT_OF_THE_DOUBT.1);
            self.doubted_at.get_or_insert(now);
        }
        let doubts = self.doubted_at.is_some_and(|at| now < at + BENEFIT_OF_THE_DOUBT.0);
        let assumed = if is_clean { UNHEARD } else { link };
        let needs = Needs {
            loss: (assumed.odds() * assumed.burst()).min(0.5),
            burst: assumed.true_burst(),
            traffic: self.traffic,
            cap: limits.cap,
            floor: floor / limits.shards as f64,
            is_scarce,
            stalls: report.filter(|last| last.holds).map(|last| f64::from(last.round_trip) / 1e6),
        };
        // Flushes may take the whole budget from a full link, unless its bins fill first. Only a
        // stalled sender is worth that, and only a link that is fast enough can spare it.
        let can_spare = self.traffic.bytes_a_second * limits.cap >= 2.0 * full_floor;
        let is_worth_it = needs.stalls.is_some() || self.traffic.packets_a_second >= FILLS_BINS;
        let spends_no_more = is_scarce && !(limits.room.is_some() && is_worth_it && can_spare);
        let mut choice = Choice {
            code: Code::Count(Count),
            delayed: false,
            most_copies: u8::MAX,
            budget_bps: if spends_no_more || self.account.is_in_debt() {
                0
            } else {
                limits.floor_bps
            },
            answers: !self.account.is_in_debt(),
            muted: self.account.is_overdrawn(),
            crowded_out: false,
            measures: false,
            beyond_cap: false,
            loss: (is_clean.then_some(0.0))
                .or(link.is_lossy().then(|| link.loss()).filter(|_| report.is_some())),
        };
        self.rest.take_if(|(until, cap)| is_clean || now >= *until || limits.cap > *cap);
        let is_needed = !((is_clean && !doubts) || says(|last| last.detour) || self.rest.is_some());
        let is_futile = self.outcome.is_futile(report.filter(|it| is_needed && !it.observes), now);
        let code =
            (is_needed && !is_futile).then(|| self.protect(&needs, limits.room, now)).flatten();
        // That ends as soon as the traffic falls, so it needs no rest.
        let is_crowded = (code.is_none() && is_needed && !is_futile)
            && (limits.room.filter(|room| room.loopbacks.is_some()))
                .is_some_and(|room| worthwhile(&needs, room.uncrowded()).is_some());
        let is_beyond_repair = is_futile || (link.bursts >= BEYOND_DOUBT && !is_crowded);
        if code.is_none() && is_needed && is_beyond_repair {
            self.rests = if now < self.rested_at + REST.1 { self.rests + 1 } else { 0 };
            self.rested_at = now + (REST.0 * 2f64.powi(self.rests)).min(REST.1);
            self.rest = Some((self.rested_at, limits.cap));
        }

        match code {
            Some(code) => {
                (choice.code, choice.delayed) =
                    (code, limits.room.is_some() && needs.burst >= BURSTY);
                choice.most_copies = self.sliding.map_or(u8::MAX, |chosen| chosen.copies);
            }
            None => {
                if !limits.counts || says(|last| last.uncountable || last.detour) {
                    choice.code = Self::measuring_xor();
                }
                // Dense traffic fills a bin soon enough.
                let is_dense = self.traffic.packets_a_second > 256.0;
                choice.budget_bps =
                    if is_dense { 0 } else { limits.floor_bps.min(8 * LEAST_FLOOR as u64) };
                let is_degraded = self.rest.is_some() || (is_crowded && link.is_lossy());
                (choice.measures, choice.beyond_cap) =
                    (true, is_degraded && self.traffic.mean() > ACKNOWLEDGEMENTS);
                choice.crowded_out = (limits.room.and_then(|room| room.loopbacks))
                    .is_some_and(|part| !part.carries_one_layer(self.is_crowded_out));
                (self.sliding, self.xor) = (None, None);
            }
        }
        self.is_crowded_out = choice.crowded_out;
        choice
    }

    pub fn measuring_xor() -> Code {
        Code::Xor(one_layer())
    }

    fn measure(&mut self, limits: &Limits, sent: Sent, seconds: f64) {
        let (kept, traffic) = (SMOOTHING / (SMOOTHING + seconds), &mut self.traffic);
        let rate = |count: u64| count as f64 / seconds / limits.shards as f64;
        traffic.packets_a_second += (1.0 - kept) * (rate(sent.packets) - traffic.packets_a_second);
        traffic.bytes_a_second += (1.0 - kept) * (rate(sent.bytes) - traffic.bytes_a_second);
        self.peak = (self.peak * PEAK_FADES / (PEAK_FADES + seconds)).max(traffic.bytes_a_second);
        traffic.longest = match (sent.longest, traffic.mean()) {
            (Some(_), _) if sent.packets == 0 => traffic.longest,
            (Some(longest), mean) => (longest as f64).max(kept * traffic.longest).max(mean),
            (None, mean @ 1.0..ACKNOWLEDGEMENTS) => mean + 16.0,
            (None, mean) => mean.max(1514.0),
        };
    }

    fn is_clean(&mut self, link: Sample, now: f64) -> bool {
        let (ample, enough) = CLEAN_MEMBERS;
        // A little less will do to stay so, since the evidence fades.
        let least = if self.clean_since.is_some() { enough / 2.0 } else { enough };
        if link.is_lossy() || link.members < least {
            self.clean_since = None;
            return false;
        }
        let since = self.clean_since.get_or_insert(now);
        if link.members >= ample {
            *since = since.min(now - CLEAN_SECONDS);
        }
        now >= *since + CLEAN_SECONDS
    }

    /// `None` if no code within the cap is worth its cost.
    fn protect(&mut self, needs: &Needs, room: Option<Room>, now: f64) -> Option<Code> {
        let traffic = &needs.traffic;
        let Some(room) = room else {
            let best = sliding::choose(needs)?;
            let rows = |each: &Sliding| sliding::rows_a_second(&each.code, traffic);
            let will_do = |old: &Sliding| {
                let shares = old.code.share() / best.code.share().max(1e-3);
                (0.95..=1.1).contains(&(rows(old) / rows(&best)))
                    && (0.7..=1.4).contains(&shares.max(f64::from(best.code.share() == 0.0)))
                    && (old.copies, old.code.window()) == (best.copies, best.code.window())
            };
            return Some(Code::Slide(
                self.sliding.insert(self.sliding.filter(will_do).unwrap_or(best)).code,
            ));
        };

        let current = self.xor.filter(|(code, _)| room.fits(code));
        if let Some((code, _)) = current.filter(|_| now < self.looked_at + XOR_STAYS.0) {
            return Some(Code::Xor(code));
        }
        self.looked_at = now;
        let loopbacks = room.loopbacks.map(|part| part.for_a_change(current.map(|old| old.0)));
        let best = worthwhile(needs, Room { loopbacks, ..room })?;
        let will_do = |(old, since): &(Interleaving, f64)| {
            let [cost, least] = [old, &best].map(|code| layered::overhead(code, traffic));
            let slack = if now < since + XOR_STAYS.1 { 1.4 } else { 1.05 };
            let left = |code| layered::left(code, needs).max(layered::target(needs));
            let late = |code| layered::lateness(code, needs);
            let is_affordable = cost * traffic.bytes_a_second <= needs.allowance() / 0.95;
            let leeway = if now < since + XOR_STAYS.1 { 5.0 } else { 2.0 };
            (is_affordable && cost <= slack * least)
                && left(old) <= leeway * left(&best)
                && late(old) <= leeway * late(&best)
        };
        let kept = current.filter(|old| old.0 == best || will_do(old));
        Some(Code::Xor(self.xor.insert(kept.unwrap_or((best, now))).0))
    }
}

#[test]
fn a_full_link_is_flushed_only_if_a_sender_stalls_or_that_costs_nothing() {
    let room = Room { interleave: 128, cells: None, loopbacks: None };
    let limits =
        Limits { cap: 0.25, floor_bps: 1_000_000, room: Some(room), counts: false, shards: 1 };
    let is_flushed = |a_second: u64, queued, holds| {
        let sent = Sent { packets: a_second / 5, bytes: a_second / 5 * 1514, ..Sent::default() };
        let evidence = Sample { members: 20_000.0, lost: 200.0, bursts: 200.0 }.into();
        let report = Heartbeat { queued, holds, evidence, round_trip: 100_000, ..<_>::default() };
        let mut tuner = Tuner::default();
        let times = (1..=20).map(|step| Duration::from_millis(200 * step));
        let last = times.map(|now| tuner.choose(&limits, sent, Some(&report), now)).last();
        last.unwrap().budget_bps > 0
    };
    assert!(is_flushed(1400, false, false) && !is_flushed(1400, true, false));
    assert!(is_flushed(1400, true, true) && is_flushed(7500, true, false));
}
