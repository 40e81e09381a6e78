//! `recover`: copies a capture's originals, and puts what its repairs rebuild in their place.
//!
//! Timestamps in files cannot be trusted, so the decoder's clock runs on the bytes read. Records
//! wait in a backlog as long as its reorder window. A packet that is still missing by then is
//! written at the point where it was rebuilt.

use std::collections::VecDeque;
use std::time::Duration;

use anyhow::Result;
use maelstrom_fec::{Decoder, DecoderConfig, PeerId, Rebuilt, outline};
use maelstrom_wire::{Datagram, Message, Packet};

use crate::addresses;
use crate::capture::{Kind, Record};
use crate::learned::{Framing, Learned};
use crate::output::Output;
use crate::reader::Reader;
use crate::summary::{Reasons, Summary, Unprotected};

/// Holds the longest reach of any code, in full-size packets.
const WINDOW_BYTES: usize = 96_000_000;
const TIME_PER_BYTE: Duration = Duration::from_nanos(250);
/// Each record counts as this much longer, which bounds their number in the backlog.
const RECORD_BYTES: usize = 512;
/// 8 MB on that clock.
const REORDER: Duration = Duration::from_secs(2);
/// Further from zero than any repair's age, so that the decoder was watching from the start.
const START: Duration = Duration::from_secs(100);
/// More members than lie between any repair and its oldest one.
const ARRIVALS: usize = 1 << 16;

pub fn run(reader: &mut Reader, output: &mut Output) -> Result<Summary> {
    let mut receiver = Receiver::new();
    let mut backlog = Backlog::default();
    let mut unprotected = Unprotected::default();
    while let Some(mut record) = reader.next()? {
        record.unfix_length();
        receiver.now += TIME_PER_BYTE * (record.bytes.len() + RECORD_BYTES) as u32;
        match record.open() {
            Some((_, Ok((_, packet)))) if addresses::is_repair(&packet) => receiver.repair(&packet),
            Some((frame, Ok((header, packet)))) => {
                receiver.original(&packet);
                let framing = Framing::of(frame, header, &packet);
                backlog.ahead.learn(&packet, framing);
            }
            Some((_, Err(why))) => unprotected.count(why),
            None => {}
        }
        let now = receiver.now;
        backlog.push(record, now);
        receiver.decoder.poll(now, |rebuilt| backlog.add(rebuilt));
        backlog.write_until(now - REORDER, output)?;
    }
    let Receiver { mut decoder, peer, now, mut dropped, .. } = receiver;
    decoder.finish(now, |rebuilt| backlog.add(rebuilt));
    backlog.write_until(now, output)?;

    let mut received = decoder.received(peer);
    received.recovered -= backlog.unwritable;
    received.unrecovered += backlog.unwritable;
    dropped.extend(decoder.drops().by_reason());
    dropped.insert("no_interface", backlog.unwritable);
    dropped.retain(|_, count| *count > 0);
    Ok(Summary::of_recover(received, &unprotected, &dropped))
}

struct Receiver {
    decoder: Decoder,
    peer: PeerId,
    now: Duration,
    /// When the latest originals were read, newest first.
    arrivals: VecDeque<Duration>,
    dropped: Reasons,
}

impl Receiver {
    fn new() -> Self {
        let mut decoder = Decoder::new(DecoderConfig {
            window_bytes: WINDOW_BYTES,
            reorder: REORDER,
            jitter: REORDER,
            injection_pps: None,
            stale_after: None,
            ..DecoderConfig::default()
        });
        Self {
            peer: decoder.add_peer(Duration::ZERO),
            decoder,
            now: START,
            arrivals: VecDeque::new(),
            dropped: Reasons::new(),
        }
    }

    fn original(&mut self, packet: &Packet) {
        self.arrivals.truncate(ARRIVALS - 1);
        self.arrivals.push_front(self.now);
        self.decoder.original(self.peer, packet, self.now);
    }

    fn repair(&mut self, packet: &Packet) {
        if let Err(reason) = self.try_repair(packet) {
            *self.dropped.entry(reason).or_default() += 1;
        }
    }

