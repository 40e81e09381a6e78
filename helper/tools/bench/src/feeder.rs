//! All that is in front of a receiving helper: hosts, the peer's edge, a lossy link and the switch.

use crate::shared::{Rings, SHIM};
use etherparse::PacketBuilder;
use maelstrom_edge::Edge;
use maelstrom_io::clock;
use maelstrom_model::port::{Event, Exit, Side, Sink, Via};
use maelstrom_sys::Queue;
use std::time::Duration;

const ETHERNET: usize = 14;
/// The shims of a copy from the WAN, and of a frame that was diverted.
const COPY: [u8; SHIM] = *b"\x02m\0\0\0\x02\x02m\0\0\0\x01\x88\xb5\x01\x01";
const DIVERTED: [u8; SHIM] = *b"\x02m\0\0\0\x02\x02m\0\0\0\x01\x88\xb5\x02\x01";
const FLOWS: u8 = 64;
/// A flow sends so many packets in a row.
const TRAIN: u32 = 8;

pub struct Feeder {
    edge: Edge,
    repairs: Outbox,
    /// One for each flow.
    frames: Vec<Vec<u8>>,
    rng: fastrand::Rng,
    pub sent: u32,
    /// The originals that the link has lost, and those that the helper has sent on.
    pub lost: u64,
    pub delivered: u64,
}

#[derive(Default)]
struct Outbox(Queue);

impl Sink for Outbox {
    fn send(&mut self, exit: Exit, write: &dyn Fn(&mut Vec<u8>)) -> usize {
        if exit == Exit::Lan { 0 } else { self.0.push_with(write) }
    }

    fn now(&self) -> Duration {
        clock::now()
    }

    fn stamp(&self) -> u64 {
        clock::stamp()
    }
}

impl Feeder {
    /// Its packets go from 10.1.0.0/24 to 10.2.0.0/24, and have this IP length.
    pub fn new(edge: Edge, is_tcp: bool, length: usize) -> Self {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut frame = |host: u8| {
            let link = PacketBuilder::ethernet2([2, 0, 0, 0, 1, host], [2, 0, 0, 0, 0, 1]);
            let ip = link.ipv4([10, 1, 0, host], [10, 2, 0, host], 64);
            let (mut frame, mut payload) = (Vec::new(), vec![0; length]);
            rng.fill(&mut payload);
            match is_tcp {
                true => ip.tcp(40_000, 443, 0, 1).ack(1).write(&mut frame, &payload[40..]),
                false => ip.udp(40_000, 443).write(&mut frame, &payload[28..]),
            }
            .expect("it is short enough");
            frame
        };
        let frames = (1..=FLOWS).map(&mut frame).collect();
        Self { edge, repairs: Outbox::default(), frames, rng, sent: 0, lost: 0, delivered: 0 }
    }

    /// Takes what the helper has sent, and gives it so many more packets and their repairs.
    pub fn feed(&mut self, rings: &mut Rings, packets: usize, loss: f64, diverts: bool) {
        let now = clock::now();
        self.delivered += std::mem::take(&mut rings.delivered);
        for frame in rings.to_wan.take(usize::MAX) {
            let event = Event::Frame(Side::Wan, Via::Tap, &frame.data[SHIM..]);
            self.edge.handle(&[(event, now)], &mut self.repairs);
        }
        for _ in 0..packets {
            let (now, flow) = (clock::now(), self.sent / TRAIN % u32::from(FLOWS));
            let frame = &mut self.frames[flow as usize];
            frame[ETHERNET + 40..][..4].copy_from_slice(&self.sent.to_be_bytes());
            self.sent += 1;
            self.edge.handle(&[(Event::Frame(Side::Lan, Via::Tap, frame), now)], &mut self.repairs);
            if self.rng.f64() < loss {
                self.lost += 1;
            } else {
                let shim = if diverts { &DIVERTED } else { &COPY };
                rings.to_helper.push(&[shim, frame], now.as_nanos() as u64);
                self.delivered += u64::from(!diverts);
            }
            self.carry(rings, loss, now);
        }
        let now = clock::now();
        self.edge.handle(&[(Event::CaughtUp(Side::Lan, Via::Tap), now)], &mut self.repairs);
        self.edge.poll(now, &mut self.repairs);
        self.carry(rings, loss, now);
    }

    fn carry(&mut self, rings: &mut Rings, loss: f64, now: Duration) {
        for frame in self.repairs.0.frames().filter(|_| self.rng.f64() >= loss) {
            rings.to_helper.push(&[&COPY, frame], now.as_nanos() as u64);
        }
        self.repairs.0.clear();
    }
}
