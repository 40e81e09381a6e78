//! `protect`: copies a capture, and adds repairs.

use std::time::Duration;

use anyhow::{Result, bail};
use maelstrom_fec::{Code, Encoder, EncoderConfig, identify};
use maelstrom_wire::{Family, Message, Packet, Repair};

use crate::capture::{Frame, Interface, Kind};
use crate::link::{Header, MAX_HEADER};
use crate::output::Output;
use crate::reader::Reader;
use crate::summary::{Summary, Unprotected};
use crate::{addresses, offloads};

/// No bin waits for longer than this, so a longer pause is cut short and cannot overflow the clock.
const LONGEST_PAUSE: Duration = Duration::from_secs(3600);

pub fn run(
    reader: &mut Reader,
    output: &mut Output,
    code: Code,
    delayed: bool,
    wan_mtu: usize,
) -> Result<Summary> {
    let mut channel = match code {
        Code::Off => None,
        code => {
            Some(Channel::new(code, EncoderConfig { delayed, wan_mtu, ..EncoderConfig::default() }))
        }
    };
    let mut unprotected = Unprotected::default();
    while let Some(mut record) = reader.next()? {
        let Some(channel) = &mut channel else {
            unprotected.off += u64::from(matches!(record.kind, Kind::Frame(_)));
            output.write(&record.bytes)?;
            continue;
        };
        record.unfix_length();
        record.allow_frames_of(MAX_HEADER + wan_mtu);
        if let Kind::Section = record.kind {
            channel.end_section();
        }
        let opened = record.open();
        if let Some((frame, _)) = opened {
            channel.advance_to(frame.time);
        }
        if let Some((frame, _)) = opened
            && let Some(pieces) =
                offloads::cut(frame.link, &record.bytes[frame.data.clone()], wan_mtu)
        {
            for piece in pieces {
                channel.records.extend(frame.interface.record(frame.time, &piece));
                match frame.link.open(&piece) {
                    Ok((header, packet)) => channel.push(frame, header, &packet),
                    Err(why) => unprotected.count(why),
                }
            }
            channel.write_to(output)?;
            continue;
        }
        channel.records.extend(&record.bytes);
        match opened {
            Some((frame, Ok((_, packet)))) if addresses::is_repair(&packet) => bail!(
                "{}: frame {} is a repair, so the file is already protected; recover it first",
                reader.path().display(),
                frame.number
            ),
            Some((frame, Ok((header, packet)))) => channel.push(frame, header, &packet),
            Some((_, Err(why))) => unprotected.count(why),
            None => {}
        }
        channel.write_to(output)?;
    }
    if let Some(channel) = &mut channel {
        channel.end_section();
        channel.write_to(output)?;
    }
    let sent = channel.map(|channel| channel.encoder.sent());
    Ok(Summary::of_protect(code, sent.unwrap_or_default(), &unprotected))
}

struct Channel {
    encoder: Encoder,
    /// The encoder's time. It follows the timestamps forwards, and stands still when they go back.
    clock: Duration,
    /// The timestamp that corresponds to it.
    timestamp: Duration,
    /// That of the last member, if it was in this section.
    route: Option<Route>,
    /// What is to be written next.
    records: Vec<u8>,
}

/// How a repair gets into the file.
#[derive(Clone, Copy)]
struct Route {
    interface: Interface,
    header: Header,
    family: Family,
}

impl Channel {
    fn new(code: Code, config: EncoderConfig) -> Self {
        Self {
            encoder: Encoder::new(code, config),
            clock: Duration::ZERO,
            timestamp: Duration::ZERO,
            route: None,
            records: Vec::new(),
        }
    }

    /// Flushes the bins that fall due before a frame with this timestamp.
    fn advance_to(&mut self, timestamp: Duration) {
        let until = self.clock + timestamp.saturating_sub(self.timestamp).min(LONGEST_PAUSE);
        while let Some(route) = self.route
            && let Some(due) = self.encoder.next_deadline().filter(|&due| due <= until)
        {
            let due = due.max(self.clock);
            let stamp = self.timestamp + (due - self.clock);
            self.encoder.flush(due, route.writer(stamp, &mut self.records));
        }
        (self.clock, self.timestamp) = (until, timestamp);
    }

    fn push(&mut self, frame: &Frame, header: Header, packet: &Packet) {
        let family = match header.link.carries(Family::V4) {
            true => Family::V4,
            false => Family::V6,
        };
        let mut config = *self.encoder.config();
        (config.family, config.link_overhead) = (family, header.len());
        if self.encoder.sent().packets == 0 {
            // The same input gives the same output, yet files that are joined do not clash.
            let time = frame.time.as_secs() ^ u64::from(frame.time.subsec_micros());
            config.epoch = identify(packet).crc16 ^ time as u16;
        }
        self.encoder.reconfigure(config);
        let route = self.route.insert(Route { interface: frame.interface, header, family });
        let writer = route.writer(self.timestamp, &mut self.records);
        self.encoder.push(packet, self.clock, writer);
    }

    /// Flushes every bin while there is still an interface to write the repairs on.
    fn end_section(&mut self) {
        if let Some(route) = self.route.take() {
            let writer = route.writer(self.timestamp, &mut self.records);
            self.encoder.flush_all(self.clock, writer);
        }
    }

    fn write_to(&mut self, output: &mut Output) -> Result<()> {
        output.write(&self.records)?;
        self.records.clear();
        Ok(())
    }
}

impl Route {
    fn writer(self, timestamp: Duration, records: &mut Vec<u8>) -> impl FnMut(Repair) {
        let envelope = addresses::envelope(self.family);
        move |repair| {
            let mut frame = self.header.start_frame(self.family);
            envelope.append(&Message::Repair(repair), None, 0, &mut frame);
            records.extend(self.interface.record(timestamp, &frame));
        }
    }
}
