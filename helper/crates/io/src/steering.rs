//! The packet filter that gives each helper and worker its shards' originals and repairs.
//!
//! Every worker gets heartbeats, ARP and neighbour discovery. The leader gets all that is left,
//! and with titration all from the LAN, since originals and repairs must pass its one titrator.

use crate::routed::RETURNED;
use ipnet::IpNet;
use maelstrom_model::plan::{Plan, Spread};
use maelstrom_model::port::{Side, Via};
use maelstrom_sys::filter::Op::*;
use maelstrom_sys::filter::{self as at, Filter, Label};
use maelstrom_wire::framing::{MAX_LABELS, MAX_TAGS, MPLS, PPP_TYPES, PPPOE, TAG_TYPES};
use maelstrom_wire::{Audience, Cookie, Key, Kind, be16, be32};
use std::cmp::Reverse;
use std::net::IpAddr;

/// Cells. Each address takes four, and an IPv4 address only the last.
const SOURCE: u32 = 0;
const DESTINATION: u32 = 4;
const VERSION: u32 = 8;
const PAYLOAD: u32 = 9;
const SIDE: u32 = 10;
const SHARD: u32 = 11;
const PROTOCOL: u32 = 12;
const SHIM: u32 = 13;

const IPV4: u32 = 0x0800;
const IPV6: u32 = 0x86dd;
const GROUPS: [&str; 2] = ["224.0.0.0/4", "ff00::/8"];

/// What a receiver is attached to.
#[derive(Clone, Copy)]
pub enum Source {
    Tap(Side),
    Diversion(Side),
    Switch,
    /// A router's or a host's interface, or its return port.
    Machine(Side, Via),
    /// What split mode's relay sends, to either side.
    Relay,
}

/// `None` lets everything through.
pub fn filter(plan: &Plan, source: Source) -> Option<Filter> {
    let config = &plan.config;
    let switch_chose = !config.in_rack || matches!(source, Source::Switch);
    let mut program = Filter::default();
    if let Source::Machine(side, via) = source {
        keep_to_own_traffic(&mut program, side, via);
    }
    if config.workers == 1 && switch_chose {
        program.then(&[Accept(true)]);
        return matches!(source, Source::Machine(..)).then_some(program);
    }
    let [leader, all, unless_diverted, decide] = program.labels();
    let (p, titrates) = (&mut program, config.titration.is_some());
    match source {
        Source::Diversion(Side::Lan) if titrates => p.then(&[Go(leader)]),
        Source::Relay => read_framing(p.then(&[Set(Side::Lan as u32), Store(SIDE)])),
        Source::Tap(side) | Source::Diversion(side) => {
            read_framing(p.then(&[Set(side as u32), Store(SIDE)]))
        }
        Source::Switch => read_shim(p, titrates, leader),
        Source::Machine(side, _) => {
            p.then(&[Set(side as u32), Store(SIDE), SetX(at::NETWORK), Load(4, at::ETHER_TYPE)])
        }
    };
    // Whatever is diverted must be sent on just once.
    let shared = match source {
        Source::Diversion(_) | Source::Machine(_, Via::Diversion) | Source::Relay => leader,
        Source::Tap(_) | Source::Machine(..) => all,
        Source::Switch => unless_diverted,
    };
    read_ip(p, shared);

    // As `maelstrom_wire::shard_of`.
    p.then(&[Recall(DESTINATION + 3), CopyToX, Shift(1), XorX]);
    p.then(&[RecallX(SOURCE + 3), XorX, CopyToX, Shift(12), XorX]);
    p.then(&[CopyToX, Shift(6), XorX, Store(SHARD)]);

    let peers = config.peers.iter().enumerate().filter(|(_, peer)| !peer.is_off());
    let peers: Vec<_> = peers.map(|(number, peer)| (peer, number, p.labels::<1>()[0])).collect();
    let [from_wan, originals, unsealed, ours, inward, has_cookie, by_sender] = p.labels();
    p.then(&[Recall(SIDE), IfEqual(Side::Wan as u32, from_wan), Go(originals)]);
    p.place(from_wan);
    if_within(p, DESTINATION, config.edge.address.into(), ours);
    p.then(&[Go(originals)]).place(ours);
    if matches!(source, Source::Machine(..)) {
        let [other, message] = p.labels();
        p.then(&[Recall(PROTOCOL), UnlessEqual(17, other), RecallX(PAYLOAD), LoadAtX(2, back(6))]);
        p.then(&[IfEqual(config.repairs.port.into(), message)]);
        p.place(other).then(&[Go(originals)]).place(message);
    }
    p.then(&[
        RecallX(PAYLOAD),
        LoadAtX(1, 0),
        IfEqual(Cookie::VERSION.into(), has_cookie),
        Go(leader),
    ]);
    // The type and the channel's upper byte, behind the cookie and any seal's head.
    p.place(has_cookie).then(&[CopyFromX, Add(Cookie::HEADER_LEN as u32), CopyToX]);
    p.then(&[LoadAtX(1, 1), UnlessEqual(Kind::Sealed as u32, unsealed)]);
    p.then(&[CopyFromX, Add(Key::HEAD_LEN as u32), CopyToX, LoadAtX(1, 1)]).place(unsealed);
    for kind in Kind::ALL {
        let audience = match kind.audience() {
            Audience::All => shared,
            Audience::Leader => leader,
            Audience::Shard => by_sender,
        };
        let [other] = p.labels();
        p.then(&[UnlessEqual(kind as u32, other), Go(audience)]).place(other);
    }
    // Every other type is a code's.
    p.then(&[LoadAtX(1, 2), Store(SHARD)]).place(by_sender);
    for &(peer, _, owner) in &peers {
        if_within(p, SOURCE, peer.address.into(), owner);
    }
    p.then(&[Go(leader)]).place(originals);

    p.then(&[Recall(SIDE), IfEqual(Side::Wan as u32, inward)]);
    if titrates {
        p.then(&[Go(leader)]);
    }
    // A peer's prefix may be wide enough to hold them.
    if peers.iter().any(|(peer, ..)| !peer.groups.is_empty()) {
        for groups in GROUPS {
            if_within(p, DESTINATION, groups.parse().expect("it is one"), leader);
        }
    }
    for word in 0..4 {
        p.then(&[Recall(DESTINATION + word), Store(SOURCE + word)]);
    }
    p.place(inward);
    let mut prefixes: Vec<_> = (peers.iter())
        .flat_map(|&(peer, _, owner)| peer.prefixes.iter().map(move |&prefix| (prefix, owner)))
        .collect();
    prefixes.sort_by_key(|(prefix, _)| Reverse(prefix.prefix_len()));
    prefixes.into_iter().for_each(|(prefix, owner)| if_within(p, SOURCE, prefix, owner));
    match source {
        // Any worker can send into the LAN, as long as a connection keeps to one.
        Source::Relay => p.then(&[Recall(SHARD), And(config.workers as u32 - 1), Go(decide)]),
        _ => p.then(&[Go(leader)]),
    };

    for &(_, number, owner) in &peers {
        p.place(owner);
        // What a switch diverts must be sent on, even while its shard is moving.
        let served = if matches!(source, Source::Switch) {
            u64::MAX
        } else {
            plan.contacts[number].served()
        };
        find_owner(p, plan, number, served, decide);
    }
    let [mine] = p.labels();
    p.place(decide).then(&[IfWorker(plan.placement.worker as u32, mine), Accept(false)]);
    if matches!(source, Source::Switch) {
        p.place(unless_diverted).then(&[Recall(SHIM), Shift(8), UnlessEqual(2, all)]);
    }
    let if_leading: &[_] = if plan.leads { &[Set(0), IfWorker(0, mine)] } else { &[] };
    p.place(leader).then(if_leading).then(&[Accept(false)]);
    p.place(all).place(mine).then(&[Accept(true)]);
    Some(program)
}

