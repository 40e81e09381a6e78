//! Joins two interfaces by an emulated link.

mod control;
mod pump;

use std::error::Error;
use std::os::unix::net::UnixListener;
use std::path::{Path, PathBuf};
use std::process::exit;
use std::{io, thread};

use clap::Parser;
use maelstrom_link::{Lane, Settings};

use pump::Pump;

/// The link emulator of Maelstrom's lab. Settings are JSON, as in docs/lab.md.
#[derive(Parser)]
#[command(version)]
enum Command {
    /// Say whether the settings are valid.
    Check { settings: String },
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
        Command::Check { settings } => {
            or_exit(parse(&settings));
        }
        Command::Run {
            first,
            second,
            socket,
            settings,
        } => or_exit(run(&first, &second, &socket, or_exit(parse(&settings)))),
    }
}
