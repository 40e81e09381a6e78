//! The way of the frames that are diverted through the helper, for its active roles.

use super::peer::Peer;
use super::{Arrival, Edge, Output, Port, Side};
use maelstrom_codec::Identifier;
use maelstrom_stages::titrator::{Kind, Titrator};
use std::time::Duration;

/// What all peers' held frames may take together.
const HELD_BYTES: usize = 12 << 20;
const MIN_HELD_FRAMES: usize = 64;

impl Edge {
    /// Takes a frame that came in on `side`, and goes no further unless it is sent from here.
    pub fn diverted(&mut self, side: Side, frame: &[u8], time: Duration, out: &mut impl Output) {
        let time = self.caught_up_inline(side, time);
        let arrival = Arrival::parse(frame, time);
        match side {
            Side::Lan => self.diverted_outward(frame, arrival, time, out),
            Side::Wan => {
                // A tap has seen it already.
                if !self.plan.config.is_tapped() {
                    self.receive(side, frame, time, out);
                }
                self.diverted_inward(frame, arrival, out);
            }
        }
    }

    /// Every frame that was diverted from `side` before `time` has been handed over.
    pub fn caught_up_inline(&mut self, side: Side, time: Duration) -> Duration {
        let clock = &mut self.inline_clocks[side as usize];
        *clock = time.max(*clock);
        *clock
    }

    /// Whether frames are to be diverted at all.
    pub fn is_inline(&self) -> bool {
        !self.bypass
    }

    /// A switch has stopped diverting for a while, and has not mirrored instead.
    pub fn lease_lapsed(&mut self, now: Duration) {
        if self.peers.iter().any(|peer| peer.sequencer.is_some()) {
            self.missed(Side::Wan, now);
        }
    }

    fn diverted_outward(
        &mut self,
        frame: &[u8],
        arrival: Option<Arrival>,
        time: Duration,
        out: &mut impl Output,
    ) {
        let Some(titrator) = self.titrator.as_mut().filter(|_| !self.bypass) else {
            return out.frame(Port::Wan, frame);
        };
        titrator.release(time, out.now(), to_wan(&mut self.peers, out));
        let dscp = arrival.as_ref().map_or(0, |each| each.packet.dscp());
        let sent = titrator.original(frame, dscp, time);
        if let Some(arrival) = arrival {
            self.outbound(&arrival, !sent, out);
        }
    }

    fn diverted_inward(&mut self, frame: &[u8], arrival: Option<Arrival>, out: &mut impl Output) {
        if let Some(Arrival { packet, time, .. }) = arrival
            && let Some(route) = self.plan.route(packet.destination(), packet.source())
            && !route.of_an_edge
            && !self.plan.excludes(&packet)
            && let Some(sequencer) = self.peers[route.peer].holding()
        {
            let write = |held: &mut Vec<u8>| held.extend_from_slice(frame);
            let emit = |frame: &[u8]| out.frame(Port::Lan, frame);
            return sequencer.hold(Identifier::of(&packet), time, write, emit);
        }
        out.frame(Port::Lan, frame);
    }

    pub(super) fn configure_stages(&mut self) {
        let config = &self.plan.config;
        match (&mut self.titrator, config.titration.clone()) {
            (Some(titrator), Some(settings)) => titrator.configure(settings),
            (None, Some(settings)) => self.titrator = Some(Titrator::new(settings)),
            // It goes once it has been drained.
            (_, None) => {}
        }
        let ordered = config.peers.iter().filter(|peer| peer.hold_us.is_some());
        let frames = HELD_BYTES / config.edge.wan_mtu / ordered.count().max(1);
        for peer in &mut self.peers {
            if let Some(hold) = peer.config.hold_us.map(Duration::from_micros) {
                let sequencer = peer.sequencer.get_or_insert_default();
                sequencer.configure(hold, frames.max(MIN_HELD_FRAMES));
            }
        }
    }

    /// Tells the sequencers what recipes have said.
    pub(super) fn pass_on_order(&mut self) {
        for named in self.decoder.take_named() {
            let peer = self.peers.iter_mut().find(|peer| peer.id == named.peer);
            if let Some(sequencer) = peer.and_then(Peer::holding) {
                sequencer.name(&named);
            }
        }
    }

    /// Sends what the stages have due, and returns when they next will.
    pub(super) fn run_stages(&mut self, now: Duration, out: &mut impl Output) -> Option<Duration> {
        let [outward, inward] = self.inline_clocks;
        let config = &self.plan.config;
        let mut next = None;
        let mut wake = |time: Option<Duration>| next = next.into_iter().chain(time).min();
        if let Some(titrator) = &mut self.titrator {
            match config.titration.is_some() && !self.bypass {
                true => titrator.release(outward, now, to_wan(&mut self.peers, out)),
                false => titrator.drain(to_wan(&mut self.peers, out)),
            }
            wake(titrator.next_deadline());
        }
        self.titrator.take_if(|_| config.titration.is_none());

        let mut to_lan = |frame: &[u8]| out.frame(Port::Lan, frame);
        for mut retired in self.retired_sequencers.drain(..) {
            retired.drain(now, &mut to_lan);
        }
        for peer in self
            .peers
            .iter_mut()
            .filter(|peer| peer.sequencer.is_some())
        {
            let useful = peer.config.hold_us.is_some() && peer.may_be_repaired(config, now);
            let was_holding = std::mem::replace(&mut peer.holds, useful);
            self.decoder.tell_order(peer.id, useful);
            let sequencer = peer.sequencer.as_mut().expect("filtered above");
            match (was_holding, useful) {
                (true, false) => sequencer.drain(now, &mut to_lan),
                _ => sequencer.release(inward, &mut to_lan),
            }
            wake(sequencer.next_deadline());
            peer.sequencer.take_if(|_| peer.config.hold_us.is_none());
        }
        next
    }
}

/// Sends what a titrator releases. Its repairs count as sent only now.
fn to_wan(peers: &mut [Peer], out: &mut impl Output) -> impl FnMut(&[u8], Kind) {
    move |frame, kind| {
        if let Kind::Repair { channel } = kind
            && let Some(peer) = peers.iter_mut().find(|peer| peer.config.channel == channel)
        {
            peer.count_segment(frame.len());
        }
        out.frame(Port::Wan, frame);
    }
}
