//! The records of a capture file. Those read are written back as they were, byte for byte.

use std::ops::Range;
use std::time::Duration;

use pcap_file::Endianness;
use pcap_file::pcapng::blocks::ENHANCED_PACKET_BLOCK;

use crate::link::{Link, Opened};

const NANOS: u128 = 1_000_000_000;
/// tcpdump's default.
const AMPLE_SNAP_LENGTH: u32 = 262_144;

/// A file header, a pcap record or a pcapng block.
pub struct Record {
    pub bytes: Vec<u8>,
    pub kind: Kind,
}

pub enum Kind {
    /// Starts a pcapng section, which ends all earlier interfaces.
    Section,
    /// Describes an interface, and has a snap length at this offset.
    Interface(Endianness, usize),
    Frame(Frame),
    Other,
}

pub struct Frame {
    /// As Wireshark numbers it.
    pub number: u64,
    pub interface: Interface,
    pub link: Link,
    pub time: Duration,
    /// Within the record's bytes.
    pub data: Range<usize>,
}

/// All that it takes to write a frame as if it had been captured on an interface.
#[derive(Clone, Copy)]
pub struct Interface {
    /// Counts pcapng sections from 1. A pcap file has none.
    pub section: Option<u64>,
    pub id: u32,
    pub endianness: Endianness,
    pub ticks_per_second: u64,
    pub offset_seconds: i64,
}

impl Record {
    /// The frame's link-layer header and IP packet, if the record is a frame.
    pub fn open(&self) -> Option<(&Frame, Opened<'_>)> {
        let Kind::Frame(frame) = &self.kind else {
            return None;
        };
        Some((frame, frame.link.open(&self.bytes[frame.data.clone()])))
    }

    /// Readers cut frames to the declared snap length, so it must allow for those that are added.
    pub fn allow_frames_of(&mut self, len: usize) {
        if let Kind::Interface(endianness, at) = self.kind
            && (1..len).contains(&(read_u32(endianness, &self.bytes, at) as usize))
        {
            self.bytes[at..at + 4].copy_from_slice(&u32_bytes(endianness, AMPLE_SNAP_LENGTH));
        }
    }

    /// Lets a section grow or shrink, by declaring its length unknown.
    pub fn unfix_length(&mut self) {
        if let Kind::Section = self.kind {
            self.bytes[16..24].fill(0xff);
        }
    }
}

impl Interface {
    pub fn time(&self, ticks: u64) -> Duration {
        let nanos = u128::from(ticks % self.ticks_per_second) * NANOS;
        Duration::new(
            (ticks / self.ticks_per_second).saturating_add_signed(self.offset_seconds),
            (nanos / u128::from(self.ticks_per_second)) as u32,
        )
    }

    /// Rounds up, which undoes the rounding in [`Self::time`].
    fn ticks(&self, time: Duration) -> u64 {
        let nanos = time.as_nanos() as i128 - i128::from(self.offset_seconds) * NANOS as i128;
        let scaled = (nanos.max(0) as u128).saturating_mul(self.ticks_per_second.into());
        scaled.div_ceil(NANOS).try_into().unwrap_or(u64::MAX)
    }

    /// Makes the record of a new frame.
    pub fn record(&self, time: Duration, frame: &[u8]) -> Vec<u8> {
        let words = |words: &[u32]| -> Vec<u8> {
            let bytes = words.iter().map(|&word| u32_bytes(self.endianness, word));
            bytes.flatten().collect()
        };
        let (ticks, len) = (self.ticks(time), frame.len() as u32);
        if self.section.is_none() {
            let seconds = (ticks / self.ticks_per_second) as u32;
            let fraction = (ticks % self.ticks_per_second) as u32;
            return [&words(&[seconds, fraction, len, len]), frame].concat();
        }
        let padding = &[0; 3][..frame.len().next_multiple_of(4) - frame.len()];
        let total = 32 + len.next_multiple_of(4);
        let (high, low) = ((ticks >> 32) as u32, ticks as u32);
        let head = words(&[ENHANCED_PACKET_BLOCK, total, self.id, high, low, len, len]);
        [&head, frame, padding, &words(&[total])].concat()
    }
}

pub fn read_u32(endianness: Endianness, bytes: &[u8], at: usize) -> u32 {
    let field = [bytes[at], bytes[at + 1], bytes[at + 2], bytes[at + 3]];
    match endianness {
        Endianness::Big => u32::from_be_bytes(field),
        Endianness::Little => u32::from_le_bytes(field),
    }
}

fn u32_bytes(endianness: Endianness, word: u32) -> [u8; 4] {
    match endianness {
        Endianness::Big => word.to_be_bytes(),
        Endianness::Little => word.to_le_bytes(),
    }
}
