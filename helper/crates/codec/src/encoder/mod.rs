//! The schedule of one channel's bins in one epoch. A block code has one layer, of generations.

mod bin;

use std::collections::VecDeque;
use std::time::Duration;

use crate::code::{Code, MAX_LAYERS};
use crate::credit::Credit;
use crate::envelope::{Family, MIN_MTU};
use crate::identifier::Identifier;
use crate::packet::{MAX_LEN, Packet};
use crate::repair::{CLASS_SHIFT, Entry, Header, Segment};
use crate::vector::{self, LINE, Lines};
use bin::Bin;

/// A generation may stay open for one flush age per this many members.
const MEMBERS_PER_AGE: u8 = 8;
const MIN_CREDIT_CAP_BYTES: u64 = 8192;
/// The longest IP packet of each size class but the first, which holds full-size packets.
const CLASS_LIMITS: [usize; 2] = [640, 128];
pub const SIZE_CLASSES: usize = CLASS_LIMITS.len() + 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct EncoderConfig {
    pub code: Code,
    /// Block codes ignore this.
    pub delayed: bool,
    /// Keeps separate bins for each size class, so that short packets get short repairs.
    pub by_size: bool,
    /// The number in the low byte, and the shard above it.
    pub channel: u16,
    pub shard_bits: u8,
    pub epoch: u16,
    /// The envelope's.
    pub family: Family,
    pub wan_mtu: usize,
    /// Bytes to leave in each segment for its cookie and seal.
    pub reserved: usize,
    /// Bytes of link-layer header per frame, for the budget and the counters.
    pub link_overhead: usize,
    pub flush_age: Duration,
    /// Shortens the time for which a generation may stay open under steady traffic. One that is a
    /// quarter full by then costs at most twice its share, and ends without waiting for credit.
    pub patience: Option<Duration>,
    /// Bits a second; 0 turns flushing by age off.
    pub budget_bps: u64,
}

impl EncoderConfig {
    fn is_delayed(&self) -> bool {
        self.delayed && matches!(self.code, Code::Xor(_))
    }

    fn needs_no_credit(&self, bin: &Bin) -> bool {
        matches!(self.code, Code::Block(code) if 4 * bin.recipe.len() >= code.n.into())
            && self.patience.is_some()
    }

    /// Whether an epoch can go on from the one to the other.
    pub fn has_same_bins(&self, other: &Self) -> bool {
        let bins = |each: &Self| {
            (
                each.channel,
                each.shard_bits,
                each.code,
                each.delayed,
                each.by_size,
            )
        };
        bins(self) == bins(other)
    }
}

impl Default for EncoderConfig {
    fn default() -> Self {
        Self {
            code: Code::default(),
            delayed: false,
            by_size: false,
            channel: 1,
            shard_bits: 0,
            epoch: 0,
            family: Family::V4,
            wan_mtu: 1500,
            reserved: 0,
            link_overhead: 14,
            flush_age: Duration::from_millis(10),
            patience: None,
            budget_bps: 1_000_000,
        }
    }
}

/// What an encoder has handled. Bytes include the link overhead.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Sent {
    pub packets: u64,
    pub bytes: u64,
    pub repairs: u64,
    pub repair_segments: u64,
    pub repair_bytes: u64,
    pub flushes: u64,
}

/// Allocates only while its bins grow to the longest member that each has held.
#[derive(Debug)]
pub struct Encoder {
    config: EncoderConfig,
    /// All those of one size class, then those of the next.
    layers: Vec<Layer>,
    /// Each class's next member's number. The schedule runs on where the wire's 32 bits wrap.
    next: [u64; SIZE_CLASSES],
    /// In bits.
    credit: Credit,
    sent: Sent,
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

impl Encoder {
    /// # Panics
    /// If the MTU is below [`MIN_MTU`].
    pub fn new(config: EncoderConfig) -> Self {
        assert!(config.wan_mtu >= MIN_MTU, "the WAN's MTU is too small");
        Self {
            config,
            layers: Layer::all(&config),
            next: [0; SIZE_CLASSES],
            credit: Credit::new(config.budget_bps, credit_cap(config.budget_bps)),
            sent: Sent::default(),
            member: Lines::default(),
        }
    }

