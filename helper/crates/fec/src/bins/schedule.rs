//! Which bin each member joins, and when a bin fires. A block code has one layer, of generations.

use std::collections::VecDeque;
use std::time::Duration;

use maelstrom_wire::{Packet, Repair};
use prefetch_index::prefetch_index;

use super::bin::Bin;
use super::segment::Header;
use crate::credit::Credit;
use crate::recovery::member::Entry;
use crate::scheme::{Emit, Encode, EncoderConfig, SIZE_CLASSES};
use crate::vector::dispatch::with_crcs;
use crate::vector::lines::{Crcs, LINE, Lines};

/// How a code sums its bins' members, and sends the sums.
pub(crate) trait Binned: Send {
    /// Whether a bin may fire a round after its last member.
    const MAY_DELAY: bool;
    /// Whether a lone bin that is flushed starts its count afresh.
    const RESTARTS: bool;

    /// Members in a full bin, and the bins of each layer.
    fn shape(&self) -> (u8, &[u16]);

    /// Adds a member to its bin of each layer. `scratch` has room for it in whole lines.
    fn absorb<'a>(
        &self,
        bins: impl Iterator<Item = &'a mut Bin>,
        packet: &Packet,
        epoch: u16,
        scratch: &mut [u8],
    ) -> Crcs;

    /// When a bin is due to be flushed, and when it is even without credit. `wait` is the flush
    /// age times its layer's interleave.
    fn due(
        &self,
        bin: &Bin,
        wait: Duration,
        config: &EncoderConfig,
    ) -> Option<(Duration, Option<Duration>)>;

    fn fire(&self, bin: &mut Bin, header: Header, config: &EncoderConfig, emit: Emit);
}

pub(crate) struct Schedule<C> {
    code: C,
    config: EncoderConfig,
    /// All those of one size class, then those of the next.
    layers: Vec<Layer>,
    /// Each class's next member's number. The schedule runs on where the wire's 32 bits wrap.
    next: [u64; SIZE_CLASSES],
    /// In bits.
    credit: Credit,
    /// Room for a member's canonical form.
    member: Lines,
}

#[derive(Debug)]
struct Layer {
    bins: Vec<Bin>,
    /// The next member's bin.
    turn: usize,
    /// The member that opened each bin, oldest first. Only the front is sure to be still open.
    opened: VecDeque<(usize, u64)>,
}

impl<C: Binned> Encode for Schedule<C> {
    fn push(&mut self, packet: &Packet, dropped: bool, now: Duration, emit: Emit) -> u64 {
        let (len, delayed, mut fired) = (packet.bytes().len(), self.is_delayed(), 0);
        let class = self.config.size_class(len);
        let (number, (r, interleaves)) = (self.next[class], self.code.shape());
        let places = class * interleaves.len()..(class + 1) * interleaves.len();
        for layer in places.clone().filter(|_| delayed) {
            let bin = self.layers[layer].turn;
            if self.layers[layer].bins[bin].phase == 0 {
                fired += self.fire(layer, bin, false, now, emit);
            }
        }

        let scratch = self.member.room(len.next_multiple_of(LINE));
        let bins = (self.layers[places.clone()].iter_mut()).map(|layer| layer.join(number, now));
        let crcs = self.code.absorb(bins, packet, self.config.epoch, scratch);
        let entry = Entry {
            identifier: with_crcs(packet, crcs),
            marks: packet.marks(),
            sequence: number as u16,
        }
        .to_bytes();

        for place in places {
            let layer = &mut self.layers[place];
            let turn = layer.turn;
            layer.turn = if turn + 1 == layer.bins.len() { 0 } else { turn + 1 };
            prefetch_index(&layer.bins, layer.turn);
            let bin = &mut layer.bins[turn];
            let last = bin.phase + 1 == r;
            bin.recipe.push(entry);
            bin.dropped += u8::from(dropped);
            bin.phase = if last { 0 } else { bin.phase + 1 };
            if !delayed && last {
                fired += self.fire(place, turn, false, now, emit);
            }
        }
        self.next[class] += 1;
        fired
    }

    /// Short packets come first, since long ones could take all of the credit.
    fn flush(&mut self, all: bool, now: Duration, emit: Emit) -> u64 {
        let (each, mut fired) = (self.code.shape().1.len(), 0);
        let classes = (0..self.layers.len()).step_by(each);
        for first in classes.clone().filter(|_| all).chain(classes.rev()) {
            for layer in first..first + each {
                while let Some(&(bin, _)) = self.layers[layer].opened.front()
                    && (all || self.next_flush(layer).is_some_and(|at| at <= now))
                {
                    fired += self.fire(layer, bin, true, now, emit);
                }
            }
        }
        fired
    }

