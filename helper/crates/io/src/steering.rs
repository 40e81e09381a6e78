//! The packet filter that gives each helper and worker its shards' originals and repairs.
//!
//! Every worker gets heartbeats, ARP and neighbour discovery. The leader gets all that is left.

use ipnet::IpNet;
use maelstrom_model::config::Peer;
use maelstrom_model::plan::Plan;
use maelstrom_model::port::Side;
use maelstrom_sys::filter::Op::*;
use maelstrom_sys::filter::{Filter, Label};
use maelstrom_wire::{Audience, Cookie, Key, Kind};
use std::net::IpAddr;

/// Cells. Each address takes four, and an IPv4 address only the last.
const SOURCE: u32 = 0;
const DESTINATION: u32 = 4;
const VERSION: u32 = 8;
const PAYLOAD: u32 = 9;
const SIDE: u32 = 10;
const SHARD: u32 = 11;

/// What a receiver is attached to.
#[derive(Clone, Copy)]
pub enum Source {
    Tap(Side),
    Diversion(Side),
    Switch,
}

/// `None` lets everything through.
pub fn filter(plan: &Plan, source: Source) -> Option<Filter> {
    let config = &plan.config;
    let switch_chose = !config.in_rack || matches!(source, Source::Switch);
    if config.workers == 1 && switch_chose {
        return None;
    }
    let mut program = Filter::default();
    let [leader, all, decide] = program.labels();
    let p = &mut program;
    match source {
        Source::Diversion(Side::Lan) => p.then(&[Go(leader)]),
        Source::Tap(side) | Source::Diversion(side) => {
            p.then(&[Set(side as u32), Store(SIDE), SetX(14)])
        }
        Source::Switch => read_shim(p, leader),
    };
    // Whatever is diverted must be sent on just once.
    let shared = if matches!(source, Source::Diversion(_)) { leader } else { all };
    read_ip(p, shared);

    let peers = config.peers.iter().zip(&plan.contacts).filter(|(peer, _)| !peer.is_off());
    let peers: Vec<_> =
        peers.map(|(peer, contact)| (peer, contact.served(), p.labels::<1>()[0])).collect();
    let [from_wan, originals, unsealed, ours, inward, has_cookie] = p.labels();
    p.then(&[Recall(SIDE), IfEqual(Side::Wan as u32, from_wan), Go(originals)]);
    p.place(from_wan);
    if_within(p, DESTINATION, config.edge.address.into(), ours);
    p.then(&[Go(originals)]).place(ours);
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
        let ([other], audience) =
            (p.labels(), if kind.audience() == Audience::All { shared } else { leader });
        p.then(&[UnlessEqual(kind as u32, other), Go(audience)]).place(other);
    }
    // Every other type is a code's.
    p.then(&[LoadAtX(1, 2), Store(SHARD)]);
    for &(peer, _, owner) in &peers {
        if_within(p, SOURCE, peer.address.into(), owner);
    }
    p.then(&[Go(leader)]).place(originals);

    // As `maelstrom_wire::shard_of`.
    p.then(&[Recall(DESTINATION + 3), CopyToX, Shift(1), XorX]);
    p.then(&[RecallX(SOURCE + 3), XorX, CopyToX, Shift(12), XorX]);
    p.then(&[CopyToX, Shift(6), XorX, Store(SHARD)]);
    p.then(&[Recall(SIDE), IfEqual(Side::Wan as u32, inward)]);
    for word in 0..4 {
        p.then(&[Recall(DESTINATION + word), Store(SOURCE + word)]);
    }
    p.place(inward);
    for &(peer, _, owner) in &peers {
        (peer.prefixes.iter()).for_each(|&prefix| if_within(p, SOURCE, prefix, owner));
    }
    p.then(&[Go(leader)]);

    for &(peer, served, owner) in &peers {
        p.place(owner);
        // What a switch diverts must be sent on, even while its shard is moving.
        let served = if matches!(source, Source::Switch) { u64::MAX } else { served };
        find_owner(p, peer, served, config.workers, decide);
    }
    let [mine] = p.labels();
    p.place(decide).then(&[IfEqual(plan.placement.worker as u32, mine), Accept(false)]);
    p.place(leader).then(&[Accept(plan.leads)]);
    p.place(all).place(mine).then(&[Accept(true)]);
    Some(program)
}

