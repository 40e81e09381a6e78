//! One worker's sockets, one on each queue, as a single stream of frames.

use super::program::STAMP;
use super::queue::{RECEIVE_RING, Socket};
use crate::sender::SendDrops;
use prefetch_index::prefetch_index;
use std::io;
use std::os::fd::{AsFd, OwnedFd};

/// The most frames that are lent, or pushed, at once.
const BATCH: usize = 64;
/// By so many frames, the fetching of their times runs ahead.
const AHEAD: u32 = 8;

pub struct Sockets {
    pub(super) each: Vec<Socket>,
    /// The one that sends, since frames on several queues could overtake each other.
    sender: usize,
    /// The sockets on which frames are waiting.
    cursors: Vec<Cursor>,
    /// A frame that came in pieces.
    joined: Vec<u8>,
    drops: u64,
    is_down: bool,
}

struct Cursor {
    socket: usize,
    taken: u32,
    /// Of the next frame; the greatest if there is none.
    time: u64,
}

#[inline]
fn time_of(socket: &Socket, ahead: u32) -> u64 {
    let stamp = socket.piece(ahead).and_then(|(bytes, _)| bytes.first_chunk::<STAMP>());
    stamp.map_or(u64::MAX, |stamp| u64::from_ne_bytes(*stamp))
}

impl Sockets {
    pub(super) fn new(each: Vec<Socket>, sender: usize) -> Self {
        Self { each, sender, cursors: Vec::new(), joined: Vec::new(), drops: 0, is_down: false }
    }

    /// Lends up to `limit` frames that came by `until`, in the order in which they came, whatever
    /// their queues. Each has its time on [the monotonic clock](crate::clock::monotonic), which has
    /// overwritten its first eight bytes. The flag says that `take_drops` has something to tell.
    /// Returns how many there were: 0 only if none is left.
    #[inline]
    pub fn lend(
        &mut self,
        limit: usize,
        until: u64,
        read: impl FnOnce(&[(&[u8], u64)], bool),
    ) -> usize {
        self.cursors.clear();
        for (number, socket) in self.each.iter_mut().enumerate() {
            self.drops += socket.look();
            let time = time_of(socket, 0);
            self.cursors.extend((time <= until).then_some(Cursor {
                socket: number,
                taken: 0,
                time,
            }));
        }
        if self.cursors.is_empty() {
            return 0;
        }
        let (mut batch, mut count) = ([(&[][..], 0); BATCH], 0);
        while count < limit.min(BATCH)
            && let Some(next) = self.cursors.iter_mut().min_by_key(|cursor| cursor.time)
            && next.time <= until
        {
            let socket = &self.each[next.socket];
            match socket.piece(next.taken) {
                Some((frame, false)) => (batch[count], count) = ((frame, next.time), count + 1),
                // One in pieces is lent alone, as they are joined in one buffer.
                _ if count > 0 => break,
                _ => {
                    self.joined.clear();
                    while let Some((piece, goes_on)) = socket.piece(next.taken) {
                        self.joined.extend_from_slice(piece);
                        next.taken += 1;
                        if !goes_on {
                            break;
                        }
                    }
                    (batch[0], count) = ((&self.joined[..], next.time), 1);
                    break;
                }
            }
            socket
                .piece(next.taken + AHEAD)
                .into_iter()
                .for_each(|(later, _)| prefetch_index(later, 0));
            next.taken += 1;
            next.time = time_of(socket, next.taken);
        }
        read(&batch[..count], self.drops > 0);
        for cursor in self.cursors.iter().filter(|cursor| cursor.taken > 0) {
            self.each[cursor.socket].release(cursor.taken);
        }
        count
    }

    /// The frames that found no room, as far as `lend` has seen, since the last call.
    pub fn take_drops(&mut self) -> u64 {
        std::mem::take(&mut self.drops)
    }

    /// The thousandths of the fullest socket that are waiting to be read.
    pub fn fill(&self) -> u32 {
        1000 * self.each.iter().map(Socket::backlog).max().unwrap_or(0) / RECEIVE_RING
    }

    /// Sends those of at most `longest` bytes, a limit that the kernel does not check.
    pub fn send<'a>(
        &mut self,
        frames: impl Iterator<Item = &'a [u8]>,
        longest: usize,
    ) -> SendDrops {
        let (socket, mut drops, mut too_long) =
            (&mut self.each[self.sender], SendDrops::default(), 0);
        let mut frames = frames
            .filter(|frame| {
                too_long += u64::from(frame.len() > longest);
                frame.len() <= longest
            })
            .peekable();
        loop {
            // They would wait in the ring, and be stale by the time that the interface is up.
            if self.is_down && socket.wake().is_none() {
                drops.down += frames.count() as u64;
                break;
            }
            if frames.peek().is_some() {
                drops.full += socket.push(frames.by_ref().take(BATCH));
            }
            let refused = socket.wake();
            (self.is_down, drops.full) = (refused.is_none(), drops.full + refused.unwrap_or(0));
            if frames.peek().is_none() {
                break;
            }
        }
        SendDrops { too_long, ..drops }
    }

    /// Copies of the descriptors, to sleep on.
    pub fn descriptors(&self) -> io::Result<Vec<OwnedFd>> {
        self.each.iter().map(|socket| socket.as_fd().try_clone_to_owned()).collect()
    }
}
