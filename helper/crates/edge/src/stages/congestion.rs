//! Passes congestion on to the senders (RFC 9265), through packets that were lost anyway.
//!
//! A rebuilt packet is marked, or is left lost. So no original is touched, and no sender is told
//! to slow down more often than on the bare link.

use maelstrom_fec::Received;
use maelstrom_model::status::Reading;
use maelstrom_roles::shared::PeerState;
use maelstrom_tuner::{Judge, Progress};
use maelstrom_wire::{FlowTag, Heartbeat, Marks, Packet};
use std::time::Duration;

const ECN: u8 = 0b11;
/// Traffic in the other direction, and a flow that might slow down, count for this long.
const LATELY: Duration = Duration::from_secs(2);
/// Not every sender that asks for marks heeds them. After so many it gets none, until it has needed
/// no sign for that long.
const UNHEEDED: (u8, Duration) = (2, Duration::from_secs(30));

pub enum Sign {
    Mark,
    Loss,
}

#[derive(Default)]
pub struct Congestion {
    pub judge: Judge,
    /// The epoch and the count of members in the peer's last heartbeat.
    heard: Option<(u16, u32)>,
    listens_until: Duration,
    /// By flow.
    told: Vec<Told>,
}

#[derive(Clone, Copy, Default)]
struct Told {
    /// By then its sender has had time to react.
    until: Duration,
    /// The marks in a row that it did not react to.
    unheeded: u8,
    was_marked: bool,
}

impl Congestion {
    pub fn hear(&mut self, heartbeat: &Heartbeat, state: &mut PeerState, time: Duration) {
        match self.heard.replace((heartbeat.epoch, heartbeat.members)) {
            Some((epoch, _)) if epoch != heartbeat.epoch => self.judge.forget_delays(),
            Some((_, members)) if members != heartbeat.members => {
                state.answered_until = time + LATELY
            }
            _ => {}
        }
        let round_trip = Duration::from_micros(heartbeat.round_trip.into());
        self.judge.hear(heartbeat.sent_at, round_trip, time);
    }

    #[inline]
    pub fn arrived(
        &mut self,
        packet: &Packet,
        flow: FlowTag,
        state: &mut PeerState,
        time: Duration,
    ) {
        if state.flows.add(flow, packet.bytes().len(), time) && state.is_answered(packet, time) {
            self.listens_until = time + LATELY;
        }
    }

    pub fn observe(&mut self, fates: &Received, bytes: u64, now: Duration) {
        let progress = Progress {
            arrived: fates.packets,
            bytes,
            members: fates.members,
            lost: fates.lost.saturating_sub(fates.late()),
            bursts: fates.clusters,
        };
        self.judge.observe(progress, now < self.listens_until, now);
    }

    /// How this rebuilt packet is to tell its sender to slow down, if it is.
    pub fn pick(&mut self, packet: &Packet, state: &PeerState, now: Duration) -> Option<Sign> {
        let flow = FlowTag::of(packet);
        if !(self.judge.is_congested(now)
            && state.flows.is_among_heaviest(flow, now)
            && state.is_answered(packet, now))
        {
            return None;
        }
        self.told.resize(256, Told::default());
        let (told, reaction) = (&mut self.told[usize::from(flow.0)], self.judge.reaction(now));
        if now < told.until {
            return None;
        }
        let is_again = now < told.until + reaction;
        told.unheeded = match told.was_marked {
            true if is_again => told.unheeded + 1,
            false if now < told.until + UNHEEDED.1 => told.unheeded,
            _ => 0,
        };
        let takes_marks = packet.marks().traffic_class & ECN != 0 && told.unheeded < UNHEEDED.0;
        (told.until, told.was_marked) = (now + reaction, takes_marks && !is_again);
        self.judge.told(now);
        Some(if told.was_marked { Sign::Mark } else { Sign::Loss })
    }

    pub fn reading(&self, now: Duration) -> Reading {
        let (judge, link) = (&self.judge, maelstrom_wire::Evidence::from(self.judge.link(now)));
        Reading {
            members: link.members,
            lost: link.lost,
            bursts: link.bursts,
            queue_us: judge.standing_queue(now).as_micros() as u32,
            congested: judge.was_congested(now),
            queued: judge.was_queued(now),
            unjudged: judge.is_in_doubt(now),
            ..Reading::default()
        }
    }
}

/// A copy that says "congestion experienced" (RFC 3168).
pub fn marked<'a>(packet: &Packet, out: &'a mut Vec<u8>) -> Packet<'a> {
    let marks = packet.marks();
    packet.bytes().clone_into(out);
    packet.cancel_mutable_bits(out);
    Marks { traffic_class: marks.traffic_class | ECN, ..marks }.restore(out)
}