/// Leaves the worker's number in A. It agrees with `Plan::works_on`.
fn find_owner(p: &mut Filter, peer: &Peer, served: u64, workers: usize, decide: Label) {
    p.then(&[Recall(SHARD), And(peer.shards as u32 - 1), Store(SHARD)]);
    if served != u64::MAX {
        let [low, ours] = p.labels();
        p.then(&[And(31), CopyToX, Recall(SHARD), And(32), IfEqual(0, low)]);
        let [test] = p.labels();
        p.then(&[Set((served >> 32) as u32), Go(test)]);
        p.place(low).then(&[Set(served as u32)]).place(test);
        p.then(&[ShiftByX, And(1), IfEqual(1, ours), Accept(false)]);
        p.place(ours).then(&[Recall(SHARD)]);
    }
    p.then(&[Add(peer.channel.into()), And(workers as u32 - 1)]);
    p.then(&[Go(decide)]);
}

/// Leaves in X where the IP header would be.
fn read_shim(p: &mut Filter, leader: Label) -> &mut Filter {
    let [other, taken, untagged] = p.labels();
    // A copy from either side, relayed or not, or a frame diverted from the WAN.
    p.then(&[Load(2, 14), IfEqual(0x0100, taken), IfEqual(0x0101, taken)]);
    p.then(&[IfEqual(0x0600, taken), IfEqual(0x0601, taken)]);
    p.then(&[UnlessEqual(0x0201, other), Go(taken)]);
    p.place(other).then(&[Go(leader)]);
    p.place(taken).then(&[And(1), Store(SIDE), SetX(30), Load(2, 28)]);
    p.then(&[UnlessEqual(0x8100, untagged), SetX(34)]).place(untagged)
}

/// Fills the cells from the IP header at X. Anything else, and neighbour discovery, is `shared`.
fn read_ip(p: &mut Filter, shared: Label) {
    let [v4, v6, not_ip, done] = p.labels();
    let back = 2u32.wrapping_neg();
    p.then(&[CopyFromX, Add(back), CopyToX, LoadAtX(2, 0), Store(VERSION)]);
    p.then(&[IfEqual(0x0800, v4), IfEqual(0x86dd, v6), Go(not_ip)]);
    p.place(v4).then(&[Set(0)]);
    for word in 0..3 {
        p.then(&[Store(SOURCE + word), Store(DESTINATION + word)]);
    }
    p.then(&[LoadAtX(4, 2 + 12), Store(SOURCE + 3), LoadAtX(4, 2 + 16), Store(DESTINATION + 3)]);
    p.then(&[CopyFromX, Add(2 + 28), Store(PAYLOAD), Go(done)]);
    p.place(v6);
    for word in 0..8 {
        p.then(&[LoadAtX(4, 2 + 8 + 4 * word), Store(SOURCE + word)]);
    }
    p.then(&[CopyFromX, Add(2 + 48), Store(PAYLOAD)]);
    // ICMPv6 with a hop limit of 255.
    p.then(&[LoadAtX(2, 2 + 6), UnlessEqual(0x3aff, done), LoadAtX(1, 2 + 40)]);
    p.then(&[IfEqual(135, not_ip), UnlessEqual(136, done)]);
    p.place(not_ip).then(&[Go(shared)]).place(done);
}

fn if_within(p: &mut Filter, cells: u32, prefix: IpNet, target: Label) {
    let bits = |address| match address {
        IpAddr::V4(address) => u128::from(address.to_bits()),
        IpAddr::V6(address) => address.to_bits(),
    };
    let [outside] = p.labels();
    let version = if prefix.addr().is_ipv4() { 0x0800 } else { 0x86dd };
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
