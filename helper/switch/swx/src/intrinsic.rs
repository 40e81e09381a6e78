//! The header in front of every packet in the pipeline: `intrinsic_t` in `p4src/pna/types.p4`.

use std::time::Duration;

const BYTES: usize = 24;

pub fn arrival(now: Duration, port: u16, length: u16) -> [u8; BYTES] {
    let mut header = [0; BYTES];
    header[..8].copy_from_slice(&(now.as_micros() as u64).to_be_bytes());
    header[8..10].copy_from_slice(&port.to_be_bytes());
    header[10..12].copy_from_slice(&length.to_be_bytes());
    header
}

/// What the pipeline wants done with a packet.
pub struct Departure<'a> {
    pub port: u16,
    pub urgent: bool,
    pub max_wait: Option<Duration>,
    pub session: u16,
    pub frame: &'a [u8],
    /// The frame with its note in front.
    pub copy: &'a [u8],
}

impl<'a> Departure<'a> {
    /// `None` if the packet is shorter than its header says.
    pub fn read(packet: &'a [u8]) -> Option<Self> {
        let (header, rest) = packet.split_first_chunk::<BYTES>()?;
        let half = |at: usize| u16::from_be_bytes([header[at], header[at + 1]]);
        let max_wait = u64::from(half(12)) << 16 | u64::from(half(14));
        let note = usize::from(header[19]);
        let copy = rest.get(..note + usize::from(half(10)))?;
        Some(Self {
            port: half(8),
            urgent: header[18] != 0,
            max_wait: (max_wait != 0).then(|| Duration::from_micros(max_wait)),
            session: half(16),
            frame: &copy[note..],
            copy,
        })
    }
}
