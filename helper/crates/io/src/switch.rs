//! The helper's one port to a switch.

use crate::clock;
use crate::device::{Arrival, Device};
use crate::ethernet::Ethernet;
use crate::gaps::Gaps;
use crate::inlet::{Batch, count_unsent};
use crate::port::{Attachment, Layout, Need, Port, Take};
use crate::ring_device::Rings;
use crate::rings::options;
use crate::shim::{self, FromSwitch};
use crate::steering::{Source, filter};
use crate::xdp::Xdp;
use anyhow::Result;
use maelstrom_model::check::within;
use maelstrom_model::config::Config;
use maelstrom_model::plan::Plan;
use maelstrom_model::port::{Diverted, Event, Exit, Link, Side, Sink, Tick, Via};
use maelstrom_model::status::Reasons;
use maelstrom_sys::{Queue, nic};
use prefetch_index::prefetch_index;
use std::io;
use std::os::fd::BorrowedFd;
use std::time::Duration;

/// Frames behind a shim are never merged, so trying only delays them.
const UNWANTED: [&str; 4] = ["rx-gro-hw", "rx-lro", "rx-gro", "rx-fcs"];
const LEASE_RENEWAL: Duration = Duration::from_millis(200);
/// A renewal that is this late may not have been in time.
const LEASE_SLACK: Duration = Duration::from_millis(700);
/// By so many frames, the fetching of their heads runs ahead.
const AHEAD: usize = 8;

#[derive(
    Clone, Debug, PartialEq, Eq, serde::Deserialize, serde::Serialize, schemars::JsonSchema,
)]
#[serde(deny_unknown_fields)]
#[schemars(inline)]
pub struct Settings {
    interface: String,
    /// The length of a tick, which the switch turns into a repair.
    tick_bytes: usize,
    #[serde(default)]
    io: Io,
}

#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    serde::Deserialize,
    serde::Serialize,
    schemars::JsonSchema,
)]
#[serde(rename_all = "lowercase")]
#[schemars(inline)]
enum Io {
    #[default]
    Rings,
    Xdp,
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
        let options = options(nic::mtu(&self.interface)?, layout, [0, 1]);
        let (name, tick_bytes) = (&self.interface, self.tick_bytes);
        Ok(match self.io {
            Io::Rings => switch_port(Rings::open(name, &options)?, tick_bytes),
            Io::Xdp => switch_port(Xdp::open(name, layout.worker, &options)?, tick_bytes),
        })
    }
}

/// A port to the switch at the other end of `device`, whose ticks are `tick_bytes` long.
pub fn switch_port(device: impl Device + 'static, tick_bytes: usize) -> Box<dyn Port> {
    let out = Shimmed { queue: Queue::default(), tick_bytes };
    Box::new(Switch { device, gaps: Gaps::default(), out, lease_due: Duration::ZERO })
}

struct Switch<D> {
    device: D,
    gaps: Gaps,
    out: Shimmed,
    lease_due: Duration,
}

struct Shimmed {
    queue: Queue,
    tick_bytes: usize,
}

impl Shimmed {
    /// Takes off the shims, answers what is only for the port, and hands the edge the rest.
    fn unwrap(&mut self, frames: &[Arrival], gaps: &mut Gaps, dropped: &mut Reasons, take: Take) {
        // The shim and the headers behind it span two lines.
        let fetch =
            |frame: &Arrival| [0, 64].into_iter().for_each(|at| prefetch_index(frame.data, at));
        frames.iter().take(AHEAD).for_each(fetch);
        let mut batch = Batch::new();
        for (number, frame) in frames.iter().enumerate() {
            frames.get(number + AHEAD).into_iter().for_each(fetch);
            let time = Duration::from_nanos(frame.nanos);
            if gaps.precede(frame) {
                batch.push((Event::Gap(Side::Wan), time));
            }
            match shim::parse(frame.data) {
                _ if !frame.is_whole => dropped.add("too_long", 1),
                Some(FromSwitch::Frame(Side::Wan, Via::Diversion, inner)) => {
                    batch.push((Event::Intercepted(inner), time))
                }
                Some(FromSwitch::Frame(side, via, inner)) => {
                    batch.push((Event::Frame(side, via, inner), time))
                }
                Some(FromSwitch::Carrier { length }) => {
                    _ = self.queue.push_with(|out| shim::write_carrier(frame.data, length, out))
                }
                None => dropped.add("bad_shim", 1),
            }
        }
        take(&batch, self);
    }
}

impl<D: Device> Port for Switch<D> {
    fn receive(&mut self, dropped: &mut Reasons, take: Take) -> bool {
        let (Self { device, gaps, out, lease_due }, now) = (self, clock::now());
        if now > *lease_due + LEASE_SLACK {
            take(&[(Event::LeaseLapsed, now)], out);
        }
        let more = device.lend(now, |frames| out.unwrap(frames, gaps, dropped, take));
        if gaps.end_turn(more, device.take_drops(), dropped) {
            take(&[(Event::Gap(Side::Wan), now)], out);
        }
        if !gaps.is_behind() {
            let both = |via| [Side::Lan, Side::Wan].map(|side| (Event::CaughtUp(side, via), now));
            take([Via::Tap, Via::Diversion].map(both).as_flattened(), out);
        }
        let (dropped, fill) = gaps.backlog(|| device.fill());
        take(&[(Event::Backlog { dropped, fill }, now)], out);
        gaps.is_behind()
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
        count_unsent(self.device.send(self.out.queue.frames()), dropped);
        self.out.queue.clear();
        self.lease_due
    }

    fn sockets(&self) -> Vec<BorrowedFd<'_>> {
        self.device.sockets()
    }

    fn is_attached(&self) -> bool {
        self.device.is_attached()
    }
}

impl Sink for Shimmed {
    fn send(&mut self, exit: Exit, write: &dyn Fn(&mut Vec<u8>)) -> usize {
        let side = if exit == Exit::Lan { Side::Lan } else { Side::Wan };
        let whole = self.queue.push_with(|out| {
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
        self.queue.push_with(|out| shim::write_tick(&tick, self.tick_bytes, out));
    }

    fn relay(&mut self, port: u16, from: Side, frame: &[u8]) {
        self.queue.push_with(|out| shim::write_relayed(port, from, frame, out));
    }
}
