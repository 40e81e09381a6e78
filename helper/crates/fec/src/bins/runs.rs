//! A generation's recipe, packed: members that are alike in length and marks share those bytes.

use crate::recovery::member::Entry;

const RUN: usize = 5;
const CRCS: usize = 6;

/// Packs as many entries as fit into `out`, and returns their number and the bytes used.
pub(crate) fn pack(entries: &[[u8; Entry::LEN]], out: &mut [u8]) -> (usize, usize) {
    let (mut run, mut end) = (0, 0);
    for (packed, entry) in entries.iter().enumerate() {
        let shared = [entry[0], entry[1], entry[8], entry[9]];
        let starts = end == 0 || out[run + 1..run + RUN] != shared;
        if end + usize::from(starts) * RUN + CRCS > out.len() {
            return (packed, end);
        }
        if starts {
            (run, end) = (end, end + RUN);
            out[run] = 0;
            out[run + 1..end].copy_from_slice(&shared);
        }
        out[run] += 1;
        out[end..end + CRCS].copy_from_slice(&entry[2..8]);
        end += CRCS;
    }
    (entries.len(), end)
}

/// Each run's shared bytes and its members' CRCs, up to any damage.
fn runs(mut packed: &[u8]) -> impl Iterator<Item = (&[u8; RUN], &[[u8; CRCS]])> {
    std::iter::from_fn(move || {
        let (run, rest) = packed.split_first_chunk::<RUN>()?;
        let crcs;
        (crcs, packed) = rest.split_at_checked(usize::from(run[0]) * CRCS)?;
        Some((run, crcs.as_chunks().0))
    })
}

/// How many members it names, if it is well formed.
pub(crate) fn count(packed: &[u8]) -> Option<usize> {
    let add = |(count, bytes), (_, crcs): (_, &[_])| (count + crcs.len(), bytes + RUN);
    let (count, bytes) = runs(packed).fold((0, 0), add);
    (count > 0 && bytes + count * CRCS == packed.len()).then_some(count)
}

/// The entries, whose sequence numbers start at `first` and are `step` apart.
pub(crate) fn unpack(packed: &[u8], first: u16, step: u16) -> impl Iterator<Item = Entry> {
    let members = runs(packed).flat_map(|(run, crcs)| crcs.iter().map(move |crcs| (run, crcs)));
    members.zip(0u16..).map(move |((run, crcs), at)| {
        let [high, low] = first.wrapping_add(at.wrapping_mul(step)).to_be_bytes();
        let ([_, l0, l1, ttl, class], [a, b, c, d, e, f]) = (*run, *crcs);
        Entry::parse(&[l0, l1, a, b, c, d, e, f, ttl, class, high, low])
    })
}
