//! The layout of a sliding window's datagram: a row, an announcement of members, or both.

use std::ops::Range;

use maelstrom_wire::{FlowTag, Repair, be16};

use crate::field;
use crate::recovery::member::Entry;
use crate::vector::lines::LINE;

pub(crate) const SLIDE: u8 = 9;
pub(crate) const HEADER: usize = 20;
/// The most members that one datagram names, and that a row which was asked for covers.
pub(crate) const MAX_NAMES: usize = 255;
pub(crate) const MAX_SPAN: usize = 4096;
/// One datagram has the same columns of up to so many rows.
pub(crate) const MAX_ROWS: usize = 16;

/// A run's first byte says which fields follow, and the others are as in the run before.
const MARKS: u8 = 0x80;
const PLACE: u8 = 0x40;
const FLOW: u8 = 0x20;
const LONGEST_RUN: u8 = 0x20;
const CRCS: usize = 6;
const LONGEST_NAME: usize = 8 + CRCS;

/// Where a member's lines go: from this column on, and after the last of `width` round to the first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Place {
    pub(crate) column: u8,
    pub(crate) width: u8,
}

/// What an announcement says of one member.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Name {
    pub(crate) entry: Entry,
    pub(crate) flow: FlowTag,
    pub(crate) place: Place,
}

/// The lines of a member that lie side by side.
pub(crate) struct Fold {
    pub(crate) number: u16,
    pub(crate) columns: Range<usize>,
    /// Of the member's lines, the one in the first column.
    pub(crate) line: usize,
}

impl Name {
    pub(crate) fn lines(&self) -> usize {
        usize::from(self.entry.identifier.length).div_ceil(LINE)
    }

    /// Where a member goes that follows it with the same width.
    pub(crate) fn next_place(&self) -> Place {
        let Place { column, width } = self.place;
        Place { column: ((usize::from(column) + self.lines()) % usize::from(width)) as u8, width }
    }

    pub(crate) fn folds(&self) -> impl Iterator<Item = Fold> + use<> {
        let (lines, width) = (self.lines(), usize::from(self.place.width));
        let fold = move |number, column, line| {
            let columns = column..width.min(column + lines - line);
            (line < lines).then_some(Fold { number, columns, line })
        };
        let next = move |last: &Fold| fold(last.number + 1, 0, last.line + last.columns.len());
        std::iter::successors(fold(0, self.place.column.into(), 0), next)
    }
}

/// What a row multiplies one fold of a member by. Never zero.
pub(crate) fn coefficient(row: u16, sequence: u16, fold: u16) -> u8 {
    let bits = u32::from(row) << 16 | u32::from(sequence);
    field::scatter(bits ^ u32::from(fold).wrapping_mul(0x9E37_79B1))
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Header {
    /// Of the first row, or of the next one if there is none here, and how many more there are.
    pub(crate) row: u16,
    pub(crate) more: u8,
    /// The members that the row covers, up to the repair's sequence.
    pub(crate) span: u16,
    /// How many of the members are announced for the first time.
    pub(crate) fresh: u8,
    /// Of each row it has so many columns, from this one on.
    pub(crate) columns: u8,
    pub(crate) column: u8,
}

impl Header {
    /// Adds the fields that are this code's own.
    pub(crate) fn write(&self, head: &mut [u8; HEADER]) {
        head[12..16].copy_from_slice([self.row, self.span].map(u16::to_be_bytes).as_flattened());
        (head[6], head[7]) = (self.column, head[7] | self.more);
        (head[18], head[19]) = (self.fresh, self.columns);
    }
}

pub(crate) struct Datagram<'a> {
    pub(crate) header: Header,
    pub(crate) rows: &'a [u8],
    packed: &'a [u8],
    /// The members named, up to the repair's sequence.
    pub(crate) count: usize,
    sequence: u16,
}

