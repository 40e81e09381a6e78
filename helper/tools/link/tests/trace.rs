//! A link that follows a trace, in simulated time.

use maelstrom_link::{Lane, Nanos, Settings, Step, Trace};

const MS: Nanos = 1_000_000;

fn step(lasts_ms: u64, mbps: u64, delay_ms: u64, loss: f64) -> Step {
    Step { lasts_us: lasts_ms * 1000, rate_bps: mbps * 1_000_000, delay_us: delay_ms * 1000, loss }
}

fn following(steps: &[Step], from: Nanos) -> Lane {
    let settings = Settings { queue_bytes: Some(1_000_000), ..Settings::default() };
    let trace = Trace::try_from(steps.to_vec()).unwrap();
    assert_eq!(trace.check(settings), Ok(()));
    let mut lane = Lane::new(settings, 0);
    lane.follow(trace, from);
    lane
}

/// Offers 1000 bytes, which take 1 ms at 8 Mbit/s, at each time. Returns the arrivals. All in ms.
fn arrivals(lane: &mut Lane, times: impl IntoIterator<Item = u64>) -> Vec<u64> {
    times.into_iter().for_each(|at| lane.offer(&[0; 1000], at * MS));
    std::iter::from_fn(|| lane.next_due().filter(|&due| lane.take_due(due).is_some()))
        .map(|due| due / MS)
        .collect()
}

#[test]
fn each_step_holds_for_its_time_and_the_trace_repeats() {
    let steps = [step(100, 8, 10, 0.0), step(50, 8, 10, 1.0), step(100, 2, 30, 0.0)];
    let mut lane = following(&steps, 1000 * MS);
    let sent = [1000, 1099, 1100, 1149, 1150, 1300, 1360, 1400];
    assert_eq!(arrivals(&mut lane, sent), [1011, 1110, 1184, 1311, 1434]);
    assert_eq!(lane.counts().lost, 3);
    assert_eq!(lane.settings_at(1250 * MS).rate_bps, 8_000_000);
}

#[test]
fn queued_frames_leave_at_the_rate_of_their_own_time() {
    let mut lane = following(&[step(3, 8, 0, 0.0), step(100, 1, 0, 0.0)], 0);
    assert_eq!(arrivals(&mut lane, [0; 5]), [1, 2, 3, 11, 19]);
}

#[test]
fn a_full_link_sees_a_shorter_path_without_reordering() {
    let mut lane = following(&[step(100, 8, 40, 0.0), step(100, 8, 10, 0.0)], 0);
    let arrived = arrivals(&mut lane, 0..200);
    assert!(arrived.is_sorted());
    assert_eq!((arrived[99], arrived[199]), (140, 210));
    assert_eq!(lane.counts().late, 0);
}

#[test]
fn short_steps_lose_their_share_and_not_the_same_frames_each_time() {
    let mut lane = following(&[step(5, 8, 0, 0.1), step(5, 8, 0, 0.0)], 0);
    let arrived = arrivals(&mut lane, 0..100_000);
    for place in 0..10 {
        let lost = 10_000 - arrived.iter().filter(|&at| (at - 1) % 10 == place).count();
        let expected = if place < 5 { 900..1100 } else { 0..1 };
        assert!(expected.contains(&lost), "{lost} lost at {place}");
    }
}

#[test]
fn the_same_trace_goes_on_and_another_starts_afresh() {
    let steps = vec![step(100, 8, 10, 0.0), step(100, 8, 20, 0.0)];
    let mut lane = following(&steps, 0);
    lane.follow(steps.clone().try_into().unwrap(), 150 * MS);
    assert_eq!(lane.settings_at(150 * MS).delay_us, 20_000);
    lane.follow(steps.repeat(2).try_into().unwrap(), 150 * MS);
    assert_eq!(lane.settings_at(150 * MS).delay_us, 10_000);
}

#[test]
fn a_bad_trace_is_refused_with_its_step() {
    let good = step(1, 8, 10, 0.0);
    assert!(Trace::try_from(vec![good, step(0, 8, 10, 0.0)]).unwrap_err().contains("step 2"));
    assert!(Trace::try_from(vec![good; 10_001]).unwrap_err().contains("at most 10000"));
    let jittery = Settings { delay_us: 10_000, jitter_us: 5_000, ..Settings::default() };
    let trace = Trace::try_from(vec![good, step(1, 8, 4, 0.0)]).unwrap();
    let refusal = "step 2 of the trace: the jitter must not exceed the delay";
    assert_eq!(trace.check(jittery), Err(refusal.into()));
}
