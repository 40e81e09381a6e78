//! Times the whole receiving helper, beside a switch, from its port to its port.
//!
//! A feeder fills the port's ring, and the helper is timed while it empties it. So it never waits,
//! and finds its frames where a NIC would leave them: in memory or the last cache.

use crate::feeder::Feeder;
use crate::shared::{SLOTS, Shared};
use crate::times::{Figures, SLOT, Times, copy};
use anyhow::{Result, ensure};
use maelstrom_edge::Edge;
use maelstrom_io::ethernet::Ethernet;
use maelstrom_io::{Port, clock, switch_port};
use maelstrom_model::config::{Config, Order};
use maelstrom_model::plan::{Placement, Plan};
use maelstrom_model::status::Reasons;
use serde::Deserialize;
use std::sync::Barrier;
use std::time::Duration;

/// With their repairs they fit the ring.
const PACKETS: usize = SLOTS / 2;
const COPIED: usize = 240;
/// In this time the edges meet, and then the helper learns that the path keeps order.
const MEETING: Duration = Duration::from_millis(300);
const WARM_UP: Duration = Duration::from_millis(1300);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Case {
    /// The sending edge's, for 10.1.0.0/24, and the receiving one's, for 10.2.0.0/24.
    sites: [Config; 2],
    tcp: bool,
    length: usize,
    loss: f64,
    /// Each has a thread, a port and a peer of its own.
    workers: usize,
    rounds: usize,
}

struct Worker {
    edge: Edge,
    port: Box<dyn Port>,
    rings: Shared,
    dropped: Reasons,
    feeder: Feeder,
    diverts: bool,
}

impl Worker {
    fn new(case: &Case) -> Result<Self> {
        let edge = |site: usize| -> Result<Edge> {
            let placement = Placement { beside_switch: site == 1, ..Placement::default() };
            let plan = Plan::new(case.sites[site].clone(), placement)?;
            Ok(Edge::new(
                plan,
                Box::<Ethernet>::default(),
                Default::default(),
                None,
                site as u64,
                clock::now(),
            ))
        };
        let rings = Shared::default();
        Ok(Self {
            edge: edge(1)?,
            port: switch_port(rings.clone(), 64),
            rings,
            dropped: Reasons::default(),
            feeder: Feeder::new(edge(0)?, case.tcp, case.length),
            diverts: case.sites[1].peers.iter().any(|peer| peer.in_order != Order::Never),
        })
    }

    fn feed(&mut self, packets: usize, loss: f64) {
        self.feeder.feed(&mut self.rings.lock(), packets, loss, self.diverts);
    }

    /// The daemon's turns, until the ring is empty.
    fn drain(&mut self) {
        let (Self { edge, port, dropped, .. }, mut more) = (self, true);
        while more {
            more = port.receive(dropped, &mut |batch, sink| edge.handle(batch, sink));
            edge.poll(clock::now(), port.sink());
            port.flush(edge.diverted(), dropped);
        }
    }

    fn run_for(&mut self, time: Duration, packets: usize, loss: f64) {
        let end = clock::now() + time;
        while clock::now() < end {
            self.feed(packets, loss);
            self.drain();
            std::thread::sleep(Duration::from_millis((packets < PACKETS).into()));
        }
    }

    fn measure(mut self, case: &Case, all: &Barrier) -> Figures {
        self.run_for(MEETING, 1, 0.0);
        self.run_for(WARM_UP, PACKETS, case.loss);
        let (from, mut to) = (vec![1; COPIED * SLOT], vec![0; COPIED * SLOT]);
        let packets: Vec<_> = from.chunks(SLOT).map(|slot| &slot[..case.length]).collect();
        let (mut times, mut in_order) = (Times::default(), 0);
        let missing = |it: &Feeder| f64::from(it.sent) - it.delivered as f64;
        let before = (self.feeder.lost, missing(&self.feeder));
        for _ in 0..case.rounds {
            copy(&packets, &mut to);
            times.take("memcpy", COPIED, || copy(&packets, &mut to));
            self.feed(PACKETS, case.loss);
            all.wait();
            times.take("receive", PACKETS, || {
                self.drain();
                all.wait();
            });
            in_order += usize::from(!self.edge.diverted().shards.is_empty());
        }
        self.run_for(MEETING, 1, 0.0);
        let (mut found, lost) = (times.medians(), (self.feeder.lost - before.0).max(1) as f64);
        found.insert("recovered", 1.0 - (missing(&self.feeder) - before.1).max(0.0) / lost);
        found.insert("in_order", in_order as f64 / case.rounds as f64);
        found
    }
}

/// The time for a packet is that of all workers together.
pub fn measure(case: &Case) -> Result<Figures> {
    ensure!((44..=1500).contains(&case.length), "the length is 44 to 1500");
    ensure!(case.rounds > 0 && (1..=64).contains(&case.workers), "there is nothing to time");
    // No thread must fail while the others wait for it.
    Worker::new(case)?;
    let all = Barrier::new(case.workers);
    let run = || Worker::new(case).expect("it was tried").measure(case, &all);
    let mut found = std::thread::scope(|scope| {
        let threads: Vec<_> = (0..case.workers).map(|_| scope.spawn(run)).collect();
        let each = threads.into_iter().flat_map(|thread| thread.join());
        each.min_by(|a, b| a["recovered"].total_cmp(&b["recovered"])).expect("there is one")
    });
    found.entry("receive").and_modify(|time| *time /= case.workers as f64);
    Ok(found)
}
