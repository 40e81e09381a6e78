//! Errors from system calls, in words for the operator.

use std::io;

/// Says where an error happened, and what to do about the two that operators meet.
pub fn explain(interface: &str, action: &str, error: io::Error) -> io::Error {
    let message = match error.raw_os_error() {
        Some(libc::ENODEV) => format!("there is no interface {interface}"),
        Some(libc::EPERM | libc::EACCES) => format!(
            "no privilege to {action} {interface}: run as root, or with CAP_NET_RAW and CAP_NET_ADMIN"
        ),
        _ => format!("cannot {action} {interface}: {error}"),
    };
    io::Error::new(error.kind(), message)
}
