//! A packet thread. It owns its edge and its port, and takes no locks.

use crate::relay::Relay;
use maelstrom_edge::Edge;
use maelstrom_io::{Attach, Port, clock};
use maelstrom_model::merge::Merge;
use maelstrom_model::plan::Plan;
use maelstrom_model::status::{Reasons, Status};
use std::io::{self, Read, Write};
use std::mem::{Discriminant, discriminant};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::rc::Rc;
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

/// Enough to empty a ring.
const LAST_TURNS: usize = 64;

type Job = Box<dyn FnOnce(&mut State) + Send>;
pub type Opened = Option<Box<dyn Port>>;

/// The other threads' handle on the packet thread.
pub struct Worker {
    jobs: mpsc::Sender<Job>,
    bell: UnixStream,
}

#[derive(Default)]
struct State {
    edge: Option<Edge>,
    /// Another way to attach may have another link layer, and so gets a new edge.
    mode: Option<Discriminant<Attach>>,
    port: Opened,
    relay: Option<Rc<Relay>>,
    /// What the ports dropped; it outlasts them.
    dropped: Reasons,
}

impl Worker {
    pub fn spawn(relay: Option<Relay>) -> io::Result<Self> {
        let (jobs, queue) = mpsc::channel();
        let (bell, ear) = UnixStream::pair()?;
        bell.set_nonblocking(true)?;
        let run = move || State { relay: relay.map(Rc::new), ..State::default() }.run(&queue, &ear);
        thread::Builder::new().name("packets".into()).spawn(run)?;
        Ok(Self { jobs, bell })
    }

    /// Changes the configuration, and the port if `port` is `Some`, between two frames. Returns the
    /// former port, as closing it would stall the packet thread.
    pub fn configure(
        &self,
        plan: Plan,
        attach: Attach,
        bypass: bool,
        port: Option<Opened>,
    ) -> Opened {
        self.call(move |state| {
            // No original that was diverted may stay behind in the former port.
            if port.is_some() {
                (0..LAST_TURNS).any(|_| state.turn() != Some(Duration::ZERO));
            }
            let (now, mode) = (clock::now(), Some(discriminant(&attach)));
            match &mut state.edge {
                Some(edge) if state.mode == mode => edge.configure(plan, now),
                edge => {
                    let (relay, seed) = (
                        state.relay.clone(),
                        getrandom::u64().expect("the kernel has random bytes"),
                    );
                    *edge = Some(Edge::new(
                        plan,
                        attach.link(),
                        relay.map(|relay| relay as _),
                        seed,
                        now,
                    ));
                }
            }
            state.mode = mode;
            state.edge.as_mut()?.set_bypass(bypass, now);
            if matches!(port, Some(None)) {
                state.turn();
            }
            state.replace_port(port?)
        })
    }

    pub fn with_edge<T: Send + 'static>(
        &self,
        job: impl FnOnce(&mut Edge) -> T + Send + 'static,
    ) -> Option<T> {
        self.call(|state| state.edge.as_mut().map(job))
    }

    /// Has the traffic pass directly for a moment, since two open ports would each send it on.
    pub fn stop_ordering(&self) {
        self.call(|state| {
            state.edge.as_mut()?.reopening(clock::now());
            state.turn()
        });
    }

    pub fn close_port(&self) {
        self.call(|state| state.replace_port(None));
    }

    pub fn is_attached(&self) -> bool {
        self.call(|state| state.port.as_ref().is_some_and(|port| port.is_attached()))
    }

    pub fn status(&self) -> Status {
        self.call(|state| {
            let mut status = (state.edge.as_ref())
                .map_or_else(Status::default, |edge| edge.status(clock::now()));
            status.dropped.absorb(state.dropped.clone());
            status
        })
    }

    fn call<T: Send + 'static>(&self, job: impl FnOnce(&mut State) -> T + Send + 'static) -> T {
        const RUNS: &str = "the packet thread runs as long as its handle lasts";
        let (answer, answered) = mpsc::channel();
        self.jobs.send(Box::new(move |state| drop(answer.send(job(state))))).expect(RUNS);
        // A full bell has been rung already.
        let _ = (&self.bell).write(&[0]);
        answered.recv().expect(RUNS)
    }
}

impl State {
    fn run(mut self, jobs: &mpsc::Receiver<Job>, mut ear: &UnixStream) {
        loop {
            jobs.try_iter().for_each(|job| job(&mut self));
            let sleep = self.turn();
            if sleep == Some(Duration::ZERO) {
                continue;
            }
            let relay = (self.relay.iter())
                .filter(|_| self.port.is_some())
                .flat_map(|relay| relay.sockets());
            let sockets = self.port.iter().flat_map(|port| port.sockets()).chain(relay);
            match maelstrom_sys::wait([ear.as_fd()].into_iter().chain(sockets), sleep) {
                // Its handle has been dropped.
                Ok(true) if matches!(ear.read(&mut [0; 256]), Ok(0)) => return,
                Ok(_) => {}
                Err(error) => log!("cannot wait for frames: {error}"),
            }
        }
    }

    /// Handles a batch of frames and whatever is due, and says how long nothing else will be.
    fn turn(&mut self) -> Option<Duration> {
        let (edge, port) = self.edge.as_mut().zip(self.port.as_mut())?;
        let more = port.receive(&mut self.dropped, &mut |batch, sink| edge.handle(batch, sink));
        let due = edge.poll(clock::now(), port.sink());
        let due = due.min(port.flush(edge.diverted(), &mut self.dropped));
        Some(if more { Duration::ZERO } else { due.saturating_sub(clock::now()) })
    }

    fn replace_port(&mut self, port: Opened) -> Opened {
        self.edge.as_mut()?.attached(clock::now());
        std::mem::replace(&mut self.port, port)
    }
}
