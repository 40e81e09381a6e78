//! Layered interleaving for one channel and one epoch.

use std::collections::VecDeque;
use std::time::Duration;

use crate::code::Interleaving;
use crate::credit::Credit;
use crate::envelope::{Family, MIN_MTU};
use crate::identifier::Identifier;
use crate::packet::{MAX_LEN, Packet};
use crate::repair::{CLASS_SHIFT, Entry, Header, PADDING_UNIT, SEGMENT_UNIT, Segment};
use crate::seal::Key;
use crate::vector;

const MIN_CREDIT_CAP_BYTES: u64 = 8192;
/// The longest IP packet of each size class but the first, which holds full-size packets.
const CLASS_LIMITS: [usize; 2] = [640, 128];
pub const SIZE_CLASSES: usize = CLASS_LIMITS.len() + 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct EncoderConfig {
    pub code: Interleaving,
    pub delayed: bool,
    /// Keeps separate bins for each size class, so that short packets get short repairs.
    pub by_size: bool,
    pub channel: u16,
    pub epoch: u16,
    /// The envelope's.
    pub family: Family,
    pub wan_mtu: usize,
    /// Leaves room in each segment for a seal.
    pub sealed: bool,
    /// Bytes of link-layer header per frame, for the budget and the counters.
    pub link_overhead: usize,
    pub flush_age: Duration,
    /// Bits a second; 0 turns flushing by age off.
    pub budget_bps: u64,
}

impl EncoderConfig {
    /// Whether an epoch can go on from the one to the other.
    pub fn has_same_bins(&self, other: &Self) -> bool {
        let bins = |each: &Self| (each.channel, each.code, each.delayed, each.by_size);
        bins(self) == bins(other)
    }
}

