//! The `linux` target: the kernel forwards, and the helper taps both ports.

use super::inlet::{Event, Inlet};
use super::siding::Siding;
use super::{Layout, flush};
use crate::clock;
use crate::edge::{Edge, Output, Port, Side};
use crate::status::Tally;
use maelstrom_packet_io::{Receiver, Sender};
use std::io;
use std::time::Duration;

/// `TC_PRIO_BULK`, which the default priority map puts in the last band.
const REPAIR_PRIORITY: u32 = 2;

pub struct Tap {
    /// In the order of `Side`.
    pub inlets: [Inlet; 2],
    /// The same, or none.
    pub sidings: Vec<Siding>,
    senders: Senders,
}

struct Senders {
    lan: Sender,
    wan: Sender,
    repairs: Sender,
}

impl Tap {
    pub fn open(
        lan: &str,
        wan: &str,
        sidings: Option<&[String; 2]>,
        layout: &Layout,
    ) -> io::Result<Self> {
        let inlet = |interface, side: Side| {
            let options = layout.options(side as usize, layout.wan_mtu, 2);
            Receiver::open(interface, &options).map(Inlet::new)
        };
        let mut senders = Senders {
            lan: Sender::open(lan)?,
            wan: Sender::open(wan)?,
            repairs: Sender::open(wan)?,
        };
        senders.repairs.set_priority(REPAIR_PRIORITY)?;
        let sidings = (sidings.into_iter().flatten()).zip([(Side::Lan, lan), (Side::Wan, wan)]);
        let sidings = sidings.map(|(name, (side, port))| Siding::open(name, side, port, layout));
        Ok(Self {
            inlets: [inlet(lan, Side::Lan)?, inlet(wan, Side::Wan)?],
            sidings: sidings.collect::<Result<_, _>>()?,
            senders,
        })
    }

    pub fn turn(&mut self, edge: &mut Edge, dropped: &mut Tally) -> bool {
        let out = &mut self.senders;
        let mut more = false;
        for (inlet, side) in self.inlets.iter_mut().zip([Side::Lan, Side::Wan]) {
            more |= inlet.read(dropped, |event, time| match event {
                Event::Frame(frame) if frame.length > frame.data.len() => edge.oversized(side),
                Event::Frame(frame) => _ = edge.receive(side, frame.data, time, out),
                Event::Gap => edge.missed(side, time),
                Event::CaughtUp => edge.caught_up(side, time),
            });
        }
        for siding in &mut self.sidings {
            more |= siding.read(edge, dropped, out);
            siding.keep_lease(edge.is_inline(), clock::now());
        }
        if edge.reports_load() {
            let siding = self.sidings.get_mut(Side::Wan as usize);
            let siding = siding
                .map(|siding| siding.inlet.strain())
                .unwrap_or_default();
            let tap = self.inlets[Side::Wan as usize].strain();
            edge.strained(tap.0.max(siding.0), tap.1.max(siding.1));
        }
        edge.run_timers(clock::now(), out);
        for sender in [&mut out.lan, &mut out.wan, &mut out.repairs] {
            flush(sender, dropped);
        }
        more
    }

    pub fn deadline(&self, edge: &Edge) -> Duration {
        let renewals = self.sidings.iter().map(|siding| siding.due);
        renewals.fold(edge.deadline(), Duration::min)
    }
}

impl Output for Senders {
    fn now(&self) -> Duration {
        clock::now()
    }

    fn send(&mut self, port: Port, write: impl FnOnce(&mut Vec<u8>)) {
        let sender = match port {
            Port::Lan => &mut self.lan,
            Port::Wan => &mut self.wan,
            Port::Repairs => &mut self.repairs,
        };
        sender.push_with(write);
    }
}
