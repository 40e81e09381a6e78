//! Joins the edge to the network, in either of the two ways that a helper can be attached.

mod inlet;
mod shim;
mod siding;
mod steering;
mod switch;
mod tap;

use crate::config::{Attach, Config};
use crate::edge::{Edge, Side};
use crate::nic_settings::{Need, NicSettings};
use crate::share::Seat;
use crate::status::Tally;
use anyhow::{Result, ensure};
use inlet::Inlet;
use maelstrom_packet_io::filter::Filter;
use maelstrom_packet_io::{ReceiverOptions, Sender, nic};
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::time::Duration;
use steering::Source;
use switch::Switch;
use tap::Tap;

/// For all rings together.
const RING_BYTES: usize = 16 << 20;
const MIN_RING_BYTES: usize = 2 << 20;
/// An Ethernet header and two tags, which an MTU does not count.
const FRAMING: usize = 22;

/// The part of the configuration that the ports depend on.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Layout {
    attach: Attach,
    wan_mtu: usize,
    seat: Seat,
    /// One for each receiver: the taps and then the sidings, or the link to a switch.
    filters: Vec<Option<Filter>>,
}

impl Layout {
    /// `None` when there is nothing to tap, so that `off` costs the forwarding nothing.
    pub fn of(config: &Config, seat: Seat) -> Option<Self> {
        let plain = matches!(config.attach, Attach::Tap { sidings: None, .. });
        let idle = plain && config.peers.iter().all(|peer| peer.is_off());
        (!idle).then(|| Self::new(config, seat))
    }

    fn new(config: &Config, seat: Seat) -> Self {
        let sides = [Side::Lan, Side::Wan];
        let sources = match config.is_tapped() {
            true => [sides.map(Source::Tap), sides.map(Source::Siding)].concat(),
            false => vec![Source::Switch],
        };
        Self {
            attach: config.attach.clone(),
            wan_mtu: config.edge.wan_mtu,
            seat,
            filters: (sources
                .into_iter()
                .map(|source| steering::filter(config, seat, source)))
            .collect(),
        }
    }

    /// For the receiver with this number, which gets one part in `share` of the rings' memory.
    fn options(&self, receiver: usize, max_frame: usize, share: usize) -> ReceiverOptions {
        ReceiverOptions {
            max_frame: max_frame + FRAMING,
            ring_bytes: (RING_BYTES / share / self.seat.workers).max(MIN_RING_BYTES),
            promiscuous: true,
            filter: self.filters[receiver].clone(),
        }
    }

    pub fn check(config: &Config) -> Result<()> {
        Self::new(config, Seat::ALONE)
            .needs()
            .iter()
            .try_for_each(NicSettings::check)?;
        if let Attach::Tap { wan, .. } = &config.attach {
            let (mtu, wanted) = (nic::mtu(wan)?, config.edge.wan_mtu);
            ensure!(
                mtu >= wanted,
                "edge.wan_mtu is {wanted}, but {wan} has an MTU of {mtu}: raise that, or lower wan_mtu"
            );
        }
        Ok(())
    }

    pub fn needs(&self) -> Vec<Need> {
        let need = |interface: &String, min_mtu| Need {
            interface: interface.clone(),
            min_mtu,
        };
        match &self.attach {
            Attach::Tap { lan, wan, .. } => vec![need(lan, None), need(wan, None)],
            Attach::Switch {
                interface,
                tick_bytes,
            } => {
                let for_ticks = tick_bytes.saturating_sub(14);
                vec![need(
                    interface,
                    Some((self.wan_mtu + 32).max(2000).max(for_ticks)),
                )]
            }
        }
    }
}

pub enum Ports {
    Tap(Box<Tap>),
    Switch(Box<Switch>),
}

impl Ports {
    pub fn open(layout: &Layout) -> io::Result<Self> {
        Ok(match &layout.attach {
            Attach::Tap { lan, wan, sidings } => {
                Self::Tap(Tap::open(lan, wan, sidings.as_ref(), layout)?.into())
            }
            Attach::Switch {
                interface,
                tick_bytes,
            } => Self::Switch(Switch::open(interface, *tick_bytes, layout)?.into()),
        })
    }

    /// Handles one batch from each port and the timers, and returns whether more frames may wait.
    pub fn turn(&mut self, edge: &mut Edge, dropped: &mut Tally) -> bool {
        match self {
            Self::Tap(tap) => tap.turn(edge, dropped),
            Self::Switch(switch) => switch.turn(edge, dropped),
        }
    }

    pub fn deadline(&self, edge: &Edge) -> Duration {
        match self {
            Self::Tap(tap) => tap.deadline(edge),
            Self::Switch(switch) => switch.deadline(edge),
        }
    }

    pub fn sockets(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        self.inlets().map(|inlet| inlet.receiver.as_fd())
    }

    pub fn is_attached(&self) -> bool {
        self.inlets().all(|inlet| inlet.receiver.is_attached())
    }

    pub fn has_sidings(&self) -> bool {
        matches!(self, Self::Tap(tap) if !tap.sidings.is_empty())
    }

    fn inlets(&self) -> impl Iterator<Item = &Inlet> {
        let (inlets, sidings) = match self {
            Self::Tap(tap) => (&tap.inlets[..], &tap.sidings[..]),
            Self::Switch(switch) => (std::slice::from_ref(&switch.inlet), &[][..]),
        };
        (inlets.iter()).chain(sidings.iter().map(|siding| &siding.inlet))
    }
}

fn flush(sender: &mut Sender, dropped: &mut Tally) {
    sender.flush();
    let drops = sender.take_drops();
    dropped.add("send_queue_full", drops.full);
    dropped.add("send_too_long", drops.too_long);
    dropped.add("send_link_down", drops.down);
}
