//! The link model, in simulated time.

use maelstrom_link::{Lane, Loss, LossModel, Nanos, Settings};

const MS: Nanos = 1_000_000;

/// At 8 Mbit/s, each 1000-byte frame takes 1 ms.
fn bottleneck() -> Settings {
    Settings {
        rate_bps: 8_000_000,
        delay_us: 50_000,
        queue_bytes: Some(20_000),
        ..Settings::default()
    }
}

fn lossy(model: LossModel, fraction: f64, burst: u32) -> Settings {
    Settings { loss: Loss { model, fraction, burst, ..Loss::default() }, ..Settings::default() }
}

/// Offers a 1000-byte frame at each time. Returns each delivered frame's number and arrival.
fn run(lane: &mut Lane, times: impl IntoIterator<Item = Nanos>) -> Vec<(u32, Nanos)> {
    let mut frame = [0; 1000];
    for (number, now) in (0u32..).zip(times) {
        frame[..4].copy_from_slice(&number.to_be_bytes());
        lane.offer(&frame, now);
    }
    let mut arrivals = Vec::new();
    while let Some(due) = lane.next_due() {
        assert_eq!(lane.take_due(due - 1), None);
        let frame = lane.take_due(due).unwrap();
        arrivals.push((u32::from_be_bytes(frame[..4].try_into().unwrap()), due));
    }
    arrivals
}

/// Whether each frame is lost, on a link without delay.
fn pattern(lane: &mut Lane, frames: usize) -> Vec<bool> {
    let mut is_lost = || {
        lane.offer(&[0; 60], 0);
        lane.take_due(0).is_none()
    };
    (0..frames).map(|_| is_lost()).collect()
}

fn bursts(settings: Settings) -> (f64, Vec<usize>) {
    assert_eq!(settings.check(), Ok(()));
    let lost = pattern(&mut Lane::new(settings, 0), 2_000_000);
    let runs = lost.split(|lost| !lost).map(<[bool]>::len);
    let runs: Vec<_> = runs.filter(|&length| length > 0).collect();
    (runs.iter().sum::<usize>() as f64 / lost.len() as f64, runs)
}

#[track_caller]
fn assert_near(found: f64, expected: f64) {
    assert!((found / expected - 1.0).abs() < 0.06, "{found}, {expected}");
}

#[test]
fn a_plain_wire_passes_any_frame_at_once() {
    let mut lane = Lane::new(Settings::default(), 0);
    for length in [0, 13, 14, 60, 1514, 9238] {
        let frame = vec![0x86; length];
        lane.offer(&frame, 7);
        assert_eq!(lane.take_due(7), Some(frame));
    }
}

#[test]
fn idle_time_earns_no_burst() {
    let arrivals = run(&mut Lane::new(bottleneck(), 0), [1000 * MS; 3]);
    assert_eq!(arrivals, [(0, 1051 * MS), (1, 1052 * MS), (2, 1053 * MS)]);
}

#[test]
fn the_queue_counts_bytes_and_drops_at_the_tail() {
    let mut lane = Lane::new(bottleneck(), 0);
    for length in [1000, 9000, 9000, 9000, 2000, 60] {
        lane.offer(&vec![0; length], 0);
    }
    let delivered = std::iter::from_fn(|| lane.take_due(1000 * MS)).map(|frame| frame.len());
    assert_eq!(delivered.collect::<Vec<_>>(), [1000, 9000, 9000, 2000]);
    assert_eq!(lane.counts().queue_drops, 2);
}

#[test]
fn overload_loses_the_excess_behind_a_full_queue() {
    let mut lane = Lane::new(bottleneck(), 0);
    let gap = MS * 8 / 10;
    let arrivals = run(&mut lane, (0..10_000).map(|number| number * gap));
    assert!(arrivals.windows(2).all(|two| two[1].1 - two[0].1 == MS));
    assert_near(lane.counts().queue_drops as f64, 2000.0);
    let (number, arrival) = arrivals[5000];
    assert!((70 * MS..=71 * MS).contains(&(arrival - u64::from(number) * gap)));
}

#[test]
fn a_lost_frame_has_used_its_time_on_the_link() {
    let settings = Settings { loss: lossy(LossModel::Fixed, 0.5, 1).loss, ..bottleneck() };
    let arrivals = run(&mut Lane::new(settings, 0), [0; 20]);
    assert!((1..20).contains(&arrivals.len()));
    for (number, arrival) in arrivals {
        assert_eq!(arrival, (51 + u64::from(number)) * MS);
    }
}

#[test]
fn the_default_queue_is_one_round_trip() {
    let long = Settings { rate_bps: 100_000_000, delay_us: 50_000, ..Settings::default() };
    assert_eq!(long.queue_limit(), 1_250_000);
    assert_eq!(Settings::default().queue_limit(), 64_000);
}

