//! Gives a packet without a frame the link-layer header that its original would have had.

use maelstrom_model::plan::Plan;
use maelstrom_model::port::Hop;
use maelstrom_roles::stage::{Heeds, Item, Next, Stage, Way};

#[derive(Default)]
pub struct Deliver(Vec<u8>);

impl Stage for Deliver {
    fn heeds(&self, _: &Plan) -> Heeds {
        Heeds::NONE
    }

    fn push(&mut self, item: &Item, next: &mut Next) -> bool {
        let &Item::Bare { peer, ref packet, rebuilt, time } = item else {
            return next.push(item);
        };
        let known = next.header(Hop::Host(packet.destination(), rebuilt), packet.family());
        // One that a later stage takes need not wait for its host to be found.
        let claimed = || {
            next.header(Hop::Inward(peer), packet.family())
                .filter(|_| next.claims(packet, next.route(packet)))
        };
        let Some(header) = known.or_else(claimed) else {
            (next.shared.link).resolve(next.plan, Some(peer), packet, rebuilt, next.sink);
            return true;
        };
        header[..].clone_into(&mut self.0);
        self.0.extend_from_slice(packet.bytes());
        let way = if rebuilt.is_some() { Way::Diverted } else { Way::Own };
        next.open(&self.0, way, time).is_some_and(|transit| next.push(&Item::Packet(transit)))
    }
}
