//! A sender who knows a peer's address, and cannot see the path, has no effect.

use crate::support::*;
use maelstrom_wire::{Cookie, Envelope, Heartbeat, Message};

/// Where the cookie and the message start in a frame.
const COOKIE: usize = 14 + 28;
const MESSAGE: usize = COOKIE + Cookie::HEADER_LEN;

fn from_peer(cookie: Option<Cookie>, message: Message) -> Vec<u8> {
    let envelope = Envelope::new(ip("10.1.0.253"), ip("10.2.0.253"), 6235, 0, 1).unwrap();
    let mut packet = Vec::new();
    (cookie.map_or(envelope, |cookie| envelope.with_cookie(cookie))).append(
        &message,
        None,
        0,
        &mut packet,
    );
    INWARD.frame(IPV4, &packet)
}

/// A loss whose repairs are kept from the far edge.
fn intercepted(pair: &mut Pair, number: u32) -> Vec<Vec<u8>> {
    pair.carry(&udp(number), INWARD);
    pair.run(1000);
    pair.take(0, Exit::Repairs);
    pair.connected = false;
    pair.lose(&udp(number + 1));
    pair.run(11);
    pair.connected = true;
    pair.take(0, Exit::Repairs)
}

#[test]
fn only_a_repair_with_the_cookie_rebuilds() {
    let mut pair = Pair::usual();
    let repairs = intercepted(&mut pair, 0);
    for repair in &repairs {
        let (cookie, _) = Cookie::split(&repair[COOKIE..]).unwrap();
        let message = Message::parse(&repair[MESSAGE..]).unwrap();
        let guesses = (0..64).map(|bit| Cookie { value: cookie.value ^ 1 << bit, ..cookie });
        for guess in guesses.chain([Cookie::default()]).map(Some).chain([None]) {
            pair.feed(1, Side::Wan, &from_peer(guess, message));
        }
    }
    pair.run(100);
    assert_eq!(pair.take(1, Exit::Lan).len(), 0);
    assert_eq!(pair.count(1, "/dropped/bad_cookie"), 1 + 65 * repairs.len() as u64);
    repairs.iter().for_each(|repair| pair.feed(1, Side::Wan, repair));
    pair.run(100);
    assert_eq!(pair.take(1, Exit::Lan), [relinked(&udp(1), INWARD)]);
}

#[test]
fn forged_heartbeats_neither_stop_protection_nor_keep_it_from_starting() {
    let mut pair = Pair::new([site(1), site(2)]);
    pair.lose(&udp(0));
    for number in 0..1000 {
        let cookie = Cookie { number, value: number.into() };
        let forged = Heartbeat {
            bypass: true,
            measures: true,
            sequence: number,
            cookie,
            ..Heartbeat::default()
        };
        for message in [Message::Heartbeat(forged), Message::Hello(cookie)] {
            for guess in [Some(cookie), None] {
                pair.feed(1, Side::Wan, &from_peer(guess, message));
            }
        }
        pair.run(1);
    }
    assert_eq!(pair.status(1, "/peers/peer/report/bypass"), false);
    assert_eq!(pair.status(1, "/peers/peer/outdated"), false);
    assert!(pair.take(1, Exit::Wan).len() < 20, "it answers forgers");
    assert_eq!(injected(&mut pair, 0..200, 20), 10);
}

#[test]
fn cookies_are_renewed_without_a_gap_and_old_ones_lapse() {
    let mut pair = Pair::usual();
    let old = intercepted(&mut pair, 0);
    pair.run_coarsely(57);
    pair.take(1, Exit::Lan);
    let before = pair.status(0, "/peers/peer/cookie");
    assert_eq!(injected(&mut pair, 0..3000, 100), 30);
    assert_ne!(pair.status(0, "/peers/peer/cookie"), before);
    assert_eq!(pair.count(1, "/dropped/bad_cookie"), 1, "but for the first heartbeat");

    pair.run_coarsely(70);
    old.iter().for_each(|repair| pair.feed(1, Side::Wan, repair));
    assert_eq!(pair.count(1, "/dropped/bad_cookie"), 1 + old.len() as u64);
}

#[test]
fn a_switch_without_its_controller_keeps_its_cookie() {
    let mut pair = Pair::usual();
    let repairs = intercepted(&mut pair, 0);
    pair.edges[0].configure(plan(beside_a_switch(site(1))), pair.now);
    pair.run_coarsely(600);
    repairs.iter().for_each(|repair| pair.feed(1, Side::Wan, repair));
    assert_eq!(pair.count(1, "/dropped/bad_cookie"), 1, "but for the first heartbeat");
}

#[test]
fn a_restarted_helper_refuses_old_repairs_and_is_soon_protected_again() {
    let mut pair = Pair::usual();
    let old = intercepted(&mut pair, 0);
    let mut restarted = site(2);
    restarted["secret"] = json!("drawn anew");
    pair.edges[1] = edge(restarted, None, pair.now);
    pair.run(300);
    pair.carry(&udp(5), INWARD);
    old.iter().for_each(|repair| pair.feed(1, Side::Wan, repair));
    assert_eq!(injected(&mut pair, 0..200, 20), 10);
}

#[test]
fn an_earlier_release_is_named_and_gets_no_repairs() {
    let mut pair = Pair::new([site(1), site(2)]);
    pair.connected = false;
    pair.feed(1, Side::Wan, &from_peer(None, Message::Heartbeat(Heartbeat::default())));
    let status = pair.status(1, "/peers/peer");
    assert_eq!(["outdated", "alive", "sending"].map(|key| &status[key]), [true, false, false]);
}
