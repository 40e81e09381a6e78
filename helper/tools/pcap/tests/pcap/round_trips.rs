//! Protect, lose, recover.

use crate::files::*;

fn contents(frames: Vec<Frame>) -> Vec<(u32, Vec<u8>)> {
    let frames = frames.into_iter();
    let mut contents: Vec<_> = frames.map(|each| (each.interface, each.data)).collect();
    contents.sort();
    contents
}

/// The file without the originals whose numbers `lost` picks.
fn lose(file: &[u8], lost: impl Fn(usize) -> bool) -> Vec<u8> {
    let mut numbers = 0..;
    retain(file, |frame| frame.is_repair() || !lost(numbers.next().unwrap()))
}

/// Checks that the originals pass untouched and that the lost come back. Returns what was sent.
fn round_trip(input: &[u8], options: &[&str], lost: impl Fn(usize) -> bool) -> Vec<Frame> {
    let (protected, _) = run("protect", input, options);
    assert!(retain(&protected, |frame| !frame.is_repair()) == input);
    let (untouched, counts) = run("recover", &protected, &[]);
    assert!(untouched == input);
    assert_eq!(counts["lost"], 0);

    let (recovered, counts) = run("recover", &lose(&protected, &lost), &[]);
    let losses = (0..frames(input).len()).filter(|&number| lost(number));
    assert_eq!(counts["recovered"], losses.count(), "{counts}");
    assert!(contents(frames(&recovered)) == contents(frames(input)));
    frames(&protected)
}

/// The first, the last, some in between, and a burst.
fn some_of_200(number: usize) -> bool {
    number.is_multiple_of(37) || (120..130).contains(&number) || number == 199
}

#[test]
fn every_link_type() {
    for link in [ETHERNET, 113, 276, 0, 108, 12, 101, 228, 229] {
        let input = LITTLE.pcap(false, link, &traffic(link, 200));
        let sent = round_trip(&input, &[], some_of_200);
        let mut repairs = sent.iter().filter(|frame| frame.is_repair());
        match link {
            101 | 228 => assert!(repairs.all(|frame| frame.data[0] == 0x45)),
            229 => assert!(repairs.all(|frame| frame.data[0] == 0x60)),
            _ => assert!(repairs.count() >= 75),
        }
    }
}

#[test]
fn every_byte_order_and_resolution() {
    let packets = traffic(ETHERNET, 200);
    for order in [LITTLE, BIG] {
        let sections = [6, 9, 0x80 | 20].map(|each| order.section(&[(ETHERNET, each)], &packets));
        let plain = [false, true].map(|nanos| order.pcap(nanos, ETHERNET, &packets));
        for input in sections.iter().chain(&plain) {
            let sent = round_trip(input, &[], some_of_200);
            assert!(sent.is_sorted_by_key(|frame| frame.ticks));
            assert_eq!(sent.last().unwrap().ticks, packets[199].ticks);
        }
    }
}

#[test]
fn several_sections_and_interfaces_and_other_blocks() {
    let mut mixed = traffic(ETHERNET, 100);
    for (number, frame) in mixed.iter_mut().enumerate().step_by(5) {
        (frame.interface, frame.ticks) = (1, frame.ticks * 1000);
        frame.data = framed(276, 9, &ip(true, 9, 1000 + number, 100));
    }
    let simple = framed(101, 0, &ip(false, 7, 2000, 90));
    let input = [
        LITTLE.section(&[(ETHERNET, 6), (276, 9), (147, 6)], &mixed),
        LITTLE.block(0x4000_0bad, &[32473], b"a custom block"),
        BIG.section(&[(101, 6)], &traffic(101, 200)[100..]),
        BIG.block(3, &[90], &simple),
    ];
    round_trip(&input.concat(), &[], |n| some_of_200(n) || n == 99 || n == 200);
}

