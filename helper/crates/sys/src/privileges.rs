//! Gives up the capabilities that a daemon does not need.

use caps::{CapSet, Capability, CapsHashSet};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

/// To load a program, and to lock the sockets' memory.
pub const FOR_XDP: &[Capability] = &[Capability::CAP_BPF, Capability::CAP_IPC_LOCK];

/// Keeps raw sockets and interface settings, and the way to `paths`. Capabilities belong to a
/// thread, so call it before starting any.
pub fn confine<'a>(paths: impl IntoIterator<Item = &'a Path>) -> io::Result<()> {
    confine_with(&[], paths)
}

/// The same, and keeps `more`.
pub fn confine_with<'a>(
    more: &[Capability],
    paths: impl IntoIterator<Item = &'a Path>,
) -> io::Result<()> {
    let mut kept = CapsHashSet::from([Capability::CAP_NET_RAW, Capability::CAP_NET_ADMIN]);
    kept.extend(more);
    if paths.into_iter().any(is_in_anothers_folder) {
        kept.insert(Capability::CAP_DAC_OVERRIDE);
    }
    keep(&kept).map_err(|error| io::Error::other(format!("cannot give up privileges: {error}")))
}

/// Root reaches into a user's own folders only by a capability.
fn is_in_anothers_folder(path: &Path) -> bool {
    let path = std::path::absolute(path).unwrap_or_default();
    let mut folders = path.ancestors().filter_map(|each| each.metadata().ok());
    folders.any(|folder| folder.uid() != 0)
}

fn keep(wanted: &CapsHashSet) -> Result<(), caps::errors::CapsError> {
    let held = caps::read(None, CapSet::Permitted)?;
    if held.contains(&Capability::CAP_SETPCAP) {
        for unwanted in caps::read(None, CapSet::Bounding)?.difference(wanted) {
            caps::drop(None, CapSet::Bounding, *unwanted)?;
        }
    }
    caps::clear(None, CapSet::Inheritable)?;
    caps::set(None, CapSet::Effective, &(&held & wanted))?;
    caps::set(None, CapSet::Permitted, &(&held & wanted))
}
