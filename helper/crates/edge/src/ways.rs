//! The two ways through an edge, each from top to bottom.

use crate::stages::{decode::Decode, deliver::Deliver, encode::Encode, ticks::Ticks};
use maelstrom_model::plan::Plan;
use maelstrom_roles::split::{Relay, Split};
use maelstrom_roles::stage::{Heeds, Stage, Step};
use maelstrom_roles::{cache, order, parcels, rate_control, titration};
use std::rc::Rc;

pub type Stages = Vec<Step>;

/// For what comes from the LAN, and from the WAN.
pub fn ways(plan: &Plan, relay: Option<Rc<dyn Relay>>) -> [Stages; 2] {
    let [split_outward, split_inward] = Split::pair(relay);
    let outward: Vec<Box<dyn Stage>> = vec![
        Box::new(split_outward),
        Box::<parcels::Pack>::default(),
        Box::<Encode>::default(),
        Box::<Ticks>::default(),
        Box::<titration::Titration>::default(),
    ];
    let inward: Vec<Box<dyn Stage>> = vec![
        Box::<rate_control::RateControl>::default(),
        Box::new(Decode::new(plan)),
        Box::<parcels::Unpack>::default(),
        Box::<cache::Cache>::default(),
        Box::<Deliver>::default(),
        Box::<order::InOrder>::default(),
        Box::new(split_inward),
    ];
    [outward, inward]
        .map(|way| way.into_iter().map(|stage| Step { stage, heeds: Heeds::ALL }).collect())
}
