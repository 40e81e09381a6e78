//! What carries the frames of a port to a switch.

use maelstrom_sys::SendDrops;
use std::os::fd::BorrowedFd;
use std::time::Duration;

/// The most frames that are lent at once.
pub const BATCH: usize = 64;

#[derive(Clone, Copy)]
pub struct Arrival<'a> {
    pub data: &'a [u8],
    /// When it reached the machine, in nanoseconds of [`clock::now`](crate::clock::now). By the time
    /// of reading, a helper that was kept from running would take a waiting original for lost.
    pub nanos: u64,
    /// False if `data` is only the frame's start.
    pub is_whole: bool,
    /// Frames may have been dropped before this one, and `take_drops` has not yet told.
    pub after_drops: bool,
}

/// One worker's frames from and to a switch, with their shims. No call blocks.
pub trait Device: Send {
    /// Lends waiting frames, oldest first and at most [`BATCH`] to each call of `read`. Returns
    /// false only if none is left that came before `now`.
    fn lend(&mut self, now: Duration, read: impl FnMut(&[Arrival])) -> bool;

    /// The frames that found no room since the last call. It follows each `lend`, so it must be cheap.
    fn take_drops(&mut self) -> u64;

    /// The thousandths of the room that are waiting to be read.
    fn fill(&self) -> u32;

    /// Sends these, and returns what it could not. It is called on every turn, often with none.
    fn send<'a>(&mut self, frames: impl Iterator<Item = &'a [u8]>) -> SendDrops;

    /// To sleep on.
    fn sockets(&self) -> Vec<BorrowedFd<'_>>;

    /// False once it must be opened anew, as when its interface has been deleted.
    fn is_attached(&self) -> bool;
}