#[test]
fn timestamps_do_not_matter() {
    let clocks: [fn(u64) -> u64; 4] =
        [|_| 0, |n| n * 90_000_000, |n| (200 - n) * 1_000_000, |n| (n % 2) * 4_000_000_000_000_000];
    for clock in clocks {
        let mut packets = traffic(ETHERNET, 200);
        for (number, frame) in (0..).zip(&mut packets) {
            frame.ticks = clock(number);
        }
        round_trip(&pcap(&packets), &[], some_of_200);
    }
}

#[test]
fn bins_are_flushed_by_the_timestamps() {
    let mut packets = traffic(ETHERNET, 5)[1..4].to_vec();
    (packets[0].ticks, packets[1].ticks, packets[2].ticks) = (0, 300_000, 600_000);
    let sent = frames(&run("protect", &pcap(&packets), &[]).0);
    let times: Vec<_> = sent[..8].iter().map(|frame| frame.ticks / 1000).collect();
    // The staggered start fires two bins with the first packet.
    assert_eq!(times, [0, 0, 0, 10, 300, 310, 490, 600]);
}

#[test]
fn codes_options_and_merged_packets() {
    let mut packets = traffic(101, 200);
    for (number, len) in [(37, 65_535), (38, 9000), (74, 2960), (75, 30_000)] {
        packets[number].data = ip(false, 0, number, len);
    }
    let input = LITTLE.pcap(false, 101, &packets);
    for (options, mtu) in [
        (&["--code", "XOR:4:1, 11"][..], 1500),
        (&["--delayed", "--wan-mtu", "1280"], 1280),
        (&["--code=xor:48:1,13,29,128", "--wan-mtu=9000"], 9000),
    ] {
        let sent = round_trip(&input, options, some_of_200);
        let repairs = sent.iter().filter(|frame| frame.is_repair());
        let longest = repairs.map(|frame| frame.data.len()).max().unwrap();
        assert!((mtu - 256..=mtu).contains(&longest));
    }
}

#[test]
fn a_sliding_window_at_any_pace_and_with_merged_packets() {
    let clocks: [fn(u64) -> u64; 4] = [|_| 0, |n| n * 1000, |n| n * 90_000_000, |n| 200 - n];
    for (clock, link) in clocks.into_iter().zip([ETHERNET, 101, 229, 276]) {
        let mut packets = traffic(link, 200);
        for (number, len) in [(36, 65_535), (37, 9000), (74, 2960)] {
            packets[number].data = framed(link, 0, &ip(link == 229, 0, number, len));
        }
        (0..).zip(&mut packets).for_each(|(number, frame)| frame.ticks = clock(number));
        let input = LITTLE.pcap(false, link, &packets);
        let sent =
            round_trip(&input, &["--code=slide:100ms:20%:12", "--wan-mtu=1280"], some_of_200);
        assert!(sent.iter().all(|frame| !frame.is_repair() || frame.data.len() <= 1280 + 22));
    }
    round_trip(&pcap(&traffic(ETHERNET, 1)), &["--code=slide:100ms:1.5%:8"], |_| true);
}

#[test]
fn a_sliding_window_bears_the_loss_of_its_own_frames() {
    let mut packets = traffic(ETHERNET, 6000);
    (0..).zip(&mut packets).for_each(|(number, frame)| frame.ticks = number * 120);
    let (protected, _) = run("protect", &pcap(&packets), &["--code=slide:100ms:4%:12"]);
    let mut rng = fastrand::Rng::with_seed(1);
    let (recovered, counts) = run("recover", &retain(&protected, |_| rng.u8(..50) > 0), &[]);
    assert!(counts["recovered"].as_u64() > Some(80), "{counts}");
    assert!(contents(frames(&recovered)) == contents(packets));
}

#[test]
fn padded_frames_and_identical_packets() {
    let mut packets = traffic(ETHERNET, 200);
    for frame in packets.iter_mut().step_by(2) {
        frame.data = framed(ETHERNET, 6, &ip(false, 6, 0, 40));
        frame.data.resize(60, 0);
    }
    round_trip(&pcap(&packets), &[], some_of_200);
}