#[test]
fn jitter_spreads_delays_but_keeps_order_and_rate() {
    let settings = Settings { jitter_us: 10_000, ..bottleneck() };
    let sparse = run(&mut Lane::new(settings, 0), (0..1000).map(|n| n * 100 * MS));
    let delays = sparse.iter().map(|&(n, at)| at - u64::from(n) * 100 * MS);
    assert_eq!(delays.clone().min().unwrap() / MS, 41);
    assert_eq!(delays.max().unwrap() / MS, 60);

    let dense = run(&mut Lane::new(settings, 0), (0..1000).map(|n| n * MS));
    assert!(dense.iter().map(|&(number, _)| number).eq(0..1000));
    assert!(dense.windows(2).all(|two| two[1].1 - two[0].1 >= MS));
}

#[test]
fn random_loss_is_independent() {
    let (fraction, runs) = bursts(lossy(LossModel::Fixed, 0.1, 1));
    assert_near(fraction, 0.1);
    let longer = runs.iter().filter(|&&length| length > 1).count();
    assert_near(longer as f64 / runs.len() as f64, 0.1);
}

#[test]
fn fixed_bursts_are_whole_and_add_up_to_the_loss() {
    for (loss, burst) in [(0.01, 5), (0.5, 25), (1.0, 10)] {
        let (fraction, runs) = bursts(lossy(LossModel::Fixed, loss, burst));
        assert_near(fraction, loss);
        // The end of the run may cut the last one short.
        let whole = &runs[..runs.len() - 1];
        assert!(whole.iter().all(|length| length % burst as usize == 0));
    }
}

#[test]
fn gilbert_elliott_has_the_loss_and_mean_burst_asked_for() {
    let mut settings = lossy(LossModel::GilbertElliott, 0.05, 10);
    let (fraction, runs) = bursts(settings);
    assert_near(fraction, 0.05);
    assert_near(runs.iter().sum::<usize>() as f64 / runs.len() as f64, 10.0);
    assert!(runs.contains(&1) && runs.contains(&40));

    (settings.loss.in_good, settings.loss.in_bad) = (0.01, 0.5);
    assert_near(bursts(settings).0, 0.05);
}

#[test]
fn the_pattern_follows_from_seed_and_direction() {
    let of = |seed, stream| {
        let settings = lossy(LossModel::Fixed, 0.1, 1);
        pattern(&mut Lane::new(Settings { seed, ..settings }, stream), 1000)
    };
    assert_eq!(of(1, 0), of(1, 0));
    assert_ne!(of(1, 0), of(2, 0));
    assert_ne!(of(1, 0), of(1, 1));
    assert_ne!(of(0, 1), of(1, 0));
}

#[test]
fn neighbour_resolution_is_spared() {
    let mut lane = Lane::new(lossy(LossModel::Fixed, 1.0, 1), 0);
    for (ether_type, icmp_type, passes) in [
        (0x0806u16, 0, true),
        (0x86dd, 135, true),
        (0x86dd, 136, true),
        (0x86dd, 128, false),
        (0x0800, 135, false),
    ] {
        let mut frame = [0; 86];
        frame[12..14].copy_from_slice(&ether_type.to_be_bytes());
        (frame[20], frame[54]) = (58, icmp_type);
        lane.offer(&frame, 0);
        assert_eq!(lane.take_due(0).is_some(), passes);
    }
    assert_eq!(lane.counts().lost, 2);
}

#[test]
fn a_change_spares_frames_on_their_way_and_keeps_order() {
    let mut lane = Lane::new(bottleneck(), 0);
    lane.offer(&[1; 1000], 0);
    lane.set(Settings::default());
    lane.offer(&[2; 1000], 10 * MS);
    assert_eq!(lane.next_due(), Some(51 * MS));
    assert_eq!(lane.take_due(51 * MS), Some(vec![1; 1000]));
    assert_eq!(lane.take_due(51 * MS), Some(vec![2; 1000]));
}

#[test]
fn late_departures_are_counted() {
    let mut lane = Lane::new(Settings::default(), 0);
    for now in [MS, 9 * MS] {
        lane.offer(&[0; 60], 0);
        lane.take_due(now);
    }
    assert_eq!((lane.counts().late, lane.counts().max_late_us), (1, 9000));
}

#[test]
fn impossible_settings_are_refused_with_the_cause() {
    let jittery = Settings { jitter_us: 50_001, ..bottleneck() };
    for (settings, cause) in [
        (jittery, "jitter"),
        (lossy(LossModel::Fixed, 1.5, 1), "0% to 100%"),
        (lossy(LossModel::Fixed, 0.1, 0), "at least 1 frame"),
        (lossy(LossModel::GilbertElliott, 0.9, 3), "to 75.00%"),
    ] {
        assert!(settings.check().unwrap_err().contains(cause), "{cause}");
    }
}

#[test]
fn a_policer_passes_its_burst_and_then_its_rate_without_delay() {
    let settings = Settings { policer_bps: 8_000_000, ..Settings::default() };
    let mut lane = Lane::new(settings, 0);
    let arrivals = run(&mut lane, (0..=2000).map(|n| MS + n * MS / 2));
    assert_eq!((arrivals.len(), lane.counts().policed), (100 + 1000, 901));
    assert!((arrivals.iter()).all(|&(n, at)| at == MS + Nanos::from(n) * MS / 2));
}
