//! What a code must do. Nothing here assumes bins, generations or a fixed rate.

use std::any::Any;
use std::fmt::{self, Display};
use std::time::Duration;

use maelstrom_wire::{Ask, Family, MAX_LEN, Packet, Repair, VERSION};

use crate::recovery::member::{Origin, PeerId};
use crate::recovery::pending::Short;
use crate::recovery::ring::Position;
use crate::recovery::state::Recovery;

/// The longest IP packet of each size class but the first, which holds full-size packets.
const CLASS_LIMITS: [usize; 2] = [640, 128];
pub const SIZE_CLASSES: usize = CLASS_LIMITS.len() + 1;

/// A code's parameters.
pub(crate) trait Scheme: Copy + Display {
    /// How it is written, for an error's sake.
    const SPELLING: &str;
    /// The message types of its repairs.
    const TYPES: &[u8];

    /// `words` stood between the colons, in lower case. `None` if they are another code's.
    fn parse(words: &[&str]) -> Option<Result<Self, CodeError>>;

    /// At most so many members pass between one and the last repair that covers it.
    fn reach(&self) -> u32;

    /// For one channel in one epoch.
    fn encoder(self, config: EncoderConfig) -> Box<dyn Encode>;

    /// For all peers, and whatever parameters their repairs turn out to have.
    fn solver() -> Box<dyn Solve>;

    /// `None` if the repair is malformed.
    fn outline(repair: &Repair) -> Option<Outline>;
}

pub(crate) type Emit<'a> = &'a mut dyn FnMut(Repair);

/// Each call returns the repairs that it has made, however many datagrams those took.
pub(crate) trait Encode: Send {
    /// Adds a member, which the edge may have `dropped`. Repairs belong behind it on the wire.
    fn push(&mut self, packet: &Packet, dropped: bool, now: Duration, emit: Emit) -> u64;

    /// Sends what is due by age, or with `all` whatever covers the members so far.
    fn flush(&mut self, all: bool, now: Duration, emit: Emit) -> u64;

    /// When [`Self::flush`] will next emit something, unless a member comes first.
    fn next_deadline(&self) -> Option<Duration>;

    /// For settings that [continue](EncoderConfig::continues) the epoch.
    fn reconfigure(&mut self, config: EncoderConfig);

    /// Takes another code's parameters, if the epoch can go on with them.
    fn retune(&mut self, _code: &dyn Any) -> bool {
        false
    }

    /// Sends what the receiver says it lacks.
    fn answer(&mut self, _: &Ask, _now: Duration, _: Emit) -> u64 {
        0
    }
}

/// Turns repairs into members. [`Recovery`] has the window, and decides what is lost.
pub(crate) trait Solve: Send {
    /// Takes a datagram. What cannot be used yet waits in `recovery.pending`. `None` if malformed.
    fn take(&mut self, recovery: &mut Recovery, origin: Origin, repair: &Repair) -> Option<()>;

    /// Tries a waiting repair for which something new has come, and succeeds once it has given all
    /// that it can. If it must wait on, its members are left in `recovery.members`.
    fn attempt(&mut self, _: &mut Recovery, _head: Position, _now: Duration) -> Result<(), Short> {
        Ok(())
    }

    /// Asks the senders for what is lacking, and returns whether anything is.
    fn ask(
        &mut self,
        _: &mut Recovery,
        _round_trip: &dyn Fn(PeerId) -> Option<Duration>,
        _now: Duration,
        _emit: &mut dyn FnMut(PeerId, Ask),
    ) -> bool {
        false
    }

    fn remove_peer(&mut self, _: PeerId) {}
}

/// What a repair says of the stream of members, whatever its code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Outline {
    /// Summed over all repairs, this counts each member once.
    pub named: u32,
    /// No member lies further behind the newest.
    pub span: u32,
    /// Where names come apart from the sums, and the sums are numbered, this one's number.
    pub row: Option<u16>,
    /// Each member is also in a bin of another layer.
    pub is_layered: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct EncoderConfig {
    /// Repairs keep their distance from their members, in a code that knows how.
    pub delayed: bool,
    /// Codes each size class apart, so that short packets get short repairs.
    pub by_size: bool,
    /// The number in the low byte, and the shard above it.
    pub channel: u16,
    pub shard_bits: u8,
    pub epoch: u16,
    /// The envelope's.
    pub family: Family,
    pub wan_mtu: usize,
    /// Bytes to leave in each datagram for its cookie and seal.
    pub reserved: usize,
    /// Bytes of link-layer header per frame, for the budget and the counters.
    pub link_overhead: usize,
    pub flush_age: Duration,
    /// Shortens the time for which a generation may stay open under steady traffic. One that is a
    /// quarter full by then costs at most twice its share, and ends without waiting for credit.
    pub patience: Option<Duration>,
    /// Bits a second; 0 turns flushing by age off.
    pub budget_bps: u64,
    /// So many rows or layers count as needed beyond those for members that the edge dropped.
    pub margin: u8,
    /// Bytes for the members that a sliding window keeps; at least [`Self::MIN_MEMORY`].
    pub memory: usize,
    /// It announces no member more often than this, since that costs too much for short ones.
    pub most_copies: u8,
}

impl EncoderConfig {
    pub const MIN_MEMORY: usize = 4 * MAX_LEN;

    /// Whether an epoch can go on from the other settings to these.
    pub fn continues(&self, other: &Self) -> bool {
        let fixed =
            |each: &Self| (each.channel, each.shard_bits, each.epoch, each.delayed, each.by_size);
        fixed(self) == fixed(other)
    }

    pub(crate) fn size_class(&self, len: usize) -> usize {
        (CLASS_LIMITS.iter().take_while(|&&limit| self.by_size && len <= limit)).count()
    }

    /// The most bytes that a repair's datagram may have.
    pub(crate) fn room(&self) -> usize {
        self.wan_mtu.min(MAX_LEN) - self.family.envelope_len() - self.reserved
    }

    /// The most bits that the budget saves up: a quarter of a second's worth.
    pub(crate) fn credit_cap(&self) -> u64 {
        (self.budget_bps / 4).max(8 * 8192)
    }

    /// The common fields of a repair, in a header of the usual length.
    pub(crate) fn head(&self, kind: u8, sequence: u32, age: Duration) -> [u8; 20] {
        let mut head = [0; 20];
        (head[0], head[1], head[7]) = (VERSION, kind, self.shard_bits << Repair::SHARDS_SHIFT);
        head[2..6].copy_from_slice([self.channel, self.epoch].map(u16::to_be_bytes).as_flattened());
        head[8..12].copy_from_slice(&sequence.to_be_bytes());
        head[16..18].copy_from_slice(&age.as_millis().try_into().unwrap_or(u16::MAX).to_be_bytes());
        head
    }

    /// The bytes of the frame that carries it.
    pub(crate) fn cost(&self, repair: &Repair) -> u64 {
        (self.link_overhead + self.family.envelope_len() + self.reserved + repair.payload_len())
            as u64
    }
}

impl Default for EncoderConfig {
    fn default() -> Self {
        Self {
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
            margin: 0,
            memory: 8_000_000,
            most_copies: u8::MAX,
        }
    }
}

/// Why a code was refused, in words for the operator.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CodeError(pub(crate) String);

pub(crate) fn number(what: &str, text: &str) -> Result<u32, CodeError> {
    (text.trim().parse())
        .map_err(|_| CodeError(format!("{what} must be a small whole number, not {text:?}")))
}

impl Display for CodeError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for CodeError {}