#[test]
fn a_lone_packet_and_an_empty_capture() {
    round_trip(&pcap(&traffic(ETHERNET, 1)), &[], |_| true);
    for empty in [pcap(&[]), BIG.section(&[], &[])] {
        assert_eq!(round_trip(&empty, &[], |_| true), []);
    }
}

#[test]
fn a_lost_first_packet_takes_the_header_of_its_reply() {
    let mut packets = traffic(ETHERNET, 3);
    packets[1].data = packets[0].data.clone();
    packets[1].data[..12].rotate_left(6);
    packets[1].data[26..34].rotate_left(4);
    round_trip(&pcap(&packets), &[], |number| number == 0);
}

#[test]
fn other_frames_and_other_traffic_on_the_repair_port_are_left_alone() {
    let mut packets = traffic(ETHERNET, 200);
    let protected = frames(&run("protect", &pcap(&packets[..1]), &[]).0);
    // A true repair, but between two of the site's own hosts.
    let mut lookalike = ip(false, 0, 0, protected[1].data.len() - 14);
    lookalike[20..].copy_from_slice(&protected[1].data[34..]);
    packets[37].data = framed(ETHERNET, 0, &lookalike);
    packets[40].data = packets[37].data.clone();
    packets[10].data[12..14].copy_from_slice(&[8, 6]);
    packets[20].data.truncate(100);
    packets[30].data.clear();
    round_trip(&pcap(&packets), &[], some_of_200);
    let (_, counts) = run("protect", &pcap(&packets), &[]);
    assert_eq!(counts["packets"], 197);
    assert_eq!(counts["unprotected"]["not_ip"], 1);
    assert_eq!(counts["unprotected"]["malformed"], 2);
}

#[test]
fn a_rebuilt_packet_stands_where_its_repair_did() {
    let packets = traffic(ETHERNET, 20);
    let (protected, _) = run("protect", &pcap(&packets), &["--code", "xor:8:1"]);
    let (recovered, counts) = run("recover", &lose(&protected, |number| number == 2), &[]);
    let mut expected = packets;
    expected[2].ticks = expected[7].ticks;
    expected[2..8].rotate_left(1);
    assert!(frames(&recovered) == expected);
    assert_eq!(counts["mean_lateness"], 5.0);
}

#[test]
fn reordered_and_damaged_repairs_add_nothing() {
    let packets = traffic(ETHERNET, 500);
    let mut sent = frames(&run("protect", &pcap(&packets), &[]).0);
    let mut rng = fastrand::Rng::with_seed(1);
    for frame in sent.iter_mut().filter(|frame| frame.is_repair()).step_by(3) {
        let at = rng.usize(50..frame.data.len());
        frame.data[at] ^= rng.u8(1..);
    }
    rng.shuffle(&mut sent);
    let (recovered, _) = run("recover", &pcap(&sent), &[]);
    assert!(contents(frames(&recovered)) == contents(packets));
}

#[test]
fn recovery_goes_on_in_a_file_longer_than_the_window() {
    let frame = |number: usize| Frame {
        interface: 0,
        ticks: 0,
        data: ip(false, 0, if number % 2 == 1 { number } else { 0 }, 28),
    };
    let packets: Vec<_> = (0..150_000).map(frame).collect();
    round_trip(&LITTLE.pcap(false, 101, &packets), &[], |n| n % 1001 == 0);
}

#[test]
fn off_copies_the_file() {
    let input = pcap(&traffic(ETHERNET, 20));
    let (output, counts) = run("protect", &input, &["--code", "off"]);
    assert!(output == input);
    assert_eq!(counts["unprotected"]["off"], 20);
}

#[test]
fn a_snap_length_that_cut_nothing_is_raised_for_the_repairs() {
    let mut input = pcap(&traffic(ETHERNET, 2)[1..]);
    input[16..20].copy_from_slice(&96u32.to_le_bytes());
    let (output, _) = run("protect", &input, &[]);
    assert_eq!(output[16..20], 262_144u32.to_le_bytes());
}

