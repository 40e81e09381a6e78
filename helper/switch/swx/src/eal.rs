//! Starts DPDK's environment, which owns the memory of tables and most registers.

use crate::ffi;
use anyhow::{Context, Result, bail};
use std::ffi::CString;
use std::{fs, io};

/// Ordinary memory, no devices, and nothing shared with other processes. The memory holds two
/// pipelines, as a reload needs, and is not touched until it is used.
const SELF_CONTAINED: &str =
    "--no-huge -m 512 --no-pci --no-shconf --no-telemetry --log-level=*:error";

/// Call it once, on the thread that will move the frames. `arguments` replace the default ones.
pub fn start(arguments: &[String]) -> Result<()> {
    let mut words = vec!["maelstrom-dpdk".to_owned()];
    if arguments.is_empty() {
        words.extend(SELF_CONTAINED.split(' ').map(Into::into));
        // Otherwise DPDK pins this thread to the first core, in every switch on the machine.
        words.push(format!("--lcores=0@({})", allowed_cores()?));
    }
    words.extend_from_slice(arguments);
    let pointers: Result<Vec<_>, _> = words
        .iter()
        .map(|word| CString::new(&**word).map(CString::into_raw))
        .chain([Ok(std::ptr::null_mut())])
        .collect();
    // SAFETY: DPDK may reorder and keep the arguments, so they and their array are never freed.
    if unsafe { ffi::rte_eal_init(words.len().try_into()?, pointers?.leak().as_mut_ptr()) } < 0 {
        let cause = io::Error::from_raw_os_error(ffi::glue_errno());
        bail!("DPDK does not start with `{}`: {cause}", words[1..].join(" "));
    }
    Ok(())
}

fn allowed_cores() -> Result<String> {
    let status = fs::read_to_string("/proc/self/status").context("cannot read /proc/self")?;
    let cores = status.lines().find_map(|line| line.strip_prefix("Cpus_allowed_list:"));
    Ok(cores.context("/proc names no cores")?.trim().into())
}
