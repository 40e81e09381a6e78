//! The one thread that moves frames. Others reach it through a [`Handle`], between two bursts.

use crate::eal;
use crate::fabric::{Fabric, RECIRCULATION_PORT};
use crate::port::{Attachment, Port};
use anyhow::Result;
use std::collections::BTreeMap;
use std::io::{Read, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

/// Devices are polled without pause until they have been quiet this long,
const SPIN: Duration = Duration::from_millis(1);
/// and then this often.
const NAP: Duration = Duration::from_micros(100);
/// More than a burst from every port leads to, so that clones do not pile up, and yet a limit.
const RECIRCULATIONS: usize = 4096;

type Command = Box<dyn FnOnce(&mut Switch) + Send>;

pub struct Switch {
    pub fabric: Fabric,
    ports: Vec<Port>,
}

#[derive(Clone)]
pub struct Handle {
    commands: mpsc::Sender<Command>,
    bell: Arc<UnixStream>,
}

impl Handle {
    /// Runs `command` on the switch's thread, and waits for it. No frame moves meanwhile.
    pub fn call<T: Send + 'static>(
        &self,
        command: impl FnOnce(&mut Switch) -> T + Send + 'static,
    ) -> T {
        let (reply, result) = mpsc::channel();
        let command = move |switch: &mut Switch| drop(reply.send(command(switch)));
        const ALIVE: &str = "the switch's thread runs as long as the process";
        self.commands.send(Box::new(command)).expect(ALIVE);
        // The bell is full only if it is ringing already.
        let _ = (&*self.bell).write(&[0]);
        result.recv().expect(ALIVE)
    }
}

impl Switch {
    /// Starts DPDK and the switch's thread. A process can do this once.
    pub fn start(eal: Vec<String>, ports: BTreeMap<u16, Attachment>) -> Result<Handle> {
        let (commands, inbox) = mpsc::channel();
        let (bell, ear) = UnixStream::pair()?;
        bell.set_nonblocking(true)?;
        ear.set_nonblocking(true)?;
        let (report, outcome) = mpsc::channel();
        let thread = std::thread::Builder::new().name("switch".into());
        thread.spawn(move || match Self::open(&eal, &ports) {
            Ok(switch) => {
                drop(report.send(Ok(())));
                switch.run(&inbox, &ear);
            }
            Err(error) => drop(report.send(Err(error))),
        })?;
        outcome.recv()??;
        let bell = Arc::new(bell);
        Ok(Handle { commands, bell })
    }

    fn open(eal: &[String], ports: &BTreeMap<u16, Attachment>) -> Result<Self> {
        eal::start(eal)?;
        let opened = ports.iter().map(|(&number, to)| Port::open(number, to));
        Ok(Self {
            ports: opened.collect::<Result<_>>()?,
            fabric: Fabric::new(ports.keys().copied()),
        })
    }

    fn run(mut self, inbox: &mpsc::Receiver<Command>, mut ear: &UnixStream) {
        let polled = self.ports.iter().any(|port| port.socket().is_none());
        let mut last_frame = Instant::now();
        loop {
            self.fabric.read_clock();
            if let Ok(command) = inbox.try_recv() {
                command(&mut self);
                self.forward();
            } else if self.forward() > 0 {
                last_frame = Instant::now();
            } else if !polled || last_frame.elapsed() > SPIN {
                let patience = self.fabric.patience();
                let timeout = patience.into_iter().chain(polled.then_some(NAP)).min();
                let sockets = self.ports.iter().filter_map(Port::socket);
                let rung = maelstrom_sys::wait([ear.as_fd()].into_iter().chain(sockets), timeout);
                if rung.expect("the switch's own sockets can be polled") {
                    let _ = ear.read(&mut [0; 256]);
                }
            }
        }
    }

    /// Takes a burst from each port and then its clones, and returns how many frames it took.
    ///
    /// Originals do not wait for their clones. What the clones yield leaves with the next burst,
    /// which saves a system call, and whoever receives them a wake-up.
    fn forward(&mut self) -> usize {
        let mut taken = 0;
        for port in &mut self.ports {
            let number = port.number;
            taken += port.receive(|frame| self.fabric.arrive(number, frame));
        }
        self.transmit();
        for _ in 0..RECIRCULATIONS {
            let Some(frame) = self.fabric.depart(RECIRCULATION_PORT, |_| true) else { break };
            self.fabric.arrive(RECIRCULATION_PORT, &frame);
            taken += 1;
        }
        taken
    }

    fn transmit(&mut self) {
        for port in &mut self.ports {
            let number = port.number;
            while self.fabric.depart(number, |f| port.send(f)).is_some() {}
            port.flush();
        }
    }

    /// Frames dropped outside the pipeline so far, by reason.
    pub fn drops(&mut self) -> BTreeMap<&'static str, u64> {
        let mut totals = BTreeMap::from(self.fabric.drops());
        for (reason, count) in self.ports.iter_mut().flat_map(Port::drops) {
            *totals.entry(reason).or_default() += count;
        }
        totals
    }
}
