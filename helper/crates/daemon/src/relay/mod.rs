//! Split mode's TCP: the kernel's own, in a network namespace that only the relay's thread is in.
//!
//! There every address is local to what comes in by one device, and remote to what goes out by it.
//! So sockets can take the hosts' addresses, and the machine's own settings stay as they are.

mod connection;
mod listeners;
pub mod port;

use anyhow::{Context, Result, ensure};
use connection::Shared;
use maelstrom_model::mac::Mac;
use maelstrom_roles::split::{self, Request};
use maelstrom_sys::{ReceiverOptions, netns, privileges};
use maelstrom_wire::Packet;
use port::{INNER, INNER_MAC, OUTER, Port};
use std::cell::RefCell;
use std::io::{self, Write};
use std::ops::Range;
use std::process::{Command, Stdio};
use std::rc::Rc;
use std::sync::mpsc;
use std::time::Duration;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

/// Where the kernel allows, a client can soon use its port again, and a path with a
/// smaller MTU is found although its routers' notices go to the hosts.
const SYSCTLS: [(&str, &str); 3] =
    [("tcp_tw_reuse", "1"), ("tcp_mtu_probing", "1"), ("tcp_no_metrics_save", "1")];

enum Job {
    Connection(Box<Request>),
    Port(ReceiverOptions, mpsc::Sender<io::Result<Port>>),
}

/// The other threads' handle on the relay's.
#[derive(Clone)]
pub struct Relay(UnboundedSender<Job>);

/// A worker's end.
pub struct End {
    relay: Relay,
    pub port: RefCell<Option<Port>>,
    /// When the packets came that are this port's to take.
    pub term: RefCell<Range<Duration>>,
}

impl Relay {
    /// This needs CAP_SYS_ADMIN, which the thread gives up before it sees any packet.
    pub fn spawn() -> Result<Self> {
        let (jobs, queue) = unbounded_channel();
        let (ready, started) = mpsc::channel();
        let thread = std::thread::Builder::new().name("relay".into());
        thread.spawn(move || {
            let settled = settle().and_then(|()| {
                let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
                Ok((Shared::open()?, runtime))
            });
            let (shared, runtime) = match settled {
                Ok(settled) => settled,
                Err(error) => return drop(ready.send(Err(error))),
            };
            let _ = ready.send(Ok(()));
            tokio::task::LocalSet::new().block_on(&runtime, serve(queue, Rc::new(shared)));
        })?;
        started.recv()?.map(|()| Self(jobs))
    }

    pub fn open_port(&self, options: ReceiverOptions) -> Result<Port> {
        let (answer, answered) = mpsc::channel();
        let _ = self.0.send(Job::Port(options, answer));
        answered.recv()?.context("split mode cannot reach its relay")
    }

    pub fn end(self) -> End {
        End { relay: self, port: RefCell::default(), term: RefCell::default() }
    }
}

impl split::Relay for End {
    fn open(&self, request: Request) {
        let _ = self.relay.0.send(Job::Connection(request.into()));
    }

    fn write(&self, packet: &Packet) {
        self.port.borrow_mut().iter_mut().for_each(|port| port.write(packet));
    }

    fn exchange(&self, take: &mut dyn FnMut(&Packet)) -> bool {
        self.port.borrow_mut().as_mut().is_some_and(|port| port.exchange(&self.term.borrow(), take))
    }
}

fn settle() -> Result<()> {
    netns::enter().context(
        "split mode needs CAP_SYS_ADMIN when the helper starts (under systemd, install split.conf)",
    )?;
    for (name, value) in SYSCTLS {
        let _ = std::fs::write(format!("/proc/sys/net/ipv4/{name}"), value);
    }
    // Each socket has its own limit on a packet's length.
    let link = format!(
        "link add {INNER} address {} type veth peer name {OUTER}\nlink set lo up\n\
         link set {INNER} mtu 65535 arp off up\nlink set {OUTER} mtu 65535 arp off up\n",
        Mac(INNER_MAC)
    );
    // Without a gateway, each host would take a place in the machine's table of neighbours.
    // The kernel sends a reset only from an address in the local table, so all are in that one.
    let routes = |gateway| {
        format!(
            "route add default via {gateway} dev {INNER} onlink\nrule delete priority 0\n\
             rule add priority 1 iif {INNER} table local\n\
             route add local default dev lo table local\n"
        )
    };
    ip("-4", &(link + &routes("169.254.0.1")))?;
    // The machine may have IPv6 turned off. Such connections then go end to end.
    let _ = ip("-6", &routes("fe80::1"));
    Ok(privileges::confine([])?)
}

fn ip(family: &str, script: &str) -> Result<()> {
    let path = format!("{}:/usr/sbin:/sbin", std::env::var("PATH").unwrap_or_default());
    let mut command = Command::new("ip");
    command.args([family, "-batch", "-"]).env("PATH", path);
    let child = command.stdin(Stdio::piped()).stderr(Stdio::piped()).spawn();
    let mut child = child.context("split mode needs `ip`, from iproute2")?;
    child.stdin.take().expect("it is piped").write_all(script.as_bytes())?;
    let done = child.wait_with_output()?;
    let said = String::from_utf8_lossy(&done.stderr);
    ensure!(done.status.success(), "split mode cannot set up its namespace: {}", said.trim());
    Ok(())
}

async fn serve(mut jobs: UnboundedReceiver<Job>, shared: Rc<Shared>) {
    while let Some(job) = jobs.recv().await {
        match job {
            Job::Connection(request) => {
                let shared = Rc::clone(&shared);
                tokio::task::spawn_local(async move { connection::relay(&request, &shared).await });
            }
            Job::Port(options, answer) => drop(answer.send(Port::open(&options))),
        }
    }
}
