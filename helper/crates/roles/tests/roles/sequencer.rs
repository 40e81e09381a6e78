//! The real encoder and decoder, with a path between them.

use std::time::Duration;

use fastrand::Rng;
use maelstrom_fec::*;
use maelstrom_model::status::Releases as Counts;
use maelstrom_roles::order::sequencer::{Holds, Sequencer};
use maelstrom_wire::*;

use crate::{START, us};

const HOLD: Duration = Duration::from_millis(60);

fn packet(number: u32) -> Vec<u8> {
    let header = [0x60, 0, 0, 0, 0, 4, 253, 64];
    [&header[..], &[0; 32], &number.to_be_bytes()].concat()
}

struct Path {
    code: &'static str,
    loss: f64,
    jitter_us: u64,
    max_frames: usize,
    /// Packets differ only in their number, modulo this.
    distinct: u32,
}

const PATH: Path =
    Path { code: "rs:30:6", loss: 0.02, jitter_us: 0, max_frames: 1000, distinct: u32::MAX };

/// The numbers in the order of their release, and how many were not rebuilt.
fn cross(path: &Path, count: u32) -> (Vec<u32>, Counts, usize) {
    let mut rng = Rng::with_seed(1);
    let mut encoder = Encoder::new(path.code.parse().unwrap(), EncoderConfig::default());
    let (mut wire, mut lost) = (Vec::new(), 0);
    for number in 0..count {
        let (now, bytes) = (START + us(100) * number, packet(number % path.distinct));
        let mut carry = |is_repair: bool, bytes| match number < count - 400 && rng.f64() < path.loss
        {
            true => lost += usize::from(!is_repair),
            false => wire.push((now + us(rng.u64(..=path.jitter_us)), is_repair, bytes)),
        };
        carry(false, bytes.clone());
        let mut repair = |segment: Repair| {
            let mut payload = vec![0; segment.payload_len()];
            segment.write(&mut payload);
            carry(true, payload);
        };
        encoder.push(&Packet::parse(&bytes).unwrap(), now, &mut repair);
        if number == count - 1 {
            encoder.flush_all(now, repair);
        }
    }
    wire.sort_by_key(|event| event.0);

    let (mut decoder, mut sequencer) =
        (Decoder::new(DecoderConfig::default()), Sequencer::default());
    let peer = decoder.add_peer(Duration::ZERO);
    decoder.tell_order(peer, true);
    (sequencer.holds, sequencer.max_frames) =
        (Holds { light: HOLD, unnamed: HOLD, heavy: HOLD }, path.max_frames);
    let mut out = Vec::new();
    let mut emit = |frame: &[u8]| out.push(u32::from_be_bytes(*frame.last_chunk().unwrap()));
    for (now, is_repair, bytes) in wire {
        if let (true, Ok(Message::Repair(segment))) = (is_repair, Message::parse(&bytes)) {
            decoder.repair(peer, &segment, 0, now).unwrap();
        } else {
            let packet = Packet::parse(&bytes).unwrap();
            decoder.original(peer, &packet, now);
            sequencer.hold(
                (identify(&packet), FlowTag::of(&packet)),
                &bytes,
                false,
                now,
                &mut emit,
            );
        }
        decoder
            .take_named(|all| all.iter().for_each(|it| sequencer.name(it, false, now, &mut emit)));
        decoder.poll(now, |rebuilt| {
            let names = (rebuilt.identifier, FlowTag::of(&rebuilt.packet));
            sequencer.hold(names, rebuilt.packet.bytes(), false, now, &mut emit);
            true
        });
        sequencer.release(now, |_| false, &mut emit);
    }
    while let Some(due) = sequencer.next_deadline() {
        sequencer.release(due, |_| false, &mut emit);
    }
    let recovered = decoder.received(peer).recovered as usize;
    (out, sequencer.counts(), lost - recovered)
}

#[test]
fn rebuilt_and_overtaken_packets_leave_in_the_senders_order() {
    for code in ["rs:30:6", "rlnc:30:6:3", "xor:4:1,5,7", "slide:100ms:5%:8"] {
        for jitter_us in [0, 250] {
            let path = Path { code, jitter_us, ..PATH };
            let (out, counts, _) = cross(&path, 5000);
            // The first recipes cannot show what lies in front of them.
            assert_eq!(out[200..], Vec::from_iter(200..5000), "{code}");
            assert!(counts.in_order >= 4990, "{code}: {counts:?}");
            assert!(counts.delay_us / 5000 < 12_000, "{code}: {counts:?}");
        }
    }
}

#[test]
fn what_cannot_be_rebuilt_holds_others_up_only_to_the_deadline() {
    let path = Path { code: "rs:30:1", loss: 0.05, ..PATH };
    let (out, counts, unrecovered) = cross(&path, 5000);
    assert!(unrecovered > 50 && counts.at_deadline > 20, "{counts:?}");
    assert_eq!(out.len() + unrecovered, 5000);
    assert!(out.is_sorted());
    assert!(counts.longest_delay_us.0 <= 60_200, "{counts:?}");
}

#[test]
fn a_full_buffer_releases_early_and_drops_nothing() {
    let path = Path { max_frames: 20, ..PATH };
    let (mut out, counts, _) = cross(&path, 3000);
    assert!(counts.overflow > 0 && counts.too_late > 0, "{counts:?}");
    out.sort();
    assert_eq!(out, Vec::from_iter(0..3000));
}

#[test]
fn identical_packets_all_come_out() {
    let path = Path { distinct: 3, ..PATH };
    let (out, _, unrecovered) = cross(&path, 3000);
    assert_eq!(out.len() + unrecovered, 3000);
}

/// A sender whose flight is held sends a probe, and no recipe may follow it for long.
#[test]
fn an_unnamed_packet_does_not_overtake_its_flow_behind_a_gap() {
    for names_flows in [false, true] {
        let mut sequencer = Sequencer::default();
        (sequencer.holds, sequencer.max_frames) =
            (Holds { light: HOLD / 2, unnamed: HOLD, heavy: 4 * HOLD }, 100);
        let mut out = Vec::new();
        let mut emit = |frame: &[u8]| out.push(*frame.last().unwrap());
        for number in 0..5 {
            let (bytes, now) = (packet(number), START + us(1000) * number);
            let parsed = Packet::parse(&bytes).unwrap();
            let (identifier, flow) = (identify(&parsed), FlowTag::of(&parsed));
            let presence = if number == 1 { Presence::Missing } else { Presence::Came };
            if presence == Presence::Came {
                sequencer.hold((identifier, flow), &bytes, false, now, &mut emit);
            }
            let named = Named {
                peer: Decoder::new(DecoderConfig::default()).add_peer(now),
                context: 0,
                sequence: number.into(),
                identifier,
                presence,
                flow: names_flows.then_some(flow),
                protocol: None,
                is_from_recipe: true,
            };
            if number < 4 {
                sequencer.name(&named, false, now, &mut emit);
            }
        }
        while let Some(due) = sequencer.next_deadline() {
            sequencer.release(due, |_| true, &mut emit);
        }
        assert_eq!(out, [0, 2, 3, 4], "{names_flows}");
    }
}
