//! What the plan makes of a packet. It is worked out once for a flow, and then remembered.

use etherparse::ip_number;
use maelstrom_model::plan::{Plan, Route};
use maelstrom_model::port::{Frame, Side};
use maelstrom_wire::{Family, FlowTag, Packet};
use std::hash::{BuildHasher, Hasher};
use std::time::Duration;

const SLOTS: usize = 1024;
/// A flow is news again after 2 to this power of nanoseconds, or 17 ms.
const PERIOD_BITS: u32 = 24;

#[derive(Clone, Copy, Default)]
pub struct Class {
    pub is_excluded: bool,
    pub shard: u8,
    pub tag: FlowTag,
    /// False if one just like it has just come the same way, so that it has nothing to teach.
    pub is_news: bool,
}

impl Class {
    pub fn of(plan: &Plan, packet: &Packet, to: Side) -> (Option<Route>, Self) {
        let route = plan.route_of(packet, to == Side::Lan);
        let shard = route.map_or(0, |route| plan.shard_of(route.peer, packet)) as u8;
        (
            route,
            Self {
                is_excluded: plan.excludes(packet),
                shard,
                tag: FlowTag::of(packet),
                is_news: true,
            },
        )
    }
}

/// For one plan.
pub struct Classes {
    hasher: foldhash::fast::RandomState,
    /// By flow. Each has a keyed hash of all that its class depends on, and of the time.
    slots: Vec<(u64, Option<Route>, Class)>,
}

impl Default for Classes {
    fn default() -> Self {
        Self { hasher: Default::default(), slots: vec![Default::default(); SLOTS] }
    }
}

/// All of plain TCP or UDP that tells flows apart, but for the addresses.
#[inline]
fn signature(packet: &Packet) -> Option<u64> {
    const SYN: u8 = 0x02;
    let (protocol, traffic_class, rest) = match *packet.bytes() {
        [0x45, class, _, _, _, _, 0 | 0x40, 0, _, protocol, ..] => (protocol, class, 20),
        [first @ 0x60..=0x6f, second, _, _, _, _, protocol, ..] => {
            (protocol, first << 4 | second >> 4, 40)
        }
        _ => return None,
    };
    let payload = &packet.bytes()[rest..];
    let is_bare_ack = match protocol.into() {
        ip_number::TCP if payload.get(13)? & SYN == 0 => FlowTag::is_bare_ack(payload),
        ip_number::UDP => false,
        _ => return None,
    };
    let [a, b, c, d] = *payload.first_chunk()?;
    Some(u64::from_le_bytes([
        a,
        b,
        c,
        d,
        protocol,
        traffic_class >> 2,
        rest as u8,
        is_bare_ack.into(),
    ]))
}

impl Classes {
    /// Frames that come by different ways must differ in their `way`.
    #[inline(always)]
    pub fn of(
        &mut self,
        plan: &Plan,
        frame: &Frame,
        (to, way): (Side, u8),
        now: Duration,
    ) -> (Option<Route>, Class) {
        let Some(signature) = signature(&frame.packet) else {
            return Class::of(plan, &frame.packet, to);
        };
        let [source, destination] = frame.packet.addresses();
        let ends = u64::from(source as u32) << 32 | u64::from(destination as u32);
        let flow =
            u128::from(ends) << 64 | u128::from(signature ^ u64::from(way << 1 | to as u8) << 60);
        let mut hasher = self.hasher.build_hasher();
        hasher.write_u128(flow);
        let slot = &mut self.slots[hasher.finish() as usize % SLOTS];
        if frame.packet.family() == Family::V6 {
            [source, destination].into_iter().for_each(|each| hasher.write_u128(each));
        }
        hasher.write(frame.header);
        hasher.write_u32((now.as_secs() as u32) << 8 | now.subsec_nanos() >> PERIOD_BITS);
        let key = hasher.finish();
        if slot.0 == key {
            return (slot.1, slot.2);
        }
        let (route, class) = Class::of(plan, &frame.packet, to);
        *slot = (key, route, Class { is_news: false, ..class });
        (route, class)
    }
}
