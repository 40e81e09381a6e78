//! `maelstrom-helper`: recovers lost packets beside a switch, and on the `linux` target also
//! encodes. `docs/helper.md` describes its interfaces.

/// Unlike `eprintln!`, this does not panic when whoever started us has gone, pipe and all.
macro_rules! log {
    ($($argument:tt)*) => {{
        use std::io::Write as _;
        let _ = writeln!(std::io::stderr(), "maelstrom-helper: {}", format_args!($($argument)*));
    }};
}

mod control;
mod nic_settings;
mod pool;
mod relay;
mod service;
mod setup;
mod store;
mod worker;

use anyhow::Result;
use clap::Parser;
use maelstrom_model::status::Status;
use maelstrom_sys::huge::HugePages;
use maelstrom_sys::privileges::{FOR_XDP, confine_with};
use schemars::generate::SchemaSettings;
use service::Service;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

#[global_allocator]
static ALLOCATOR: HugePages = HugePages;

/// How often to look for the bypass file, the workers' counts, and an interface made anew.
const WATCH_PERIOD: Duration = Duration::from_millis(250);

#[derive(Parser)]
#[command(name = "maelstrom-helper", version, about)]
enum Command {
    /// Serve an edge, as the controller configures it
    Run {
        /// The control socket; the helper keeps its state in files beside it
        #[arg(long, value_name = "PATH")]
        socket: PathBuf,
        /// The folder of the bypass file, if the helper may need a privilege to see into it
        #[arg(long, value_name = "PATH")]
        state: Option<PathBuf>,
        /// Keep the privileges that AF_XDP needs
        #[arg(long)]
        xdp: bool,
    },
    /// Restore the interfaces that a killed helper had changed, and forget its configuration
    Clear {
        /// Its control socket
        #[arg(long, value_name = "PATH")]
        socket: PathBuf,
    },
    /// Print the JSON Schema of the configuration and of the status
    Schema,
}

fn main() -> ExitCode {
    let result = match Command::parse() {
        Command::Run { socket, state, xdp } => run(&socket, state.as_deref(), xdp),
        Command::Clear { socket } => control::listen(&socket).map(|_claim| Service::clear(&socket)),
        Command::Schema => {
            let generator = SchemaSettings::default().for_serialize().into_generator();
            let status = generator.into_root_schema_for::<Status>();
            let config = schemars::schema_for!(setup::Setup);
            println!("{:#}", serde_json::json!({"config": config, "status": status}));
            Ok(())
        }
    };
    match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            log!("{error:#}");
            ExitCode::FAILURE
        }
    }
}

fn run(socket: &Path, state: Option<&Path>, xdp: bool) -> Result<()> {
    let mut signals = Signals::new([SIGTERM, SIGINT, SIGHUP])?;
    let (listener, _claim) = control::listen(socket)?;
    let relay = relay::Relay::spawn();
    confine_with(if xdp { FOR_XDP } else { &[] }, [socket].into_iter().chain(state))?;
    let service = Arc::new(Mutex::new(Service::resume(socket, relay)?));

    let served = Arc::clone(&service);
    thread::Builder::new()
        .name("listener".into())
        .spawn(move || control::serve(&listener, &served))?;
    let watched = Arc::clone(&service);
    thread::Builder::new().name("watcher".into()).spawn(move || {
        loop {
            thread::sleep(WATCH_PERIOD);
            let mut service = Service::lock(&watched);
            service.follow_bypass();
            service.pool.gather_counts();
            service.reattach();
            service.catch_up();
        }
    })?;

    signals.forever().next();
    let mut service = Service::lock(&service);
    service.stop();
    // The lock stays held, so that no other thread changes the ports again before we exit.
    std::mem::forget(service);
    Ok(())
}
