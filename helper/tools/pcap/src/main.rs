//! `maelstrom pcap`: the command line.

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, bail};
use clap::{Args, Parser};
use maelstrom_fec::Code;
use maelstrom_pcap::{Output, Reader, protect, recover};
use maelstrom_wire::MIN_MTU;

/// Protect and recover the packets in pcap and pcapng files.
#[derive(Parser)]
#[command(name = "maelstrom pcap", bin_name = "maelstrom pcap", version)]
enum Command {
    /// Write IN's packets to OUT with repairs among them.
    Protect {
        #[command(flatten)]
        files: Files,
        /// xor:R:I1,I2,..., slide:WINDOW:SHARE:EXTRA, rs:N:M, rlnc:N:M or off.
        #[arg(long, default_value = "xor:8:1,19,41", value_parser = repairing)]
        code: Code,
        /// Send each repair one interleave later, which bears bursts better.
        #[arg(long)]
        delayed: bool,
        /// Cut repairs into segments of at most this many IP bytes.
        #[arg(long, value_name = "N", default_value_t = 1500,
              value_parser = clap::value_parser!(u16).range(MIN_MTU as i64..))]
        wan_mtu: u16,
    },
    /// Write the originals in IN, and those that its repairs rebuild, to OUT.
    Recover {
        #[command(flatten)]
        files: Files,
    },
}

#[derive(Args)]
struct Files {
    /// A pcap or pcapng file, which may be gzipped; - is standard input.
    #[arg(value_name = "IN")]
    input: PathBuf,
    /// Gets IN's format, gzipped if the name ends in .gz; - is standard output.
    #[arg(value_name = "OUT")]
    output: PathBuf,
    /// Print the counts as JSON.
    #[arg(long)]
    json: bool,
}

fn repairing(text: &str) -> Result<Code> {
    match text.parse()? {
        Code::Count(_) => bail!("count only measures a live link's loss, and repairs nothing"),
        code => Ok(code),
    }
}

fn run(command: &Command) -> Result<()> {
    let (Command::Protect { files, .. } | Command::Recover { files }) = command;
    let mut reader = Reader::open(&files.input)?;
    let mut output = Output::create(&files.output, &files.input)?;
    let summary = match *command {
        Command::Protect { code, delayed, wan_mtu, .. } => {
            protect::run(&mut reader, &mut output, code, delayed, wan_mtu.into())?
        }
        Command::Recover { .. } => recover::run(&mut reader, &mut output)?,
    };
    let mut console: Box<dyn Write> = match output.is_stdout() {
        true => Box::new(io::stderr()),
        false => Box::new(io::stdout()),
    };
    output.commit()?;
    match files.json {
        true => writeln!(console, "{}", summary.json),
        false => writeln!(console, "{}", summary.text),
    }
    .context("cannot print the counts")
}

fn main() -> ExitCode {
    match run(&Command::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("maelstrom pcap: {error:#}");
            ExitCode::FAILURE
        }
    }
}
