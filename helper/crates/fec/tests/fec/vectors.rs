//! Keeps `docs/vectors.json` in step with the codec. `MAELSTROM_WRITE_VECTORS=1` rewrites it.

use serde_json::{Value, json};

use crate::support::*;

const PATH: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../../docs/vectors.json");

const COOKIE: Cookie = Cookie { number: 30_000_001, value: 0xf0e1_d2c3_b4a5_9687 };

fn message_in(packet: &[u8]) -> &[u8] {
    let (cookie, message) = Cookie::split(Datagram::open(&view(packet)).unwrap().payload).unwrap();
    assert_eq!(cookie, COOKIE);
    message
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// `len` bytes that follow from `seed` alone, whatever the version of any library.
fn pattern(seed: u32, len: usize) -> Vec<u8> {
    let byte = |at: u32| ((seed << 16 | at).wrapping_mul(0x9e37_79b9) >> 24) as u8;
    (0..len as u32).map(byte).collect()
}

fn member(seed: u32, len: usize) -> Vec<u8> {
    let packet = match seed % 3 == 1 && len >= 40 {
        true => ipv6(&pattern(seed, len - 40)),
        false => ipv4(&pattern(seed, len - 20)),
    };
    marked(&packet, 64 - seed as u8, (seed * 37) as u8)
}

fn identifiers() -> Vec<Value> {
    let mut options = ipv4(&[&[0x94, 4, 0, 0][..], &pattern(1, 9)].concat());
    options[0] = 0x46;
    seal(&mut options);
    let mut own_crc = pattern(2, 28);
    own_crc.extend((!reflected_crc(0xedb8_8320, !0, &own_crc)).to_le_bytes());
    let (v4, v6) = (ipv4(&pattern(3, 12)), ipv6(&pattern(4, 12)));
    let cases = [
        ("IPv4, header only", ipv4(&[])),
        ("IPv4", v4.clone()),
        ("the same with another TTL, DSCP and ECN", marked(&v4, 3, 0xbb)),
        ("IPv4 with options, odd length", options),
        ("IPv4 whose payload ends in its CRC-32", ipv4(&own_crc)),
        ("IPv6", v6.clone()),
        ("the same with another hop limit and class", marked(&v6, 3, 0xbb)),
        ("IPv6, odd length", ipv6(&pattern(5, 13))),
        ("IPv4, 1500 bytes", ipv4(&pattern(6, 1480))),
    ];
    let case = |(name, packet): (&str, Vec<u8>)| {
        let identifier = identify(&view(&packet));
        json!({
            "name": name,
            "packet": hex(&packet),
            "length": identifier.length,
            "crc16": identifier.crc16,
            "crc32": identifier.crc32,
        })
    };
    cases.map(case).into()
}

fn flow_tags() -> Vec<Value> {
    let tcp = |flags, data: &[u8]| {
        let mut packet = ipv4(&[&pattern(7, 12)[..], &[0x50, flags], &[0; 6], data].concat());
        packet[9] = 6;
        seal(&mut packet);
        packet
    };
    let mut fragment = ipv4(&pattern(3, 16));
    fragment[6] = 0x20;
    seal(&mut fragment);
    let cases = [
        ("UDP in IPv4", ipv4(&pattern(3, 16))),
        ("a first fragment of the same", fragment),
        ("UDP in IPv6", ipv6(&pattern(4, 12))),
        ("TCP with data", tcp(0x10, b"data")),
        ("a bare acknowledgement", tcp(0x10, b"")),
        ("a FIN", tcp(0x11, b"")),
    ];
    let case = |(name, packet): (&str, Vec<u8>)| json!({"name": name, "packet": hex(&packet), "tag": FlowTag::of(&view(&packet)).0});
    cases.map(case).into()
}

fn envelope(family: Family) -> (Envelope, Value) {
    let (source, destination, dscp, source_ports) = match family {
        Family::V4 => ("192.0.2.1", "198.51.100.1", 0, 1),
        Family::V6 => ("2001:db8:1::1", "2001:db8:2::1", 8, 4),
    };
    let (from, to) = (source.parse().unwrap(), destination.parse().unwrap());
    let described = json!({
        "source": source,
        "destination": destination,
        "port": DEFAULT_PORT,
        "dscp": dscp,
        "source_ports": source_ports,
        "cookie": COOKIE.to_string(),
    });
    let envelope = Envelope::new(from, to, DEFAULT_PORT, dscp, source_ports);
    (envelope.unwrap().with_cookie(COOKIE), described)
}

/// Members come 1 ms apart. A length of 0 stands for a flush.
fn repairs(name: &str, setup: Setup, lengths: &[usize]) -> Value {
    repairs_of(member, name, setup, lengths)
}

/// They share their flow and marks, so that their names form runs.
fn alike(seed: u32, len: usize) -> Vec<u8> {
    ipv4(&[&[0, 7, 0, 9][..], &pattern(seed, len - 24)].concat())
}

fn repairs_of(
    member: fn(u32, usize) -> Vec<u8>,
    name: &str,
    (code, config): Setup,
    lengths: &[usize],
) -> Value {
    let config =
        EncoderConfig { channel: 0x0102, epoch: 0x0304, reserved: Cookie::HEADER_LEN, ..config };
    let (envelope, described) = envelope(config.family);
    let mut encoder = Encoder::new(code, config);
    let step = |(time, &len): (usize, &usize)| {
        let mut sent = Vec::new();
        let emit = |segment: Repair| {
            let mut packet = Vec::new();
            envelope.append(&Message::Repair(segment), None, 0, &mut packet);
            assert_eq!(message_in(&packet), payload(segment));
            sent.push(hex(&packet));
        };
        if len == 0 {
            encoder.flush_all(ms(time as u64), emit);
            return json!({"at_ms": time, "flush": true, "sent": sent});
        }
        let packet = member(time as u32, len);
        encoder.push(&view(&packet), ms(time as u64), emit);
        json!({"at_ms": time, "member": hex(&packet), "sent": sent})
    };
    json!({
        "name": name,
        "code": code.to_string(),
        "delayed": config.delayed,
        "channel": config.channel,
        "epoch": config.epoch,
        "wan_mtu": config.wan_mtu,
        "envelope": described,
        "steps": lengths.iter().enumerate().map(step).collect::<Vec<_>>(),
    })
}

fn heartbeat(family: Family, key: Option<&str>) -> Value {
    let (envelope, described) = envelope(family);
    let heartbeat = Heartbeat {
        epoch: 0xbeef,
        heard: family == Family::V4,
        sequence: 777,
        members: 1_000_000,
        lost: 10_000,
        recovered: 9_990,
        bursts: 9_000,
        longest_burst: 12,
        shards: 4,
        sent_trails: true,
        exclusions: 0x0bad_cafe,
        sent: 2_000_000,
        segments: 120_000,
        named: 990_000,
        cookie: Cookie { number: 30_000_002, value: 0x0123_4567_89ab_cdef },
        search: MtuSearch { round: 7, mtu: 1400 },
        echo: MtuEcho { search: MtuSearch { round: 9, mtu: 1492 }, heartbeats: 3, longest: 1480 },
        measures: true,
        interim: family == Family::V4,
        idle: family == Family::V6,
        masks: key.is_some(),
        congested: family == Family::V4,
        queued: family == Family::V6,
        unjudged: key.is_some(),
        uncountable: key.is_none(),
        returned: 987_654_321,
        round_trip: 100_250,
        evidence: Evidence { members: 160_000, lost: 1608, bursts: 1444 },
        sent_at: 123_456_789,
        delay: 2500,
        prefixes: 0xfeed_f00d,
        ..Heartbeat::default()
    };
    let (mut packet, stamp) = (Vec::new(), 1_800_000_000_000);
    let secret = key.map(|key| Key::new(key.as_bytes()));
    let seal = secret.as_ref().map(|key| (key, stamp));
    envelope.append(&Message::Heartbeat(heartbeat), seal, 0, &mut packet);
    let flags = [
        ("heard", heartbeat.heard),
        ("measures", heartbeat.measures),
        ("sent_trails", heartbeat.sent_trails),
        ("interim", heartbeat.interim),
        ("idle", heartbeat.idle),
        ("masks", heartbeat.masks),
        ("congested", heartbeat.congested),
        ("queued", heartbeat.queued),
        ("unjudged", heartbeat.unjudged),
        ("uncountable", heartbeat.uncountable),
    ];
    let Evidence { members, lost, bursts } = heartbeat.evidence;
    json!({
        "envelope": described,
        "flags": flags.iter().filter(|(_, on)| *on).map(|(name, _)| name).collect::<Vec<_>>(),
        "returned": heartbeat.returned,
        "round_trip": heartbeat.round_trip,
        "evidence": {"members": members, "lost": lost, "bursts": bursts},
        "epoch": heartbeat.epoch,
        "sequence": heartbeat.sequence,
        "members": heartbeat.members,
        "lost": heartbeat.lost,
        "recovered": heartbeat.recovered,
        "bursts": heartbeat.bursts,
        "longest_burst": heartbeat.longest_burst,
        "shards": heartbeat.shards,
        "exclusions": heartbeat.exclusions,
        "sent": heartbeat.sent,
        "segments": heartbeat.segments,
        "named": heartbeat.named,
        "cookie": heartbeat.cookie.to_string(),
        "mtu": heartbeat.search.mtu,
        "round": heartbeat.search.round,
        "peers_mtu": heartbeat.echo.search.mtu,
        "peers_round": heartbeat.echo.search.round,
        "longest_probe": heartbeat.echo.longest,
        "heartbeats_heard": heartbeat.echo.heartbeats,
        "sent_at": heartbeat.sent_at,
        "delay": heartbeat.delay,
        "prefixes": heartbeat.prefixes,
        "seal": key.map(|key| json!({"key": key, "stamp": stamp})),
        "packet": hex(&packet),
    })
}

fn messages() -> Value {
    let load = Load { sequence: 1, interval_us: 50_000, bytes: 3, dropped: 4, fill: 500 };
    let parcel = Parcel {
        number: 0x0102,
        piece: Piece::Whole,
        bytes: &[member(0, 21), member(1, 40)].concat(),
    };
    let written = |message: Message| {
        let mut packet = Vec::new();
        envelope(Family::V4).0.append(&message, None, 0, &mut packet);
        let payload = message_in(&packet);
        assert_eq!(Message::parse(payload), Ok(message));
        hex(payload)
    };
    let ask = Ask {
        channel: 0x0102,
        epoch: 0x0304,
        row: 5,
        rows: 7,
        first: 1,
        count: 4,
        first_unnamed: 2,
        unnamed: 3,
    };
    json!({
        "load": written(Message::Load(load)),
        "parcel": written(Message::Parcel(parcel)),
        "hello": written(Message::Hello(COOKIE)),
        "ask": written(Message::Ask(ask)),
    })
}

#[test]
fn the_committed_vectors_are_current() {
    let small = [20, 41, 64, 33, 60, 21, 96, 40, 65, 32, 52, 47];
    let ipv6 = |code, wan_mtu| {
        (code_of(code), EncoderConfig { family: Family::V6, wan_mtu, ..EncoderConfig::default() })
    };
    let delayed =
        (code_of("xor:2:1,3"), EncoderConfig { delayed: true, ..EncoderConfig::default() });
    let vectors = json!({
        "about": {
            "format": "Test vectors for wire-format.md. Every packet is a whole IP packet in hex, \
                       without link-layer header.",
            "identifiers": "Each packet's length, crc16 and crc32.",
            "repairs": "Each case is one epoch from its start, with steps in order. A step, at the \
                        time at_ms, either adds a member or flushes every bin that has one: layer \
                        by layer, and within a layer the bin with the oldest member first. 'sent' \
                        lists the segments that the step causes, by layer and then by offset. Ages \
                        are exact, and nothing is flushed by age.",
            "blocks": "The same for block codes.",
            "windows": "The same for sliding windows, in which a flush sends rows and the names' \
                        last copies. When a datagram goes, and what it covers, is the sender's choice.",
            "tallies": "The same for the code count.",
            "flow_tags": "Each packet's flow tag.",
            "messages": "A load report, a parcel, a hello and an ask, as they stand behind the \
                         cookie. The ask has row 5, and wants 7 rows over 4 members from number 1, \
                         and 3 names from number 2.",
            "heartbeats": "The packet that the fields, the envelope and any seal make.",
        },
        "identifiers": identifiers(),
        "repairs": [
            repairs("staggered start, IPv4 envelope", config("xor:4:1,2,5"), &small),
            repairs("IPv6 envelope", ipv6("xor:3:1", 1500), &small[..3]),
            repairs("delayed XORs", delayed, &small[..8]),
            repairs("flushed", config("xor:4:1,3"), &[60, 41, 0, 33, 64, 0]),
            repairs("the longest in one segment, then two", config("xor:2:1"), &[1408, 40, 1409, 40]),
            repairs("a short member completes a full-size one", config("xor:8:1"),
                    &[1500, 40, 20, 20, 20, 20, 20, 60]),
            repairs("three segments, IPv6 envelope", ipv6("xor:2:1", 1280), &[2100, 41]),
        ],
        "blocks": [
            repairs("Reed-Solomon, and a flush", config("rs:4:2"), &[60, 41, 64, 33, 20, 0]),
            repairs("RLNC, two segments", config("rlnc:3:2"), &[1500, 41, 64]),
        ],
        "windows": [
            repairs("short members, and a width that grows", config("slide:100ms:25%:2"),
                    &[60, 41, 64, 33, 130, 20, 65, 200, 47, 0]),
            repairs("members that fold, IPv6 envelope", ipv6("slide:100ms:0%:1", 1280),
                    &[1280, 41, 2500, 0]),
            repairs_of(alike, "runs of names, and a window that moves", config("slide:10ms:10%:1"),
                    &[&[100; 12][..], &[40, 40, 40, 0]].concat()),
        ],
        "tallies": [repairs("the first member, and a flush", config("count"), &[60, 41, 64, 0])],
        "flow_tags": flow_tags(),
        "messages": messages(),
        "heartbeats": [
            heartbeat(Family::V4, None),
            heartbeat(Family::V6, None),
            heartbeat(Family::V4, Some("a key for the test vectors")),
        ],
    });
    if std::env::var_os("MAELSTROM_WRITE_VECTORS").is_some() {
        std::fs::write(PATH, format!("{vectors:#}\n")).unwrap();
    }
    let committed: Value = serde_json::from_slice(&std::fs::read(PATH).unwrap()).unwrap();
    assert!(committed == vectors, "the code no longer makes docs/vectors.json");
}