    /// Takes new settings and keeps the counters. A new epoch empties the bins.
    ///
    /// # Panics
    /// If the code changes while channel and epoch do not, or the MTU is below [`MIN_MTU`].
    pub fn reconfigure(&mut self, config: EncoderConfig) {
        assert!(config.wan_mtu >= MIN_MTU, "the WAN's MTU is too small");
        let old = std::mem::replace(&mut self.config, config);
        if (old.channel, old.epoch) == (config.channel, config.epoch) {
            assert!(old.has_same_bins(&config), "a new code needs a new epoch");
        } else {
            self.layers = Layer::all(&config);
            self.next = [0; SIZE_CLASSES];
        }
        self.credit
            .set_rate(config.budget_bps, credit_cap(config.budget_bps));
    }

    pub fn config(&self) -> &EncoderConfig {
        &self.config
    }

    pub fn sent(&self) -> Sent {
        self.sent
    }

    /// Adds a member, and emits the repairs that it fires. They belong behind it on the wire.
    pub fn push(&mut self, packet: &Packet, now: Duration, emit: impl FnMut(Segment)) {
        self.add(packet, false, now, emit);
    }

    /// The same for one that the edge has dropped, which [`Segment::need`] then allows for.
    pub fn push_dropped(&mut self, packet: &Packet, now: Duration, emit: impl FnMut(Segment)) {
        self.add(packet, true, now, emit);
    }

    fn add(
        &mut self,
        packet: &Packet,
        dropped: bool,
        now: Duration,
        mut emit: impl FnMut(Segment),
    ) {
        let len = packet.bytes().len();
        let width = len.next_multiple_of(LINE);
        let delayed = self.config.is_delayed();
        let fits = |limit: &&usize| self.config.by_size && len <= **limit;
        let class = CLASS_LIMITS.iter().take_while(fits).count();
        let (number, layers) = (self.next[class], self.config.code.interleaves().len());
        let places = class * layers..(class + 1) * layers;
        for layer in places.clone().filter(|_| delayed) {
            let bin = self.layers[layer].turn;
            if self.layers[layer].bins[bin].phase == 0 {
                self.fire(layer, bin, false, now, &mut emit);
            }
        }

        let scratch = self.member.room(width);
        let mut bins =
            (self.layers[places.clone()].iter_mut()).map(|layer| layer.join(number, now));
        let crcs = if let Code::Block(code) = &self.config.code {
            let bin = bins.next().expect("it has one layer");
            bin.combine(code, self.config.epoch, packet, scratch)
        } else {
            let mut sums: [&mut [u8]; MAX_LAYERS] = Default::default();
            (sums.iter_mut().zip(bins)).for_each(|(sum, bin)| *sum = bin.xor_for(len));
            vector::xor_into(&mut sums[..layers], packet, scratch)
        };
        let entry = Entry {
            identifier: Identifier::with_crcs(packet, crcs),
            marks: packet.marks(),
            sequence: number as u16,
        }
        .to_bytes();

        for place in places {
            let layer = &mut self.layers[place];
            let turn = layer.turn;
            layer.turn = if turn + 1 == layer.bins.len() {
                0
            } else {
                turn + 1
            };
            vector::prefetch(&layer.bins[layer.turn].recipe);
            let bin = &mut layer.bins[turn];
            let last = bin.phase + 1 == self.config.code.r();
            bin.recipe.push(entry);
            bin.dropped += u8::from(dropped);
            bin.phase = if last { 0 } else { bin.phase + 1 };
            if !delayed && last {
                self.fire(place, turn, false, now, &mut emit);
            }
        }
        self.next[class] += 1;
        self.sent.packets += 1;
        self.sent.bytes += (len + self.config.link_overhead) as u64;
    }

    /// Fires the bins that are due, as far as the credit allows. Short packets come first, since
    /// long ones could take all of it.
    pub fn flush(&mut self, now: Duration, mut emit: impl FnMut(Segment)) {
        let each = self.config.code.interleaves().len();
        let classes = (0..self.layers.len()).step_by(each).rev();
        for layer in classes.flat_map(|first| first..first + each) {
            while let Some((bin, _)) = self.next_flush(layer).filter(|&(_, at)| at <= now) {
                self.fire(layer, bin, true, now, &mut emit);
            }
        }
    }

    /// Fires every bin that has a member, whatever its age and the credit.
    pub fn flush_all(&mut self, now: Duration, mut emit: impl FnMut(Segment)) {
        for layer in 0..self.layers.len() {
            while let Some(&(bin, _)) = self.layers[layer].opened.front() {
                self.fire(layer, bin, true, now, &mut emit);
            }
        }
    }

    /// When [`Self::flush`] will next emit something, unless a member comes first.
    pub fn next_deadline(&self) -> Option<Duration> {
        (0..self.layers.len())
            .filter_map(|layer| Some(self.next_flush(layer)?.1))
            .min()
    }

