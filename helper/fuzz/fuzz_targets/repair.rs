//! The input is a run of IP packets, as they might reach an edge from the WAN.
#![no_main]

use maelstrom_fec::{Decoder, DecoderConfig};
use maelstrom_wire::{Datagram, Key, Message, Packet};
use std::time::Duration;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let mut decoder = Decoder::new(DecoderConfig {
        window_bytes: DecoderConfig::MIN_WINDOW_BYTES,
        ..DecoderConfig::default()
    });
    let (peer, key) = (decoder.add_peer(Duration::ZERO), Key::new(b"key"));
    let (mut rest, mut now) = (input, Duration::from_secs(100));
    while let Ok(packet) = Packet::parse(rest) {
        rest = &rest[packet.bytes().len()..];
        now += Duration::from_millis(2);
        let message = Datagram::open(&packet).ok().and_then(|datagram| {
            assert!(
                key.open([datagram.source, datagram.destination], datagram.payload).is_none(),
                "a seal was forged"
            );
            Some((Message::parse(datagram.payload).ok()?, datagram.hops))
        });
        match message {
            Some((Message::Repair(segment), hops)) => _ = decoder.repair(peer, &segment, hops, now),
            _ => decoder.original(peer, &packet, now),
        }
        decoder.poll(now, |rebuilt| {
            assert!(Packet::parse(rebuilt.packet.bytes()).is_ok());
            true
        });
    }
    decoder.finish(now, |_| true);
    let seen = decoder.received(peer);
    let ended = seen.recovered + seen.unrecovered + seen.late_originals;
    assert_eq!(seen.lost, ended);
});
