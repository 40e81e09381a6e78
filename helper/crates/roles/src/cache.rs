//! The cache: a host that has dropped a UDP packet itself can ask the edge for it again.

use crate::recent::Recent;
use crate::reply;
use crate::shared::{Shared, lock};
use crate::stage::{Heeds, Item, Next, Stage, Transit, Way};
use maelstrom_model::plan::Plan;
use maelstrom_model::port::{Exit, Header, Hop};
use maelstrom_model::status::Status;
use maelstrom_wire::Packet;
use std::sync::{Arc, Mutex};
use std::time::Duration;

/// All workers fill one store, so any can answer, and its limits are the edge's.
pub struct Cache(pub Arc<Mutex<Option<Recent>>>);

impl Cache {
    fn store(&self, packet: &Packet, way: Option<Header>, time: Duration) {
        if let Some(recent) = &mut *lock(&self.0) {
            recent.store(packet, way, time);
        }
    }

    fn answer(&self, transit: &Transit, query: &[u8], next: &mut Next) -> Result<(), &'static str> {
        let asked = &transit.frame.packet;
        let back = next.header(Hop::Reply(transit.frame.header), asked.family());
        let back = back.filter(|_| next.plan.is_local(asked.source())).ok_or("not_for_us")?;
        let ask = |recent: &mut Recent| recent.query(asked.source(), query, transit.time);
        let Some(answer) = lock(&self.0).as_mut().and_then(ask) else {
            return Ok(());
        };
        // It goes the way of that host's traffic, whoever asked in its name. This worker may never
        // have seen any of that.
        match &answer.packet {
            Some((Some(way), bytes)) => next.sink.frame(Exit::Lan, &[way, bytes]),
            Some((None, bytes)) => {
                if let Ok(packet) = Packet::parse(bytes) {
                    (next.shared.link).resolve(next.plan, None, &packet, None, next.sink);
                }
            }
            None => {}
        }
        let reply = reply::udp(asked, &answer.reply).ok_or("not_for_us")?;
        next.sink.frame(Exit::Lan, &[&back, &reply]);
        Ok(())
    }
}

impl Stage for Cache {
    fn configure(&mut self, plan: &Plan, _: Option<&Plan>, _: &mut Shared, _: Duration) {
        let recent = &mut *lock(&self.0);
        if recent.as_ref().map(Recent::settings) != plan.config.cache {
            *recent = plan.config.cache.map(Recent::new);
        }
    }

    fn heeds(&self, plan: &Plan) -> Heeds {
        Heeds::all_if(plan.config.cache.is_some())
    }

    fn push(&mut self, item: &Item, next: &mut Next) -> bool {
        let Some(settings) = &next.plan.config.cache else {
            return next.push(item);
        };
        match *item {
            Item::Packet(transit @ Transit { frame, way: Way::Tapped, time, .. })
                if transit.peer().is_some()
                    && !next.shared.bypass
                    && Recent::keeps(&frame.packet) =>
            {
                self.store(&frame.packet, frame.header.try_into().ok(), time);
            }
            Item::Bare { packet, rebuilt, time, .. } if Recent::keeps(&packet) => {
                let way = next.header(Hop::Host(packet.destination(), rebuilt), packet.family());
                self.store(&packet, way, time);
            }
            Item::Request { transit, port, payload } if port == settings.port => {
                match next.shared.bypass {
                    true => Err("bypass"),
                    false => self.answer(&transit, payload, next),
                }
                .unwrap_or_else(|reason| next.discard(reason));
                return true;
            }
            _ => {}
        }
        next.push(item)
    }

    fn report(&self, plan: &Plan, status: &mut Status) {
        status.cache = lock(&self.0).as_ref().filter(|_| plan.leads).map(Recent::counts);
    }
}
