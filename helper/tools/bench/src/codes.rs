//! Times the codes alone.
//!
//! The kinds take turns on one batch after another, so that noise falls on all alike, and the median
//! batch counts. A batch stands for a receive ring: it is in the cache, and in slots of 1600 bytes.

use crate::isal::Isal;
use crate::times::{Figures, SLOT, Times, copy};
use anyhow::{Result, ensure};
use maelstrom_fec::{Code, Decoder, DecoderConfig, Encoder, EncoderConfig, PeerId, Segment};
use maelstrom_wire::{Message, Packet, Repair};
use serde::Deserialize;
use std::collections::BTreeMap;
use std::hint::black_box;
use std::ops::Range;
use std::time::Duration;

const BATCH: usize = 240;
const GAP: Duration = Duration::from_micros(2);
const START: Duration = Duration::from_secs(100);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Case {
    code: String,
    /// Each packet's IP length is drawn from these.
    lengths: Vec<u16>,
    channels: usize,
    window_bytes: usize,
    loss: f64,
    /// The members and rows of ISA-L's generations, which end with a batch.
    isal: (u8, u8),
    batches: usize,
}

/// A segment in the batch's wire, and the packet that fired it.
type Sent = (usize, Range<usize>);

struct Edges {
    encoders: Vec<Encoder>,
    decoder: Decoder,
    peers: Vec<PeerId>,
    wire: Vec<u8>,
    sent: Vec<Sent>,
}

impl Edges {
    fn encode(&mut self, packets: &[&[u8]], start: Duration) {
        self.sent.clear();
        let (mut end, mut now, mut channel) = (0, start, 0);
        for (at, packet) in packets.iter().flat_map(|bytes| Packet::parse(bytes)).enumerate() {
            self.encoders[channel].push(&packet, now, |segment: Repair| {
                let bytes = end..end + segment.payload_len();
                end = bytes.end;
                segment.write(&mut self.wire[bytes.clone()]);
                self.sent.push((at, bytes));
            });
            (now, channel) = (now + GAP, self.after(channel));
        }
    }

    /// `lost` says so of each original, and then of each segment.
    fn receive(&mut self, packets: &[&[u8]], lost: &[bool], start: Duration) {
        let mut sent = self.sent.iter().zip(&lost[BATCH..]).peekable();
        let (mut now, mut channel) = (start, 0);
        for (at, packet) in packets.iter().flat_map(|bytes| Packet::parse(bytes)).enumerate() {
            let peer = self.peers[channel];
            if !lost[at] {
                self.decoder.original(peer, &packet, now);
            }
            while let Some(((_, bytes), lost)) = sent.next_if(|((after, _), _)| *after == at) {
                if !lost
                    && let Ok(Message::Repair(segment)) = Message::parse(&self.wire[bytes.clone()])
                {
                    let _ = self.decoder.repair(peer, &segment, 0, now);
                }
            }
            (now, channel) = (now + GAP, self.after(channel));
        }
        self.decoder.poll(now, |rebuilt| !black_box(rebuilt).packet.bytes().is_empty());
    }

    fn after(&self, channel: usize) -> usize {
        if channel + 1 == self.peers.len() { 0 } else { channel + 1 }
    }

    /// The rows of the last generation, without their padding.
    fn last_rows(&self, len: usize) -> BTreeMap<u8, Vec<u8>> {
        let mut rows = BTreeMap::<_, Vec<u8>>::new();
        for (_, bytes) in self.sent.iter().filter(|(at, _)| *at == BATCH - 1) {
            if let Some(segment) = Repair::new(&self.wire[bytes.clone()], &[], &[])
                .and_then(|repair| Segment::parse(&repair))
                && let Some(part) = segment.header().generation.filter(|part| !part.is_recipe)
            {
                let row = rows.entry(part.number).or_default();
                row.splice(..0, segment.xor().iter().copied());
                row.drain(..row.len().saturating_sub(len));
            }
        }
        rows
    }
}

