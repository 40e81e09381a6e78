//! Every loss is counted once, and nothing else is.

use crate::support::*;
use maelstrom_model::status::Counts;
use std::collections::VecDeque;

const SETTLED: u32 = 6000;

/// One packet a millisecond. Nothing crosses while the edges are not `connected`.
fn stream(pair: &mut Pair, numbers: std::ops::Range<u32>) {
    for number in numbers {
        match pair.connected {
            true => pair.carry(&udp(number), INWARD),
            false => pair.lose(&udp(number)),
        }
        pair.run(1);
        assert!(
            pair.now.subsec_millis() > 0 || pair.received("unrecovered") <= pair.received("lost")
        );
    }
}

#[test]
fn an_outage_counts_in_full_while_the_traffic_goes_on() {
    for lost in [2000, 30_000] {
        let mut pair = Pair::usual();
        stream(&mut pair, 0..1000);
        pair.connected = false;
        stream(&mut pair, 1000..1000 + lost);
        pair.connected = true;
        stream(&mut pair, 100_000..100_000 + SETTLED);
        assert_eq!(pair.received("lost"), u64::from(lost));
        assert_eq!(
            pair.received("lost"),
            pair.received("recovered") + pair.received("unrecovered")
        );
        assert_eq!(pair.received("members"), u64::from(1000 + lost + SETTLED));
    }
}

#[test]
fn a_loss_that_a_recipe_names_much_later_counts_once() {
    let unflushed = peer_with(site(1), "budget_bps", json!(0));
    let mut pair = Pair::acquainted([peer_with(unflushed, "code", json!("xor:32:1")), site(2)]);
    for number in 0..96 {
        match number % 32 {
            5 => pair.lose(&udp(number)),
            _ => pair.carry(&udp(number), INWARD),
        }
        pair.run_coarsely(1);
    }
    pair.run(SETTLED);
    assert_eq!(pair.received("lost"), 3);
}

#[test]
fn what_the_helper_missed_or_a_bypass_hid_is_no_loss() {
    let mut pair = Pair::usual();
    (0..2000).for_each(|number| pair.lose(&udp(number)));
    pair.tell(1, Event::Gap(Side::Wan), pair.now);
    pair.run(SETTLED);
    pair.edges[1].set_bypass(true, pair.now);
    stream(&mut pair, 2000..4000);
    pair.edges[1].set_bypass(false, pair.now);
    stream(&mut pair, 4000..5000);
    pair.run(SETTLED);
    assert_eq!(pair.received("lost"), 0);
}

#[test]
fn a_late_original_is_not_lost() {
    for observe in [false, true] {
        let mut pair = Pair::acquainted([site(1), with(site(2), "/observe", json!(observe))]);
        let mut detoured = VecDeque::new();
        for number in 0..3030 {
            match number {
                3000.. => {}
                _ if number % 20 == 10 => {
                    pair.lose(&udp(number));
                    detoured.push_back(number);
                }
                _ => pair.carry(&udp(number), INWARD),
            }
            if detoured.front().is_some_and(|late| late + 30 == number) {
                pair.feed(1, Side::Wan, &relinked(&udp(number - 30), INWARD));
                detoured.pop_front();
            }
            pair.run(1);
        }
        pair.run(SETTLED);
        assert_eq!((pair.received("lost"), pair.received("late_originals")), (0, 150));
        assert_eq!(pair.received("duplicates"), pair.received("recovered"));
    }
}

#[test]
fn counts_that_trail_the_traffic_invent_no_loss() {
    let mut pair = Pair::acquainted([beside_a_switch(site(1)), site(2)]);
    // The controller reads the switch five times a second, from the middle of the traffic on.
    let (mut sent, mut told) = (0, 0);
    for step in 0..30_000 {
        let frame = relinked(&udp(step), INWARD);
        if step < 20_000 {
            sent += 1;
            if !(10_000..12_000).contains(&step) {
                pair.feed(1, Side::Wan, &frame);
            }
        }
        if step % 200 == 0 {
            let more =
                Counts { sent: sent - std::mem::replace(&mut told, sent), ..Counts::default() };
            if step > 3000 {
                pair.edges[0].add_counts(&[("peer".into(), more)].into(), pair.now);
            }
        }
        assert!(step > 10_000 || step % 1000 > 0 || pair.received("lost") == 0);
        pair.run(1);
    }
    // What was under way when the counts began, at most three heartbeats' worth, is given the benefit.
    assert!((1250..=2000).contains(&pair.received("lost")), "{}", pair.received("lost"));
}
