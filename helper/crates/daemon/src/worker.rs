//! A packet thread. It owns its edge and its port, and locks only what its roles have in common with
//! the other workers'.

use crate::relay::{self, Relay};
use maelstrom_edge::{Common, Edge};
use maelstrom_io::{Attach, Port, clock};
use maelstrom_model::merge::Merge;
use maelstrom_model::plan::Plan;
use maelstrom_model::port::Event;
use maelstrom_model::status::{Reasons, Status};
use std::io::{self, Read, Write};
use std::mem::{Discriminant, discriminant};
use std::ops::Range;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::rc::Rc;
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

/// Enough to empty a ring.
const LAST_TURNS: usize = 64;
/// Once frames come closer together than the first, the second is slept without regard to them.
/// Being woken costs more than a frame does, and so they gather into batches.
const DENSE: Duration = Duration::from_micros(100);
const NAP: Duration = Duration::from_micros(200);

type Job = Box<dyn FnOnce(&mut State) + Send>;

/// What a worker reads and writes. Closing these takes some milliseconds.
#[derive(Default)]
pub struct Ports {
    pub own: Option<Box<dyn Port>>,
    pub relay: Option<relay::port::Port>,
}

/// The other threads' handle on the packet thread.
pub struct Worker {
    jobs: mpsc::Sender<Job>,
    bell: UnixStream,
}

#[derive(Default)]
struct State {
    common: Common,
    edge: Option<Edge>,
    /// Another way to attach may have another link layer, and so gets a new edge.
    mode: Option<Discriminant<Attach>>,
    port: Option<Box<dyn Port>>,
    is_paused: bool,
    /// Since it last slept.
    had_frames: bool,
    /// A frame that came at another time is left to the ports before, or those after. It would else be
    /// sent on twice, or be encoded twice and so seem lost once.
    term: Range<Duration>,
    relay: Option<Rc<relay::End>>,
    /// What the ports dropped; it outlasts them.
    dropped: Reasons,
}

impl Worker {
    pub fn spawn(common: Common, relay: Option<Relay>) -> io::Result<Self> {
        let (jobs, queue) = mpsc::channel();
        let (bell, ear) = UnixStream::pair()?;
        bell.set_nonblocking(true)?;
        let run = move || {
            let relay = relay.map(|relay| Rc::new(relay.end()));
            State { common, relay, ..State::default() }.run(&queue, &ear)
        };
        thread::Builder::new().name("packets".into()).spawn(run)?;
        Ok(Self { jobs, bell })
    }

    /// Reads no more until its ports are replaced. Returns whether it had any that work.
    pub fn pause(&self) -> bool {
        self.call(|state| state.is_paused = true);
        self.is_attached()
    }

    /// Handles what came before `handover`, so that none of it stays behind in the port.
    pub fn finish(&self, handover: Duration) {
        self.call(move |state| state.finish(handover));
    }

    /// Changes the configuration between two frames, and with `ports` those too, from their time of
    /// handover on. Returns the former ports, as closing them would stall the packet thread.
    pub fn configure(
        &self,
        plan: Plan,
        attach: Attach,
        bypass: bool,
        ports: Option<(Ports, Duration)>,
    ) -> Option<Ports> {
        self.call(move |state| {
            if let Some((ports, handover)) = &ports {
                state.finish(if ports.own.is_some() { *handover } else { Duration::MAX });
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
                        state.common.clone(),
                        relay.map(|relay| relay as _),
                        seed,
                        now,
                    ));
                }
            }
            state.mode = mode;
            state.edge.as_mut()?.set_bypass(bypass, now);
            let (ports, handover) = ports?;
            if ports.own.is_none() {
                state.turn();
            }
            state.set_term(handover..Duration::MAX);
            Some(state.replace_ports(ports))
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

    pub fn close_ports(&self) {
        self.call(|state| state.replace_ports(Ports::default()));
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
        let mut is_dense = false;
        loop {
            jobs.try_iter().for_each(|job| job(&mut self));
            let sleep = self.turn();
            if sleep == Some(Duration::ZERO) {
                continue;
            }
            let relay = self.relay.as_ref().map(|relay| relay.port.borrow());
            let relay = relay.iter().flat_map(|port| port.as_ref()).map(|port| port.socket());
            let sockets = self.port.iter().flat_map(|port| port.sockets()).chain(relay);
            let (naps, began) = (std::mem::take(&mut self.had_frames) && is_dense, clock::now());
            let sockets = sockets.filter(|_| sleep.is_some() && !naps);
            let sleep = if naps { sleep.map(|sleep| sleep.min(NAP)) } else { sleep };
            let woken = maelstrom_sys::wait([ear.as_fd()].into_iter().chain(sockets), sleep);
            is_dense = naps || clock::now() < began + DENSE;
            match woken {
                // Its handle has been dropped.
                Ok(true) if matches!(ear.read(&mut [0; 256]), Ok(0)) => return,
                Ok(_) => {}
                Err(error) => log!("cannot wait for frames: {error}"),
            }
        }
    }

    /// Handles a batch of frames and whatever is due, and says how long nothing else will be.
    fn turn(&mut self) -> Option<Duration> {
        let (edge, port) =
            self.edge.as_mut().zip(self.port.as_mut()).filter(|_| !self.is_paused)?;
        let is_anothers = |(event, time): &(Event, Duration)| {
            matches!(event, Event::Frame(..) | Event::Intercepted(_) | Event::Oversized(_))
                && !self.term.contains(time)
        };
        let more = port.receive(&mut self.dropped, &mut |batch, sink| {
            self.had_frames |= matches!(batch, [(Event::Frame(..) | Event::Intercepted(_), _), ..]);
            batch.split(is_anothers).for_each(|own| edge.handle(own, sink))
        });
        let due = edge.poll(clock::now(), port.sink());
        let due = due.min(port.flush(edge.diverted(), &mut self.dropped));
        Some(if more { Duration::ZERO } else { due.saturating_sub(clock::now()) })
    }

    fn finish(&mut self, handover: Duration) {
        self.is_paused = false;
        self.set_term(self.term.start..handover);
        (0..LAST_TURNS).any(|_| self.turn() != Some(Duration::ZERO));
    }

    fn set_term(&mut self, term: Range<Duration>) {
        self.relay.iter().for_each(|relay| _ = relay.term.replace(term.clone()));
        self.term = term;
    }

    fn replace_ports(&mut self, ports: Ports) -> Ports {
        self.edge.iter_mut().for_each(|edge| edge.attached(clock::now()));
        Ports {
            own: std::mem::replace(&mut self.port, ports.own),
            relay: self.relay.as_ref().and_then(|relay| relay.port.replace(ports.relay)),
        }
    }
}
