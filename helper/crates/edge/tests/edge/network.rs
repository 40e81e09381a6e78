//! Two edges, the lab's link between them, and hosts that react to loss as CUBIC does.

use crate::support::*;
use maelstrom_link::{Lane, Loss, Settings};
use std::collections::VecDeque;

const STEP: Duration = Duration::from_micros(250);
/// Of the sender's buffer, in packets.
const MOST_IN_FLIGHT: f64 = 2800.0;

/// The receiver of a flow that shares only the link with the edges.
const STRANGER: u8 = 200;

/// With a round trip of 100 ms, and a queue that holds as much.
pub fn link(megabits: u64, loss: f64, burst: u32) -> Settings {
    Settings {
        rate_bps: megabits * 1_000_000,
        delay_us: 50_000,
        loss: Loss { fraction: loss, burst, ..Loss::default() },
        seed: 1,
        ..Settings::default()
    }
}

/// A site with the defaults of the `linux` target, and this code unless it is `auto`.
pub fn usual_site(own: u8, code: &str) -> Value {
    let config = peer_with(site(own), "in_order", json!("while_masking"));
    let config = with(config, "/recovery/window_bytes", json!(32_000_000));
    let auto =
        |slides| json!({"max_overhead_ppm": 250_000, "slides": slides, "max_interleave": 128});
    match code {
        "auto" => peer_with(config, "auto", auto(true)),
        "auto xor" => peer_with(config, "auto", auto(false)),
        code => peer_with(config, "code", json!(code)),
    }
}

fn passes_the_edges(frame: &[u8]) -> bool {
    ![frame[29], frame[33]].contains(&STRANGER)
}

/// Any gap in what arrives makes it back off, as it does QUIC's.
#[derive(Default)]
pub struct Flow {
    /// The last byte of the receiver's address. From 64 on, it is excluded from protection.
    host: u8,
    pub takes_marks: bool,
    /// It has TCP's header all the same.
    pub is_udp: bool,
    /// The window at which slow start ends early, as Linux's does under jitter.
    pub cautious_at: Option<f64>,
    window: f64,
    /// The window before the last loss, and when that was.
    last_loss: Option<(f64, f64)>,
    next: u32,
    acknowledged: u32,
    recovered_at: u32,
    signs_seen: u32,
    heard_at: Duration,
    sent_at: VecDeque<Duration>,
    pub backoffs: u32,
    /// The receiver's side.
    expected: u32,
    signs: u32,
    pub gaps: u32,
    pub delivered: u64,
}

impl Flow {
    fn frame(&self, outward: bool, numbers: [u32; 2], length: usize) -> Vec<u8> {
        let mut ends = [([10, 1, 0, 1], 40_000), ([10, 2, 0, self.host], 80)];
        ends.rotate_left((!outward).into());
        let [(from, source), (to, sink)] = ends;
        let builder = PacketBuilder::ipv4(from, to, 64).tcp(source, sink, numbers[0], 1);
        let mut packet = Vec::new();
        builder.ack(numbers[1]).write(&mut packet, &[self.host; 1460][..length]).unwrap();
        packet[9..12].copy_from_slice(&[if self.is_udp { 17 } else { 6 }, 0, 0]);
        let traffic_class = 2 * u8::from(self.takes_marks && outward);
        maelstrom_wire::Marks { ttl: 64, traffic_class }.restore(&mut packet);
        OUTWARD.frame(IPV4, &packet)
    }

    fn send(&mut self, now: Duration) -> Option<Vec<u8>> {
        if now > self.heard_at + 1000 * MS {
            (self.acknowledged, self.heard_at) = (self.next, now);
            self.sent_at.clear();
        }
        (f64::from(self.next - self.acknowledged) < self.window).then(|| {
            self.next += 1;
            self.sent_at.push_back(now);
            self.frame(true, [self.next - 1, 0], 1460)
        })
    }

    fn receive(&mut self, number: u32, is_marked: bool) -> Option<Vec<u8>> {
        self.delivered += 1;
        self.gaps += u32::from(number > self.expected);
        self.signs += u32::from(number > self.expected || is_marked);
        self.expected = self.expected.max(number + 1);
        (self.delivered.is_multiple_of(2) || self.delivered < 16)
            .then(|| self.frame(false, [self.signs, self.expected], 0))
    }

