//! The control socket: one line of JSON in, one line out, one request a connection.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::net::{UnixListener, UnixStream};
use std::time::Duration;

use maelstrom_link::{Settings, Trace};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::pump::Pump;

/// Room for the longest trace in each direction.
const MAX_REQUEST: u64 = 4_000_000;
const PATIENCE: Duration = Duration::from_secs(2);

#[derive(Deserialize)]
#[serde(tag = "op", rename_all = "lowercase")]
enum Request {
    Status,
    Traces,
    Set {
        directions: Box<[Settings; 2]>,
        #[serde(default)]
        traces: [Trace; 2],
    },
}

pub fn serve(listener: &UnixListener, pumps: &[Pump; 2]) -> io::Result<()> {
    for client in listener.incoming() {
        // A client that stalls or hangs up loses its own answer and nothing else.
        let _ = converse(&client?, pumps);
    }
    Ok(())
}

fn converse(mut client: &UnixStream, pumps: &[Pump; 2]) -> io::Result<()> {
    client.set_read_timeout(Some(PATIENCE))?;
    let mut line = String::new();
    BufReader::new(client.take(MAX_REQUEST)).read_line(&mut line)?;
    let reply = answer(&line, pumps).unwrap_or_else(|error| json!({"ok": false, "error": error}));
    client.write_all(format!("{reply}\n").as_bytes())
}

fn answer(line: &str, pumps: &[Pump; 2]) -> Result<Value, String> {
    match serde_json::from_str(line).map_err(|error| error.to_string())? {
        Request::Status => {}
        Request::Traces => {
            return Ok(json!({"ok": true, "traces": pumps.each_ref().map(Pump::trace)}));
        }
        Request::Set { directions, traces } => {
            traces.iter().zip(*directions).try_for_each(|(trace, each)| trace.check(each))?;
            for ((pump, settings), trace) in pumps.iter().zip(*directions).zip(traces) {
                pump.set(settings, trace);
            }
        }
    }
    Ok(json!({"ok": true, "directions": pumps.each_ref().map(Pump::status)}))
}