    fn next_deadline(&self) -> Option<Duration> {
        (0..self.layers.len()).filter_map(|layer| self.next_flush(layer)).min()
    }

    fn reconfigure(&mut self, config: EncoderConfig) {
        self.config = config;
        (self.credit).set_rate(config.budget_bps, config.credit_cap());
    }
}

impl<C: Binned> Schedule<C> {
    pub(crate) fn new(code: C, config: EncoderConfig) -> Self {
        Self {
            layers: Layer::all(code.shape(), config.by_size),
            code,
            config,
            next: [0; SIZE_CLASSES],
            credit: Credit::new(config.budget_bps, config.credit_cap()),
            member: Lines::default(),
        }
    }

    fn is_delayed(&self) -> bool {
        C::MAY_DELAY && self.config.delayed
    }

    /// When the layer's oldest bin is both due and affordable.
    fn next_flush(&self, layer: usize) -> Option<Duration> {
        let Layer { bins, opened, .. } = &self.layers[layer];
        let &(bin, _) = opened.front().filter(|_| self.config.budget_bps > 0)?;
        let wait = self.config.flush_age.checked_mul(bins.len() as u32)?;
        let (due, regardless) = self.code.due(&bins[bin], wait, &self.config)?;
        let first = layer.is_multiple_of(self.code.shape().1.len());
        let reserve = if first { 0 } else { self.credit.cap() / 2 };
        let affordable = due.max(self.credit.above_at(reserve)?);
        Some(regardless.map_or(affordable, |time| time.min(affordable)))
    }

    /// Returns the number of repairs, which is 0 for an empty bin.
    fn fire(&mut self, place: usize, bin: usize, flushed: bool, now: Duration, emit: Emit) -> u64 {
        let (config, delayed, (r, interleaves)) =
            (&self.config, self.is_delayed(), self.code.shape());
        let (class, number) = (place / interleaves.len(), place % interleaves.len());
        let layer = &mut self.layers[place];
        let bin = &mut layer.bins[bin];
        if bin.recipe.is_empty() {
            return 0;
        }
        let needs_credit =
            || (self.code.due(bin, Duration::ZERO, config)).is_none_or(|due| due.1.is_none());
        let on_credit = flushed && needs_credit();
        let age_ms = now.saturating_sub(bin.opened_at).as_millis();
        let header = Header {
            channel: config.channel | (class as u16) << Repair::CLASS_SHIFT,
            shard_bits: config.shard_bits,
            epoch: config.epoch,
            layers: interleaves.len() as u8,
            layer: number as u8,
            flushed,
            delayed,
            sequence: bin.newest as u32,
            r,
            count: bin.recipe.len() as u8,
            interleave: interleaves[number],
            age_ms: age_ms.try_into().unwrap_or(u16::MAX),
            offset: 0,
            generation: None,
        };
        let mut bytes = 0;
        self.code.fire(bin, header, config, &mut |repair| {
            bytes += config.cost(&repair);
            emit(repair);
        });
        if C::RESTARTS && header.interleave == 1 {
            bin.phase = 0;
        }
        bin.clear();
        layer.forget_fired();

        self.credit.earn(now);
        match on_credit {
            true => self.credit.spend(8 * bytes),
            false => self.credit.spend_without_debt(8 * bytes),
        }
        1
    }
}

impl Layer {
    fn all((r, interleaves): (u8, &[u16]), by_size: bool) -> Vec<Self> {
        let r = usize::from(r);
        let layer = |interleave: usize| {
            let stagger = (r / interleave).max(1);
            let bin = |number: usize| {
                let mut bin = Bin::default();
                bin.phase = ((r - (number + 1) * stagger % r) % r) as u8;
                bin
            };
            Self { bins: (0..interleave).map(bin).collect(), turn: 0, opened: VecDeque::new() }
        };
        let classes = if by_size { SIZE_CLASSES } else { 1 };
        let interleaves = (0..classes).flat_map(|_| interleaves);
        interleaves.map(|&each| layer(each.into())).collect()
    }

    /// Gives a member its bin.
    #[inline]
    fn join(&mut self, number: u64, now: Duration) -> &mut Bin {
        let bin = &mut self.bins[self.turn];
        if bin.recipe.is_empty() {
            (bin.oldest, bin.opened_at) = (number, now);
            self.opened.push_back((self.turn, number));
        }
        (bin.newest, bin.last_at) = (number, now);
        bin
    }

    fn forget_fired(&mut self) {
        while let Some(&(bin, opener)) = self.opened.front()
            && (self.bins[bin].recipe.is_empty() || self.bins[bin].oldest != opener)
        {
            self.opened.pop_front();
        }
    }
}
