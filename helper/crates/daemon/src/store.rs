//! Small JSON files that a helper leaves for its successor.

use serde::Serialize;
use serde::de::DeserializeOwned;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

/// The path of one of the helper's own files, such as `helper.sock.lock`.
pub fn beside(socket: &Path, suffix: &str) -> PathBuf {
    let mut path = socket.as_os_str().to_owned();
    path.push(format!(".{suffix}"));
    path.into()
}

/// A file that cannot be read or written is reported and passed over: it must not stop the helper.
pub struct Store {
    path: PathBuf,
    failure: Option<String>,
}

impl Store {
    pub fn new(path: PathBuf) -> Self {
        Self { path, failure: None }
    }

    /// Why the last value is not saved.
    pub fn failure(&self) -> Option<&str> {
        self.failure.as_deref()
    }

    pub fn load<T: DeserializeOwned>(&self) -> Option<T> {
        let read = || -> io::Result<T> { Ok(serde_json::from_slice(&fs::read(&self.path)?)?) };
        read()
            .inspect_err(|error| {
                if error.kind() != io::ErrorKind::NotFound {
                    log!("ignoring {}: {error}", self.path.display());
                }
            })
            .ok()
    }

    /// Replaces the file in one step, so that a crash leaves either version whole.
    pub fn save(&mut self, value: &impl Serialize) {
        let draft = self.path.with_extension("new");
        let write = || -> io::Result<()> {
            let mut file =
                File::options().create(true).write(true).truncate(true).mode(0o600).open(&draft)?;
            file.write_all(&serde_json::to_vec_pretty(value)?)?;
            fs::rename(&draft, &self.path)
        };
        let failure = write().err().map(|error| {
            let _ = fs::remove_file(&draft);
            format!("cannot write {}: {error}", self.path.display())
        });
        if let Some(cause) = failure.as_ref().filter(|_| failure != self.failure) {
            log!("{cause}");
        }
        self.failure = failure;
    }

    /// Whether the file holds this value already.
    pub fn holds(&self, value: &impl Serialize) -> bool {
        fs::read(&self.path).ok() == serde_json::to_vec_pretty(value).ok()
    }

    pub fn remove(&self) {
        let _ = fs::remove_file(&self.path);
    }
}