pub fn measure(case: &Case) -> Result<Figures> {
    let code: Code = case.code.parse()?;
    let fits = |&length: &u16| (28..=1500).contains(&length);
    ensure!(!case.lengths.is_empty() && case.lengths.iter().all(fits), "lengths are 28 to 1500");
    ensure!(code != Code::Off && case.channels > 0 && case.batches > 0, "there is nothing to time");
    let (members, rows) = (usize::from(case.isal.0), usize::from(case.isal.1));
    let is_sound = BATCH.is_multiple_of(members) && (1..=64).contains(&rows);
    ensure!(is_sound, "ISA-L's members must divide {BATCH}, and it makes 1 to 64 rows");
    let uniform = (case.lengths.len() == 1).then(|| usize::from(case.lengths[0]));
    let mut isal = uniform.and_then(|len| Isal::load(members, rows, len));

    let mut decoder = Decoder::new(DecoderConfig {
        window_bytes: case.window_bytes,
        injection_pps: None,
        ..DecoderConfig::default()
    });
    let mut edges = Edges {
        encoders: (0..case.channels)
            .map(|_| Encoder::new(code, EncoderConfig::default()))
            .collect(),
        peers: (0..case.channels).map(|_| decoder.add_peer(Duration::ZERO)).collect(),
        decoder,
        wire: vec![0; BATCH * SLOT * 2 * rows],
        sent: Vec::new(),
    };
    let mut rng = fastrand::Rng::with_seed(1);
    let mut ring = vec![0; BATCH * SLOT];
    rng.fill(&mut ring);
    let mut copies = ring.clone();
    let mut times = Times::default();
    // These fill the window, and are left out.
    let warm_up = case.window_bytes / 640 / BATCH;

    for batch in 0..warm_up + case.batches {
        let mut renew = |slot: &mut [u8]| {
            let length = case.lengths[rng.usize(..case.lengths.len())];
            slot[..12].fill(0);
            slot[..4].copy_from_slice(&(0x4500_0000 | u32::from(length)).to_be_bytes());
            rng.fill(&mut slot[20..28]);
            usize::from(length)
        };
        let packets: Vec<_> = (ring.chunks_mut(SLOT))
            .map(|slot| {
                let length = renew(slot);
                &slot[..length]
            })
            .collect();
        let lost: Vec<_> = (0..BATCH * (2 + 2 * rows)).map(|_| rng.f64() < case.loss).collect();
        let now = START + GAP * (batch * BATCH) as u32;
        if batch == warm_up {
            times = Times::default();
        }
        // Once before, so that it is timed at its best: with both sides in the cache.
        copy(&packets, &mut copies);
        let mut timed = |name, work: &mut dyn FnMut()| times.take(name, BATCH, work);
        timed("memcpy", &mut || copy(&packets, &mut copies));
        if let Some(isal) = &mut isal {
            timed("isal", &mut || isal.encode(&packets));
            timed("isal_crc", &mut || {
                black_box(packets.iter().fold(0, |all, packet| all ^ isal.crc(packet)));
            });
        }
        timed("encode", &mut || edges.encode(&packets, now));
        timed("receive", &mut || edges.receive(&packets, &lost, now));
    }

    let fates = edges.peers.iter().map(|&peer| edges.decoder.received(peer));
    let (lost, recovered) =
        fates.fold((0, 0), |sum, one| (sum.0 + one.lost, sum.1 + one.recovered));
    let mut found = times.medians();
    found.insert("recovered", recovered as f64 / lost.max(1) as f64);
    if let (Some(isal), Some(len), true) = (&isal, uniform, case.code.starts_with("rs:")) {
        let ours = edges.last_rows(len);
        let same = (0..rows).all(|row| ours.get(&(row as u8)).is_some_and(|r| r == isal.row(row)));
        found.insert("same_as_isal", f64::from(same));
    }
    Ok(found)
}
