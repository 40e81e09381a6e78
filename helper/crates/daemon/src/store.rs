//! Small JSON files that a helper leaves for its successor.

use anyhow::{Context, Result};
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

/// Replaces the file in one step, so that a crash leaves either version whole.
pub fn save(path: &Path, value: &impl Serialize) -> Result<()> {
    let write = || -> io::Result<()> {
        let draft = path.with_extension("new");
        let mut file = File::options()
            .create(true)
            .write(true)
            .truncate(true)
            .mode(0o600)
            .open(&draft)?;
        file.write_all(&serde_json::to_vec_pretty(value)?)?;
        fs::rename(draft, path)
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}

/// A file that cannot be read is reported and passed over: it must not keep the helper down.
pub fn load<T: DeserializeOwned>(path: &Path) -> Option<T> {
    let read = || -> io::Result<T> { Ok(serde_json::from_slice(&fs::read(path)?)?) };
    read()
        .inspect_err(|error| {
            if error.kind() != io::ErrorKind::NotFound {
                log!("ignoring {}: {error}", path.display());
            }
        })
        .ok()
}
