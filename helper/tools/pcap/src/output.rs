//! OUT has no name until it is whole, so that neither a failure nor a signal leaves a part of it.

use std::fs::{self, File, Metadata};
use std::io::{self, BufWriter, IsTerminal, Seek, Write};
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use flate2::Compression;
use flate2::write::GzEncoder;
use rustix::fs::{AtFlags, CWD, linkat};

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
    target: PathBuf,
    /// Of the file that it replaces.
    existing: Option<Metadata>,
}

fn duplicate(stream: impl AsFd) -> io::Result<File> {
    stream.as_fd().try_clone_to_owned().map(File::from)
}

fn metadata(path: &Path, stream: impl AsFd) -> io::Result<Metadata> {
    match path.as_os_str() == "-" {
        true => duplicate(stream)?.metadata(),
        false => fs::metadata(path),
    }
}

impl Output {
    /// `-` is the standard stream, for either path.
    pub fn create(path: &Path, input: &Path) -> Result<Self> {
        let existing = metadata(path, io::stdout()).ok();
        let is = |other: io::Result<Metadata>| match (&existing, other) {
            (Some(a), Ok(b)) => (a.dev(), a.ino()) == (b.dev(), b.ino()),
            _ => false,
        };
        let is_stream = path.as_os_str() == "-";
        let path = match is_stream {
            true => Path::new("standard output"),
            false => path,
        };
        if is_stream && io::stdout().is_terminal() {
            bail!("standard output is a terminal: redirect it, or name a file as OUT");
        }
        // One socket may well be both standard streams.
        let is_file = existing.as_ref().is_some_and(Metadata::is_file);
        if (is_file || !is_stream) && is(metadata(input, io::stdin())) {
            bail!("IN and OUT are the same file, {}", path.display());
        }
        let is_stdout = is(metadata(Path::new("-"), io::stdout()));
        let (file, draft) = match existing {
            _ if is_stream => duplicate(io::stdout()).map(|file| (file, None)),
            Some(_) if !is_file => File::create(path).map(|file| (file, None)),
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
            let file = match self.sink.into_inner()? {
                Sink::Plain(file) => file,
                Sink::Gzip(gzip) => gzip.finish()?,
            };
            self.draft.map_or(Ok(()), |draft| draft.publish(&file))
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
            None => std::path::absolute(target)?,
        };
        let draft = Self { target, existing };
        Ok((tempfile::tempfile_in(draft.folder())?, draft))
    }

    fn folder(&self) -> &Path {
        self.target.parent().unwrap_or(&self.target)
    }

    /// A link cannot replace a file, so it has a passing name first.
    fn publish(&self, mut file: &File) -> io::Result<()> {
        let unnamed = format!("/proc/self/fd/{}", file.as_raw_fd());
        let mut builder = tempfile::Builder::new();
        let builder = builder.prefix(".maelstrom-");
        let link = |name: &Path| Ok(linkat(CWD, &unnamed, CWD, name, AtFlags::SYMLINK_FOLLOW)?);
        let keep_mode = |file: &File| match &self.existing {
            Some(existing) => file.set_permissions(existing.permissions()),
            None => Ok(()),
        };
        keep_mode(file)?;
        let named = match builder.make_in(self.folder(), link) {
            Ok(linked) => linked.into_temp_path(),
            // NFS and FAT have no O_TMPFILE, and there the draft is a deleted file.
            Err(_) => {
                let mut copy = builder.make_in(self.folder(), |name| File::create_new(name))?;
                keep_mode(copy.as_file())?;
                file.rewind()?;
                io::copy(&mut file, copy.as_file_mut())?;
                copy.into_temp_path()
            }
        };
        Ok(named.persist(&self.target)?)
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