    fn try_repair(&mut self, packet: &Packet) -> Result<(), &'static str> {
        let datagram = Datagram::open(packet).map_err(|error| error.reason())?;
        let message = Message::parse(datagram.payload).map_err(|error| error.reason())?;
        let Message::Repair(mut repair) = message else {
            return Err("heartbeat");
        };
        // The age on this clock.
        let span = outline(&repair).map_err(|error| error.reason())?.span;
        let oldest = self.arrivals.get(span as usize).or(self.arrivals.back());
        let age = (self.now - *oldest.unwrap_or(&START)).as_millis();
        repair.age_ms = age.min(u128::from(u16::MAX - 1)) as u16;
        (self.decoder.repair(self.peer, &repair, datagram.hops, self.now))
            .map_err(|error| error.reason())
    }
}

#[derive(Default)]
struct Backlog {
    slots: VecDeque<Slot>,
    /// Learned from the originals already written.
    behind: Learned,
    /// Learned from all that were read, for a flow whose first packet was lost.
    ahead: Learned,
    /// How many have been written in this section.
    interfaces: u32,
    /// Rebuilt packets for which no interface of their family was known.
    unwritable: u64,
}

struct Slot {
    read_at: Duration,
    record: Record,
    /// The IP packets that this record made it possible to rebuild.
    rebuilt: Vec<Vec<u8>>,
}

impl Backlog {
    fn push(&mut self, record: Record, read_at: Duration) {
        self.slots.push_back(Slot { read_at, record, rebuilt: Vec::new() });
    }

    fn add(&mut self, rebuilt: Rebuilt) -> bool {
        let at = (self.slots).partition_point(|slot| slot.read_at < rebuilt.rebuilt_at);
        self.slots[at].rebuilt.push(rebuilt.packet.bytes().to_vec());
        true
    }

    fn write_until(&mut self, until: Duration, output: &mut Output) -> Result<()> {
        let due = self.slots.partition_point(|slot| slot.read_at <= until);
        for _ in 0..due {
            let slot = self.slots.pop_front().expect("it was counted");
            match slot.record.kind {
                Kind::Section => self.interfaces = 0,
                Kind::Interface(..) => self.interfaces += 1,
                Kind::Frame(_) | Kind::Other => {}
            }
            let Some((frame, Ok((header, packet)))) = slot.record.open() else {
                output.write(&slot.record.bytes)?;
                continue;
            };
            let here = Framing::of(frame, header, &packet);
            if !addresses::is_repair(&packet) {
                self.behind.learn(&packet, here);
                output.write(&slot.record.bytes)?;
            }
            for bytes in &slot.rebuilt {
                let packet = Packet::parse(bytes).expect("the decoder emits whole packets");
                let Some(framing) = self.framing(&packet, here) else {
                    self.unwritable += 1;
                    continue;
                };
                let mut data = framing.header.start_frame(packet.family());
                data.extend(bytes);
                data.resize(data.len().max(framing.padded_to), 0);
                output.write(&framing.interface.record(frame.time, &data))?;
            }
        }
        Ok(())
    }

    /// The best guess at how a lost packet was framed, among those that can be written `here`.
    fn framing(&self, packet: &Packet, here: Framing) -> Option<Framing> {
        let (source, destination) = (packet.source(), packet.destination());
        let tables = [&self.behind, &self.ahead];
        let same = tables.map(|table| table.get((source, destination)));
        let replies = tables.map(|table| {
            let reply = table.get((destination, source))?;
            let header = reply.header.reversed()?;
            Some(Framing { header, ..reply })
        });
        let flows = tables.map(|table| table.of_flow(packet));
        let mut guesses = flows.into_iter().chain(same).chain(replies).flatten().chain([here]);
        let mut best = guesses.find_map(|mut guess| {
            // Only this section's interfaces can be written on, and only those described so far.
            let described = guess.interface.section == here.interface.section
                && guess.interface.id < self.interfaces;
            if !described {
                guess.interface = here.interface;
            }
            let fits = described || guess.header.link == here.header.link;
            (fits && guess.header.link.carries(packet.family())).then_some(guess)
        })?;
        if let (0, Some(later)) = (best.padded_to, same[1]) {
            best.padded_to = later.padded_to;
        }
        Some(best)
    }
}
