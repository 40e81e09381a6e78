//! One worker's XDP sockets, and its packet ring for the frames that the program leaves to the kernel.

use super::hub::{Detour, Hub, lock};
use crate::device::{Arrival, BATCH, Device};
use crate::rings::Ring;
use crate::{clock, shim};
use arrayvec::ArrayVec;
use maelstrom_sys::filter::{Filter, Op};
use maelstrom_sys::xdp::{Program, Sockets};
use maelstrom_sys::{ReceiverOptions, SendDrops, nic};
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::{Arc, Mutex};
use std::time::Duration;

/// What an MTU does not count of the shim.
const ETHERNET: usize = 14;

pub struct Xdp {
    /// Until its first turn. Worker 0 brings the program for all.
    opening: Option<(Option<Detour>, Option<Program>)>,
    hub: Arc<Hub>,
    /// Only the worker's former port has them too, so the lock is never waited for.
    sockets: Arc<Mutex<Sockets>>,
    descriptors: Vec<OwnedFd>,
    ring: Ring,
    longest: usize,
}

impl Xdp {
    pub fn open(interface: &str, worker: usize, options: &ReceiverOptions) -> io::Result<Self> {
        let (ring, longest) = (Ring::open(interface, options)?, nic::mtu(interface)? + ETHERNET);
        let hub = Hub::of(interface, longest)?;
        let filter = options.filter.clone().unwrap_or_else(all_to_the_first);
        let program =
            (worker == 0).then(|| hub.interface.load(&filter, shim::ETHER_TYPE)).transpose()?;
        let sockets = hub.sockets(worker)?;
        let descriptors = lock(&sockets).descriptors()?;
        let opening = Some((Detour::begin(interface)?, program));
        Ok(Self { opening, hub, sockets, descriptors, ring, longest })
    }
}

fn all_to_the_first() -> Filter {
    let mut filter = Filter::default();
    let [mine] = filter.labels();
    filter.then(&[Op::Set(0), Op::IfWorker(0, mine)]).place(mine).then(&[Op::Accept(true)]);
    filter
}

impl Device for Xdp {
    /// Frames from after `now` wait for the next turn. One of them might else overtake a frame that
    /// came to another queue just after that was looked at.
    fn lend(&mut self, now: Duration, mut read: impl FnMut(&[Arrival])) -> bool {
        if let Some((_detour, Some(program))) = self.opening.take() {
            self.hub.choose(program);
        }
        let (mut sockets, now, start) = (lock(&self.sockets), clock::nanos(now), clock::start());
        let mut left = BATCH;
        while left > 0 {
            let passed = self.ring.next_arrival().filter(|&time| time <= now);
            let count = sockets.lend(left, start + passed.unwrap_or(now), |frames, after_drops| {
                let frames = frames.iter().map(|&(data, time)| Arrival {
                    data,
                    nanos: time.saturating_sub(start),
                    is_whole: true,
                    after_drops,
                });
                read(&frames.collect::<ArrayVec<_, BATCH>>());
            });
            match (count, passed) {
                (0, None) => return false,
                (0, Some(_)) => _ = self.ring.lend(1, &mut read),
                _ => {}
            }
            left -= count.max(1);
        }
        true
    }

    fn take_drops(&mut self) -> u64 {
        lock(&self.sockets).take_drops() + self.ring.take_drops()
    }

    fn fill(&self) -> u32 {
        lock(&self.sockets).fill().max(self.ring.receiver.fill())
    }

    fn send<'a>(&mut self, frames: impl Iterator<Item = &'a [u8]>) -> SendDrops {
        lock(&self.sockets).send(frames, self.longest)
    }

    fn sockets(&self) -> Vec<BorrowedFd<'_>> {
        self.descriptors.iter().map(AsFd::as_fd).chain([self.ring.receiver.as_fd()]).collect()
    }

    fn is_attached(&self) -> bool {
        self.ring.receiver.is_attached()
    }
}
