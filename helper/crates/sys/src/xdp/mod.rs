//! AF_XDP: frames go from an interface's driver to the workers, past the kernel's stack.
//!
//! A socket receives only from the queue that it is bound to, so each worker has one on every queue,
//! and those of a queue share its memory. A program picks the worker. It cannot copy a frame, so
//! what concerns several workers goes on to the kernel, where packet rings can get it.

#[allow(unsafe_code)]
mod bpf;
mod interface;
#[allow(unsafe_code)]
mod mapping;
mod program;
#[allow(unsafe_code)]
mod queue;
mod sockets;

pub use bpf::Program;
pub use interface::Interface;
pub use sockets::Sockets;