/// Leaves the worker's number in A. It agrees with `Plan::works_on`.
fn find_owner(p: &mut Filter, plan: &Plan, peer: usize, served: u64, decide: Label) {
    p.then(&[Recall(SHARD), And(plan.peer(peer).shards as u32 - 1), Store(SHARD)]);
    if served != u64::MAX {
        let [low, ours] = p.labels();
        p.then(&[And(31), CopyToX, Recall(SHARD), And(32), IfEqual(0, low)]);
        let [test] = p.labels();
        p.then(&[Set((served >> 32) as u32), Go(test)]);
        p.place(low).then(&[Set(served as u32)]).place(test);
        p.then(&[ShiftByX, And(1), IfEqual(1, ours), Accept(false)]);
        p.place(ours).then(&[Recall(SHARD)]);
    }
    let Spread { shards, first } = plan.spread(peer);
    p.then(&[And(shards as u32 - 1), Add(first as u32), And(plan.config.workers as u32 - 1)]);
    p.then(&[Go(decide)]);
}

/// An offset in front of X.
fn back(bytes: u32) -> u32 {
    bytes.wrapping_neg()
}

/// Refuses all but the IP packets that the machine sends or takes in there, and those that it diverts.
fn keep_to_own_traffic(p: &mut Filter, side: Side, via: Via) {
    let [refuse, is_ip, keep] = p.labels();
    let arrives = (side, via) == (Side::Wan, Via::Tap);
    let direction = if arrives { at::TO_THIS_HOST } else { at::OUTGOING };
    p.then(&[Load(4, at::DIRECTION), UnlessEqual(direction, refuse)]);
    // A tagged frame is another interface's.
    if via == Via::Tap {
        p.then(&[Load(4, at::IS_TAGGED), UnlessEqual(0, refuse)]);
    }
    p.then(&[Load(4, at::ETHER_TYPE), IfEqual(IPV4, is_ip), UnlessEqual(IPV6, refuse)])
        .place(is_ip);
    match arrives {
        true => p.then(&[
            Load(4, at::LINK),
            UnlessEqual(be32(&RETURNED, 0), keep),
            Load(2, at::LINK + 4),
            UnlessEqual(be16(&RETURNED, 4).into(), keep),
        ]),
        false => p.then(&[Go(keep)]),
    };
    p.place(refuse).then(&[Accept(false)]).place(keep);
}

