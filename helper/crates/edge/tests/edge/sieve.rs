//! Which workers get a frame. The kernel runs their filters, on Unix sockets, which need no root.

use maelstrom_io::steering::{Source, filter};
use maelstrom_model::plan::Plan;
use maelstrom_model::port::{Side, Via};
use std::os::unix::net::UnixDatagram;

/// One socket pair for each worker.
pub struct Sieve(Vec<(UnixDatagram, UnixDatagram)>);

impl Sieve {
    pub fn new(plans: &[Plan], source: Source) -> Self {
        let pair = |plan| {
            let (near, far) = UnixDatagram::pair().unwrap();
            if let Some(filter) = filter(plan, source) {
                socket2::SockRef::from(&far).attach_filter(&filter.assemble()).unwrap();
            }
            far.set_nonblocking(true).unwrap();
            (near, far)
        };
        Self(plans.iter().map(pair).collect())
    }

    pub fn workers(&self, frame: &[u8]) -> Vec<usize> {
        let passes = |&worker: &usize| {
            let (near, far) = &self.0[worker];
            near.send(frame).unwrap();
            far.recv(&mut [0]).is_ok()
        };
        (0..self.0.len()).filter(passes).collect()
    }
}

pub struct Steering {
    /// By side, the tap's and the diversion's.
    wire: [[Sieve; 2]; 2],
    switch: Sieve,
}

impl Steering {
    pub fn new(plans: &[Plan]) -> Self {
        let sources = [Side::Lan, Side::Wan].map(|it| [Source::Tap(it), Source::Diversion(it)]);
        Self {
            wire: sources.map(|both| both.map(|source| Sieve::new(plans, source))),
            switch: Sieve::new(plans, Source::Switch),
        }
    }

    /// It also checks that the frame would go to the same ones behind a switch's shim.
    pub fn workers(&self, side: Side, via: Via, frame: &[u8]) -> Vec<usize> {
        let is_diverted = via == Via::Diversion;
        let workers = self.wire[side as usize][usize::from(is_diverted)].workers(frame);
        let shim = [0x88, 0xB5, 1 + u8::from(is_diverted), side as u8];
        // A switch hands over no frame with two tags.
        if frame[12..14] != [0x88, 0xA8] {
            assert_eq!(self.switch.workers(&[&[0; 12][..], &shim, frame].concat()), workers);
        }
        assert!(workers.len() == 1 || (!is_diverted && workers.len() == self.switch.0.len()));
        workers
    }
}
