//! Chooses a sliding window.

use maelstrom_fec::Slide;

use crate::needs::{Needs, Traffic};

const LINE: f64 = 64.0;
/// Of a datagram, with its first run of names; and of one name.
const HEADERS: f64 = 84.0;
const NAME: (f64, f64) = (6.2, 7.8);
const ANNOUNCEMENTS_A_SECOND: f64 = 250.0;
/// Where rows are dear, a window grows until it holds so many frames' worth.
const WINDOW: (f64, f64) = (0.1, 0.25);
const WINDOW_FRAMES: f64 = 150.0;
/// By Chernoff's bound, a window fails once in e to the power of this. In truth it does so far less
/// often, and the receiver then asks for more.
const ASSURANCE: (f64, f64) = (2.5, 8.0);
const FAILURES_A_SECOND: f64 = 0.03;
/// A usual burst should be rebuilt in this time.
const DEADLINE: f64 = 0.025;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Sliding {
    pub code: Slide,
    pub copies: u8,
}

fn width(traffic: &Traffic) -> f64 {
    ((traffic.longest - 14.0) / LINE).ceil().max(1.0) * LINE
}

fn frames_a_second(traffic: &Traffic) -> f64 {
    let padded = (traffic.mean() - 14.0 + LINE / 2.0).max(LINE);
    traffic.packets_a_second * padded / width(traffic)
}

/// The window's length, which at a high rate its members limit.
fn seconds(window: f64, traffic: &Traffic) -> f64 {
    window.min(Slide::SPAN as f64 / traffic.packets_a_second.max(1.0))
}

pub fn rows_a_second(code: &Slide, traffic: &Traffic) -> f64 {
    let (rate, window) = (frames_a_second(traffic), seconds(code.window().as_secs_f64(), traffic));
    let busy = (traffic.packets_a_second * window).min(1.0);
    code.share() * rate + busy * code.extra((rate * window).max(1.0)) / window
}

fn names_cost(copies: u8, traffic: &Traffic) -> f64 {
    let (pps, copies) = (traffic.packets_a_second, f64::from(copies));
    let is_even = traffic.mean() > 0.9 * traffic.longest || traffic.longest < 2.0 * LINE;
    let announcements = (pps * copies).min(ANNOUNCEMENTS_A_SECOND.max(pps / 40.0));
    announcements * HEADERS + pps * copies * if is_even { NAME.0 } else { NAME.1 }
}

/// Bytes a second, without what the budget adds.
pub fn cost(Sliding { code, copies }: &Sliding, traffic: &Traffic) -> f64 {
    names_cost(*copies, traffic) + rows_a_second(code, traffic) * (HEADERS + width(traffic))
}

/// The rows that suffice where so many are needed on average, in lumps of this size.
fn enough(mean: f64, lump: f64, assurance: f64) -> f64 {
    let mean = mean.max(1e-6);
    let mut rows = mean + 2.0 * assurance * lump + (2.0 * assurance * lump * mean).sqrt();
    for _ in 0..12 {
        let slope = (rows / mean).ln();
        rows -= (rows * slope - rows + mean - assurance * lump) / slope;
    }
    rows
}

/// The cheapest that does, or else the best within the cap. `None` if that cannot keep up.
pub fn choose(needs: &Needs) -> Option<Sliding> {
    let (traffic, loss) = (&needs.traffic, needs.loss.min(0.5));
    let rate = frames_a_second(traffic).max(1.0);
    let window = match needs.is_scarce {
        true => ((WINDOW_FRAMES / rate).clamp(WINDOW.0, WINDOW.1) * 20.0).round() / 20.0,
        false => WINDOW.0,
    };
    let span = seconds(window, traffic);
    let lump = (needs.burst * rate / traffic.packets_a_second.max(1.0)).max(1.0);
    let bursts_a_second = loss * traffic.packets_a_second / needs.burst;
    let assurance = match needs.is_scarce {
        true => (bursts_a_second / FAILURES_A_SECOND).ln().clamp(ASSURANCE.0, ASSURANCE.1),
        false => ASSURANCE.1,
    };
    // Rows are lost too.
    let odds = loss / (1.0 - loss);
    let rows = |frames: f64| enough(odds * frames, lump, assurance);
    // The slope at a full window. Traffic that speeds up then has enough before the next choice.
    let full = Slide::SPAN as f64;
    let share = (rows(full) - rows(0.9 * full)) / (0.1 * full);
    // Beyond the second, more rows would cost more of the link's time than the waiting does.
    let prompt = ((lump + 0.2) / DEADLINE).min((bursts_a_second * lump * rate / 3.0).sqrt());
    let wanted = (rows(rate * span) / span).max(prompt);

    let code = |rows_a_second: f64| {
        let share = share.min(0.9 * rows_a_second / rate).min(1.0);
        let extra = ((rows_a_second - share * rate) * span).ceil().clamp(2.0, 255.0);
        Slide::new((window * 1e3).round() as u32, (share * 1e3).round() as u32, extra as u32)
            .expect("all are within the limits")
    };
    let ideal = Sliding { code: code(wanted), copies: code(wanted).copies() };
    if cost(&ideal, traffic) <= needs.allowance() || traffic.packets_a_second < 1.0 {
        return Some(ideal);
    }
    let affordable =
        |copies| (needs.allowance() - names_cost(copies, traffic)) / (HEADERS + width(traffic));
    // Names give way first only where they are the larger part.
    let keeps = |&copies: &u8| names_cost(copies, traffic) <= needs.allowance() * 0.6;
    let copies = (3..=ideal.copies).rev().find(keeps).unwrap_or(2);
    let rows = affordable(copies).min(wanted);
    (rows >= 1.1 * odds * rate).then(|| Sliding { code: code(rows), copies })
}
