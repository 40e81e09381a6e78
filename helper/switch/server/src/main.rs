//! The switch of the `dpdk` target. `targets/dpdk/README.md` is its manual.

mod authority;
mod control;
mod listen;
mod p4runtime;

use anyhow::{Result, bail, ensure};
use clap::Parser;
use listen::{Address, Listener, SocketFile, Tls};
use maelstrom_swx::{Attachment, MAX_PORT, Switch};
use maelstrom_sys::privileges;
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::ExitCode;
use std::str::FromStr;
use tokio::signal::unix::{SignalKind, signal};

/// A P4Runtime switch on DPDK's software pipeline. Until a controller loads a pipeline, ports 1 and
/// 2 are a wire.
#[derive(Parser)]
#[command(version)]
struct Options {
    /// Plug a port into a kernel interface
    #[arg(short, long, value_name = "PORT@NAME", value_parser = numbered::<String>)]
    interface: Vec<(u16, String)>,
    /// Plug a port into a DPDK device, such as 0000:01:00.0
    #[arg(short, long, value_name = "PORT@NAME", value_parser = numbered::<String>)]
    device: Vec<(u16, String)>,
    /// Limit a port's rate, so that its queues decide what a slower link behind it carries
    #[arg(long, value_name = "PORT@BITS_PER_SECOND", value_parser = numbered::<u64>)]
    rate: Vec<(u16, u64)>,
    /// Where to serve P4Runtime: IP:PORT or unix:PATH
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:9559")]
    listen: Address,
    #[command(flatten)]
    tls: Tls,
    /// The switch's number in P4Runtime
    #[arg(long, value_name = "NUMBER", default_value_t = 1)]
    device_id: u64,
    /// Take new rate limits, and tell of drops, on this Unix socket
    #[arg(long, value_name = "PATH")]
    control: Option<PathBuf>,
    /// Arguments for DPDK, in place of those that run it without hugepages or devices
    #[arg(last = true)]
    eal: Vec<String>,
}

fn numbered<T: FromStr<Err: std::fmt::Display>>(text: &str) -> Result<(u16, T), String> {
    let (port, value) = text.split_once('@').ok_or("the `@` is missing")?;
    match (port.parse(), value.parse()) {
        (Ok(port @ 1..=MAX_PORT), Ok(value)) => Ok((port, value)),
        (_, Err(error)) => Err(format!("`{value}`: {error}")),
        _ => Err(format!("ports are numbered from 1 to {MAX_PORT}")),
    }
}

impl Options {
    fn ports(&self) -> Result<BTreeMap<u16, Attachment>> {
        let interfaces =
            (self.interface.iter().cloned()).map(|(n, x)| (n, Attachment::Interface(x)));
        let devices = (self.device.iter().cloned()).map(|(n, x)| (n, Attachment::Device(x)));
        let mut ports = BTreeMap::new();
        for (number, attachment) in interfaces.chain(devices) {
            if ports.values().any(|other| *other == attachment) {
                bail!("port {number} is plugged into the same place as another");
            }
            if ports.insert(number, attachment).is_some() {
                bail!("port {number} is named twice");
            }
        }
        ensure!(!ports.is_empty(), "name ports with --interface or --device");
        Ok(ports)
    }
}

async fn run(options: Options) -> Result<()> {
    let server = options.tls.server(&options.listen)?;
    // What a device's driver needs is not ours to know.
    if options.device.is_empty() && options.eal.is_empty() {
        let socket = match &options.listen {
            Address::Unix(path) => Some(path.as_path()),
            Address::Tcp(_) => None,
        };
        privileges::confine(socket.into_iter().chain(options.control.as_deref()))?;
    }
    let switch = Switch::start(options.eal.clone(), options.ports()?)?;
    for (port, rate) in options.rate {
        switch.call(move |switch| switch.fabric.limit(port, rate))?;
    }
    // After the ports and before the control socket, so that an open socket means a ready switch.
    let listener = Listener::bind(options.listen).await?;
    let _control = match options.control {
        Some(path) => {
            let (listener, file) = SocketFile::bind(path)?;
            tokio::spawn(control::serve(listener, switch.clone()));
            Some(file)
        }
        None => None,
    };
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    tokio::select! {
        result = listener.serve(server, p4runtime::service(options.device_id, switch)) => result,
        _ = terminate.recv() => Ok(()),
        _ = interrupt.recv() => Ok(()),
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    match run(Options::parse()).await {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("maelstrom-dpdk: {error:#}");
            ExitCode::FAILURE
        }
    }
}
