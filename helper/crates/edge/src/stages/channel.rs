//! One shard's encoder, through its epochs.

use maelstrom_fec::{Code, Encoder, EncoderConfig};
use maelstrom_wire::Repair;
use std::time::Duration;

/// How many former epochs a new one must differ from.
const REMEMBERED_EPOCHS: usize = 32;

pub struct Channel {
    pub encoder: Encoder,
    /// Makes every bin due, whatever its age and the budget.
    pub flush_wanted: bool,
    /// Newest first.
    epochs: [u16; REMEMBERED_EPOCHS],
    /// The last epoch's encoder, until its part-filled bins have gone out.
    retired: Option<Encoder>,
    flushes_before: u64,
}

impl Channel {
    pub fn new(code: Code, settings: EncoderConfig, epoch: u16) -> Self {
        Self {
            encoder: Encoder::new(code, EncoderConfig { epoch, ..settings }),
            flush_wanted: false,
            epochs: [epoch; REMEMBERED_EPOCHS],
            retired: None,
            flushes_before: 0,
        }
    }

    /// Starts a new epoch if `reset` asks for one, or if the old bins do not suit the settings.
    pub fn configure(
        &mut self,
        code: Code,
        mut new: EncoderConfig,
        reset: bool,
        rng: &mut fastrand::Rng,
    ) {
        new.epoch = self.epochs[0];
        if !reset && new.continues(self.encoder.config()) && self.encoder.retune(code) {
            return self.encoder.reconfigure(new);
        }
        while self.epochs.contains(&new.epoch) {
            new.epoch = rng.u16(..);
        }
        self.epochs.rotate_right(1);
        self.epochs[0] = new.epoch;
        let old = std::mem::replace(&mut self.encoder, Encoder::new(code, new));
        self.flushes_before += old.sent().flushes;
        self.retired = (!reset).then_some(old);
    }

    /// Flushes the bins that are due, and returns when the next will be.
    pub fn flush(&mut self, now: Duration, mut send: impl FnMut(Repair)) -> Option<Duration> {
        if let Some(mut retired) = self.retired.take() {
            retired.flush_all(now, &mut send);
        }
        if std::mem::take(&mut self.flush_wanted) {
            self.encoder.flush_all(now, &mut send);
        }
        self.encoder.flush(now, send);
        self.encoder.next_deadline()
    }

    pub fn flushes(&self) -> u64 {
        self.flushes_before + self.encoder.sent().flushes
    }
}
