//! What P4Runtime has no words for: port rates, and drops outside the pipeline. Each request is a
//! line of JSON and gets one back, as on the helper's socket.

use anyhow::Result;
use maelstrom_swx::Handle;
use serde::Deserialize;
use serde_json::{Value, json};
use std::time::Duration;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{UnixListener, UnixStream};

const LONGEST_LINE: u64 = 4096;

#[derive(Deserialize)]
#[serde(tag = "op", rename_all = "snake_case", deny_unknown_fields)]
enum Request {
    Limit { port: u16, bits_per_second: u64 },
    Status,
}

pub async fn serve(listener: UnixListener, switch: Handle) {
    loop {
        match listener.accept().await {
            Ok((client, _)) => drop(tokio::spawn(converse(client, switch.clone()))),
            // Out of descriptors, until a client leaves.
            Err(_) => tokio::time::sleep(Duration::from_millis(100)).await,
        }
    }
}

async fn converse(client: UnixStream, switch: Handle) -> Result<()> {
    let mut client = BufReader::new(client);
    loop {
        let mut line = Vec::new();
        let mut limited = (&mut client).take(LONGEST_LINE);
        if limited.read_until(b'\n', &mut line).await? == 0 {
            return Ok(());
        }
        let reply = answer(&line, &switch)
            .unwrap_or_else(|error| json!({"ok": false, "error": format!("{error:#}")}));
        client.write_all(format!("{reply}\n").as_bytes()).await?;
    }
}

fn answer(line: &[u8], switch: &Handle) -> Result<Value> {
    Ok(match serde_json::from_slice(line)? {
        Request::Limit { port, bits_per_second } => {
            switch.call(move |switch| switch.fabric.limit(port, bits_per_second))?;
            json!({"ok": true})
        }
        Request::Status => json!({"ok": true, "dropped": switch.call(|switch| switch.drops())}),
    })
}
