//! The kernel's monotonic clock, whose reading `Instant` hides.

/// In nanoseconds. An XDP program reads the same clock.
#[inline]
pub fn monotonic() -> u64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the call writes one such structure.
    unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC, &raw mut time) };
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

/// In a time namespace, this process may read it otherwise than the kernel does.
pub(crate) fn is_shifted() -> bool {
    let offsets = std::fs::read_to_string("/proc/self/timens_offsets").unwrap_or_default();
    let line = offsets.lines().find_map(|line| line.strip_prefix("monotonic"));
    line.is_some_and(|line| line.split_whitespace().any(|number| number != "0"))
}