    fn acknowledge(&mut self, signs: u32, number: u32, now: Duration) {
        let Some(newly @ 1..) = number.checked_sub(self.acknowledged) else { return };
        let sent_at = self.sent_at.drain(..newly as usize).next_back().unwrap();
        (self.acknowledged, self.heard_at) = (number, now);
        if signs > std::mem::replace(&mut self.signs_seen, signs) && number > self.recovered_at {
            (self.last_loss, self.recovered_at) =
                (Some((self.window, now.as_secs_f64())), self.next);
            (self.window, self.backoffs) = ((0.7 * self.window).max(2.0), self.backoffs + 1);
        }
        let is_cautious = self.cautious_at.is_some_and(|window| self.window >= window);
        let growth = match self.last_loss {
            // Slow start also ends when the delay rises.
            None if is_cautious || (now > sent_at + 160 * MS && self.window > 16.0) => {
                self.last_loss =
                    Some((self.window, now.as_secs_f64() - (0.75 * self.window).cbrt()));
                0.0
            }
            None => 1.0,
            Some((before, at)) => {
                let time = now.as_secs_f64() - at - (0.75 * before).cbrt();
                ((before + 0.4 * time.powi(3) - self.window).max(0.53) / self.window).min(0.5)
            }
        };
        self.window = (self.window + growth * f64::from(newly)).min(MOST_IN_FLIGHT);
    }
}

/// Numbered UDP packets at a steady rate, which nothing slows down.
#[derive(Default)]
pub struct Stream {
    pub period: Duration,
    pub lengths: Vec<usize>,
    pub due: Duration,
    pub sent_at: Vec<Duration>,
    /// Each one's number, and how long it took.
    pub arrived: Vec<(usize, Duration)>,
}

impl Stream {
    /// The share of those sent from this number on, but for the last, that took longer or never came.
    pub fn share_later_than(&self, limit: Duration, from: usize) -> f64 {
        let counted = from..self.sent_at.len() - (1000 * MS).div_duration_f64(self.period) as usize;
        let timely = self.arrived.iter().filter(|it| counted.contains(&it.0) && it.1 <= limit);
        1.0 - timely.count() as f64 / counted.len() as f64
    }
}

/// Site 1 sends and site 2 receives.
pub struct Network {
    pub edges: [Edge; 2],
    pub lanes: [Lane; 2],
    pub now: Duration,
    pub flows: Vec<Flow>,
    pub streams: Vec<Stream>,
    /// The frames that have gone by way of the far edge's helper.
    pub diverted: u64,
    /// The link loses all that the hosts send.
    pub loses_originals: bool,
    deadlines: [Duration; 2],
    /// From the hosts.
    leaving: VecDeque<(usize, Vec<u8>)>,
}

impl Network {
    pub fn new(code: &str, link: Settings) -> Self {
        Self::between([1, 2].map(|own| usual_site(own, code)), link)
    }

    /// The edges have found each other, and no host has sent anything of interest.
    pub fn between(configs: [Value; 2], link: Settings) -> Self {
        let mut network = Self {
            edges: configs.map(|config| edge(config, None, Duration::ZERO)),
            lanes: [0, 1].map(|stream| Lane::new(link, stream)),
            now: Duration::ZERO,
            flows: Vec::new(),
            streams: Vec::new(),
            diverted: 0,
            loses_originals: false,
            deadlines: Default::default(),
            leaving: [(0, packet(OUTWARD, "10.1.0.9", "10.2.0.9", 0, 60))].into(),
        };
        network.run(2.0);
        network
    }

    pub fn set(&mut self, change: impl Fn(&mut Settings)) {
        for lane in &mut self.lanes {
            let mut settings = lane.settings();
            change(&mut settings);
            lane.set(settings);
        }
    }

    pub fn flow(&mut self, is_protected: bool) -> &mut Flow {
        let host = self.flows.len() as u8 + if is_protected { 1 } else { 64 };
        self.flows.push(Flow { host, window: 10.0, heard_at: self.now, ..Flow::default() });
        self.flows.last_mut().unwrap()
    }

    pub fn strangers_flow(&mut self) -> &mut Flow {
        let flow = self.flow(false);
        flow.host = STRANGER;
        flow
    }

    pub fn stream(&mut self, a_second: u32, lengths: &[usize]) {
        let (period, lengths) = (1000 * MS / a_second, lengths.to_vec());
        self.streams.push(Stream { period, lengths, due: self.now, ..Stream::default() });
    }

    pub fn status(&self, edge: usize, pointer: &str) -> Value {
        let status = json!(self.edges[edge].status(self.now));
        status["peers"]["peer"].pointer(pointer).cloned().unwrap_or_default()
    }

    pub fn count(&self, edge: usize, pointer: &str) -> f64 {
        self.status(edge, pointer).as_f64().unwrap_or(0.0)
    }

    /// Runs on, and returns each flow's share of the link's rate, and the near edge's overhead.
    pub fn measure(&mut self, seconds: f64) -> (Vec<f64>, f64) {
        let counts = |it: &Self| {
            let sent = ["/sent/repair_bytes", "/sent/bytes"].map(|pointer| it.count(0, pointer));
            (it.flows.iter().map(|flow| flow.delivered).collect::<Vec<_>>(), sent)
        };
        let (before, old) = counts(self);
        self.run(seconds);
        let ((after, new), link) = (counts(self), self.lanes[0].settings());
        let rate = if link.policer_bps > 0 { link.policer_bps } else { link.rate_bps };
        let share =
            |(old, new): (&u64, u64)| (new - old) as f64 * 8.0 * 1514.0 / seconds / rate as f64;
        (before.iter().zip(after).map(share).collect(), (new[0] - old[0]) / (new[1] - old[1]))
    }