#[test]
fn gzip_and_standard_output() {
    let input = pcap(&traffic(ETHERNET, 20));
    let folder = Folder::with(&input);
    assert!(folder.run(&["protect", "in", "out.gz"]).status.success());
    assert_eq!(folder.read("out.gz")[..2], [0x1f, 0x8b]);
    let result = folder.run(&["recover", "out.gz", "/dev/stdout"]);
    assert!(result.stdout == input);
    assert!(result.stderr.starts_with(b"Read 20 packets"));
}

#[test]
fn captures_that_the_first_release_protected() {
    for protected in [&include_bytes!("released/xor.pcap")[..], include_bytes!("released/rs.pcap")]
    {
        let (recovered, counts) = run("recover", &lose(protected, |n| n == 2 || n == 9), &[]);
        assert_eq!((&counts["packets"], &counts["recovered"]), (&10.into(), &2.into()));
        let originals = retain(protected, |frame| !frame.is_repair());
        assert_eq!(contents(frames(&recovered)), contents(frames(&originals)));
    }
}

#[test]
fn each_flow_keeps_its_vlan_priority() {
    let mut packets = traffic(ETHERNET, 200);
    for (number, frame) in packets.iter_mut().enumerate() {
        let (mut packet, flow) = (ip(false, 1, number, 100), number as u8 % 3);
        packet[20..24].copy_from_slice(&[200, 0, 0, flow]);
        frame.data = framed(ETHERNET, 1, &packet);
        frame.data[14] = flow << 5;
    }
    round_trip(&pcap(&packets), &[], some_of_200);
}

/// TCP with timestamps, whose payload is part of one stream.
fn segment(v6: bool, number: u16, bytes: std::ops::Range<usize>, is_last: bool) -> Vec<u8> {
    use etherparse::{IpHeaders, Ipv4Header, PacketBuilder, TcpOptionElement, ip_number};
    let mut header = Ipv4Header::new(0, 64, ip_number::TCP, [10, 0, 0, 1], [10, 0, 0, 2]).unwrap();
    header.identification = number;
    let builder = match v6 {
        true => PacketBuilder::ipv6([0xfd; 16], [0xfc; 16], 64),
        false => PacketBuilder::ip(IpHeaders::Ipv4(header, Default::default())),
    };
    let tcp = builder.tcp(40_000, 80, bytes.start as u32, 500).ack(1);
    let tcp = tcp.options(&[TcpOptionElement::Timestamp(1, 2)]).unwrap();
    let (payload, mut packet) = (bytes.map(|n| n as u8).collect::<Vec<_>>(), Vec::new());
    if is_last { tcp.psh() } else { tcp }.write(&mut packet, &payload).unwrap();
    packet
}

#[test]
fn what_tso_and_gro_have_merged_is_cut_as_on_the_wire() {
    let frame = |packet: &[u8]| Frame { interface: 0, ticks: 1, data: framed(ETHERNET, 1, packet) };
    for (v6, length_at, header, total) in
        [(false, 2, 20, 9000), (true, 4, 40, 9000), (false, 2, 20, 10)]
    {
        let size = 1500 - header - 32;
        let parts = (0..total).step_by(size).map(|start| start..total.min(start + size));
        let wire =
            parts.zip(7..).map(|(part, id)| segment(v6, id, part.clone(), part.end == total));
        let wire: Vec<_> = wire.map(|packet| frame(&packet)).collect();
        let whole = segment(v6, 7, 0..total, true);
        // A jumbo frame was on a wire as it is.
        round_trip(&pcap(&[frame(&whole)]), &[], |_| true);
        for zeroed in [length_at, header + 16].into_iter().take(if total > size { 2 } else { 1 }) {
            let mut merged = whole.clone();
            merged[zeroed..zeroed + 2].fill(0);
            let (protected, counts) = run("protect", &pcap(&[frame(&merged)]), &[]);
            assert_eq!(counts["packets"], wire.len(), "{counts}");
            let (recovered, _) = run("recover", &lose(&protected, |number| number == 2), &[]);
            assert!(contents(frames(&recovered)) == contents(wire.clone()));
        }
    }
}
