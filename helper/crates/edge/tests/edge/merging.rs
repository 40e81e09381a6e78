//! Whatever is merged is cut into the same frames again.

use etherparse::PacketBuilder;
use maelstrom_wire::{Merged, Run};

const SIZE: usize = 1000;

/// The segments of one burst, of which the last is short and pushed.
fn burst(is_ipv4: bool, count: usize) -> Vec<Vec<u8>> {
    let link = PacketBuilder::ethernet2([2; 6], [4; 6]);
    let ip = if is_ipv4 { link.ipv4([1; 4], [2; 4], 9) } else { link.ipv6([1; 16], [2; 16], 9) };
    let payload: Vec<_> = (0..count * SIZE - 7).map(|at| (at % 251) as u8).collect();
    let mut whole = Vec::new();
    ip.tcp(1, 2, u32::MAX - 1500, 3).ack(4).psh().write(&mut whole, &payload).unwrap();
    cut(&whole, SIZE)
}

fn cut(frame: &[u8], size: usize) -> Vec<Vec<u8>> {
    let (transport_at, is_udp, has_one_cwr, has_one_id) = (None, false, false, false);
    let merged = Merged { ip_at: 14, transport_at, is_udp, size, has_one_cwr, has_one_id };
    let mut pieces = Vec::new();
    let each = merged.cut(frame, &mut pieces).unwrap();
    pieces.chunks(each).map(Vec::from).collect()
}

/// How many frames are merged with the first. It checks that they come back.
fn merged(frames: &[Vec<u8>], mtu: usize) -> usize {
    let slices: Vec<_> = frames.iter().map(Vec::as_slice).collect();
    Run::at_start_of(&slices, mtu).map_or(0, |run| {
        let mut whole = Vec::new();
        run.merge(&mut whole);
        assert_eq!(cut(&whole, run.size()), run.frames);
        run.frames.len()
    })
}

#[test]
fn a_burst_is_merged_up_to_a_gap_and_within_the_mtu() {
    for is_ipv4 in [true, false] {
        let mut frames = [burst(is_ipv4, 40), burst(is_ipv4, 2)].concat();
        assert_eq!((merged(&frames, 1500), merged(&frames, SIZE)), (40, 0));
        frames.remove(10);
        assert_eq!((merged(&frames, 1500), merged(&frames[9..], 1500)), (10, 0));
    }
}

#[test]
fn no_changed_byte_is_lost_in_a_merge_whether_or_not_the_checksums_hold() {
    for is_ipv4 in [true, false] {
        let frames = burst(is_ipv4, 3);
        let places = (0..3).flat_map(|number| (0..80).map(move |at| (number, at)));
        for ((number, at), bit) in places.flat_map(|place| (0..8).map(move |bit| (place, bit))) {
            let mut changed = frames.clone();
            changed[number][at] ^= 1 << bit;
            let is_covered = at >= if is_ipv4 { 14 } else { 22 };
            assert!(merged(&changed, 1500) <= number || !is_covered);
            if at >= 24 && at != if is_ipv4 { 46 } else { 66 } {
                changed[number] = cut(&changed[number], 2 * SIZE).remove(0);
                merged(&changed, 1500);
            }
        }
    }
}
