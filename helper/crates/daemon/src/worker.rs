//! A packet thread. It owns its edge and its ports, and takes no locks.

use crate::clock;
use crate::edge::{Edge, Plan};
use crate::ports::Ports;
use crate::relay::Relay;
use crate::status::{Status, Tally};
use maelstrom_packet_io::Poller;
use std::io::{self, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

/// Enough to empty a ring.
const LAST_TURNS: usize = 64;

type Job = Box<dyn FnOnce(&mut State) + Send>;

/// The other threads' handle on the packet thread.
pub struct Worker {
    jobs: mpsc::Sender<Job>,
    bell: UnixStream,
}

struct State {
    edge: Option<Edge>,
    ports: Option<Ports>,
    relay: Option<Relay>,
    /// What the ports dropped; it outlasts them.
    dropped: Tally,
}

impl Worker {
    pub fn spawn(relay: Option<Relay>) -> io::Result<Self> {
        let (jobs, queue) = mpsc::channel();
        let (bell, ear) = UnixStream::pair()?;
        bell.set_nonblocking(true)?;
        let state = State {
            edge: None,
            ports: None,
            relay,
            dropped: Tally::default(),
        };
        thread::Builder::new()
            .name("packets".into())
            .spawn(move || state.run(&queue, &ear))?;
        Ok(Self { jobs, bell })
    }

    /// Changes the configuration, and the ports if `ports` is `Some`, between two frames. Returns
    /// the former ports, as closing them would stall the packet thread.
    pub fn configure(&self, plan: Plan, ports: Option<Option<Ports>>) -> Option<Ports> {
        let bypass = plan.config.is_bypassed();
        self.call(move |state| {
            // No original that was diverted may stay behind in the former ports.
            if ports.is_some() && state.ports.as_ref().is_some_and(Ports::has_sidings) {
                (0..LAST_TURNS).any(|_| state.turn() != Some(Duration::ZERO));
            }
            let now = clock::now();
            let edge = match &mut state.edge {
                Some(edge) => {
                    edge.configure(plan, now);
                    edge
                }
                none => none.insert(Edge::new(plan, fastrand::Rng::new(), now)),
            };
            edge.set_bypass(bypass, now);
            if matches!(ports, Some(None)) {
                state.turn();
            }
            state.replace_ports(ports?)
        })
    }

    pub fn with_edge<T: Send + 'static>(
        &self,
        job: impl FnOnce(&mut Edge) -> T + Send + 'static,
    ) -> Option<T> {
        self.call(|state| state.edge.as_mut().map(job))
    }

    pub fn replace_ports(&self, ports: Option<Ports>) -> Option<Ports> {
        self.call(move |state| state.replace_ports(ports))
    }

    pub fn is_attached(&self) -> bool {
        self.call(|state| state.ports.as_ref().is_some_and(Ports::is_attached))
    }

    pub fn status(&self) -> Status {
        self.call(|state| {
            let now = clock::now();
            let mut status = state
                .edge
                .as_ref()
                .map_or_else(Status::default, |edge| edge.status(now));
            status.dropped.merge(&state.dropped);
            status
        })
    }

    fn call<T: Send + 'static>(&self, job: impl FnOnce(&mut State) -> T + Send + 'static) -> T {
        const RUNS: &str = "the packet thread runs as long as its handle lasts";
        let (answer, answered) = mpsc::channel();
        self.jobs
            .send(Box::new(move |state| drop(answer.send(job(state)))))
            .expect(RUNS);
        // A full bell has been rung already.
        let _ = (&self.bell).write(&[0]);
        answered.recv().expect(RUNS)
    }
}

impl State {
    fn run(mut self, jobs: &mpsc::Receiver<Job>, mut ear: &UnixStream) {
        let mut poller = Poller::default();
        loop {
            while let Ok(job) = jobs.try_recv() {
                job(&mut self);
            }
            let sleep = self.turn();
            if sleep == Some(Duration::ZERO) {
                continue;
            }
            let splits =
                self.ports.is_some() && self.edge.as_mut().and_then(Edge::splitter).is_some();
            let relay = self
                .relay
                .iter()
                .filter(|_| splits)
                .flat_map(Relay::sockets);
            let sockets = self.ports.iter().flat_map(Ports::sockets).chain(relay);
            match poller.wait([ear.as_fd()].into_iter().chain(sockets), sleep) {
                // Its handle has been dropped.
                Ok(()) if poller.is_readable(0) && matches!(ear.read(&mut [0; 256]), Ok(0)) => {
                    return;
                }
                Ok(()) => {}
                Err(error) => log!("cannot wait for frames: {error}"),
            }
        }
    }

    /// Handles a batch of frames and whatever is due, and says how long nothing else will be.
    fn turn(&mut self) -> Option<Duration> {
        let (edge, ports) = self.edge.as_mut().zip(self.ports.as_mut())?;
        let mut more = ports.turn(edge, &mut self.dropped);
        if let Some((relay, (splitter, settings, mtu))) = self.relay.as_mut().zip(edge.splitter()) {
            relay.give(splitter, settings, mtu);
            more |= relay.fetch(splitter, clock::now());
        }
        if more {
            return Some(Duration::ZERO);
        }
        Some(ports.deadline(edge).saturating_sub(clock::now()))
    }

    fn replace_ports(&mut self, ports: Option<Ports>) -> Option<Ports> {
        if let Some(edge) = &mut self.edge {
            edge.attached(clock::now());
        }
        std::mem::replace(&mut self.ports, ports)
    }
}
