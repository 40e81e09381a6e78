//! The slot simulation of "Sources of Instability in Data Center Multicast": a binary tree of
//! connections with perfect flow control, whose nodes pause at random.

use anyhow::{Result, ensure};
use fastrand::Rng;
use serde::Deserialize;

/// A buffer holds so many packets, which sets the length of a slot: one packet's time on a link.
const BUFFER: u8 = 8;
/// The slots after which a tree that is left alone repeats itself, once it has settled.
const PERIOD: u64 = 8;
/// It ends after so many pauses, or else so many steps of single nodes.
const PAUSES: u64 = 3000;
const STEPS: u64 = 600_000_000;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Tree {
    nodes: usize,
    buffer_bytes: u64,
    rate_bps: u64,
    pause: f64,
    between: f64,
    seed: u64,
}

/// Node n's children are 2n + 1 and 2n + 2.
#[derive(Clone, Copy, Default, PartialEq)]
struct Node {
    paused: bool,
    incoming: u8,
    outgoing: [u8; 2],
    /// The child that is served first.
    turn: bool,
}

/// One slot. Children move before their parents, so no packet makes two hops in it.
/// Returns whether the root sent a new packet.
fn step(nodes: &mut [Node]) -> bool {
    let mut sent = false;
    for number in (0..nodes.len()).rev() {
        let (mut node, first) = (nodes[number], 2 * number + 1);
        let children = nodes.len().saturating_sub(first).min(2);
        let has_room = node.outgoing.iter().all(|&waiting| waiting < BUFFER);
        if !node.paused && has_room && (number == 0 || node.incoming > 0) {
            node.incoming = node.incoming.saturating_sub(1);
            node.outgoing[..children].iter_mut().for_each(|waiting| *waiting += 1);
            sent = number == 0;
        }
        // A pause stops the program, and not the kernel.
        let ready =
            |&child: &usize| node.outgoing[child] > 0 && nodes[first + child].incoming < BUFFER;
        if let Some(child) = [node.turn, !node.turn].map(usize::from).into_iter().find(ready) {
            node.outgoing[child] -= 1;
            node.turn = child == 0;
            nodes[first + child].incoming += 1;
        }
        nodes[number] = node;
    }
    sent
}

/// The root's throughput, as a share of what it has while nothing pauses.
pub fn share(tree: &Tree) -> Result<f64> {
    ensure!((2..=100_000).contains(&tree.nodes), "a tree has 2 to 100,000 nodes");
    let slot = 8.0 * tree.buffer_bytes as f64 / f64::from(BUFFER) / tree.rate_bps as f64;
    let means = [tree.between / slot, tree.pause / slot];
    ensure!(means.iter().all(|&mean| mean > 0.0 && mean < 1e14), "the times are out of range");
    let mut rng = Rng::with_seed(tree.seed);
    let mut nodes = vec![Node::default(); tree.nodes];
    nodes.iter_mut().for_each(|node| node.paused = rng.f64() * (means[0] + means[1]) < means[1]);
    let mut lasting =
        |paused: bool| (-(1.0 - rng.f64()).ln() * means[usize::from(paused)]).ceil() as u64;
    let mut changes: Vec<_> = nodes.iter().map(|node| lasting(node.paused)).collect();

    let (mut now, mut sent, mut pauses, mut steps) = (0, 0, 0, 0);
    // The buffers fill during the first tenth, which is left out.
    let mut start = (0, 0);
    let mut before = nodes.clone();
    while pauses < PAUSES && steps < STEPS {
        let changing = (0..tree.nodes).min_by_key(|&node| changes[node]).expect("there are two");
        let until = changes[changing];
        while now < until {
            before.copy_from_slice(&nodes);
            let slots = PERIOD.min(until - now);
            let packets: u64 = (0..slots).map(|_| u64::from(step(&mut nodes))).sum();
            let repeats =
                if slots == PERIOD && before == nodes { (until - now) / PERIOD } else { 1 };
            (now, sent) = (now + repeats * slots, sent + repeats * packets);
            steps += slots * tree.nodes as u64;
        }
        let paused = !nodes[changing].paused;
        (nodes[changing].paused, changes[changing]) = (paused, now + lasting(paused));
        pauses += u64::from(paused);
        if pauses < PAUSES / 10 && steps < STEPS / 10 {
            start = (now, sent);
        }
    }
    let copies = (tree.nodes - 1).min(2) as f64;
    Ok((copies * (sent - start.1) as f64 / (now - start.0).max(1) as f64).min(1.0))
}
