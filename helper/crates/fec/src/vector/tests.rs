use maelstrom_wire::Packet;

use super::dispatch::*;
#[cfg(target_arch = "x86_64")]
use super::halves;
use super::lines::*;

#[test]
fn every_way_to_multiply_agrees_with_the_definition() {
    let by_definition = |a: u8, b: u8| {
        let wide =
            (0..8).fold(0u16, |sum, bit| sum ^ ((u16::from(a) << bit) * u16::from(b >> bit & 1)));
        let reduce = |wide: u16, bit: u16| wide ^ ((0x11d_u16 << (bit - 8)) * (wide >> bit & 1));
        (8..16).rev().fold(wide, reduce) as u8
    };
    type Way = fn(&mut [u8], &[u8], u8);
    let mut ways: Vec<Way> = vec![add_multiple, add_multiple_portably];
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2") {
        // SAFETY: the processor has the feature.
        ways.push(|to, from, by| unsafe { halves::add_multiples(to, from.len(), [by], from) });
    }
    let from: Vec<u8> = (0..=255).collect();
    for (way, factor) in ways.iter().flat_map(|way| (0..=255).map(move |f| (way, f))) {
        let mut sums = vec![0x5a; 256];
        way(&mut sums, &from, factor);
        let expected = from.iter().map(|&byte| 0x5a ^ by_definition(byte, factor));
        assert!(expected.eq(sums), "{factor}");
    }
}

#[test]
fn terms_together_add_what_they_do_one_by_one() {
    let mut rng = fastrand::Rng::with_seed(1);
    let mut random = |len| std::iter::repeat_with(|| rng.u8(..)).take(len).collect::<Vec<_>>();
    let (stride, len) = (5 * LINE, 3 * LINE);
    for (rows, terms) in (1..=7).flat_map(|rows| (0..=TERMS).map(move |terms| (rows, terms))) {
        let (bytes, factors) = (random(terms * len), random(rows * TERMS));
        let (terms, factors) = (bytes.chunks(len).collect::<Vec<_>>(), factors.as_chunks().0);
        let mut expected = random(rows * stride);
        let mut sums = expected.clone();
        add_products(&mut sums, stride, factors, &terms);
        for (row, factors) in expected.chunks_mut(stride).zip(factors) {
            for (term, &factor) in terms.iter().zip(factors) {
                add_multiple_portably(&mut row[..len], term, factor);
            }
        }
        assert_eq!(sums, expected, "{rows} rows of {} terms", terms.len());
    }
}

#[test]
fn every_way_to_the_canonical_form_agrees_at_every_length() {
    let mut rng = fastrand::Rng::with_seed(1);
    for len in (20..400).chain([1499, 1500, 1537, 9000, 65_535]) {
        for version in [4, 6].into_iter().filter(|&v| v == 4 || len >= 40) {
            let mut bytes = vec![0; len];
            rng.fill(&mut bytes);
            let (first, at, length) = match version {
                4 => (0x45, 2, len),
                _ => (0x60 | bytes[0] & 15, 4, len - 40),
            };
            bytes[0] = first;
            bytes[at..at + 2].copy_from_slice(&(length as u16).to_be_bytes());
            let packet = Packet::parse(&bytes).unwrap();
            let [mut fast, mut plain] = [1, 2].map(|junk| vec![junk; len.next_multiple_of(LINE)]);
            let crcs = canonicalise(&mut fast, &packet);
            assert_eq!(crcs, canonicalise_portably(&mut plain, &packet), "{len}");
            assert_eq!(fast, plain, "{len}");
            #[cfg(target_arch = "x86_64")]
            if can_fold_halves() {
                fast.fill(3);
                // SAFETY: the processor has the features.
                assert_eq!(crcs, unsafe { halves::canonicalise(&mut fast, &packet) });
                assert_eq!(fast, plain, "{len}");
            }
        }
    }
}
