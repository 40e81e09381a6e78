//! Packets, a sender and a receiver for the tests.

use std::collections::HashMap;
use std::time::Duration;

use fastrand::Rng;
pub use maelstrom_fec::*;
pub use maelstrom_wire::*;

/// Long after a [`Receiver`] starts to watch.
pub const START: Duration = Duration::from_secs(100);
pub const GAP: Duration = Duration::from_micros(100);

pub fn ms(count: u64) -> Duration {
    Duration::from_millis(count)
}

pub fn view(bytes: &[u8]) -> Packet<'_> {
    Packet::parse(bytes).unwrap()
}

/// Sets an IPv4 packet's header checksum.
pub fn seal(packet: &mut [u8]) {
    packet[10..12].fill(0);
    let header = &packet[..usize::from(packet[0] & 15) * 4];
    let words = header.chunks(2);
    let sum: u32 = words.map(|w| u32::from(w[0]) << 8 | u32::from(w[1])).sum();
    let sum = (sum & 0xffff) + (sum >> 16);
    let sum = !(sum + (sum >> 16)) as u16;
    packet[10..12].copy_from_slice(&sum.to_be_bytes());
}

pub fn ipv4(payload: &[u8]) -> Vec<u8> {
    let [high, low] = (20 + payload.len() as u16).to_be_bytes();
    let mut packet = vec![0x45, 0, high, low, 0, 0, 0x40, 0, 64, 17, 0, 0];
    packet.extend([10, 1, 0, 1, 10, 2, 0, 1]);
    packet.extend(payload);
    seal(&mut packet);
    packet
}

pub fn ipv6(payload: &[u8]) -> Vec<u8> {
    let [high, low] = (payload.len() as u16).to_be_bytes();
    let mut packet = vec![0x60, 0x01, 0x23, 0x45, high, low, 17, 64];
    for site in [1u128, 2] {
        packet.extend((0xfd00 << 112 | site << 96 | 1).to_be_bytes());
    }
    packet.extend(payload);
    packet
}

pub fn marked(packet: &[u8], ttl: u8, traffic_class: u8) -> Vec<u8> {
    let mut packet = packet.to_vec();
    if packet[0] >> 4 == 4 {
        (packet[1], packet[8]) = (traffic_class, ttl);
        seal(&mut packet);
    } else {
        packet[0] = 0x60 | traffic_class >> 4;
        packet[1] = traffic_class << 4 | packet[1] & 15;
        packet[7] = ttl;
    }
    packet
}

/// An IP packet of `len` bytes, of either family where it can be.
pub fn random_packet(rng: &mut Rng, len: usize) -> Vec<u8> {
    let v6 = len >= 40 && rng.bool();
    let mut payload = vec![0; len - if v6 { 40 } else { 20 }];
    rng.fill(&mut payload);
    let packet = if v6 { ipv6(&payload) } else { ipv4(&payload) };
    marked(&packet, rng.u8(10..), rng.u8(..))
}

pub fn numbered(number: usize) -> Vec<u8> {
    ipv4(&(number as u64).to_be_bytes())
}

pub fn all_numbered(count: usize) -> Vec<Vec<u8>> {
    (0..count).map(numbered).collect()
}

/// One bit at a time, straight from the definition.
pub fn reflected_crc(polynomial: u32, initial: u32, bytes: &[u8]) -> u32 {
    bytes.iter().fold(initial, |crc, &byte| {
        (0..8).fold(crc ^ u32::from(byte), |crc, _| {
            crc >> 1 ^ if crc & 1 == 1 { polynomial } else { 0 }
        })
    })
}

pub type Setup = (Code, EncoderConfig);

pub fn code_of(text: &str) -> Code {
    text.parse().unwrap()
}

pub fn config(code: &str) -> Setup {
    (code_of(code), EncoderConfig::default())
}

pub fn encoder_for((code, config): Setup) -> Encoder {
    Encoder::new(code, config)
}

pub fn payload(repair: Repair) -> Vec<u8> {
    let mut bytes = vec![0; repair.payload_len()];
    repair.write(&mut bytes);
    bytes
}

pub fn repair_in(payload: &[u8]) -> Repair<'_> {
    Repair::new(payload, &[], &[]).unwrap()
}

pub fn parsed(repair: Repair) -> Segment {
    Segment::parse(&repair).unwrap()
}

