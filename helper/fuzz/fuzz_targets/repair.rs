//! The input is a run of IP packets, as they might reach an edge from the WAN.
#![no_main]

use maelstrom_fec::{Decoder, DecoderConfig, Encoder, EncoderConfig, outline};
use maelstrom_wire::{Cookie, Datagram, Key, Message, Packet, Repair};
use std::time::Duration;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let mut decoder = Decoder::new(DecoderConfig {
        window_bytes: DecoderConfig::MIN_WINDOW_BYTES,
        ..DecoderConfig::default()
    });
    let (peer, key) = (decoder.add_peer(Duration::ZERO), Key::new(b"key"));
    // It has the channel and epoch of the seeds' ask.
    let config = EncoderConfig {
        channel: 0x0102,
        epoch: 0x0304,
        memory: EncoderConfig::MIN_MEMORY,
        ..EncoderConfig::default()
    };
    let mut encoder = Encoder::new("slide:10ms:5%:2".parse().unwrap(), config);
    let check = |repair: Repair| assert!(outline(&repair).is_ok() && repair.payload_len() <= 1472);
    let (mut rest, mut now) = (input, Duration::from_secs(100));
    while let Ok(packet) = Packet::parse(rest) {
        rest = &rest[packet.bytes().len()..];
        now += Duration::from_millis(2);
        let message = Datagram::open(&packet).ok().and_then(|datagram| {
            assert!(
                key.open([datagram.source, datagram.destination], datagram.payload).is_none(),
                "a seal was forged"
            );
            let (_, message) = Cookie::split(datagram.payload)?;
            Some((Message::parse(message).ok()?, datagram.hops))
        });
        match message {
            Some((Message::Repair(segment), hops)) => _ = decoder.repair(peer, &segment, hops, now),
            Some((Message::Ask(ask), _)) => encoder.answer(&ask, now, check),
            _ => {
                decoder.original(peer, &packet, now);
                encoder.push(&packet, now, check);
            }
        }
        decoder.ask(|_| Some(Duration::ZERO), now, |_, ask| encoder.answer(&ask, now, check));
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
