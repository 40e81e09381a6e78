//! Takes the frames that are diverted through the helper, and runs the active roles' stages.
//!
//! Their ways go on in `outward` and `inward`.

use super::outward::to_wan;
use super::split::Splitter;
use super::{Arrival, Edge, Output, Port, Side};
use crate::config::Split;
use maelstrom_codec::Packet;
use maelstrom_stages::cache::Cache;
use maelstrom_stages::titrator::Titrator;
use std::time::Duration;

/// What all peers' held frames may take together.
const HELD_BYTES: usize = 12 << 20;
const MIN_HELD_FRAMES: usize = 64;

impl Edge {
    /// Takes a frame that came in on `side`, and goes no further unless it is sent from here.
    pub fn diverted(&mut self, side: Side, frame: &[u8], time: Duration, out: &mut impl Output) {
        let time = self.caught_up_inline(side, time);
        match side {
            Side::Lan => self.diverted_outward(frame, time, out),
            Side::Wan => {
                // A tap has seen it already.
                if !self.plan.config.is_tapped() {
                    self.receive(side, frame, time, out);
                }
                self.diverted_inward(frame, time, out);
            }
        }
    }

    /// Every frame that was diverted from `side` before `time` has been handed over.
    pub fn caught_up_inline(&mut self, side: Side, time: Duration) -> Duration {
        let clock = &mut self.inline_clocks[side as usize];
        *clock = time.max(*clock);
        *clock
    }

    /// Whether frames are to be diverted at all. In bypass, split connections still run out.
    pub fn is_inline(&self) -> bool {
        !self.bypass
            || self
                .splitter
                .as_ref()
                .is_some_and(|splitter| !splitter.is_idle())
    }

    /// A switch has stopped diverting for a while, and has not mirrored instead.
    pub fn lease_lapsed(&mut self, now: Duration) {
        if !self.ordered.is_empty() || self.splitter.is_some() {
            self.missed(Side::Wan, now);
        }
    }

    /// What the relay deals with, the settings for its new connections, and their MTU.
    pub fn splitter(&mut self) -> Option<(&mut Splitter, Option<&Split>, usize)> {
        let config = &self.plan.config;
        Some((
            self.splitter.as_mut()?,
            config.split.as_ref(),
            config.edge.wan_mtu,
        ))
    }

    /// Says whether the frame is the relay's.
    pub(super) fn split(&mut self, side: Side, arrival: &Arrival, frame: &[u8]) -> bool {
        let (Some(splitter), Some(settings)) = (&mut self.splitter, &self.plan.config.split) else {
            return false;
        };
        let limit = if self.bypass { 0 } else { settings.connections };
        self.plan.splits(side, &arrival.packet) && splitter.take(side, arrival, frame, limit)
    }

    pub(super) fn configure_stages(&mut self) {
        let config = &self.plan.config;
        match (
            &mut self.titrator,
            config.titration.clone().filter(|_| self.plan.leads),
        ) {
            (Some(titrator), Some(settings)) => titrator.configure(settings),
            (None, Some(settings)) => self.titrator = Some(Titrator::new(settings)),
            // It goes once it has been drained.
            (_, None) => {}
        }
        if config.split.is_some() {
            self.splitter.get_or_insert_default();
        }
        if self.cache.as_ref().map(Cache::settings) != config.cache {
            self.cache = config.cache.map(Cache::new);
        }
        self.reports_load = config.peers.iter().any(|peer| peer.rate_control.is_some());

        let ordered = config.peers.iter().filter(|peer| peer.hold_us.is_some());
        let shards: usize = ordered.map(|peer| peer.shards).sum();
        let frames = (HELD_BYTES / config.edge.wan_mtu / shards.max(1)).max(MIN_HELD_FRAMES);
        self.ordered.clear();
        for (number, peer) in self.peers.iter_mut().enumerate() {
            let hold = peer.config.hold_us.map(Duration::from_micros);
            self.ordered.extend(hold.map(|_| number));
            peer.holds &= hold.is_some();
            for shard in &mut peer.shards {
                self.decoder.tell_order(shard.id, peer.holds);
                match hold {
                    Some(hold) => shard
                        .sequencer
                        .get_or_insert_default()
                        .configure(hold, frames),
                    None => self.retired_sequencers.extend(shard.sequencer.take()),
                }
            }
        }
    }

