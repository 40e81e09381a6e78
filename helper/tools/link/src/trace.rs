//! A link's rate, delay and loss over time. After its last step a trace starts again.

use serde::{Deserialize, Serialize};

use crate::settings::{Loss, Nanos, Settings};

const MAX_STEPS: usize = 10_000;
const MAX_STEP_US: u64 = 86_400_000_000;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Step {
    pub lasts_us: u64,
    pub rate_bps: u64,
    pub delay_us: u64,
    pub loss: f64,
}

impl Step {
    fn over(&self, settings: Settings) -> Settings {
        let loss = Loss { fraction: self.loss, ..settings.loss };
        Settings { rate_bps: self.rate_bps, delay_us: self.delay_us, loss, ..settings }
    }
}

/// Without steps, it leaves the settings as they are.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(try_from = "Vec<Step>")]
pub struct Trace {
    steps: Vec<Step>,
    ends_us: Vec<u64>,
}

impl TryFrom<Vec<Step>> for Trace {
    type Error = String;

    fn try_from(steps: Vec<Step>) -> Result<Self, String> {
        if steps.len() > MAX_STEPS {
            return Err(format!("a trace must have at most {MAX_STEPS} steps"));
        }
        let (mut ends_us, mut end) = (Vec::new(), 0);
        for (step, number) in steps.iter().zip(1..) {
            if !(1..=MAX_STEP_US).contains(&step.lasts_us) {
                return Err(format!("step {number} of the trace must last from 1us to 24h"));
            }
            end += step.lasts_us;
            ends_us.push(end);
        }
        Ok(Self { steps, ends_us })
    }
}

impl Trace {
    pub fn steps(&self) -> &[Step] {
        &self.steps
    }

    pub fn period_us(&self) -> u64 {
        self.ends_us.last().copied().unwrap_or(0)
    }

    /// The settings must hold by themselves, and under every step.
    pub fn check(&self, settings: Settings) -> Result<(), String> {
        for (step, number) in self.steps.iter().zip(1..) {
            let checked = step.over(settings).check();
            checked.map_err(|error| format!("step {number} of the trace: {error}"))?;
        }
        settings.check()
    }

    pub(crate) fn over(&self, settings: Settings, elapsed: Nanos) -> Settings {
        match (elapsed / 1000).checked_rem(self.period_us()) {
            Some(at) => self.steps[self.ends_us.partition_point(|&end| end <= at)].over(settings),
            None => settings,
        }
    }
}
