//! The control socket: a line of JSON in, a line of JSON out.

use crate::service::Service;
use crate::setup::Setup;
use crate::store::beside;
use anyhow::{Context, Result, bail, ensure};
use maelstrom_io::clock;
use maelstrom_model::config::Share;
use maelstrom_model::status::Counts;
use serde::Deserialize;
use serde_json::{Value, json};
use socket2::{Domain, SockAddr, Socket, Type};
use std::collections::HashMap;
use std::fs::{self, File, Permissions, TryLockError};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::fs::{FileTypeExt, OpenOptionsExt, PermissionsExt};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

const MAX_REQUEST: u64 = 4 << 20;
const MAX_CLIENTS: usize = 32;

#[derive(Deserialize)]
#[serde(tag = "op", rename_all = "lowercase")]
enum Request {
    Check { config: Setup },
    Announce { config: Setup },
    Configure { config: Setup },
    Serve { share: Share },
    Report { counts: HashMap<String, Counts> },
    Flush { peers: Vec<String> },
    Status,
}

/// The right to a socket's path and to the files beside it. Dropping it removes the socket.
pub struct Claim {
    path: PathBuf,
    _lock: File,
}

impl Drop for Claim {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}

pub fn listen(path: &Path) -> Result<(UnixListener, Claim)> {
    bind(path).with_context(|| format!("cannot listen on {}", path.display()))
}

fn bind(path: &Path) -> Result<(UnixListener, Claim)> {
    if let Some(folder) = path.parent() {
        fs::create_dir_all(folder)?;
    }
    // The lock settles a race between two helpers that both find a stale socket.
    let lock = File::options().create(true).append(true).mode(0o600).open(beside(path, "lock"))?;
    match lock.try_lock() {
        Err(TryLockError::WouldBlock) => bail!("another helper is running there"),
        result => result?,
    }
    if let Ok(found) = fs::symlink_metadata(path) {
        ensure!(found.file_type().is_socket(), "it exists and is not a socket");
        ensure!(UnixStream::connect(path).is_err(), "another program is listening there");
        fs::remove_file(path)?;
    }
    // Nobody can connect before `listen`, so the mode is right from the start, whatever the umask.
    let socket = Socket::new(Domain::UNIX, Type::STREAM, None)?;
    socket.bind(&SockAddr::unix(path)?)?;
    let claim = Claim { path: path.to_owned(), _lock: lock };
    fs::set_permissions(path, Permissions::from_mode(0o600))?;
    socket.listen(MAX_CLIENTS as i32)?;
    let listener = OwnedFd::from(socket).into();
    Ok((listener, claim))
}

/// Serves each client on a thread of its own, so that a silent one holds up no other.
pub fn serve(listener: &UnixListener, service: &Arc<Mutex<Service>>) {
    let clients = Arc::new(());
    for stream in listener.incoming() {
        let Ok(stream) = stream else {
            // Out of descriptors, most likely: wait for some to be freed.
            thread::sleep(Duration::from_millis(100));
            continue;
        };
        if Arc::strong_count(&clients) > MAX_CLIENTS {
            let _ = reply(&stream, &refusal(&format!("more than {MAX_CLIENTS} clients")));
            continue;
        }
        let (service, place) = (Arc::clone(service), Arc::clone(&clients));
        let _ = thread::Builder::new().name("control".into()).spawn(move || {
            let _ = converse(&stream, &service);
            drop(place);
        });
    }
}

fn converse(stream: &UnixStream, service: &Mutex<Service>) -> io::Result<()> {
    let mut reader = BufReader::new(stream);
    loop {
        let mut line = Vec::new();
        match reader.by_ref().take(MAX_REQUEST).read_until(b'\n', &mut line)? as u64 {
            0 => return Ok(()),
            MAX_REQUEST => return reply(stream, &refusal("the request is longer than 4 MiB")),
            _ => {}
        }
        let answer = answer(&line, service).unwrap_or_else(|error| refusal(&format!("{error:#}")));
        reply(stream, &answer)?;
    }
}

fn answer(line: &[u8], service: &Mutex<Service>) -> Result<Value> {
    let request = serde_json::from_slice(line).context("bad request")?;
    let mut service = Service::lock(service);
    match request {
        Request::Check { config } => service.check(&config)?,
        Request::Announce { config } => service.announce(&config)?,
        Request::Configure { config } => service.configure(config)?,
        Request::Serve { share } => service.serve(share)?,
        Request::Report { counts } => {
            service.pool.with_leader(move |edge| edge.add_counts(&counts, clock::now()))
        }
        Request::Flush { peers } => {
            service.pool.with_edges(move |edge| peers.iter().for_each(|name| edge.flush(name)))
        }
        Request::Status => return Ok(json!({"ok": true, "status": service.status()})),
    }
    Ok(json!({"ok": true}))
}

fn refusal(cause: &str) -> Value {
    json!({"ok": false, "error": cause})
}

fn reply(mut stream: &UnixStream, answer: &Value) -> io::Result<()> {
    stream.write_all(format!("{answer}\n").as_bytes())
}
