//! Joins two interfaces by an emulated link, or tests a link.

mod control;
mod probing;
mod pump;

use std::error::Error;
use std::net::SocketAddr;
use std::os::unix::net::UnixListener;
use std::path::{Path, PathBuf};
use std::process::exit;
use std::time::Duration;
use std::{io, thread};

use clap::Parser;
use maelstrom_link::{Lane, Settings, Trace};

use pump::Pump;

/// The link emulator of Maelstrom's lab. Settings are JSON, as in docs/lab.md.
#[derive(Parser)]
#[command(version)]
enum Command {
    /// Say whether the settings are valid.
    Check {
        settings: String,
        /// Also under the trace on standard input.
        #[arg(long)]
        trace: bool,
    },
    /// Carry frames between two interfaces until killed.
    Run {
        first: String,
        second: String,
        /// Where to create the control socket.
        #[arg(long)]
        socket: PathBuf,
        /// For both directions; a plain wire by default.
        #[arg(long, default_value = "{}")]
        settings: String,
    },
    /// Answer a tester's probes. `maelstrom link respond` runs this.
    Respond {
        address: SocketAddr,
        #[arg(long)]
        seconds: f64,
    },
    /// Test a claim, given as JSON. `maelstrom link test` runs this.
    Test {
        address: SocketAddr,
        claim: String,
        /// A probe's bytes behind its UDP header.
        #[arg(long)]
        payload: usize,
    },
}

fn parse(text: &str) -> Result<Settings, Box<dyn Error>> {
    let settings: Settings = serde_json::from_str(text)?;
    settings.check()?;
    Ok(settings)
}

fn run(first: &str, second: &str, socket: &Path, settings: Settings) -> io::Result<()> {
    let pumps = [
        Pump::open(first, second, Lane::new(settings, 0))?,
        Pump::open(second, first, Lane::new(settings, 1))?,
    ];
    let listener = UnixListener::bind(socket)
        .map_err(|error| io::Error::other(format!("{}: {error}", socket.display())))?;
    thread::scope(|scope| {
        for pump in &pumps {
            scope.spawn(|| or_exit(pump.run()));
        }
        or_exit(control::serve(&listener, &pumps));
    });
    Ok(())
}

/// Any thread's failure ends the process, since half a link would pass for a lossy one.
fn or_exit<T>(result: Result<T, impl std::fmt::Display>) -> T {
    result.unwrap_or_else(|error| {
        eprintln!("{error}");
        exit(1)
    })
}

fn main() {
    match Command::parse() {
        Command::Check { settings, trace } => {
            let settings = or_exit(serde_json::from_str(&settings));
            let steps = if trace {
                or_exit(serde_json::from_reader(io::stdin().lock()))
            } else {
                Vec::new()
            };
            or_exit(or_exit(Trace::try_from(steps)).check(settings));
        }
        Command::Respond { address, seconds } => {
            let lifetime = or_exit(Duration::try_from_secs_f64(seconds));
            or_exit(probing::respond(address, lifetime));
        }
        Command::Test { address, claim, payload } => {
            let claim = or_exit(serde_json::from_str(&claim));
            println!("{}", or_exit(probing::test(address, claim, payload)));
        }
        Command::Run { first, second, socket, settings } => {
            or_exit(run(&first, &second, &socket, or_exit(parse(&settings))))
        }
    }
}
