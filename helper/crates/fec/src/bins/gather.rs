//! Joins the segments of one sum, which wait under its part number plus their offsets.

use maelstrom_wire::Repair;

use super::segment::{SEGMENT_UNIT, Segment};
use crate::recovery::member::Origin;
use crate::recovery::pending::{Pending, Short};
use crate::recovery::ring::Position;

#[inline]
pub(crate) fn segment(pending: &Pending, at: Position) -> Segment<'_> {
    let repair = Repair::new(pending.bytes(at), &[], &[]);
    repair.and_then(|repair| Segment::read(&repair)).expect("it was parsed")
}

/// Whether [`gather`] would have nothing to wait for.
pub(crate) fn covers(pending: &Pending, origin: &Origin, sum: u32, len: usize) -> bool {
    let mut covered = 0;
    while covered < len {
        match pending.find(origin, sum + covered as u32) {
            Some(at) => covered += segment(pending, at).xor.len(),
            None => return false,
        }
    }
    true
}

/// Leaves the segments that cover the sum's last `len` bytes at the end of `buffer`.
pub(crate) fn gather<'a>(
    pending: &Pending,
    origin: &Origin,
    sum: u32,
    len: usize,
    buffer: &'a mut [u8],
) -> Result<&'a mut [u8], Short> {
    let mut covered = 0;
    while covered < len {
        if covered % SEGMENT_UNIT != 0 {
            return Err(Short::Damaged);
        }
        let at = pending.find(origin, sum + covered as u32);
        let xor = segment(pending, at.ok_or(Short::Waiting)?).xor;
        let end = buffer.len() - covered;
        buffer[end - xor.len()..end].copy_from_slice(xor);
        covered += xor.len();
    }
    let start = buffer.len() - covered;
    Ok(&mut buffer[start..])
}
