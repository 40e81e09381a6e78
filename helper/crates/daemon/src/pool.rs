//! The packet threads together. Each has an edge and a port of its own, and they share nothing.

use crate::relay::Relay;
use crate::setup::Setup;
use crate::worker::{Opened, Worker};
use anyhow::Result;
use maelstrom_edge::Edge;
use maelstrom_io::{Attach, Layout};
use maelstrom_model::merge::Merge;
use maelstrom_model::plan::Plan;
use maelstrom_model::status::Status;
use std::time::Duration;

/// For the frames that were diverted just before their lease ended.
const SETTLING: Duration = Duration::from_millis(2);

/// What a worker's port was opened with.
type Opening = Option<(Attach, Layout)>;

/// The first is the leader, which alone speaks for the edge.
pub struct Pool(Vec<(Worker, Opening)>);

/// A change for which nothing can fail any more: each worker's plan, and any new port.
pub struct Prepared(Vec<(Plan, Opening, Option<Opened>)>);

impl Pool {
    pub fn spawn(relay: Option<Relay>) -> Result<Self> {
        Ok(Self(vec![(Worker::spawn(relay)?, None)]))
    }

    fn workers(&self) -> impl Iterator<Item = &Worker> {
        self.0.iter().map(|(worker, _)| worker)
    }

    pub fn is_detached(&self) -> bool {
        (self.0.iter()).any(|(worker, opening)| opening.is_some() && !worker.is_attached())
    }

    pub fn prepare(&mut self, setup: &Setup) -> Result<Prepared> {
        while self.0.len() < setup.config.workers {
            self.0.push((Worker::spawn(None)?, None));
        }
        let (mut changes, mut has_stopped) = (Vec::new(), false);
        for (number, (worker, before)) in self.0[..setup.config.workers].iter().enumerate() {
            let plan = setup.plan(number)?;
            let opening = (setup.attach.layout(&plan)).map(|layout| (setup.attach.clone(), layout));
            let reopen = opening != *before || !worker.is_attached();
            if reopen && !std::mem::replace(&mut has_stopped, true) {
                self.workers().for_each(Worker::stop_ordering);
                std::thread::sleep(SETTLING);
            }
            let port = (opening.as_ref().filter(|_| reopen))
                .map(|(attach, layout)| attach.open(layout))
                .transpose()?;
            changes.push((plan, opening, reopen.then_some(port)));
        }
        Ok(Prepared(changes))
    }

    pub fn commit(&mut self, setup: &Setup, Prepared(changes): Prepared) {
        let mut former = Vec::new();
        for ((worker, before), (plan, opening, port)) in self.0.iter_mut().zip(changes) {
            former.push(worker.configure(plan, setup.attach.clone(), setup.is_bypassed(), port));
            *before = opening;
        }
        self.0.truncate(former.len());
    }

    pub fn close_ports(&self) {
        self.workers().for_each(Worker::close_port);
    }

    pub fn with_edges(&self, job: impl Fn(&mut Edge) + Clone + Send + 'static) {
        self.workers().for_each(|worker| _ = worker.with_edge(job.clone()));
    }

    pub fn with_leader(&self, job: impl FnOnce(&mut Edge) + Send + 'static) {
        self.0[0].0.with_edge(job);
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
