//! The helper's one port to a switch.

use super::inlet::{Event, Inlet};
use super::shim::{self, FromSwitch};
use super::{Layout, flush};
use crate::clock;
use crate::edge::{Edge, Output, Port, Side, Tick};
use crate::status::Tally;
use maelstrom_packet_io::{Receiver, Sender, nic};
use std::io;
use std::time::Duration;

const LEASE_RENEWAL: Duration = Duration::from_millis(200);
/// A renewal that is this late may not have been in time.
const LEASE_SLACK: Duration = Duration::from_millis(700);

pub struct Switch {
    pub inlet: Inlet,
    sender: Sender,
    tick_bytes: usize,
    lease_due: Duration,
}

struct Shimmed<'a>(&'a mut Sender);

impl Switch {
    pub fn open(interface: &str, tick_bytes: usize, layout: &Layout) -> io::Result<Self> {
        // A diverted frame must be handed back whole, also one that is too long for the WAN.
        let options = layout.options(0, nic::mtu(interface)?, 1);
        Ok(Self {
            inlet: Inlet::new(Receiver::open(interface, &options)?),
            sender: Sender::open(interface)?,
            tick_bytes,
            lease_due: Duration::ZERO,
        })
    }

    pub fn turn(&mut self, edge: &mut Edge, dropped: &mut Tally) -> bool {
        let sender = &mut self.sender;
        if clock::now() > self.lease_due + LEASE_SLACK {
            edge.lease_lapsed(clock::now());
        }
        let (mut unknown, mut too_long) = (0, 0);
        let more = self.inlet.read(dropped, |event, time| match event {
            Event::Frame(frame) if frame.length > frame.data.len() => too_long += 1,
            Event::Frame(frame) => match shim::parse(frame.data) {
                Some(FromSwitch::Frame(side, inner)) => {
                    if edge.receive(side, inner, time, &mut Shimmed(sender)) {
                        for &port in edge.colleagues() {
                            sender.push_with(|out| shim::write_relayed(port, side, inner, out));
                        }
                    }
                }
                Some(FromSwitch::Relayed(side, inner)) => {
                    edge.receive(side, inner, time, &mut Shimmed(sender));
                }
                Some(FromSwitch::Diverted(side, inner)) => {
                    edge.diverted(side, inner, time, &mut Shimmed(sender))
                }
                Some(FromSwitch::Carrier { length }) => {
                    sender.push_with(|out| shim::write_carrier(frame.data, length, out));
                }
                None => unknown += 1,
            },
            Event::Gap => edge.missed(Side::Wan, time),
            Event::CaughtUp => {
                for side in [Side::Lan, Side::Wan] {
                    edge.caught_up(side, time);
                    edge.caught_up_inline(side, time);
                }
            }
        });
        dropped.add("bad_shim", unknown);
        dropped.add("too_long", too_long);

        if edge.reports_load() {
            let (dropped, fill) = self.inlet.strain();
            edge.strained(dropped, fill);
        }
        let now = clock::now();
        edge.run_timers(now, &mut Shimmed(sender));
        let mut send = |tick| sender.push_with(|out| shim::write_tick(&tick, self.tick_bytes, out));
        edge.ticks(now, &mut send);
        if now >= self.lease_due {
            // No channel has the number 0, so this renews the lease and does nothing else.
            send(Tick::default());
            self.lease_due = now + LEASE_RENEWAL;
        }
        flush(sender, dropped);
        more
    }

    pub fn deadline(&self, edge: &Edge) -> Duration {
        edge.deadline().min(edge.next_tick()).min(self.lease_due)
    }
}

impl Output for Shimmed<'_> {
    fn now(&self) -> Duration {
        clock::now()
    }

    fn send(&mut self, port: Port, write: impl FnOnce(&mut Vec<u8>)) {
        self.0.push_with(|out| {
            shim::write_frame(
                if port == Port::Lan {
                    Side::Lan
                } else {
                    Side::Wan
                },
                out,
            );
            write(out);
        });
    }
}
