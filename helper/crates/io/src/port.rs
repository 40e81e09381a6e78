//! What a kind of port must do.

use anyhow::Result;
use maelstrom_model::config::Config;
use maelstrom_model::plan::Plan;
use maelstrom_model::port::{Diverted, Event, Link, Sink};
use maelstrom_model::status::Reasons;
use maelstrom_sys::filter::Filter;
use std::io;
use std::net::IpAddr;
use std::os::fd::BorrowedFd;
use std::time::Duration;

/// `TC_PRIO_BULK`, which the default priority map puts in the last band.
pub const REPAIR_PRIORITY: u32 = 2;

/// The settings under the configuration's `attach`.
pub trait Attachment {
    /// Refuses what could not be opened, and changes nothing.
    fn check(&self, config: &Config) -> Result<()>;

    fn needs(&self, config: &Config) -> Vec<Need>;

    /// A switch forwards, and hands over only what concerns the helper.
    fn is_beside_switch(&self) -> bool;

    /// The edge's address is the machine's own.
    fn shares_address(&self) -> bool {
        false
    }

    /// The longest packet that it can carry, if that is to limit the configured MTU.
    fn mtu(&self) -> Option<usize> {
        None
    }

    fn link(&self) -> Box<dyn Link>;

    /// `None` when there is nothing to open.
    fn layout(&self, plan: &Plan) -> Option<Layout>;

    fn open(&self, layout: &Layout) -> io::Result<Box<dyn Port>>;
}

pub type Take<'a> = &'a mut dyn FnMut(&[(Event, Duration)], &mut dyn Sink);

/// One worker's way to both sides.
pub trait Port: Send {
    /// Lends what has come, a batch from each source, and returns whether more may be waiting.
    fn receive(&mut self, dropped: &mut Reasons, take: Take) -> bool;

    fn sink(&mut self) -> &mut dyn Sink;

    /// Sends what is queued, and says which frames are to be diverted. Returns when to call again.
    fn flush(&mut self, diverted: Diverted, dropped: &mut Reasons) -> Duration;

    /// To sleep on.
    fn sockets(&self) -> Vec<BorrowedFd<'_>>;

    /// False once an interface has been deleted.
    fn is_attached(&self) -> bool;
}

/// All of a plan that a port depends on. It is opened anew when this changes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Layout {
    pub address: IpAddr,
    pub wan_mtu: usize,
    pub worker: usize,
    pub workers: usize,
    pub in_rack: bool,
    /// One for each receiver.
    pub filters: Vec<Option<Filter>>,
}

impl Layout {
    pub fn new(plan: &Plan, filters: impl IntoIterator<Item = Option<Filter>>) -> Self {
        Self {
            address: plan.config.edge.address,
            wan_mtu: plan.config.edge.wan_mtu,
            worker: plan.placement.worker,
            workers: plan.config.workers,
            in_rack: plan.config.in_rack,
            filters: filters.into_iter().collect(),
        }
    }
}

/// What an interface must be like.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Need {
    pub interface: String,
    pub min_mtu: Option<usize>,
    /// Features to turn off where the driver allows, by the kernel's names.
    pub without: &'static [&'static str],
}
