//! On the `linux` target, the interface to which the kernel diverts one side's frames.
//!
//! It does so only while a lease holds, which the frames that we send here renew or end.

use super::Layout;
use super::inlet::{Event, Inlet};
use crate::clock;
use crate::edge::{Edge, Output, Side};
use crate::status::Tally;
use maelstrom_packet_io::{Receiver, Sender, nic};
use std::io;
use std::time::Duration;

const RENEWAL: Duration = Duration::from_millis(100);
/// EtherTypes.
const RENEW: [u8; 2] = [0x88, 0xB5];
const END: [u8; 2] = [0x88, 0xB6];

pub struct Siding {
    pub inlet: Inlet,
    side: Side,
    /// Only the leader's.
    lease: Option<Sender>,
    leased: bool,
    pub due: Duration,
}

impl Siding {
    pub fn open(interface: &str, side: Side, port: &str, layout: &Layout) -> io::Result<Self> {
        let options = layout.options(2 + side as usize, nic::mtu(port)?, 4);
        Ok(Self {
            inlet: Inlet::new(Receiver::open(interface, &options)?),
            side,
            lease: (layout.seat.number == 0)
                .then(|| Sender::open(interface))
                .transpose()?,
            leased: false,
            due: Duration::ZERO,
        })
    }

    /// Reads one batch, and returns whether more may be waiting.
    pub fn read(&mut self, edge: &mut Edge, dropped: &mut Tally, out: &mut impl Output) -> bool {
        let mut too_long = 0;
        let more = self.inlet.read(dropped, |event, time| match event {
            Event::Frame(frame) if frame.length > frame.data.len() => too_long += 1,
            Event::Frame(frame) => {
                clock::handicap();
                edge.diverted(self.side, frame.data, time, out);
            }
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
            if let Some(lease) = &mut self.lease {
                lease.push(&frame);
                lease.flush();
            }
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
