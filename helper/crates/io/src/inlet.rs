//! Turns a receive ring into batches of events: frames with their times of arrival, and word of the
//! gaps between them.

use crate::clock;
use crate::port::Layout;
use arrayvec::ArrayVec;
use maelstrom_model::port::{Event, Side, Via};
use maelstrom_model::status::Reasons;
use maelstrom_sys::{Receiver, ReceiverOptions, Sender};
use std::io;
use std::time::{Duration, SystemTime};

const BATCH: usize = 64;
/// For all rings together.
const RING_BYTES: usize = 16 << 20;
const MIN_RING_BYTES: usize = 2 << 20;
/// An Ethernet header with its tags and labels, which an MTU does not count.
const FRAMING: usize = 42;

/// With room for what a port makes of each frame.
pub type Batch<'a> = ArrayVec<(Event<'a>, Duration), { 4 * BATCH }>;

pub struct Inlet {
    pub receiver: Receiver,
    side: Side,
    via: Via,
    /// The kernel says that it dropped frames, but not where: any time up to this one is suspect.
    gaps_until: Option<Duration>,
    drops: u64,
    is_behind: bool,
}

/// With the layout's filter of this `number`, and one part in `share` of the rings' memory.
pub fn options(mtu: usize, layout: &Layout, [number, share]: [usize; 2]) -> ReceiverOptions {
    ReceiverOptions {
        max_frame: mtu + FRAMING,
        ring_bytes: (RING_BYTES / share / layout.workers).max(MIN_RING_BYTES),
        filter: layout.filters[number].clone(),
        ..ReceiverOptions::default()
    }
}

impl Inlet {
    pub fn open(
        interface: &str,
        side: Side,
        via: Via,
        options: ReceiverOptions,
    ) -> io::Result<Self> {
        let receiver = Receiver::open(interface, &options)?;
        Ok(Self { receiver, side, via, gaps_until: None, drops: 0, is_behind: false })
    }

    /// The frames dropped since the last call, and the thousandths of the ring that are filled.
    pub fn backlog(&mut self) -> (u64, u32) {
        (std::mem::take(&mut self.drops), if self.is_behind { self.receiver.fill() } else { 0 })
    }

    /// Lends what has come, and returns whether more may be waiting.
    ///
    /// Times are the kernel's. By our own clock, a helper that was kept from running would take an
    /// original for lost while it still lay in the ring.
    pub fn read(
        &mut self,
        dropped: &mut Reasons,
        mut take: impl FnMut(&[(Event, Duration)]),
    ) -> bool {
        let (now, side, via) = (clock::now(), self.side, self.via);
        let (mut own_clock, mut wall_clock) = (now, SystemTime::now());
        // A diverted frame that finds no room is lost, and not merely unseen.
        let gap = (via == Via::Tap).then_some(Event::Gap(side));
        let mut warned = false;
        let count = self.receiver.lend(BATCH, |frames| {
            let mut batch = Batch::new();
            for frame in frames {
                if frame.arrived > wall_clock {
                    (own_clock, wall_clock) = (clock::now(), SystemTime::now());
                }
                let time = own_clock
                    .saturating_sub(wall_clock.duration_since(frame.arrived).unwrap_or_default());
                warned |= frame.after_drops;
                if frame.after_drops || self.gaps_until.is_some() {
                    batch.extend(gap.map(|gap| (gap, time)));
                    self.gaps_until.take_if(|until| time > *until);
                }
                match via {
                    _ if frame.length == frame.data.len() => {
                        batch.push((Event::Frame(side, via, frame.data), time))
                    }
                    Via::Diversion => dropped.add("too_long", 1),
                    _ => batch.push((Event::Oversized(side), time)),
                }
            }
            if !batch.is_empty() {
                take(&batch);
            }
        });
        // A ring that overflowed yields a full batch, so light traffic never pays for this call.
        let drops = if count >= BATCH || warned { self.receiver.take_drops() } else { 0 };
        self.is_behind = count >= BATCH || drops > 0;
        if drops > 0 {
            dropped.add("ring", drops);
            (self.drops, self.gaps_until) = (self.drops + drops, Some(clock::now()));
        } else if !self.is_behind {
            (self.gaps_until.take().and(gap).into_iter()).for_each(|gap| take(&[(gap, now)]));
            take(&[(Event::CaughtUp(side, via), now)]);
        }
        self.is_behind
    }
}

pub fn flush(sender: &mut Sender, dropped: &mut Reasons) {
    sender.flush();
    let drops = sender.take_drops();
    dropped.add("send_queue_full", drops.full);
    dropped.add("send_too_long", drops.too_long);
    dropped.add("send_link_down", drops.down);
}

/// The worse backlog of these.
pub fn backlog<'a>(inlets: impl Iterator<Item = &'a mut Inlet>) -> (Event<'static>, Duration) {
    let each = inlets.map(Inlet::backlog);
    let (dropped, fill) = each.fold((0, 0), |most, each| (each.0.max(most.0), each.1.max(most.1)));
    (Event::Backlog { dropped, fill }, Duration::ZERO)
}