pub fn segment(payload: &[u8]) -> Segment<'_> {
    parsed(repair_in(payload))
}

/// Something on the wire.
#[derive(Clone)]
pub struct Event {
    pub at: Duration,
    /// An original's place among the originals; `None` for a repair.
    pub member: Option<usize>,
    /// An IP packet, or a repair's UDP payload.
    pub bytes: Vec<u8>,
}

/// Sends the packets `gap` apart, and flushes every bin behind the last.
pub fn send_every(gap: Duration, config: Setup, packets: &[Vec<u8>]) -> Vec<Event> {
    let mut encoder = encoder_for(config);
    let mut wire = Vec::new();
    let repair = |at, segment: Repair| Event { at, member: None, bytes: payload(segment) };
    let mut now = START;
    for (member, packet) in packets.iter().enumerate() {
        now += gap;
        while let Some(due) = encoder.next_deadline().filter(|&due| due <= now) {
            encoder.flush(due, |segment| wire.push(repair(due, segment)));
        }
        wire.push(Event { at: now, member: Some(member), bytes: packet.clone() });
        encoder.push(&view(packet), now, |each| wire.push(repair(now, each)));
    }
    encoder.flush_all(now, |segment| wire.push(repair(now, segment)));
    wire
}

pub fn send(code: &str, packets: &[Vec<u8>]) -> Vec<Event> {
    send_every(GAP, config(code), packets)
}

/// The wire without these originals.
pub fn without(wire: &[Event], lost: impl IntoIterator<Item = usize>) -> Vec<Event> {
    let lost: Vec<_> = lost.into_iter().map(Some).collect();
    let kept = wire.iter().filter(|event| !lost.contains(&event.member));
    kept.cloned().collect()
}

pub fn repairs(wire: &[Event]) -> impl Iterator<Item = Segment<'_>> {
    let repairs = wire.iter().filter(|event| event.member.is_none());
    repairs.map(|event| segment(&event.bytes))
}

/// Drives a decoder as the daemon does, polling at each deadline.
pub struct Receiver {
    pub decoder: Decoder,
    pub peer: PeerId,
    pub hops: u8,
    pub now: Duration,
    pub rebuilt: Vec<Vec<u8>>,
}

impl Receiver {
    pub fn new() -> Self {
        Self::with(DecoderConfig { window_bytes: 8_000_000, ..DecoderConfig::default() })
    }

    pub fn with(config: DecoderConfig) -> Self {
        let mut decoder = Decoder::new(config);
        Self {
            peer: decoder.add_peer(Duration::ZERO),
            decoder,
            hops: 0,
            now: Duration::ZERO,
            rebuilt: Vec::new(),
        }
    }

    pub fn wait_until(&mut self, until: Duration) {
        while let Some(due) = self.decoder.next_deadline().filter(|&due| due <= until) {
            self.now = self.now.max(due);
            self.decoder.poll(self.now, |rebuilt| {
                self.rebuilt.push(rebuilt.packet.bytes().to_vec());
                true
            });
        }
        self.now = self.now.max(until);
    }

    pub fn take(&mut self, event: &Event) {
        self.wait_until(event.at);
        if event.member.is_some() {
            self.decoder.original(self.peer, &view(&event.bytes), self.now);
        } else if let Ok(Message::Repair(segment)) = Message::parse(&event.bytes) {
            let _ = self.decoder.repair(self.peer, &segment, self.hops, self.now);
        }
    }

    pub fn feed(&mut self, wire: &[Event]) {
        wire.iter().for_each(|event| self.take(event));
    }

    /// Feeds the wire, and waits until nothing is left to do.
    pub fn run(mut self, wire: &[Event]) -> Self {
        self.feed(wire);
        self.wait_until(self.now + ms(10_000));
        assert_eq!(self.decoder.next_deadline(), None);
        let seen = self.received();
        assert_eq!(seen.lost, seen.recovered + seen.unrecovered + seen.late_originals);
        self
    }

    pub fn received(&self) -> Received {
        self.decoder.received(self.peer)
    }
}

pub fn counts<'a>(packets: impl IntoIterator<Item = &'a Vec<u8>>) -> HashMap<&'a [u8], usize> {
    let mut counts = HashMap::new();
    for packet in packets {
        *counts.entry(&packet[..]).or_default() += 1;
    }
    counts
}
