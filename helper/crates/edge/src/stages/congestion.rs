//! Passes congestion on to the senders (RFC 9265), through packets that were lost anyway.
//!
//! A rebuilt packet is marked, or is left lost. So no original is touched, and no sender is told
//! to slow down more often than on the bare link.

use maelstrom_fec::Received;
use maelstrom_model::status::Reading;
use maelstrom_roles::flow_rates::FlowRates;
use maelstrom_tuner::{Judge, Progress};
use maelstrom_wire::{FlowTag, Heartbeat, Marks, Packet};
use std::time::Duration;

const TCP: u8 = 6;
const ECN: u8 = 0b11;
/// Traffic in the other direction, and a flow that might slow down, count for this long.
const LATELY: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct Congestion {
    pub judge: Judge,
    /// The epoch and the count of members in the peer's last heartbeat.
    heard: Option<(u16, u32)>,
    answered_until: Duration,
    listens_until: Duration,
    /// By flow, when its sender has had time to react.
    told: Vec<Duration>,
}

impl Congestion {
    pub fn hear(&mut self, heartbeat: &Heartbeat, time: Duration) {
        match self.heard.replace((heartbeat.epoch, heartbeat.members)) {
            Some((epoch, _)) if epoch != heartbeat.epoch => self.judge.forget_delays(),
            Some((_, members)) if members != heartbeat.members => self.answered_until = time + LATELY,
            _ => {}
        }
        let round_trip = Duration::from_micros(heartbeat.round_trip.into());
        self.judge.hear(heartbeat.sent_at, round_trip, time);
    }

    /// A sender that gets nothing back cannot know of a loss.
    fn may_listen(&self, packet: &Packet, now: Duration) -> bool {
        packet.protocol() == TCP || now < self.answered_until
    }

    #[inline]
    pub fn arrived(&mut self, packet: &Packet, rates: &mut FlowRates, time: Duration) {
        if rates.add(FlowTag::of(packet), packet.bytes().len(), time) && self.may_listen(packet, time) {
            self.listens_until = time + LATELY;
        }
    }

    pub fn observe(&mut self, fates: &Received, now: Duration) {
        let progress = Progress {
            arrived: fates.packets,
            members: fates.members,
            lost: fates.lost.saturating_sub(fates.late()),
            bursts: fates.bursts,
        };
        self.judge.observe(progress, now < self.listens_until, now);
    }

    /// Whether this rebuilt packet is to tell its sender to slow down.
    pub fn picks(&mut self, packet: &Packet, rates: &FlowRates, now: Duration) -> bool {
        let flow = FlowTag::of(packet);
        if !(self.judge.is_congested(now) && rates.is_among_heaviest(flow, now) && self.may_listen(packet, now)) {
            return false;
        }
        self.told.resize(256, Duration::ZERO);
        let told = &mut self.told[usize::from(flow.0)];
        let is_due = now >= *told;
        if is_due {
            *told = now + self.judge.reaction(now);
            self.judge.told(now);
        }
        is_due
    }

    pub fn reading(&self, now: Duration) -> Reading {
        let (judge, link) = (&self.judge, maelstrom_wire::Evidence::from(self.judge.link()));
        Reading {
            members: link.members,
            lost: link.lost,
            bursts: link.bursts,
            queue_us: judge.standing_queue(now).as_micros() as u32,
            congested: judge.was_congested(now),
            queued: judge.was_queued(now),
            unjudged: judge.is_in_doubt(now),
            uncountable: false,
        }
    }
}

/// A copy that says "congestion experienced", if its sender understands that (RFC 3168).
pub fn marked<'a>(packet: &Packet, out: &'a mut Vec<u8>) -> Option<Packet<'a>> {
    let marks = Some(packet.marks()).filter(|marks| marks.traffic_class & ECN != 0)?;
    packet.bytes().clone_into(out);
    packet.cancel_mutable_bits(out);
    Some(Marks { traffic_class: marks.traffic_class | ECN, ..marks }.restore(out))
}
