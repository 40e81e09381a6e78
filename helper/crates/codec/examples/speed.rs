//! Times the codec in memory on one core, beside `memcpy` of the same packets.
//!
//! `cargo run --release -p maelstrom-codec --example speed`

use std::hint::black_box;
use std::time::{Duration, Instant};

use maelstrom_codec::{Decoder, DecoderConfig, Encoder, EncoderConfig, Message, Packet};

/// As many as a receive ring holds, so that the input comes from the cache.
const BATCH: usize = 256;
/// The median of these is reported, which leaves out those that were interrupted.
const BATCHES: usize = 4000;
const GAP: Duration = Duration::from_micros(10);

fn timed(times: &mut Vec<Duration>, work: impl FnOnce()) {
    let start = Instant::now();
    work();
    times.push(start.elapsed());
}

/// A batch's time to copy, to encode, and to receive with 1% of the originals lost.
fn measure(len: usize) -> [Duration; 3] {
    let mut rng = fastrand::Rng::with_seed(1);
    let mut packets = vec![0; BATCH * len];
    rng.fill(&mut packets);
    let mut copies = packets.clone();
    let mut wire = vec![0; BATCH * 2048];
    let mut segments = Vec::new();
    let mut encoder = Encoder::new(EncoderConfig::default());
    let mut decoder = Decoder::new(DecoderConfig::default());
    let peer = decoder.add_peer(Duration::ZERO);
    let [mut copy, mut encode, mut decode] = [const { Vec::new() }; 3];
    for batch in 0..BATCHES {
        let time = |at: usize| Duration::from_secs(1) + GAP * (batch * BATCH + at) as u32;
        for packet in packets.chunks_mut(len) {
            packet[..4].copy_from_slice(&(0x4500_0000 | len as u32).to_be_bytes());
            rng.fill(&mut packet[20..28]);
        }
        let parsed = || packets.chunks(len).flat_map(Packet::parse).enumerate();
        timed(&mut copy, || {
            for (to, from) in copies.chunks_mut(len).zip(packets.chunks(len)) {
                black_box(to).copy_from_slice(from);
            }
        });
        segments.clear();
        timed(&mut encode, || {
            let mut end = 0;
            for (at, packet) in parsed() {
                encoder.push(&packet, time(at), |segment| {
                    let bytes = end..end + segment.payload_len();
                    end = bytes.end;
                    segment.write(&mut wire[bytes.clone()]);
                    segments.push((at, bytes));
                });
            }
        });
        timed(&mut decode, || {
            let mut segments = segments.iter().peekable();
            for (at, packet) in parsed() {
                if rng.u8(..100) > 0 {
                    decoder.original(peer, &packet, time(at));
                }
                while let Some((_, bytes)) = segments.next_if(|(after, _)| *after == at) {
                    if let Ok(Message::Repair(segment)) = Message::parse(&wire[bytes.clone()]) {
                        decoder.repair(peer, &segment, 0, time(at));
                    }
                }
            }
            decoder.poll(time(BATCH), |rebuilt| {
                black_box(rebuilt);
                true
            });
        });
    }
    let recovered = decoder.received(peer).recovered as usize;
    assert!(recovered > BATCH * BATCHES / 110, "recovery is not working");
    [copy, encode, decode].map(|mut times| *times.select_nth_unstable(BATCHES / 2).1)
}

fn main() {
    println!("bytes  work      Mpacket/s  Gbit/s  of memcpy");
    for len in [1500, 64] {
        let seconds = measure(len).map(|time| time.as_secs_f64());
        for (work, name) in ["memcpy", "encode", "recover"].into_iter().enumerate() {
            let rate = BATCH as f64 / seconds[work];
            let (packets, bits) = (rate / 1e6, rate * 8.0 * len as f64 / 1e9);
            let ratio = seconds[0] / seconds[work];
            println!("{len:5}  {name:8}  {packets:9.2}  {bits:6.1}  {ratio:9.3}");
        }
    }
}
