//! Writes OUT under another name until it is whole, so that a failure leaves the old one alone.

use std::fs::{self, File, Metadata};
use std::io::{self, BufWriter, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result, bail};
use flate2::Compression;
use flate2::write::GzEncoder;

pub struct Output {
    path: PathBuf,
    sink: BufWriter<Sink>,
    /// A device or a pipe is written directly, and has none.
    draft: Option<Draft>,
    is_stdout: bool,
}

enum Sink {
    Plain(File),
    Gzip(Box<GzEncoder<File>>),
}

struct Draft {
    path: PathBuf,
    target: PathBuf,
}

impl Output {
    pub fn create(path: &Path, input: &Path) -> Result<Self> {
        let existing = fs::metadata(path).ok();
        let is = |other: io::Result<Metadata>| match (&existing, other) {
            (Some(a), Ok(b)) => (a.dev(), a.ino()) == (b.dev(), b.ino()),
            _ => false,
        };
        if is(fs::metadata(input)) {
            bail!("IN and OUT are the same file, {}", path.display());
        }
        let stdout = io::stdout().as_fd().try_clone_to_owned();
        let is_stdout = is(stdout.and_then(|fd| File::from(fd).metadata()));
        let (file, draft) = match existing {
            Some(existing) if !existing.is_file() => File::create(path).map(|file| (file, None)),
            _ => Draft::create(path, existing).map(|(file, draft)| (file, Some(draft))),
        }
        .with_context(|| cannot_write(path))?;
        let sink = match path.extension().is_some_and(|ending| ending == "gz") {
            true => Sink::Gzip(Box::new(GzEncoder::new(file, Compression::default()))),
            false => Sink::Plain(file),
        };
        Ok(Self {
            path: path.into(),
            sink: BufWriter::with_capacity(1 << 18, sink),
            draft,
            is_stdout,
        })
    }

    pub fn is_stdout(&self) -> bool {
        self.is_stdout
    }

    pub fn write(&mut self, bytes: &[u8]) -> Result<()> {
        let written = self.sink.write_all(bytes);
        written.with_context(|| cannot_write(&self.path))
    }

    pub fn commit(self) -> Result<()> {
        let commit = || -> io::Result<()> {
            if let Sink::Gzip(gzip) = self.sink.into_inner()? {
                gzip.finish()?;
            }
            self.draft
                .map_or(Ok(()), |draft| fs::rename(&draft.path, &draft.target))
        };
        commit().with_context(|| cannot_write(&self.path))
    }
}

fn cannot_write(path: &Path) -> String {
    format!("cannot write {}", path.display())
}

impl Draft {
    fn create(target: &Path, existing: Option<Metadata>) -> io::Result<(File, Self)> {
        let target = match existing {
            Some(_) => {
                // Renaming would get round the old file's write protection.
                File::options().write(true).open(target)?;
                fs::canonicalize(target)?
            }
            None => target.into(),
        };
        let time = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        let name = format!(".maelstrom-{}-{}", std::process::id(), time.subsec_nanos());
        let path = target.with_file_name(name);
        let file = File::create_new(&path)?;
        let draft = Self { path, target };
        if let Some(existing) = existing {
            file.set_permissions(existing.permissions())?;
        }
        Ok((file, draft))
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        // After a commit there is nothing left to remove.
        let _ = fs::remove_file(&self.path);
    }
}

impl Write for Sink {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match self {
            Self::Plain(file) => file.write(bytes),
            Self::Gzip(gzip) => gzip.write(bytes),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        match self {
            Self::Plain(file) => file.flush(),
            Self::Gzip(gzip) => gzip.flush(),
        }
    }
}
