//! Moves one direction's frames from one interface through its lane to another.

use std::io;
use std::os::fd::AsFd;
use std::sync::{Mutex, MutexGuard};
use std::time::{Duration, Instant, SystemTime};

use maelstrom_link::{Counts, Lane, Nanos, Settings, Step, Trace};
use maelstrom_sys::{Receiver, ReceiverOptions, Sender, nic, wait};
use serde::Serialize;

const BATCH: usize = 64;
/// An Ethernet header and two VLAN tags.
const FRAMING: usize = 22;
const RING_BYTES: usize = 16 << 20;
/// A frame that seems to have waited longer in the ring has met a step of the wall clock.
const MAX_AGE: Duration = Duration::from_secs(1);

#[derive(Serialize)]
pub struct Status {
    settings: Settings,
    queue_bytes: u64,
    /// After how long the trace repeats, or 0 without one.
    trace_us: u64,
    #[serde(flatten)]
    counts: Counts,
    /// The kernel dropped these before the emulator could read them.
    ring_drops: u64,
    /// Too long for an interface, or refused by it.
    interface_drops: u64,
}

struct State {
    lane: Lane,
    input: Receiver,
    output: Sender,
    ring_drops: u64,
    interface_drops: u64,
}

pub struct Pump {
    state: Mutex<State>,
    start: Instant,
}

impl Pump {
    pub fn open(from: &str, to: &str, lane: Lane) -> io::Result<Self> {
        let options = ReceiverOptions {
            max_frame: nic::mtu(from)? + FRAMING,
            ring_bytes: RING_BYTES,
            ..ReceiverOptions::default()
        };
        let state = Mutex::new(State {
            lane,
            input: Receiver::open(from, &options)?,
            output: Sender::merging(to)?,
            ring_drops: 0,
            interface_drops: 0,
        });
        Ok(Self { state, start: Instant::now() })
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().expect("a panic ends the process")
    }

    fn clock(&self) -> Nanos {
        self.start.elapsed().as_nanos() as Nanos
    }

    pub fn set(&self, settings: Settings, trace: Trace) {
        let lane = &mut self.state().lane;
        lane.set(settings);
        lane.follow(trace, self.clock());
    }

    pub fn trace(&self) -> Vec<Step> {
        self.state().lane.trace().steps().to_vec()
    }

    pub fn status(&self) -> Status {
        let state = &mut *self.state();
        state.ring_drops += state.input.take_drops();
        state.interface_drops += state.output.take_drops().total();
        let settings = state.lane.settings_at(self.clock());
        Status {
            settings,
            queue_bytes: settings.queue_limit(),
            trace_us: state.lane.trace().period_us(),
            counts: state.lane.counts(),
            ring_drops: state.ring_drops,
            interface_drops: state.interface_drops,
        }
    }

    /// Returns only with an error.
    pub fn run(&self) -> io::Result<()> {
        let input = self.state().input.as_fd().try_clone_to_owned()?;
        loop {
            let mut state = self.state();
            let received = state.receive(self.clock());
            state.send(self.clock());
            let due = state.lane.next_due();
            drop(state);
            if received < BATCH {
                let timeout = due.map(|due| Duration::from_nanos(due.saturating_sub(self.clock())));
                wait([input.as_fd()], timeout)?;
            }
        }
    }
}

impl State {
    /// Frames enter the lane at the time the kernel saw them. So when this thread has had to wait
    /// for a core, the link has neither stood idle nor met a burst that nobody sent.
    fn receive(&mut self, now: Nanos) -> usize {
        let wall = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        self.input.receive(BATCH, |frame| {
            if frame.length > frame.data.len() {
                self.interface_drops += 1;
                return;
            }
            let age = wall.saturating_sub(Duration::from_nanos(frame.arrived));
            let arrived = now.saturating_sub(age.min(MAX_AGE).as_nanos() as Nanos);
            self.lane.offer(frame.data, arrived);
        })
    }

    fn send(&mut self, now: Nanos) {
        for frame in std::iter::from_fn(|| self.lane.take_due(now)).take(BATCH) {
            self.output.push(&frame);
        }
        self.output.flush();
    }
}