impl Default for EncoderConfig {
    fn default() -> Self {
        Self {
            code: Interleaving::default(),
            delayed: false,
            by_size: false,
            channel: 1,
            epoch: 0,
            family: Family::V4,
            wan_mtu: 1500,
            sealed: false,
            link_overhead: 14,
            flush_age: Duration::from_millis(10),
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
    scratch: Vec<u8>,
}

#[derive(Debug)]
struct Layer {
    bins: Vec<Bin>,
    /// The next member's bin.
    turn: usize,
    /// The member that opened each bin, oldest first. Only the front is sure to be still open.
    opened: VecDeque<(usize, u64)>,
}

#[derive(Debug, Default)]
struct Bin {
    /// The XOR is the last `used` bytes; the rest is zero.
    xor: Vec<u8>,
    used: usize,
    /// Oldest first, until the bin fires.
    recipe: Vec<[u8; Entry::LEN]>,
    /// The next member's.
    phase: u8,
    oldest: u64,
    newest: u64,
    opened_at: Duration,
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
            scratch: Vec::new(),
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
    pub fn push(&mut self, packet: &Packet, now: Duration, mut emit: impl FnMut(Segment)) {
        let fits = |limit: &&usize| self.config.by_size && packet.bytes().len() <= **limit;
        let class = CLASS_LIMITS.iter().take_while(fits).count();
        let (number, layers) = (self.next[class], self.config.code.interleaves().len());
        let entry = Entry {
            identifier: Identifier::with_scratch(packet, &mut self.scratch),
            marks: packet.marks(),
            sequence: number as u16,
        }
        .to_bytes();
        for layer in class * layers..(class + 1) * layers {
            let bin = self.layers[layer].turn;
            let phase = self.layers[layer].bins[bin].phase;
            if self.config.delayed && phase == 0 {
                self.fire(layer, bin, false, now, &mut emit);
            }
            let last = phase + 1 == self.config.code.r();
            self.layers[layer].add(packet, entry, number, now);
            self.layers[layer].bins[bin].phase = if last { 0 } else { phase + 1 };
            if !self.config.delayed && last {
                self.fire(layer, bin, false, now, &mut emit);
            }
        }
        self.next[class] += 1;
        self.sent.packets += 1;
        self.sent.bytes += (packet.bytes().len() + self.config.link_overhead) as u64;
    }

    /// Fires the bins that are due, as far as the credit allows.
    pub fn flush(&mut self, now: Duration, mut emit: impl FnMut(Segment)) {
        for layer in 0..self.layers.len() {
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
        let due = bins[bin].opened_at.checked_add(wait)?;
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
        let age_ms = now.saturating_sub(bin.opened_at).as_millis();
        let header = Header {
            channel: config.channel | (class as u16) << CLASS_SHIFT,
            epoch: config.epoch,
            layers: layers as u8,
            layer: layer_number as u8,
            flushed,
            delayed: config.delayed,
            sequence: bin.newest as u32,
            r: config.code.r(),
            count: bin.recipe.len() as u8,
            interleave: config.code.interleaves()[layer_number],
            age_ms: age_ms.try_into().unwrap_or(u16::MAX),
            offset: 0,
        };
        let envelope = config.family.envelope_len() + usize::from(config.sealed) * Key::OVERHEAD;
        let room = config.wan_mtu.min(MAX_LEN) - envelope - Header::LEN;
        let mut bytes = 0;
        bin.empty_into(header, room, |segment| {
            bytes += (config.link_overhead + envelope + segment.payload_len()) as u64;
            self.sent.repair_segments += 1;
            emit(segment);
        });
        layer.forget_fired();

        self.sent.repairs += 1;
        self.sent.repair_bytes += bytes;
        self.credit.earn(now);
        if flushed {
            self.sent.flushes += 1;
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
            let bin = |number: usize| Bin {
                phase: ((r - (number + 1) * stagger % r) % r) as u8,
                ..Bin::default()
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

    fn add(&mut self, packet: &Packet, entry: [u8; Entry::LEN], number: u64, now: Duration) {
        let bin = &mut self.bins[self.turn];
        if bin.recipe.is_empty() {
            (bin.oldest, bin.opened_at) = (number, now);
            self.opened.push_back((self.turn, number));
        }
        bin.newest = number;
        bin.recipe.push(entry);
        bin.xor_in(packet);
        self.turn += 1;
        if self.turn == self.bins.len() {
            self.turn = 0;
        }
    }

    fn forget_fired(&mut self) {
        while let Some(&(bin, opener)) = self.opened.front()
            && (self.bins[bin].recipe.is_empty() || self.bins[bin].oldest != opener)
        {
            self.opened.pop_front();
        }
    }
}

impl Bin {
    fn xor_in(&mut self, packet: &Packet) {
        let bytes = packet.bytes();
        self.used = self.used.max(bytes.len().next_multiple_of(PADDING_UNIT));
        if self.xor.len() < self.used {
            let mut longer = vec![0; self.used];
            longer[self.used - self.xor.len()..].copy_from_slice(&self.xor);
            self.xor = longer;
        }
        let start = self.xor.len() - bytes.len();
        vector::xor(&mut self.xor[start..], bytes);
        packet.cancel_mutable_bits(&mut self.xor[start..]);
    }

    /// Cuts the repair into segments with at most `room` bytes behind their headers.
    fn empty_into(&mut self, mut header: Header, room: usize, mut emit: impl FnMut(Segment)) {
        let whole_units = |bytes: usize| bytes - bytes % SEGMENT_UNIT;
        let start = self.xor.len() - self.used;
        let beside_recipe = room - Entry::LEN * usize::from(header.r);
        let first = match self.used <= beside_recipe {
            true => self.used,
            false => whole_units(beside_recipe),
        };
        let (mut earlier, last) = self.xor[start..].split_at(self.used - first);
        self.recipe.reverse();
        emit(Segment {
            header,
            xor: last,
            recipe: &self.recipe,
        });
        let mut offset = first;
        while !earlier.is_empty() {
            let share = match earlier.len() <= room {
                true => earlier.len(),
                false => whole_units(room),
            };
            let xor;
            (earlier, xor) = earlier.split_at(earlier.len() - share);
            header.offset = offset as u16;
            emit(Segment {
                header,
                xor,
                recipe: &[],
            });
            offset += xor.len();
        }
        self.xor[start..].fill(0);
        self.used = 0;
        self.recipe.clear();
    }
}
