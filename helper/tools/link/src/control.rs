//! The control socket: one line of JSON in, one line out, one request a connection.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::net::{UnixListener, UnixStream};
use std::time::Duration;

use maelstrom_link::Settings;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::pump::Pump;

const MAX_REQUEST: u64 = 65_536;
const PATIENCE: Duration = Duration::from_secs(2);

#[derive(Deserialize)]
#[serde(tag = "op", rename_all = "lowercase")]
enum Request {
    Status,
    Set { directions: Box<[Settings; 2]> },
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
    let request = serde_json::from_str(line).map_err(|error| error.to_string())?;
    if let Request::Set { directions } = request {
        directions.iter().try_for_each(Settings::check)?;
        for (pump, settings) in pumps.iter().zip(*directions) {
            pump.set(settings);
        }
    }
    Ok(json!({"ok": true, "directions": pumps.each_ref().map(Pump::status)}))
}