    /// Tells the sequencers what recipes have said.
    pub(super) fn pass_on_order(&mut self) {
        for named in self.decoder.take_named() {
            let mut shards = self.peers.iter_mut().flat_map(|peer| &mut peer.shards);
            let shard = shards.find(|shard| shard.id == named.peer);
            if let Some(sequencer) = shard.and_then(|shard| shard.sequencer.as_mut()) {
                sequencer.name(&named);
            }
        }
    }

    /// Sends what the stages have due, and returns when they next will.
    pub(super) fn run_stages(&mut self, now: Duration, out: &mut impl Output) -> Option<Duration> {
        let held = self.run_sequencers(now, out);
        self.run_splitter(now, out);
        let wanted = self.plan.config.titration.is_some();
        let titrated = self.titrator.as_mut().and_then(|titrator| {
            let (due, emit) = (
                self.inline_clocks[Side::Lan as usize],
                to_wan(&mut self.peers, out),
            );
            match wanted && !self.bypass {
                true => titrator.release(due, now, emit),
                false => titrator.drain(emit),
            }
            titrator.next_deadline()
        });
        self.titrator.take_if(|_| !wanted);
        held.into_iter().chain(titrated).min()
    }

    fn run_sequencers(&mut self, now: Duration, out: &mut impl Output) -> Option<Duration> {
        let mut next = None;
        let mut release = |frame: &[u8]| self.released.push(frame, ());
        for mut retired in self.retired_sequencers.drain(..) {
            retired.drain(now, &mut release);
        }
        for &number in &self.ordered {
            let peer = &mut self.peers[number];
            let useful = peer.may_be_repaired(&self.plan.config, now);
            let was_holding = std::mem::replace(&mut peer.holds, useful);
            for shard in &mut peer.shards {
                self.decoder.tell_order(shard.id, useful);
                let Some(sequencer) = &mut shard.sequencer else {
                    continue;
                };
                match (was_holding, useful) {
                    (true, false) => sequencer.drain(now, &mut release),
                    _ => sequencer.release(self.inline_clocks[Side::Wan as usize], &mut release),
                }
                next = next.into_iter().chain(sequencer.next_deadline()).min();
            }
        }
        if !self.released.is_empty() {
            let mut released = std::mem::take(&mut self.released);
            released.drain(|frame, ()| self.send_inward(frame, now, out));
            self.released = released;
        }
        next
    }

    /// Sends what the relay has made, and the SYNs that it gave back.
    fn run_splitter(&mut self, now: Duration, out: &mut impl Output) {
        let Some(splitter) = &mut self.splitter else {
            return;
        };
        splitter.sweep(now);
        let (mut packets, syns) = (
            std::mem::take(&mut splitter.from_relay),
            std::mem::take(&mut splitter.released),
        );
        let (mut frame, time) = (
            std::mem::take(&mut self.frame),
            self.inline_clocks[Side::Lan as usize],
        );
        let mut send =
            |edge: &mut Self, side, frame: &[u8]| match (side, Arrival::parse(frame, time)) {
                (Side::Wan, Some(arrival)) => edge.send_outward(frame, &arrival, out),
                _ => out.frame(Port::Lan, frame),
            };
        packets.drain(|bytes, ()| {
            if let Ok(packet) = Packet::parse(bytes)
                && let Some((side, link)) =
                    self.splitter.as_ref().and_then(|each| each.route(&packet))
            {
                link.enclose(&packet, &mut frame);
                send(self, side, &frame);
            }
        });
        (syns.iter()).for_each(|(side, frame)| send(self, side.other(), frame));
        self.frame = frame;
        self.splitter.as_mut().expect("found above").from_relay = packets;
    }
}
