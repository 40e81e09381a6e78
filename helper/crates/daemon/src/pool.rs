//! The packet threads together. Each has an edge and a port of its own.

use crate::relay::{self, Relay};
use crate::setup::Setup;
use crate::worker::{Ports, Worker};
use anyhow::Result;
use maelstrom_edge::{Common, Edge};
use maelstrom_io::{Attach, Layout, clock};
use maelstrom_model::merge::Merge;
use maelstrom_model::plan::Plan;
use maelstrom_model::status::Status;
use maelstrom_sys::ReceiverOptions;
use std::time::Duration;

/// For the frames that were diverted just before their lease ended.
const SETTLING: Duration = Duration::from_millis(2);

/// What a worker's ports were opened with: its own, and that to the relay.
type Opening = Option<(Attach, Layout, Option<ReceiverOptions>)>;

pub struct Pool {
    /// The first is the leader, which alone speaks for the edge.
    workers: Vec<(Worker, Opening)>,
    common: Common,
    relay: Option<Relay>,
}

/// A change for which nothing can fail any more: each worker's plan, and any new ports.
pub struct Prepared(Vec<(Plan, Opening, Option<Ports>)>);

impl Pool {
    pub fn spawn(relay: Option<Relay>) -> Result<Self> {
        let mut pool = Self { workers: Vec::new(), common: Common::default(), relay };
        pool.grow(1)?;
        Ok(pool)
    }

    fn grow(&mut self, workers: usize) -> Result<()> {
        while self.workers.len() < workers {
            self.workers.push((Worker::spawn(self.common.clone(), self.relay.clone())?, None));
        }
        Ok(())
    }

    fn workers(&self) -> impl Iterator<Item = &Worker> {
        self.workers.iter().map(|(worker, _)| worker)
    }

    pub fn is_detached(&self) -> bool {
        (self.workers.iter()).any(|(worker, opening)| opening.is_some() && !worker.is_attached())
    }

    pub fn prepare(&mut self, setup: &Setup) -> Result<Prepared> {
        self.grow(setup.config.workers)?;
        let (mut changes, mut has_stopped) = (Vec::new(), false);
        for (number, (worker, before)) in self.workers[..setup.config.workers].iter().enumerate() {
            let plan = setup.plan(number)?;
            let opening = (setup.attach.layout(&plan))
                .map(|layout| (setup.attach.clone(), layout, relay::port::options(&plan)));
            let reopen = opening != *before || !worker.is_attached();
            if reopen && !std::mem::replace(&mut has_stopped, true) {
                self.workers().for_each(Worker::stop_ordering);
                std::thread::sleep(SETTLING);
            }
            let ports = reopen.then(|| self.open(&opening)).transpose()?;
            changes.push((plan, opening, ports));
        }
        Ok(Prepared(changes))
    }

    fn open(&self, opening: &Opening) -> Result<Ports> {
        let Some((attach, layout, to_relay)) = opening else {
            return Ok(Ports::default());
        };
        let relay = self.relay.as_ref().zip(to_relay.clone());
        Ok(Ports {
            own: Some(attach.open(layout)?),
            relay: relay.map(|(relay, options)| relay.open_port(options)).transpose()?,
        })
    }

    /// Old and new ports have been getting the same frames, and perhaps for different workers. One
    /// moment, for all of them, says which is to handle a frame.
    pub fn commit(&mut self, setup: &Setup, Prepared(changes): Prepared) {
        let is_closing = |number: usize| changes.get(number).is_none_or(|it| it.2.is_some());
        let closing = self.workers().enumerate().filter(|(number, _)| is_closing(*number));
        let working = closing.filter(|(_, worker)| worker.pause()).count();
        let handover = if working > 0 { clock::now() } else { Duration::ZERO };

        let retired = self.workers.split_off(changes.len());
        retired.iter().for_each(|(worker, _)| worker.finish(handover));
        let mut former = Vec::new();
        for ((worker, before), (plan, opening, ports)) in self.workers.iter_mut().zip(changes) {
            let ports = ports.map(|ports| (ports, handover));
            former.push(worker.configure(plan, setup.attach.clone(), setup.is_bypassed(), ports));
            *before = opening;
        }
    }

    pub fn close_ports(&self) {
        self.workers().for_each(Worker::close_ports);
    }

    pub fn with_edges(&self, job: impl Fn(&mut Edge) + Clone + Send + 'static) {
        self.workers().for_each(|worker| _ = worker.with_edge(job.clone()));
    }

    pub fn with_leader(&self, job: impl FnOnce(&mut Edge) + Send + 'static) {
        self.workers[0].0.with_edge(job);
    }

    /// Tells the leader what the others have seen, for its heartbeats.
    pub fn gather_counts(&self) {
        let mut sum = None;
        (self.workers().skip(1))
            .for_each(|worker| sum.absorb(worker.with_edge(|edge| edge.counts())));
        if let Some(counts) = sum {
            self.with_leader(|edge| edge.hear_of_workers(counts));
        }
    }

    pub fn status(&self) -> Status {
        let (mut sum, mut workers) = (None, Vec::new());
        for status in self.workers().map(Worker::status) {
            workers.push(
                (status.peers.values().map(|peer| peer.sent.packets + peer.received.packets)).sum(),
            );
            sum.absorb(Some(status));
        }
        Status { workers, ..sum.unwrap_or_default() }
    }
}
