//! An interface with a program on it and memory on each of its queues.

use super::bpf::{Link, Program, SocketMap};
use super::program::{self, MAX_WORKERS};
use super::queue::{MEMORY, ONE_CHUNK, Queue, Socket};
use super::sockets::Sockets;
use crate::filter::Filter;
use crate::{clock, nic};
use libc::{XDP_COPY, XDP_USE_SG, XDP_ZEROCOPY};
use std::os::fd::AsFd;
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

/// The kernel frees a queue some time after its last socket has closed.
const BUSY_PAUSE: Duration = Duration::from_millis(20);
const BUSY_TRIES: usize = 50;
const NEEDS_KERNEL: &str = "it needs Linux 5.18 with CONFIG_XDP_SOCKETS";

pub struct Interface {
    name: String,
    link: Link,
    map: SocketMap,
    passing: Program,
    queues: Vec<Arc<Queue>>,
    /// The first so many can also send.
    senders: usize,
}

impl Interface {
    /// For frames of up to `longest` bytes. Returns worker 0's sockets too. Until [`Self::run`], all
    /// frames still go to the kernel.
    pub fn open(name: &str, longest: usize) -> io::Result<(Self, Sockets)> {
        if clock::is_shifted() {
            return Err(refusal(name, "the helper is in a time namespace"));
        }
        let (index, [receivers, senders]) = (nic::index(name)?, nic::queues(name)?);
        let failed = |action| move |error| explain(name, action, error, NEEDS_KERNEL);
        let map = SocketMap::new(receivers * MAX_WORKERS).map_err(failed("make a map"))?;
        let passing = Program::load(&program::passing()).map_err(failed("load a program"))?;
        let link = Link::new(index, &passing).map_err(|error| {
            let advice = match error.raw_os_error() {
                Some(libc::EBUSY | libc::EEXIST) => "it has another XDP program",
                _ => "its driver may want a lower MTU, or fewer queues (ethtool -L)",
            };
            explain(name, "attach a program", error, advice)
        })?;
        let first = |queue| {
            Socket::first([index, queue], |bind| negotiate(bind, longest)).map_err(|error| {
                let advice = match error.raw_os_error() {
                    Some(libc::EBUSY) => "another program's socket has that queue".into(),
                    Some(libc::ENOBUFS | libc::ENOMEM) => format!(
                        "each of its {receivers} queues locks {} MiB, which takes CAP_IPC_LOCK; ethtool -L sets fewer",
                        MEMORY >> 20
                    ),
                    _ if longest > ONE_CHUNK => "an MTU as large as this needs Linux 6.6".into(),
                    _ => NEEDS_KERNEL.to_owned(),
                };
                explain(name, &format!("open a socket on queue {queue}"), error, &advice)
            })
        };
        let sockets = (0..receivers).map(first).collect::<io::Result<Vec<_>>>()?;
        let queues = sockets.iter().map(|socket| Arc::clone(&socket.queue)).collect();
        let senders = senders.min(receivers) as usize;
        let interface = Self { name: name.to_owned(), link, map, passing, queues, senders };
        let sockets = interface.enter(0, sockets)?;
        Ok((interface, sockets))
    }

    /// Opens those of another worker than 0.
    pub fn sockets(&self, worker: usize) -> io::Result<Sockets> {
        let sockets = self.queues.iter().map(Socket::another).collect::<io::Result<_>>();
        self.enter(worker, sockets.map_err(|error| self.crowded(error))?)
    }

    fn enter(&self, worker: usize, sockets: Vec<Socket>) -> io::Result<Sockets> {
        assert!(worker < MAX_WORKERS as usize);
        for (queue, socket) in (0..).zip(&sockets) {
            let key = queue * MAX_WORKERS + worker as u32;
            self.map.set(key, socket.as_fd()).map_err(|error| self.crowded(error))?;
        }
        Ok(Sockets::new(sockets, worker % self.senders))
    }

    fn crowded(&self, error: io::Error) -> io::Error {
        explain(
            &self.name,
            "add a worker",
            error,
            "use fewer workers, or fewer queues (ethtool -L)",
        )
    }

    /// Refuses a length of frames that the sockets were not opened for.
    pub fn check_length(&self, longest: usize) -> io::Result<()> {
        match longest <= ONE_CHUNK || self.all_have(XDP_USE_SG) {
            true => Ok(()),
            false => {
                Err(refusal(&self.name, "the MTU has outgrown its sockets: restart the helper"))
            }
        }
    }

    /// A program that gives frames of `ether_type` to the workers that `filter` names.
    pub fn load(&self, filter: &Filter, ether_type: u16) -> io::Result<Program> {
        let code = program::steering(filter, ether_type, self.map.number());
        (code
            .ok_or(io::Error::from_raw_os_error(libc::E2BIG))
            .and_then(|code| Program::load(&code)))
        .map_err(|error| {
            explain(
                &self.name,
                "load the workers' program",
                error,
                "use fewer prefixes or one worker",
            )
        })
    }

    /// With `None`, all frames go to the kernel.
    pub fn run(&self, program: Option<&Program>) -> io::Result<()> {
        (self.link.replace(program.unwrap_or(&self.passing)))
            .map_err(|error| explain(&self.name, "change the program", error, "restart the helper"))
    }

    /// Whether this is what has that name now.
    pub fn is(&self, name: &str) -> bool {
        nic::index(name).is_ok_and(|index| index == self.link.index())
    }

    fn all_have(&self, flag: u16) -> bool {
        self.queues.iter().all(|queue| queue.flags & flag != 0)
    }
}

impl fmt::Display for Interface {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let mode = if self.all_have(XDP_ZEROCOPY) { "zero-copy" } else { "copy" };
        write!(out, "AF_XDP on {}: {mode} mode, queues: {}", self.name, self.queues.len())
    }
}

/// Binds with the best flags that the driver and the kernel accept. Frames in several pieces are
/// asked for even where none is so long, so that the MTU may grow later.
fn negotiate(bind: &dyn Fn(u16) -> io::Result<()>, longest: usize) -> io::Result<u16> {
    let choices = [XDP_ZEROCOPY | XDP_USE_SG, XDP_ZEROCOPY, XDP_COPY | XDP_USE_SG, XDP_COPY];
    let (mut result, mut tries) = (Ok(0), 0..BUSY_TRIES);
    for flags in choices.into_iter().filter(|flags| longest <= ONE_CHUNK || flags & XDP_USE_SG != 0)
    {
        loop {
            result = bind(flags).map(|()| flags);
            match &result {
                Ok(_) => return result,
                Err(error) if error.raw_os_error() != Some(libc::EBUSY) => break,
                Err(_) if tries.next().is_none() => return result,
                Err(_) => std::thread::sleep(BUSY_PAUSE),
            }
        }
    }
    result
}

fn explain(name: &str, action: &str, error: io::Error, advice: &str) -> io::Error {
    let advice = match error.raw_os_error() {
        Some(libc::EPERM) => {
            "the helper keeps CAP_BPF only if it starts with `helper.io: xdp`, or --xdp, and its unit must allow that"
        }
        _ => advice,
    };
    refusal(name, &format!("the kernel refuses to {action} ({error}): {advice}"))
}

fn refusal(name: &str, cause: &str) -> io::Error {
    io::Error::other(format!(
        "cannot use AF_XDP on {name}, as {cause}; `helper.io: rings` does without"
    ))
}
