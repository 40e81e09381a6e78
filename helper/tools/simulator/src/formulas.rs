//! The formulas that `auto` goes by, for the planner.

use anyhow::{Result, bail};
use maelstrom_fec::Code;
use maelstrom_tuner::{Needs, Traffic, layered, sliding};
use serde::Deserialize;
use serde_json::{Value, json};

/// A window is chosen for each of these multiples of the loss, since asks make good what the
/// weaker ones leave, and the stronger ones are quicker.
const MARGINS: [f64; 3] = [0.7, 1.0, 2.0];

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Layered {
    loss: f64,
    burst: f64,
    /// Each with the segments that its repairs have.
    codes: Vec<(String, i32)>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Link {
    loss: f64,
    burst: f64,
    packets_a_second: f64,
    mean_frame: f64,
    longest_frame: f64,
    max_overhead: Option<f64>,
}

/// The share of all packets that each code leaves lost.
pub fn residuals(Layered { loss, burst, codes }: &Layered) -> Result<Value> {
    let residual = |(spelled, segments): &(String, i32)| {
        let Code::Xor(code) = spelled.parse()? else {
            bail!("{spelled} is not a layered code");
        };
        Ok(layered::residual(code.r(), code.interleaves(), *loss, *burst, *segments))
    };
    Ok(json!({"residuals": codes.iter().map(residual).collect::<Result<Vec<_>>>()?}))
}

/// The sliding windows that are worth a trial.
pub fn windows(link: &Link) -> Value {
    let traffic = Traffic {
        packets_a_second: link.packets_a_second,
        bytes_a_second: link.packets_a_second * link.mean_frame,
        longest: link.longest_frame,
    };
    let (burst, cap) = (link.burst, link.max_overhead.unwrap_or(f64::INFINITY));
    let needs = MARGINS.map(|margin| {
        let is_scarce = margin <= 1.0;
        Needs { loss: margin * link.loss, burst, traffic, cap, floor: 0.0, is_scarce, stalls: None }
    });
    let codes = needs.iter().filter_map(sliding::choose).map(|each| each.code.to_string());
    json!({"codes": codes.collect::<Vec<_>>()})
}
