//! A router or a host: the machine's own stack does all the rest, and the helper taps one interface.
//!
//! What leaves there counts as from the LAN, and what arrives as from the WAN. Packets for the site
//! go in by the return port, a veth pair whose near end hands them to that interface's ingress. So
//! the firewall and the routes see them as they saw the originals.

use crate::clock;
use crate::inlet::{Inlet, backlog, flush};
use crate::lease::Leases;
use crate::port::{Attachment, Layout, Need, Port, REPAIR_PRIORITY, Take};
use crate::rings::options;
use crate::routed::{HEADER_LEN, RETURNED, Routed};
use crate::steering::{Source, filter};
use anyhow::{Result, bail, ensure};
use maelstrom_model::config::{Config, Peer};
use maelstrom_model::plan::Plan;
use maelstrom_model::port::{Diverted, Exit, Link, Side, Sink, Via};
use maelstrom_model::status::Reasons;
use maelstrom_sys::{ReceiverOptions, Sender, nic};
use maelstrom_wire::MIN_MTU;
use std::io::{self, ErrorKind};
use std::net::UdpSocket;
use std::os::fd::{AsFd, BorrowedFd};
use std::time::Duration;

const INLETS: [(Side, Via); 3] =
    [(Side::Lan, Via::Tap), (Side::Wan, Via::Tap), (Side::Wan, Via::Diversion)];

#[derive(
    Clone, Debug, PartialEq, Eq, serde::Deserialize, serde::Serialize, schemars::JsonSchema,
)]
#[serde(deny_unknown_fields)]
#[schemars(inline)]
pub struct Settings {
    interface: String,
    /// Its near end, by which the kernel diverts, and its far end.
    return_port: [String; 2],
}

impl Attachment for Settings {
    fn check(&self, config: &Config) -> Result<()> {
        let (name, address, port) = (&self.interface, config.edge.address, config.repairs.port);
        let mtu = nic::mtu(name)?;
        ensure!(mtu >= MIN_MTU, "{name} has an MTU of {mtu}: raise it to {MIN_MTU} at least");
        let has_role = config.titration.is_some()
            || config.split.is_some()
            || config.cache.is_some()
            || config.peers.iter().any(Peer::has_parcels);
        ensure!(!has_role && !config.in_rack, "active roles and racks need a bump in the wire");
        match UdpSocket::bind((address, port)).map_err(|error| error.kind()) {
            Err(ErrorKind::AddrNotAvailable) => bail!("this machine has no address {address}"),
            Err(ErrorKind::AddrInUse) => {
                bail!("another program has UDP port {port}: choose another repairs.port")
            }
            _ => Ok(()),
        }
    }

    fn needs(&self, _: &Config) -> Vec<Need> {
        vec![Need { interface: self.interface.clone(), min_mtu: None, without: &["rx-lro"] }]
    }

    fn is_beside_switch(&self) -> bool {
        false
    }

    fn shares_address(&self) -> bool {
        true
    }

    fn mtu(&self) -> Option<usize> {
        nic::mtu(&self.interface).ok()
    }

    fn link(&self) -> Box<dyn Link> {
        Box::<Routed>::default()
    }

    fn layout(&self, plan: &Plan) -> Option<Layout> {
        let filters = INLETS.map(|(side, via)| filter(plan, Source::Machine(side, via)));
        (!plan.config.peers.iter().all(Peer::is_off)).then(|| Layout::new(plan, filters))
    }

    fn open(&self, layout: &Layout) -> io::Result<Box<dyn Port>> {
        let (name, [near, far]) = (&self.interface, &self.return_port);
        let mtu = nic::mtu(name)?;
        let inlets = INLETS.into_iter().enumerate().map(|(number, (side, via))| {
            let is_diversion = via == Via::Diversion;
            let options = ReceiverOptions {
                promiscuous: false,
                outgoing: side == Side::Lan || is_diversion,
                as_ethernet: true,
                ..options(mtu, layout, [number, 3])
            };
            Inlet::open(if is_diversion { near } else { name }, side, via, options)
        });
        let routed = || Sender::routed(name, layout.address);
        let mut senders = [Sender::merging(far)?, routed()?, routed()?];
        senders[Exit::Repairs as usize].set_priority(REPAIR_PRIORITY)?;
        Ok(Box::new(Machine {
            inlets: inlets.collect::<io::Result<_>>()?,
            leases: Leases::new(Sender::open(far)?, false),
            senders: Senders(senders),
            interface: (name.clone(), mtu),
        }))
    }
}

struct Machine {
    inlets: Vec<Inlet>,
    leases: Leases,
    senders: Senders,
    /// With the MTU that the rings were made for.
    interface: (String, usize),
}

/// By exit.
struct Senders([Sender; 3]);

impl Port for Machine {
    fn receive(&mut self, dropped: &mut Reasons, take: Take) -> bool {
        let mut more = false;
        for inlet in &mut self.inlets {
            more |= inlet.read(dropped, |batch| take(batch, &mut self.senders));
        }
        take(&[backlog(self.inlets.iter_mut().skip(1))], &mut self.senders);
        more
    }

    fn sink(&mut self) -> &mut dyn Sink {
        &mut self.senders
    }

    fn flush(&mut self, diverted: Diverted, dropped: &mut Reasons) -> Duration {
        self.senders.0.iter_mut().for_each(|sender| flush(sender, dropped));
        self.leases.keep(diverted, clock::now())
    }

    fn sockets(&self) -> Vec<BorrowedFd<'_>> {
        self.inlets.iter().map(|inlet| inlet.receiver().as_fd()).collect()
    }

    fn is_attached(&self) -> bool {
        let (name, mtu) = &self.interface;
        nic::mtu(name).ok() == Some(*mtu)
            && self.inlets.iter().all(|it| it.receiver().is_attached())
    }
}

impl Sink for Senders {
    fn send(&mut self, exit: Exit, write: &dyn Fn(&mut Vec<u8>)) -> usize {
        let mut length = 0;
        self.0[exit as usize].push_with(|out| {
            let start = out.len();
            write(out);
            length = out.len() - start;
            match exit {
                Exit::Lan => out[start..start + RETURNED.len()].copy_from_slice(&RETURNED),
                Exit::Wan | Exit::Repairs => drop(out.drain(start..start + HEADER_LEN)),
            }
        });
        length
    }

    fn now(&self) -> Duration {
        clock::now()
    }

    fn stamp(&self) -> u64 {
        clock::stamp()
    }
}