/// As `Framing::read`. Leaves in X where the contents start, and in A their EtherType.
fn read_framing(p: &mut Filter) -> &mut Filter {
    let skip = |bytes| [CopyFromX, Add(bytes), CopyToX];
    let [untagged, pppoe, bottom, other, v4, v6, done] = p.labels();
    p.then(&[SetX(14), Load(2, 12)]);
    for _ in 0..MAX_TAGS {
        let [tagged] = p.labels();
        p.then(&TAG_TYPES.map(|kind| IfEqual(kind.into(), tagged))).then(&[Go(untagged)]);
        p.place(tagged).then(&skip(4)).then(&[LoadAtX(2, back(2))]);
    }
    p.place(untagged).then(&[IfEqual(PPPOE.into(), pppoe), UnlessEqual(MPLS.into(), done)]);
    for _ in 0..MAX_LABELS {
        p.then(&skip(4)).then(&[LoadAtX(1, back(2)), And(1), IfEqual(1, bottom)]);
    }
    p.then(&[Go(other)]);
    p.place(bottom).then(&[LoadAtX(1, 0), Shift(4), IfEqual(4, v4), IfEqual(6, v6), Go(other)]);
    p.place(pppoe).then(&skip(8)).then(&[LoadAtX(2, back(2))]);
    p.then(&[IfEqual(PPP_TYPES[0].into(), v4), IfEqual(PPP_TYPES[1].into(), v6)]);
    p.place(other).then(&[Set(0), Go(done)]);
    p.place(v4).then(&[Set(IPV4), Go(done)]).place(v6).then(&[Set(IPV6)]).place(done)
}

/// The same, behind a shim.
fn read_shim(p: &mut Filter, titrates: bool, leader: Label) -> &mut Filter {
    let [other, taken, untagged] = p.labels();
    // A copy from either side, relayed or not, or a diverted frame.
    p.then(&[Load(2, 14), Store(SHIM), IfEqual(0x0100, taken), IfEqual(0x0101, taken)]);
    p.then(&[IfEqual(0x0600, taken), IfEqual(0x0601, taken)]);
    if !titrates {
        p.then(&[IfEqual(0x0200, taken)]);
    }
    p.then(&[UnlessEqual(0x0201, other), Go(taken)]);
    p.place(other).then(&[Go(leader)]);
    p.place(taken).then(&[And(1), Store(SIDE), SetX(30), Load(2, 28)]);
    p.then(&[UnlessEqual(0x8100, untagged), SetX(34), Load(2, 32)]).place(untagged)
}

/// Fills the cells from the IP header at X, whose EtherType is in A. Anything else, and neighbour
/// discovery, is `shared`.
fn read_ip(p: &mut Filter, shared: Label) {
    let [v4, v6, not_ip, done] = p.labels();
    p.then(&[Store(VERSION), IfEqual(IPV4, v4), IfEqual(IPV6, v6), Go(not_ip)]);
    p.place(v4).then(&[Set(0)]);
    for word in 0..3 {
        p.then(&[Store(SOURCE + word), Store(DESTINATION + word)]);
    }
    p.then(&[LoadAtX(4, 12), Store(SOURCE + 3), LoadAtX(4, 16), Store(DESTINATION + 3)]);
    p.then(&[LoadAtX(1, 9), Store(PROTOCOL), CopyFromX, Add(28), Store(PAYLOAD), Go(done)]);
    p.place(v6);
    for word in 0..8 {
        p.then(&[LoadAtX(4, 8 + 4 * word), Store(SOURCE + word)]);
    }
    p.then(&[LoadAtX(1, 6), Store(PROTOCOL), CopyFromX, Add(48), Store(PAYLOAD)]);
    // ICMPv6 with a hop limit of 255.
    p.then(&[LoadAtX(2, 6), UnlessEqual(0x3aff, done), LoadAtX(1, 40)]);
    p.then(&[IfEqual(135, not_ip), UnlessEqual(136, done)]);
    p.place(not_ip).then(&[Go(shared)]).place(done);
}

fn if_within(p: &mut Filter, cells: u32, prefix: IpNet, target: Label) {
    let bits = |address| match address {
        IpAddr::V4(address) => u128::from(address.to_bits()),
        IpAddr::V6(address) => address.to_bits(),
    };
    let [outside] = p.labels();
    let version = if prefix.addr().is_ipv4() { IPV4 } else { IPV6 };
    p.then(&[Recall(VERSION), UnlessEqual(version, outside)]);
    for word in 0..4 {
        let of = |address| (bits(address) >> (96 - 32 * word)) as u32;
        let (mask, value) = (of(prefix.netmask()), of(prefix.network()));
        match mask {
            0 => p.then(&[]),
            u32::MAX => p.then(&[Recall(cells + word), UnlessEqual(value, outside)]),
            _ => p.then(&[Recall(cells + word), And(mask), UnlessEqual(value, outside)]),
        };
    }
    p.then(&[Go(target)]).place(outside);
}
