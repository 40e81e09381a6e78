//! Between the ports: takes a frame through the pipeline, copies it, and queues it.

use crate::intrinsic::{self, Departure};
use crate::pipeline::{MAX_FRAME, Pipeline};
use crate::queues::Queues;
use anyhow::{Context, Result};
use std::collections::BTreeMap;
use std::time::{Duration, Instant};

/// Higher numbers are the switch's own.
pub const MAX_PORT: u16 = 500;
/// What leaves by it comes in again.
pub(crate) const RECIRCULATION_PORT: u16 = 508;
/// A frame that waited too long comes in by it, so that the pipeline can count it.
const EXPIRED_PORT: u16 = 509;
/// P4Runtime's packet-out comes in by it.
pub const CPU_PORT: u16 = 510;
const DISCARD_PORT: u16 = 511;

/// Where a clone session's copies go.
#[derive(Clone, Debug)]
pub struct Session {
    pub ports: Vec<u16>,
    pub urgent: bool,
    pub max_length: usize,
}

pub struct Fabric {
    /// Without one, ports 1 and 2 are a wire.
    pub pipeline: Option<Pipeline>,
    pub sessions: BTreeMap<u16, Session>,
    queues: BTreeMap<u16, Queues>,
    started: Instant,
    now: Duration,
    misdirected: u64,
    too_long: u64,
}

impl Fabric {
    pub(crate) fn new(ports: impl Iterator<Item = u16>) -> Self {
        let ports = ports.chain([RECIRCULATION_PORT]);
        Self {
            pipeline: None,
            sessions: BTreeMap::new(),
            queues: ports.map(|port| (port, Queues::default())).collect(),
            started: Instant::now(),
            now: Duration::ZERO,
            misdirected: 0,
            too_long: 0,
        }
    }

    pub(crate) fn read_clock(&mut self) {
        self.now = self.started.elapsed();
    }

    /// Returns the old pipeline. Its clone sessions go with it, and so do its clones, whose notes
    /// would mislead the new one.
    pub fn load(&mut self, pipeline: Pipeline) -> Option<Pipeline> {
        self.sessions.clear();
        if let Some(queues) = self.queues.get_mut(&RECIRCULATION_PORT) {
            queues.clear();
        }
        self.pipeline.replace(pipeline)
    }

    /// A rate of 0 lifts the limit.
    pub fn limit(&mut self, port: u16, bits_per_second: u64) -> Result<()> {
        let queues = self.queues.get_mut(&port);
        let queues = queues.with_context(|| format!("there is no port {port}"))?;
        queues.limit(bits_per_second);
        Ok(())
    }

    pub fn arrive(&mut self, port: u16, frame: &[u8]) {
        if frame.len() > MAX_FRAME {
            self.too_long += 1;
            return;
        }
        let mut enqueue = |port, frame: &[u8], urgent, deadline| match self.queues.get_mut(&port) {
            Some(queues) => queues.push(frame, urgent, deadline),
            None => self.misdirected += u64::from(port != DISCARD_PORT),
        };
        let Some(pipeline) = &mut self.pipeline else {
            return enqueue(port ^ 3, frame, true, None);
        };
        let header = intrinsic::arrival(self.now, port, frame.len() as u16);
        let Some(packet) = pipeline.process(&header, frame) else {
            return;
        };
        let Some(out) = Departure::read(packet) else {
            self.misdirected += 1;
            return;
        };
        let deadline = out.max_wait.map(|wait| self.now + wait);
        enqueue(out.port, out.frame, out.urgent, deadline);
        if let Some(session) = self.sessions.get(&out.session) {
            let copy = &out.copy[..out.copy.len().min(session.max_length)];
            for &port in &session.ports {
                enqueue(port, copy, session.urgent, None);
            }
        }
    }

    /// Offers a port's next frame to `accept`, and returns it if it was taken.
    pub(crate) fn depart(
        &mut self,
        port: u16,
        mut accept: impl FnMut(&[u8]) -> bool,
    ) -> Option<Vec<u8>> {
        loop {
            match self.queues.get_mut(&port)?.pop(self.now, &mut accept) {
                Ok(frame) => return frame,
                Err(expired) => self.arrive(EXPIRED_PORT, &expired),
            }
        }
    }

    /// How long until a queued frame may leave, if there is one.
    pub(crate) fn patience(&self) -> Option<Duration> {
        let next = self.queues.values().filter_map(Queues::next_departure);
        Some(next.min()?.saturating_sub(self.started.elapsed()))
    }

    pub(crate) fn drops(&self) -> [(&'static str, u64); 3] {
        [
            ("queue", self.queues.values().map(|q| q.overflows).sum()),
            ("misdirected", self.misdirected),
            ("too_long", self.too_long),
        ]
    }
}
