//! On the `linux` target, the interface to which the kernel diverts one side's frames.
//!
//! It does so only while a lease holds, which the frames that we send here renew or end.

use super::inlet::{Event, Inlet};
use super::{FRAMING, RING_BYTES};
use crate::edge::{Edge, Output, Side};
use crate::status::Tally;
use maelstrom_packet_io::{Receiver, ReceiverOptions, Sender, nic};
use std::io;
use std::time::Duration;

const RENEWAL: Duration = Duration::from_millis(100);
/// EtherTypes.
const RENEW: [u8; 2] = [0x88, 0xB5];
const END: [u8; 2] = [0x88, 0xB6];

pub struct Siding {
    pub inlet: Inlet,
    side: Side,
    lease: Sender,
    leased: bool,
    pub due: Duration,
}

impl Siding {
    pub fn open(interface: &str, side: Side, port: &str) -> io::Result<Self> {
        let options = ReceiverOptions {
            max_frame: nic::mtu(port)? + FRAMING,
            ring_bytes: RING_BYTES / 4,
            promiscuous: false,
        };
        Ok(Self {
            inlet: Inlet::new(Receiver::open(interface, &options)?),
            side,
            lease: Sender::open(interface)?,
            leased: false,
            due: Duration::ZERO,
        })
    }

    /// Reads one batch, and returns whether more may be waiting.
    pub fn read(&mut self, edge: &mut Edge, dropped: &mut Tally, out: &mut impl Output) -> bool {
        let mut too_long = 0;
        let more = self.inlet.read(dropped, |event, time| match event {
            Event::Frame(frame) if frame.length > frame.data.len() => too_long += 1,
            Event::Frame(frame) => edge.diverted(self.side, frame.data, time, out),
            Event::Gap => {}
            Event::CaughtUp => drop(edge.caught_up_inline(self.side, time)),
        });
        dropped.add("too_long", too_long);
        more
    }

    pub fn keep_lease(&mut self, wanted: bool, now: Duration) {
        if std::mem::replace(&mut self.leased, wanted) != wanted || now >= self.due {
            let mut frame = [2; 60];
            frame[12..14].copy_from_slice(if wanted { &RENEW } else { &END });
            self.lease.push(&frame);
            self.lease.flush();
            self.due = now + RENEWAL;
        }
    }
}

impl Drop for Siding {
    /// A rule that comes back soon must not find the lease still holding.
    fn drop(&mut self) {
        self.keep_lease(false, self.due);
    }
}