    /// The layer's oldest bin, and when it is both due and affordable.
    fn next_flush(&self, layer: usize) -> Option<(usize, Duration)> {
        if self.config.budget_bps == 0 {
            return None;
        }
        let Layer { bins, opened, .. } = &self.layers[layer];
        let &(bin, _) = opened.front()?;
        let wait = self.config.flush_age.checked_mul(bins.len() as u32)?;
        let due = match self.config.code {
            // A generation is dear to end early, so it waits for a pause.
            Code::Block(code) => {
                let patience = wait.checked_mul(code.n.div_ceil(MEMBERS_PER_AGE).into())?;
                let patience = patience.min(self.config.patience.unwrap_or(patience));
                let paused = bins[bin].last_at.checked_add(wait)?;
                let overdue = bins[bin].opened_at.checked_add(patience)?;
                if self.config.needs_no_credit(&bins[bin]) {
                    return Some((bin, paused.max(self.credit.above_at(0)?).min(overdue)));
                }
                paused.min(overdue)
            }
            _ => bins[bin].opened_at.checked_add(wait)?,
        };
        let first = layer.is_multiple_of(self.config.code.interleaves().len());
        let reserve = if first { 0 } else { self.credit.cap() / 2 };
        Some((bin, due.max(self.credit.above_at(reserve)?)))
    }

    fn fire(
        &mut self,
        place: usize,
        bin: usize,
        flushed: bool,
        now: Duration,
        emit: &mut impl FnMut(Segment),
    ) {
        let config = &self.config;
        let layers = config.code.interleaves().len();
        let (class, layer_number) = (place / layers, place % layers);
        let layer = &mut self.layers[place];
        let bin = &mut layer.bins[bin];
        if bin.recipe.is_empty() {
            return;
        }
        let on_credit = flushed && !config.needs_no_credit(bin);
        let age_ms = now.saturating_sub(bin.opened_at).as_millis();
        let header = Header {
            channel: config.channel | (class as u16) << CLASS_SHIFT,
            shard_bits: config.shard_bits,
            epoch: config.epoch,
            layers: layers as u8,
            layer: layer_number as u8,
            flushed,
            delayed: config.is_delayed(),
            sequence: bin.newest as u32,
            r: config.code.r(),
            count: bin.recipe.len() as u8,
            interleave: config.code.interleaves()[layer_number],
            age_ms: age_ms.try_into().unwrap_or(u16::MAX),
            offset: 0,
            generation: None,
        };
        let envelope = config.family.envelope_len() + config.reserved;
        let room = config.wan_mtu.min(MAX_LEN) - envelope;
        let mut bytes = 0;
        let mut emit = |segment: Segment| {
            bytes += (config.link_overhead + envelope + segment.payload_len()) as u64;
            self.sent.repair_segments += 1;
            emit(segment);
        };
        match &config.code {
            Code::Block(code) => {
                bin.emit_generation(code, header, room - Header::BLOCK_LEN, &mut emit);
                if code.interleave == 1 {
                    bin.phase = 0;
                }
            }
            _ => bin.emit_xor(header, room - Header::LEN, &mut emit),
        }
        bin.clear();
        layer.forget_fired();

        self.sent.repairs += 1;
        self.sent.repair_bytes += bytes;
        self.credit.earn(now);
        self.sent.flushes += u64::from(flushed);
        if on_credit {
            self.credit.spend(8 * bytes);
        } else {
            self.credit.spend_without_debt(8 * bytes);
        }
    }
}

fn credit_cap(budget_bps: u64) -> u64 {
    (budget_bps / 4).max(8 * MIN_CREDIT_CAP_BYTES)
}

impl Layer {
    fn all(config: &EncoderConfig) -> Vec<Self> {
        let code = &config.code;
        let r = usize::from(code.r());
        let layer = |interleave: usize| {
            let stagger = (r / interleave).max(1);
            let bin = |number: usize| {
                let mut bin = Bin::default();
                bin.phase = ((r - (number + 1) * stagger % r) % r) as u8;
                bin
            };
            Self {
                bins: (0..interleave).map(bin).collect(),
                turn: 0,
                opened: VecDeque::new(),
            }
        };
        let classes = if config.by_size { SIZE_CLASSES } else { 1 };
        let interleaves = (0..classes).flat_map(|_| code.interleaves());
        interleaves.map(|&each| layer(each.into())).collect()
    }

    /// Gives a member its bin.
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
