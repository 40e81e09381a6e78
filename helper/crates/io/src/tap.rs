//! A bump in the wire on the `linux` target: the kernel forwards, and the helper taps both ports.

use crate::clock;
use crate::ethernet::Ethernet;
use crate::inlet::{Batch, Inlet, backlog, flush};
use crate::lease::Leases;
use crate::port::{Attachment, Layout, Need, Port, REPAIR_PRIORITY, Take};
use crate::rings::options;
use crate::steering::{Source, filter};
use anyhow::{Result, ensure};
use maelstrom_model::config::{Config, Peer};
use maelstrom_model::plan::Plan;
use maelstrom_model::port::{Diverted, Event, Exit, Link, Side, Sink, Via};
use maelstrom_model::status::Reasons;
use maelstrom_sys::{Sender, nic};
use maelstrom_wire::framing::Framing;
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::time::Duration;

/// What LRO merges cannot be cut again. The others hide frames or add bytes to them.
const UNWANTED: [&str; 4] = ["rx-lro", "rx-vlan-filter", "rx-vlan-stag-filter", "rx-fcs"];
const SIDES: [Side; 2] = [Side::Lan, Side::Wan];

#[derive(
    Clone, Debug, PartialEq, Eq, serde::Deserialize, serde::Serialize, schemars::JsonSchema,
)]
#[serde(deny_unknown_fields)]
#[schemars(inline)]
pub struct Settings {
    lan: String,
    wan: String,
    /// For a role: the interfaces to which the kernel diverts frames from the LAN and from the WAN.
    #[serde(rename = "sidings")]
    diversions: Option<[String; 2]>,
}

impl Attachment for Settings {
    fn check(&self, config: &Config) -> Result<()> {
        let (wan, wanted) = (&self.wan, config.edge.wan_mtu);
        ensure!(self.lan != *wan, "the LAN and WAN ports are both {wan}");
        let mtu = nic::mtu(wan)?;
        ensure!(
            mtu >= wanted,
            "edge.wan_mtu is {wanted}, but {wan} has an MTU of {mtu}: raise that, or lower wan_mtu"
        );
        Ok(())
    }

    fn needs(&self, _: &Config) -> Vec<Need> {
        let need =
            |name: &String| Need { interface: name.clone(), min_mtu: None, without: &UNWANTED };
        [&self.lan, &self.wan].map(need).into()
    }

    fn is_beside_switch(&self) -> bool {
        false
    }

    fn link(&self) -> Box<dyn Link> {
        Box::<Ethernet>::default()
    }

    /// With nothing to tap, `off` costs the forwarding nothing.
    fn layout(&self, plan: &Plan) -> Option<Layout> {
        let sources = [SIDES.map(Source::Tap), SIDES.map(Source::Diversion)].concat();
        let is_idle = self.diversions.is_none() && plan.config.peers.iter().all(Peer::is_off);
        (!is_idle)
            .then(|| Layout::new(plan, sources.into_iter().map(|source| filter(plan, source))))
    }

    fn open(&self, layout: &Layout) -> io::Result<Box<dyn Port>> {
        let (ports, mut inlets, mut leases) = ([&self.lan, &self.wan], Vec::new(), Vec::new());
        for (name, side) in ports.iter().zip(SIDES) {
            let options = options(layout.wan_mtu, layout, [inlets.len(), 2]);
            inlets.push(Inlet::open(name, side, Via::Tap, options)?);
        }
        for (name, side) in self.diversions.iter().flatten().zip(SIDES) {
            let options = options(nic::mtu(ports[side as usize])?, layout, [inlets.len(), 4]);
            inlets.push(Inlet::open(name, side, Via::Diversion, options)?);
            leases.push(Leases::new(Sender::open(name)?, layout.worker == 0));
        }
        let mut senders = Senders([
            Sender::merging(&self.lan)?,
            Sender::open(&self.wan)?,
            Sender::open(&self.wan)?,
        ]);
        senders.0[Exit::Repairs as usize].set_priority(REPAIR_PRIORITY)?;
        Ok(Box::new(Tap { inlets, leases, senders, in_rack: layout.in_rack }))
    }
}

struct Tap {
    /// The LAN's tap and the WAN's, and then any diversions in the same order.
    inlets: Vec<Inlet>,
    leases: Vec<Leases>,
    senders: Senders,
    in_rack: bool,
}

/// By exit.
struct Senders([Sender; 3]);

impl Port for Tap {
    fn receive(&mut self, dropped: &mut Reasons, take: Take) -> bool {
        let (mut more, mut moved, now) = (false, 0, clock::now());
        // A rack's helpers share the diversion. One that hung also finds its heirs' frames there.
        let shared = self.leases.last().filter(|_| self.in_rack);
        if shared.is_some_and(|leases| leases.have_lapsed(now)) {
            take(&[(Event::ShardsForfeited, now)], &mut self.senders);
        }
        let own_until = shared.map_or(Duration::MAX, Leases::forfeited_at);
        let is_own = |(event, time): &(Event, Duration)| {
            *time <= own_until || !matches!(event, Event::Frame(Side::Wan, Via::Diversion, _))
        };
        for inlet in &mut self.inlets {
            more |= inlet.read(dropped, |batch| {
                if batch.last().is_none_or(is_own) {
                    return take(batch, &mut self.senders);
                }
                let own: Batch = batch.iter().copied().filter(is_own).collect();
                moved += (batch.len() - own.len()) as u64;
                take(&own, &mut self.senders)
            });
        }
        dropped.add("shard_moved", moved);
        take(&[backlog(self.inlets.iter_mut().skip(1).step_by(2))], &mut self.senders);
        more
    }

    fn sink(&mut self) -> &mut dyn Sink {
        &mut self.senders
    }

    fn flush(&mut self, diverted: Diverted, dropped: &mut Reasons) -> Duration {
        self.senders.0.iter_mut().for_each(|sender| flush(sender, dropped));
        let wanted = [Diverted { shards: &[], ..diverted }, diverted];
        let leases = self.leases.iter_mut().zip(wanted);
        let renewals = leases.map(|(leases, wanted)| leases.keep(wanted, clock::now()));
        renewals.min().unwrap_or(Duration::MAX)
    }

    fn sockets(&self) -> Vec<BorrowedFd<'_>> {
        self.inlets.iter().map(|inlet| inlet.receiver().as_fd()).collect()
    }

    fn is_attached(&self) -> bool {
        self.inlets.iter().all(|inlet| inlet.receiver().is_attached())
    }
}

impl Sink for Senders {
    fn send(&mut self, exit: Exit, write: &dyn Fn(&mut Vec<u8>)) -> usize {
        self.0[exit as usize].push_with(|out| {
            let start = out.len();
            write(out);
            Framing::complete(&mut out[start..]);
        })
    }

    fn now(&self) -> Duration {
        clock::now()
    }

    fn stamp(&self) -> u64 {
        clock::stamp()
    }
}
