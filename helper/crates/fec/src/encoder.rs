//! One channel's encoder, for any code.

use std::time::Duration;

use maelstrom_wire::{Ask, MIN_MTU, Packet, Repair};

use crate::codes::Code;
use crate::scheme::{Emit, Encode, EncoderConfig};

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

/// It allocates only while it grows to the longest members that it has held.
pub struct Encoder {
    code: Code,
    config: EncoderConfig,
    inner: Box<dyn Encode>,
    sent: Sent,
}

impl Encoder {
    /// # Panics
    /// If the code is off, or the MTU is below [`MIN_MTU`].
    pub fn new(code: Code, config: EncoderConfig) -> Self {
        assert!(config.wan_mtu >= MIN_MTU, "the WAN's MTU is too small");
        Self {
            code,
            config,
            inner: code.encoder(config).expect("the code is not off"),
            sent: Sent::default(),
        }
    }

    /// Takes new settings and keeps the counters. A new channel or epoch starts empty.
    ///
    /// # Panics
    /// If the settings need a new epoch and do not have one, or as [`Self::new`].
    pub fn reconfigure(&mut self, config: EncoderConfig) {
        if (config.channel, config.epoch) != (self.config.channel, self.config.epoch) {
            self.inner = Self::new(self.code, config).inner;
        } else {
            assert!(config.continues(&self.config) && config.wan_mtu >= MIN_MTU);
            self.inner.reconfigure(config);
        }
        self.config = config;
    }

    /// Goes on with another code in the same epoch, unless it returns false.
    pub fn retune(&mut self, code: Code) -> bool {
        let goes_on = code == self.code || self.inner.retune(code.parameters());
        if goes_on {
            self.code = code;
        }
        goes_on
    }

    pub fn code(&self) -> Code {
        self.code
    }

    pub fn config(&self) -> &EncoderConfig {
        &self.config
    }

    pub fn sent(&self) -> Sent {
        self.sent
    }

    /// Adds a member, and emits the repairs that it causes. They belong behind it on the wire.
    pub fn push(&mut self, packet: &Packet, now: Duration, emit: impl FnMut(Repair)) {
        self.add(packet, false, now, emit);
    }

    /// The same for one that the edge may have `dropped`, which [`Repair::need`] then allows for.
    pub fn add(&mut self, packet: &Packet, dropped: bool, now: Duration, emit: impl FnMut(Repair)) {
        self.counting(emit, |inner, emit| inner.push(packet, dropped, now, emit));
        self.sent.packets += 1;
        self.sent.bytes += (packet.bytes().len() + self.config.link_overhead) as u64;
    }

    /// Emits the repairs that are due by age, as far as the budget allows.
    pub fn flush(&mut self, now: Duration, emit: impl FnMut(Repair)) {
        self.sent.flushes += self.counting(emit, |inner, emit| inner.flush(false, now, emit));
    }

    /// Emits repairs for every member so far, whatever its age and the budget.
    pub fn flush_all(&mut self, now: Duration, emit: impl FnMut(Repair)) {
        self.sent.flushes += self.counting(emit, |inner, emit| inner.flush(true, now, emit));
    }

    /// Emits what the receiver asks for, if it is of this epoch and still at hand.
    pub fn answer(&mut self, ask: &Ask, now: Duration, emit: impl FnMut(Repair)) {
        if (ask.channel, ask.epoch) == (self.config.channel, self.config.epoch) {
            self.counting(emit, |inner, emit| inner.answer(ask, now, emit));
        }
    }

    /// When [`Self::flush`] will next emit something, unless a member comes first.
    pub fn next_deadline(&self) -> Option<Duration> {
        self.inner.next_deadline()
    }

    fn counting(
        &mut self,
        mut emit: impl FnMut(Repair),
        work: impl FnOnce(&mut dyn Encode, Emit) -> u64,
    ) -> u64 {
        let repairs = work(&mut *self.inner, &mut |repair| {
            self.sent.repair_segments += 1;
            self.sent.repair_bytes += self.config.cost(&repair);
            emit(repair);
        });
        self.sent.repairs += repairs;
        repairs
    }
}