    pub fn run(&mut self, seconds: f64) {
        for _ in 0..(seconds / STEP.as_secs_f64()) as u32 {
            self.now += STEP;
            self.send();
            for at in 0..2 {
                let mut out = sink(self.now);
                if self.take_in(at, &mut out) || self.now >= self.deadlines[at] {
                    let caught_up = [Via::Tap, Via::Diversion].map(|via| {
                        [Side::Lan, Side::Wan].map(|it| (Event::CaughtUp(it, via), self.now))
                    });
                    self.edges[at].handle(caught_up.as_flattened(), &mut out);
                    let mut turns = (0..2).map(|_| self.edges[at].poll(self.now, &mut out));
                    self.deadlines[at] =
                        turns.find(|&due| due > self.now).expect("the helper would spin");
                }
                self.route(at, &mut out);
            }
        }
    }

    fn send(&mut self) {
        for flow in &mut self.flows {
            self.leaving.extend(std::iter::from_fn(|| flow.send(self.now)).map(|frame| (0, frame)));
        }
        for (port, stream) in (9000..).zip(&mut self.streams) {
            while stream.due <= self.now {
                let number = stream.sent_at.len();
                let mut payload = (number as u32).to_be_bytes().to_vec();
                let pick = number.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 40;
                payload.resize(stream.lengths[pick % stream.lengths.len()] - 28, 7);
                self.leaving.push_back((0, datagram((40_000, port), &payload)));
                stream.sent_at.push(self.now);
                stream.due += stream.period;
            }
        }
    }

    /// Returns whether there was any frame.
    fn take_in(&mut self, at: usize, out: &mut Sent) -> bool {
        let (now, mut any) = (self.now, false);
        let (own, others): (VecDeque<_>, _) =
            std::mem::take(&mut self.leaving).into_iter().partition(|it| it.0 == at);
        self.leaving = others;
        for (_, frame) in own {
            if !self.loses_originals {
                self.lanes[at].offer(&frame, now.as_nanos() as u64);
            }
            if passes_the_edges(&frame) {
                self.edges[at].handle(&[(Event::Frame(Side::Lan, Via::Tap, &frame), now)], out);
            }
            self.route(at, out);
            any = true;
        }
        while let Some(mut frame) = self.lanes[1 - at].take_due(now.as_nanos() as u64) {
            if !passes_the_edges(&frame) {
                self.deliver(&frame);
                continue;
            }
            let is_for_edge = frame[33] == 253;
            frame[..6].copy_from_slice(&if is_for_edge { mac_of(at) } else { HOST }.0);
            frame[6..12].copy_from_slice(&ROUTER.0);
            let event = |via| [(Event::Frame(Side::Wan, via, &frame), now)];
            self.edges[at].handle(&event(Via::Tap), out);
            if !is_for_edge && !self.edges[at].diverted().shards.is_empty() {
                self.diverted += at as u64;
                self.edges[at].handle(&event(Via::Diversion), out);
            } else if !is_for_edge {
                self.route(at, out);
                self.deliver(&frame);
            }
            any = true;
        }
        any
    }

    fn route(&mut self, from: usize, out: &mut Sent) {
        for (exit, frame) in out.frames.drain(..).filter(|(_, frame)| contents(frame).0 == IPV4) {
            match exit {
                Exit::Lan => self.deliver(&frame),
                _ => self.lanes[from].offer(&frame, self.now.as_nanos() as u64),
            }
        }
    }

    fn deliver(&mut self, frame: &[u8]) {
        let packet = contents(frame).1;
        let word = |at| maelstrom_wire::be32(packet, at);
        let host = packet[if packet[13] == 1 { 19 } else { 15 }];
        let is_of_flow = [word(20) >> 16, word(20) % 65536].contains(&80);
        match (is_of_flow, self.flows.iter_mut().find(|flow| flow.host == host)) {
            (true, Some(flow)) if packet[13] == 1 => {
                self.leaving.extend(flow.receive(word(24), packet[1] & 3 == 3).map(|it| (1, it)))
            }
            (true, Some(flow)) => flow.acknowledge(word(24), word(28), self.now),
            _ if packet[9] == 17 => {
                if let Some(stream) = self.streams.get_mut(word(20) as u16 as usize - 9000) {
                    let number = word(28) as usize;
                    stream.arrived.push((number, self.now - stream.sent_at[number]));
                }
            }
            _ => {}
        }
    }
}
