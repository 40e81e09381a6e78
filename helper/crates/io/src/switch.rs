//! The helper's one port to a switch.

use crate::clock;
use crate::ethernet::Ethernet;
use crate::inlet::{Batch, Inlet, flush, options};
use crate::port::{Attachment, Layout, Need, Port, Take};
use crate::shim::{self, FromSwitch};
use crate::steering::{Source, filter};
use anyhow::Result;
use maelstrom_model::check::within;
use maelstrom_model::config::Config;
use maelstrom_model::plan::Plan;
use maelstrom_model::port::{Diverted, Event, Exit, Link, Side, Sink, Tick, Via};
use maelstrom_model::status::Reasons;
use maelstrom_sys::{Sender, nic};
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::time::Duration;

/// Frames behind a shim are never merged, so trying only delays them.
const UNWANTED: [&str; 4] = ["rx-gro-hw", "rx-lro", "rx-gro", "rx-fcs"];
const LEASE_RENEWAL: Duration = Duration::from_millis(200);
/// A renewal that is this late may not have been in time.
const LEASE_SLACK: Duration = Duration::from_millis(700);

#[derive(
    Clone, Debug, PartialEq, Eq, serde::Deserialize, serde::Serialize, schemars::JsonSchema,
)]
#[serde(deny_unknown_fields)]
#[schemars(inline)]
pub struct Settings {
    interface: String,
    /// The length of a tick, which the switch turns into a repair.
    tick_bytes: usize,
}

impl Attachment for Settings {
    fn check(&self, _: &Config) -> Result<()> {
        within("attach.tick_bytes", self.tick_bytes, 30..=16_384)
    }

    fn needs(&self, config: &Config) -> Vec<Need> {
        let mtu = (config.edge.wan_mtu + 32).max(2000).max(self.tick_bytes.saturating_sub(14));
        vec![Need { interface: self.interface.clone(), min_mtu: Some(mtu), without: &UNWANTED }]
    }

    fn is_beside_switch(&self) -> bool {
        true
    }

    fn link(&self) -> Box<dyn Link> {
        Box::<Ethernet>::default()
    }

    fn layout(&self, plan: &Plan) -> Option<Layout> {
        Some(Layout::new(plan, [filter(plan, Source::Switch)]))
    }

    fn open(&self, layout: &Layout) -> io::Result<Box<dyn Port>> {
        // A diverted frame must be handed back whole, also one that is too long for the WAN.
        let mtu = nic::mtu(&self.interface)?;
        Ok(Box::new(Switch {
            inlet: Inlet::open(&self.interface, Side::Wan, Via::Tap, options(mtu, layout, [0, 1]))?,
            out: Shimmed { sender: Sender::open(&self.interface)?, tick_bytes: self.tick_bytes },
            lease_due: Duration::ZERO,
        }))
    }
}

struct Switch {
    inlet: Inlet,
    out: Shimmed,
    lease_due: Duration,
}

struct Shimmed {
    sender: Sender,
    tick_bytes: usize,
}

impl Shimmed {
    /// Takes off the shims, and answers what is only for the port. Returns the events for the edge.
    fn unwrap<'a>(&mut self, events: &[(Event<'a>, Duration)], dropped: &mut Reasons) -> Batch<'a> {
        let mut batch = Batch::new();
        for &(event, time) in events {
            let mut push = |event| batch.push((event, time));
            match event {
                Event::Frame(_, _, frame) => match shim::parse(frame) {
                    Some(FromSwitch::Frame(side, via, inner)) => {
                        // The switch sends no copy of what it diverts.
                        if (side, via) == (Side::Wan, Via::Diversion) {
                            push(Event::Frame(side, Via::Relay, inner));
                        }
                        push(Event::Frame(side, via, inner));
                    }
                    Some(FromSwitch::Carrier { length }) => {
                        _ = self.sender.push_with(|out| shim::write_carrier(frame, length, out))
                    }
                    None => dropped.add("bad_shim", 1),
                },
                Event::Oversized(_) => dropped.add("too_long", 1),
                Event::CaughtUp(..) => {
                    for via in [Via::Tap, Via::Diversion] {
                        push(Event::CaughtUp(Side::Lan, via));
                        push(Event::CaughtUp(Side::Wan, via));
                    }
                }
                other => push(other),
            }
        }
        batch
    }
}

impl Port for Switch {
    fn receive(&mut self, dropped: &mut Reasons, take: Take) -> bool {
        let (out, now, mut unread) = (&mut self.out, clock::now(), Reasons(Default::default()));
        if now > self.lease_due + LEASE_SLACK {
            take(&[(Event::LeaseLapsed, now)], out);
        }
        let more = self.inlet.read(dropped, |events| take(&out.unwrap(events, &mut unread), out));
        unread.0.into_iter().for_each(|(reason, count)| dropped.add(reason, count));
        let (dropped, fill) = self.inlet.backlog();
        take(&[(Event::Backlog { dropped, fill }, now)], out);
        more
    }

    fn sink(&mut self) -> &mut dyn Sink {
        &mut self.out
    }

    fn flush(&mut self, _: Diverted, dropped: &mut Reasons) -> Duration {
        if clock::now() >= self.lease_due {
            // No channel has the number 0, so this renews the lease and does nothing else.
            self.out.tick(Tick::default());
            self.lease_due = clock::now() + LEASE_RENEWAL;
        }
        flush(&mut self.out.sender, dropped);
        self.lease_due
    }

    fn sockets(&self) -> Vec<BorrowedFd<'_>> {
        vec![self.inlet.receiver.as_fd()]
    }

    fn is_attached(&self) -> bool {
        self.inlet.receiver.is_attached()
    }
}

impl Sink for Shimmed {
    fn send(&mut self, exit: Exit, write: &dyn Fn(&mut Vec<u8>)) -> usize {
        let side = if exit == Exit::Lan { Side::Lan } else { Side::Wan };
        let whole = self.sender.push_with(|out| {
            shim::write_frame(side, out);
            write(out);
        });
        whole - shim::LEN
    }

    fn now(&self) -> Duration {
        clock::now()
    }

    fn stamp(&self) -> u64 {
        clock::stamp()
    }

    fn tick(&mut self, tick: Tick) {
        self.sender.push_with(|out| shim::write_tick(&tick, self.tick_bytes, out));
    }

    fn relay(&mut self, port: u16, from: Side, frame: &[u8]) {
        self.sender.push_with(|out| shim::write_relayed(port, from, frame, out));
    }
}