impl<'a> Datagram<'a> {
    pub(crate) fn parse(repair: &Repair<'a>) -> Option<Self> {
        let head = repair.head().get(..HEADER)?;
        let header = Header {
            row: be16(head, 12),
            span: be16(head, 14),
            fresh: head[18],
            columns: head[19],
            column: head[6],
            more: head[7] % MAX_ROWS as u8,
        };
        let row_len = usize::from(header.columns) * usize::from(1 + header.more) * LINE;
        let (row, packed) =
            repair.body(HEADER, repair.payload_len().checked_sub(HEADER + row_len)?)?;
        let mut count = 0;
        unpack(packed, 0, |_| count += 1)?;
        let is_sound = (header.span == 0) == row.is_empty()
            && usize::from(header.span) <= MAX_SPAN
            && (usize::from(header.fresh)..=MAX_NAMES).contains(&count);
        is_sound.then_some(Self {
            header,
            rows: row,
            packed,
            count,
            sequence: repair.sequence() as u16,
        })
    }

    /// Oldest first.
    pub(crate) fn names(&self, take: impl FnMut(Name)) {
        unpack(self.packed, self.sequence.wrapping_sub(self.count as u16).wrapping_add(1), take);
    }
}

/// Appends as many of these consecutive members as fit `room`, and returns their number.
pub(crate) fn pack(names: impl Iterator<Item = Name>, room: usize, out: &mut Vec<u8>) -> usize {
    let (mut run, mut last, mut count) = (0, None::<Name>, 0);
    for name in names.take(MAX_NAMES) {
        if out.len() + LONGEST_NAME > room {
            break;
        }
        let bytes = name.entry.to_bytes();
        let field = |flag, same: fn(&Name, &Name) -> bool| match last {
            Some(last) if same(&last, &name) => 0,
            _ => flag,
        };
        let fields = field(MARKS, |last, name| last.entry.marks == name.entry.marks)
            | field(PLACE, |last, name| last.next_place() == name.place)
            | field(FLOW, |last, name| last.flow == name.flow);
        if fields == 0
            && out[run + 1..run + 3] == bytes[..2]
            && out[run] % LONGEST_RUN < LONGEST_RUN - 1
        {
            out[run] += 1;
        } else {
            run = out.len();
            out.extend([fields, bytes[0], bytes[1]]);
            let place = [name.place.column, name.place.width];
            for (flag, value) in [(MARKS, &bytes[8..10]), (PLACE, &place), (FLOW, &[name.flow.0])] {
                out.extend(value.iter().filter(|_| fields & flag != 0));
            }
        }
        out.extend(&bytes[2..2 + CRCS]);
        (last, count) = (Some(name), count + 1);
    }
    count
}

fn unpack(mut packed: &[u8], mut sequence: u16, mut take: impl FnMut(Name)) -> Option<()> {
    let (mut marks, mut place, mut flow) = (None, None, None);
    while let Some(&fields) = packed.split_off_first() {
        let length = be16(packed.split_off(..2)?, 0);
        let mut read = |flag, len| match fields & flag {
            0 => Some(None),
            _ => packed.split_off(..len).map(Some),
        };
        marks = read(MARKS, 2)?.or(marks);
        place = read(PLACE, 2)?.map(|at| Place { column: at[0], width: at[1] }).or(place);
        flow = read(FLOW, 1)?.map(|tag| FlowTag(tag[0])).or(flow);
        for _ in 0..=fields % LONGEST_RUN {
            let mut entry = [0; Entry::LEN];
            entry[..2].copy_from_slice(&length.to_be_bytes());
            entry[2..8].copy_from_slice(packed.split_off(..CRCS)?);
            entry[8..10].copy_from_slice(marks?);
            entry[10..].copy_from_slice(&sequence.to_be_bytes());
            let at = place.filter(|at| at.column < at.width && length > 0)?;
            let name = Name { entry: Entry::parse(&entry), flow: flow?, place: at };
            (place, sequence) = (Some(name.next_place()), sequence.wrapping_add(1));
            take(name);
        }
    }
    Some(())
}
