//! The cache: a host that has dropped a UDP packet itself can ask the edge for it again.

use crate::recent::Recent;
use crate::reply;
use crate::shared::Shared;
use crate::stage::{Heeds, Item, Next, Stage, Transit, Way};
use maelstrom_model::plan::Plan;
use maelstrom_model::port::{Exit, Hop};
use maelstrom_model::status::Status;
use maelstrom_wire::Packet;
use std::time::Duration;

#[derive(Default)]
pub struct Cache(Option<Recent>);

fn answer(
    recent: &mut Recent,
    transit: &Transit,
    query: &[u8],
    next: &mut Next,
) -> Result<(), &'static str> {
    let asked = &transit.frame.packet;
    let back = next.header(Hop::Reply(transit.frame.header), asked.family());
    let back = back.filter(|_| next.plan.is_local(asked.source())).ok_or("not_for_us")?;
    let Some(answer) = recent.query(asked.source(), query, transit.time) else {
        return Ok(());
    };
    // It goes the way of that host's traffic, whoever asked in its name.
    if let Some(packet) = (answer.packet.as_deref()).and_then(|bytes| Packet::parse(bytes).ok()) {
        (next.shared.link).resolve(next.plan, None, &packet, None, next.sink);
    }
    let reply = reply::udp(asked, &answer.reply).ok_or("not_for_us")?;
    next.sink.frame(Exit::Lan, &[&back, &reply]);
    Ok(())
}

impl Stage for Cache {
    fn configure(&mut self, plan: &Plan, _: Option<&Plan>, _: &mut Shared, _: Duration) {
        if self.0.as_ref().map(Recent::settings) != plan.config.cache {
            self.0 = plan.config.cache.map(Recent::new);
        }
    }

    fn heeds(&self, plan: &Plan) -> Heeds {
        Heeds::all_if(plan.config.cache.is_some())
    }

    fn push(&mut self, item: &Item, next: &mut Next) -> bool {
        let Some(recent) = &mut self.0 else {
            return next.push(item);
        };
        match *item {
            Item::Packet(transit)
                if transit.way == Way::Tapped
                    && transit.peer().is_some()
                    && !next.shared.bypass =>
            {
                recent.store(&transit.frame.packet, transit.time);
            }
            Item::Bare { packet, time, .. } => recent.store(&packet, time),
            Item::Request { transit, port, payload } if port == recent.settings().port => {
                match next.shared.bypass {
                    true => Err("bypass"),
                    false => answer(recent, &transit, payload, next),
                }
                .unwrap_or_else(|reason| next.discard(reason));
                return true;
            }
            _ => {}
        }
        next.push(item)
    }

    fn report(&self, _: &Plan, status: &mut Status) {
        status.cache = self.0.as_ref().map(Recent::counts);
    }
}
