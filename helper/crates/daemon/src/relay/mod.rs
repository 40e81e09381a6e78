//! Split mode's TCP: the kernel's own, in a network namespace that only the relay's thread is in.
//!
//! There every address is local to what comes in by one TUN device, and remote to what goes out by
//! it. So sockets can take the hosts' addresses, and the machine's own settings stay as they are.

mod connection;
mod listeners;

use anyhow::{Context, Result, ensure};
use maelstrom_roles::split::{self, Ends, Outcome, Request};
use maelstrom_sys::{netns, privileges};
use std::cell::Cell;
use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::process::{Command, Stdio};
use std::rc::Rc;
use std::sync::mpsc;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

const DEVICE: &str = "split";
/// Where the kernel allows, a client can soon use its port again, and a path with a
/// smaller MTU is found although its routers' notices go to the hosts.
const SYSCTLS: [(&str, &str); 3] =
    [("tcp_tw_reuse", "1"), ("tcp_mtu_probing", "1"), ("tcp_no_metrics_save", "1")];

/// The packet thread's end.
pub struct Relay {
    tun: File,
    requests: UnboundedSender<Request>,
    outcomes: mpsc::Receiver<(Ends, Outcome)>,
    ear: UnixStream,
    /// The edge reads only once it has asked for something.
    is_used: Cell<bool>,
}

impl Relay {
    /// This needs CAP_SYS_ADMIN, which the thread gives up before it sees any packet.
    pub fn spawn() -> Result<Self> {
        let (requests, queue) = unbounded_channel();
        let (report, outcomes) = mpsc::channel();
        let (bell, ear) = UnixStream::pair()?;
        bell.set_nonblocking(true)?;
        ear.set_nonblocking(true)?;
        let (ready, opened) = mpsc::channel();
        let thread = std::thread::Builder::new().name("relay".into());
        thread.spawn(move || {
            let settled = settle().and_then(|tun| {
                let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
                Ok((tun.try_clone()?, tun, runtime))
            });
            let (copy, tun, runtime) = match settled {
                Ok(settled) => settled,
                Err(error) => return drop(ready.send(Err(error))),
            };
            let _ = ready.send(Ok(copy));
            let tell = move |ends, outcome| {
                let _ = report.send((ends, outcome));
                // A full bell has been rung already.
                let _ = (&bell).write(&[0]);
            };
            tokio::task::LocalSet::new().block_on(&runtime, serve(queue, tun, Rc::new(tell)));
        })?;
        Ok(Self { tun: opened.recv()??, requests, outcomes, ear, is_used: Cell::new(false) })
    }

    pub fn sockets(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        [self.tun.as_fd(), self.ear.as_fd()].into_iter().filter(|_| self.is_used.get())
    }
}

impl split::Relay for Relay {
    fn open(&self, request: Request) {
        self.is_used.set(true);
        let _ = self.requests.send(request);
    }

    fn write(&self, packet: &[u8]) {
        let _ = (&self.tun).write(packet);
    }

    fn read(&self, packet: &mut [u8]) -> Option<usize> {
        (&self.tun).read(packet).ok()
    }

    fn outcomes(&self) -> Vec<(Ends, Outcome)> {
        let _ = (&self.ear).read(&mut [0; 256]);
        self.outcomes.try_iter().collect()
    }
}

fn settle() -> Result<File> {
    let tun = netns::enter(DEVICE).context(
        "split mode needs CAP_SYS_ADMIN and /dev/net/tun when the helper starts \
         (under systemd, install split.conf)",
    )?;
    for (name, value) in SYSCTLS {
        let _ = std::fs::write(format!("/proc/sys/net/ipv4/{name}"), value);
    }
    let link = format!("link set lo up\nlink set {DEVICE} txqueuelen 8192 up\n");
    // The kernel sends a reset only from an address in the local table, so all are in that one.
    let routes = format!(
        "route add default dev {DEVICE}\nrule delete priority 0\n\
         rule add priority 1 iif {DEVICE} table local\nroute add local default dev lo table local\n"
    );
    ip("-4", &format!("{link}{routes}"))?;
    // The machine may have IPv6 turned off. Such connections then go end to end.
    let _ = ip("-6", &routes);
    privileges::confine([])?;
    Ok(tun)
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
    ensure!(done.status.success(), "split mode cannot set its routes: {}", said.trim());
    Ok(())
}

async fn serve(
    mut requests: UnboundedReceiver<Request>,
    tun: File,
    tell: Rc<impl Fn(Ends, Outcome) + 'static>,
) {
    let shared = Rc::new(connection::Shared::new(tun));
    let mut mtu = 0;
    while let Some(request) = requests.recv().await {
        if std::mem::replace(&mut mtu, request.mtu) != request.mtu
            && let Err(error) = maelstrom_sys::nic::set_mtu(DEVICE, mtu)
        {
            log!("{error}");
        }
        let (shared, tell) = (Rc::clone(&shared), Rc::clone(&tell));
        tokio::task::spawn_local(async move {
            let outcome = connection::relay(&request, &shared).await;
            tell(request.ends, outcome);
        });
    }
}
