//! The two ways through an edge, each from top to bottom.

use crate::stages::{decode::Decode, deliver::Deliver, encode::Encode, ticks::Ticks};
use maelstrom_model::plan::Plan;
use maelstrom_roles::recent::Recent;
use maelstrom_roles::split::{self, Relay, Split};
use maelstrom_roles::stage::{Heeds, Stage, Step};
use maelstrom_roles::{cache, order, parcels, rate_control, titration};
use std::rc::Rc;
use std::sync::atomic::AtomicUsize;
use std::sync::{Arc, Mutex};

pub type Stages = Vec<Step>;

/// The roles' state that is the whole edge's. Each worker gets a clone, and none touches a part
/// for a packet unless its role is on.
#[derive(Clone, Default)]
pub struct Common {
    connections: Arc<Mutex<split::Table>>,
    recent: Arc<Mutex<Option<Recent>>>,
    loads: Arc<Mutex<rate_control::Loads>>,
    unqueued: Arc<AtomicUsize>,
}

/// For what comes from the LAN, and from the WAN.
pub fn ways(plan: &Plan, common: Common, relay: Option<Rc<dyn Relay>>) -> [Stages; 2] {
    let [split_outward, split_inward] = Split::pair(relay, &common.connections);
    let outward: Vec<Box<dyn Stage>> = vec![
        Box::new(split_outward),
        Box::<parcels::Pack>::default(),
        Box::<Encode>::default(),
        Box::<Ticks>::default(),
        Box::new(titration::Titration::new(common.unqueued)),
    ];
    let inward: Vec<Box<dyn Stage>> = vec![
        Box::new(rate_control::RateControl::new(common.loads)),
        Box::new(Decode::new(plan)),
        Box::<parcels::Unpack>::default(),
        Box::new(cache::Cache(common.recent)),
        Box::<Deliver>::default(),
        Box::<order::InOrder>::default(),
        Box::new(split_inward),
    ];
    [outward, inward]
        .map(|way| way.into_iter().map(|stage| Step { stage, heeds: Heeds::ALL }).collect())
}
