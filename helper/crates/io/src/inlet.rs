//! Turns a receive ring into batches of events: frames with their times of arrival, and word of the
//! gaps between them.

use crate::clock;
use crate::device::BATCH;
use crate::gaps::Gaps;
use crate::rings::Ring;
use arrayvec::ArrayVec;
use maelstrom_model::port::{Event, Side, Via};
use maelstrom_model::status::Reasons;
use maelstrom_sys::{Receiver, ReceiverOptions, SendDrops, Sender};
use std::io;
use std::time::Duration;

/// With room for what a port makes of each frame.
pub type Batch<'a> = ArrayVec<(Event<'a>, Duration), { 3 * BATCH }>;

pub struct Inlet {
    ring: Ring,
    side: Side,
    via: Via,
    gaps: Gaps,
}

impl Inlet {
    pub fn open(
        interface: &str,
        side: Side,
        via: Via,
        options: ReceiverOptions,
    ) -> io::Result<Self> {
        Ok(Self { ring: Ring::open(interface, &options)?, side, via, gaps: Gaps::default() })
    }

    pub fn receiver(&self) -> &Receiver {
        &self.ring.receiver
    }

    /// Lends what has come, and returns whether more may be waiting.
    pub fn read(
        &mut self,
        dropped: &mut Reasons,
        mut take: impl FnMut(&[(Event, Duration)]),
    ) -> bool {
        let (now, side, via) = (clock::now(), self.side, self.via);
        // A diverted frame that finds no room is lost, and not merely unseen.
        let tells_gaps = via == Via::Tap;
        let more = self.ring.lend(BATCH, |frames| {
            let mut batch = Batch::new();
            for frame in frames {
                let time = Duration::from_nanos(frame.nanos);
                if self.gaps.precede(frame) && tells_gaps {
                    batch.push((Event::Gap(side), time));
                }
                match via {
                    _ if frame.is_whole => batch.push((Event::Frame(side, via, frame.data), time)),
                    Via::Diversion => dropped.add("too_long", 1),
                    _ => batch.push((Event::Oversized(side), time)),
                }
            }
            take(&batch);
        });
        if self.gaps.end_turn(more, self.ring.take_drops(), dropped) && tells_gaps {
            take(&[(Event::Gap(side), now)]);
        }
        if !self.gaps.is_behind() {
            take(&[(Event::CaughtUp(side, via), now)]);
        }
        self.gaps.is_behind()
    }
}

pub fn flush(sender: &mut Sender, dropped: &mut Reasons) {
    sender.flush();
    count_unsent(sender.take_drops(), dropped);
}

pub fn count_unsent(drops: SendDrops, dropped: &mut Reasons) {
    dropped.add("send_queue_full", drops.full);
    dropped.add("send_too_long", drops.too_long);
    dropped.add("send_link_down", drops.down);
}

/// The worse backlog of these.
pub fn backlog<'a>(inlets: impl Iterator<Item = &'a mut Inlet>) -> (Event<'static>, Duration) {
    let each = inlets.map(|inlet| inlet.gaps.backlog(|| inlet.ring.receiver.fill()));
    let (dropped, fill) = each.fold((0, 0), |most, each| (each.0.max(most.0), each.1.max(most.1)));
    (Event::Backlog { dropped, fill }, Duration::ZERO)
}
