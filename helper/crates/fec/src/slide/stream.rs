//! What the receiver knows of one channel's sliding window, in one epoch.

use std::collections::{BTreeMap, VecDeque};
use std::ops::RangeInclusive;
use std::time::Duration;

use maelstrom_wire::Ask;

use super::message::{Datagram, Fold, MAX_SPAN, Name, coefficient};
use super::parameters::Slide;
use super::sums::Sums;
use super::system::{Cell, SLOTS, System};
use crate::recovery::member::{Content, Member, Origin};
use crate::recovery::ring::Position;
use crate::recovery::state::{Recovery, is_member};
use crate::vector::lines::LINE;

/// An epoch whose first datagram comes within so many members was seen from its start.
const START: i64 = LONGEST_GAP as i64;
/// After an outage longer than this, the senders' own retransmissions cost less.
const LONGEST_GAP: usize = 3 * SLOTS / 4;
/// What is lacking is asked for at these multiples of a quarter of the round trip.
const ASKS: [u32; 4] = [1, 2, 7, 12];
const SOONEST_ASK: Duration = Duration::from_millis(10);

struct Unknown {
    member: Member,
    name: Name,
    since: Duration,
}

/// It waits for the names of some members.
struct Row {
    /// Its number, and the first of the columns that are here.
    part: (u16, usize),
    members: RangeInclusive<i64>,
    bytes: Vec<u8>,
}

pub(super) struct Stream {
    /// Of the last datagram.
    pub(super) origin: Origin,
    /// Of the members from `base` on, each with where the window last had its packet.
    names: VecDeque<Option<(Name, Position)>>,
    base: i64,
    /// A row is of use if it starts here or later.
    usable: i64,
    /// From there on, with the time when that showed.
    unnamed: BTreeMap<i64, Duration>,
    unknown: BTreeMap<i64, Unknown>,
    columns: Vec<System>,
    parked: VecDeque<Row>,
    newest_row: u16,
    last_ask: Duration,
}

fn cells(number: i64, name: &Name) -> impl Iterator<Item = (usize, Cell)> + use<> {
    let of_fold = move |fold: Fold| fold.columns.map(move |at| (at, (number, fold.number)));
    name.folds().flat_map(of_fold)
}

impl Stream {
    pub(super) fn new(origin: Origin, datagram: &Datagram) -> Self {
        let first = i64::from(origin.sequence) + 1 - datagram.count as i64;
        let base = if (0..START).contains(&first) { 0 } else { first };
        Self {
            origin,
            names: VecDeque::new(),
            base,
            usable: base,
            unnamed: BTreeMap::new(),
            unknown: BTreeMap::new(),
            columns: Vec::new(),
            parked: VecDeque::new(),
            newest_row: datagram.header.row.wrapping_sub(1),
            last_ask: Duration::ZERO,
        }
    }

    fn end(&self) -> i64 {
        self.base + self.names.len() as i64
    }

    fn unwrap(&self, sequence: u32) -> i64 {
        self.end() + i64::from(sequence.wrapping_sub(self.end() as u32) as i32)
    }

    pub(super) fn accepts(&self, origin: &Origin) -> bool {
        let distance = self.unwrap(origin.sequence) - self.end();
        (self.origin.channel, self.origin.epoch) == (origin.channel, origin.epoch)
            && distance.unsigned_abs() <= MAX_SPAN as u64
    }

    /// What it holds for the sake of losses.
    pub(super) fn bytes(&self) -> usize {
        let (rows, columns) = (self.parked.iter(), self.columns.iter());
        let buffers = rows.map(|row| row.bytes.len()).chain(columns.map(System::bytes));
        // The nodes of a map may be half empty.
        buffers.sum::<usize>() + 2 * self.unknown.len() * size_of::<(i64, Unknown)>()
    }

    pub(super) fn lacks_something(&self) -> bool {
        !self.unknown.is_empty() || !self.unnamed.is_empty()
    }

    pub(super) fn take(&mut self, state: &mut Recovery, origin: Origin, datagram: &Datagram) {
        let (last, header) = (self.unwrap(origin.sequence), datagram.header);
        self.origin = origin;
        let was_unnamed = self.unnamed.len() as i64 + (last + 1 - self.end()).max(0);
        self.learn_names(state, datagram, last);
        let row =
            header.row.wrapping_add(header.more.into()).wrapping_sub((header.span == 0).into());
        if row.wrapping_sub(self.newest_row) as i16 > 0 {
            self.newest_row = row;
        }
        if self.unknown.is_empty() && self.unnamed.is_empty() {
            return self.parked.clear();
        }

        self.learn_originals(state);
        if (self.unnamed.len() as i64) < was_unnamed {
            for row in std::mem::take(&mut self.parked) {
                self.add_row(state, row.part, row.members, &row.bytes);
            }
        }
        for (at, lines) in
            (0..).zip(datagram.rows.chunks(usize::from(header.columns.max(1)) * LINE))
        {
            let part = (header.row.wrapping_add(at), header.column.into());
            self.add_row(state, part, last + 1 - i64::from(header.span)..=last, lines);
        }
        self.harvest(state, origin.at);
    }

    fn learn_names(&mut self, state: &mut Recovery, datagram: &Datagram, last: i64) {
        let (origin, first) = (self.origin, last + 1 - datagram.count as i64);
        self.unnamed.extend((self.end()..first).map(|number| (number, origin.at)));
        self.names.resize(self.names.len().max((last + 1 - self.base).max(0) as usize), None);
        state.members.clear();
        let mut numbers = first..;
        datagram.names(|name| {
            let number = numbers.next().expect("they are endless");
            // One from before the stream's start is of no use to rows, but its fate counts.
            let slot = usize::try_from(number - self.base).map(|at| &mut self.names[at]);
            if !matches!(slot, Ok(Some(_))) {
                if let Ok(slot) = slot {
                    *slot = Some((name, 0));
                }
                self.unnamed.remove(&number);
                let member = Member::new(&origin, name.entry);
                state.members.push(Member { flow: Some(name.flow), ..member });
            }
        });
        if !state.members.is_empty() {
            // A checksum or a seal has vouched for the names.
            state.assess(&Origin { reach: Slide::SPAN as u32, ..origin }, true, origin.at);
        }
        for &member in state.members.iter().filter(|member| member.copy.is_none()) {
            self.introduce(last - i64::from(member.behind), member);
        }
        if let Some(surplus) = self.names.len().checked_sub(MAX_SPAN) {
            self.names.drain(..surplus);
            self.base += surplus as i64;
            self.give_up_before(self.base);
        }
    }

    fn introduce(&mut self, number: i64, member: Member) {
        if number < self.usable {
            return;
        }
        let (name, _) = self.names[(number - self.base) as usize].expect("it was just named");
        let width = self.columns.len().max(name.place.width.into());
        self.columns.resize_with(width, System::default);
        self.unknown.insert(number, Unknown { member, name, since: self.origin.at });
        for (column, cell) in cells(number, &name) {
            while self.columns[column].is_full()
                && let Some(&oldest) = self.unknown.keys().next()
            {
                self.give_up_before(oldest + 1);
            }
            if number >= self.usable {
                self.columns[column].introduce(cell);
            }
        }
    }

    /// No row can be used that covers a member in front of this one.
    pub(super) fn give_up_before(&mut self, number: i64) {
        self.usable = self.usable.max(number.min(self.end()));
        while let Some(&oldest) = self.unknown.keys().next().filter(|&&at| at < self.usable) {
            self.remove(oldest);
        }
        while let Some(oldest) = self.unnamed.first_entry().filter(|at| *at.key() < self.usable) {
            oldest.remove();
        }
        self.parked.retain(|row| *row.members.start() >= self.usable);
    }

    fn remove(&mut self, number: i64) {
        if let Some(Unknown { name, .. }) = self.unknown.remove(&number) {
            cells(number, &name).for_each(|(column, cell)| self.columns[column].forget(cell));
        }
    }

    /// Puts in the members that have come after their names.
    fn learn_originals(&mut self, state: &Recovery) {
        let has_come = |(&number, &Unknown { member, name, .. }): (&i64, &Unknown)| {
            let copy = state.window.newest(member.content)?;
            state.missing.find(member.content, member.tag).is_none().then_some((number, name, copy))
        };
        for (number, name, copy) in self.unknown.iter().filter_map(has_come).collect::<Vec<_>>() {
            let lines = state.window.lines(copy).chunks(LINE);
            for ((column, cell), line) in cells(number, &name).zip(lines) {
                self.columns[column].add(|each| (each == cell).into(), line);
            }
            self.remove(number);
        }
    }

    fn add_row(
        &mut self,
        state: &mut Recovery,
        part @ (row, first): (u16, usize),
        members: RangeInclusive<i64>,
        bytes: &[u8],
    ) {
        if *members.start() < self.usable {
            return;
        }
        if self.unnamed.range(members.clone()).next().is_some() {
            if self.parked.iter().any(|parked| parked.part == part) {
                return state.drops.duplicate_segment += 1;
            }
            if self.parked.len() == 2 * SLOTS {
                self.parked.pop_front();
                state.drops.unused_repair += 1;
            }
            return self.parked.push_back(Row { part, members, bytes: bytes.to_vec() });
        }
        let mut systems = self.columns.iter().skip(first).take(bytes.len() / LINE);
        if self.unknown.range(members.clone()).next().is_none()
            || systems.all(|it| it.deficit() == 0)
        {
            return;
        }

        let sum = state.scratch.room(bytes.len());
        sum.copy_from_slice(bytes);
        let mut unknown = self.unknown.range(members.clone()).map(|(&at, _)| at).peekable();
        let known = members.clone().filter(|number| unknown.next_if_eq(number).is_none());
        let mut lacks_a_copy = false;
        let copies = known.map_while(|number| {
            let (name, found) =
                self.names[(number - self.base) as usize].as_mut().expect("none is unnamed");
            let content = Content { peer: self.origin.peer, identifier: name.entry.identifier };
            let copy = state.window.find_again(content, *found);
            lacks_a_copy = copy.is_none();
            *found = copy?;
            Some((*name, state.window.lines(*found)))
        });
        Sums { bytes: sum, row, first, width: bytes.len() / LINE }.add(copies);
        if lacks_a_copy {
            return state.drops.unused_repair += 1;
        }
        let factor = |(number, fold): Cell| match members.contains(&number) {
            true => coefficient(row, number as u16, fold),
            false => 0,
        };
        for (system, line) in self.columns.iter_mut().skip(first).zip(sum.chunks(LINE)) {
            if system.deficit() > 0 {
                system.add(factor, line);
            }
        }
    }

    /// Hands over the members of which every line is solved.
    fn harvest(&mut self, state: &mut Recovery, now: Duration) {
        let mut solved = Vec::new();
        for (&number, Unknown { member, name, .. }) in &self.unknown {
            let lines = cells(number, name).map(|(at, cell)| self.columns[at].solution(cell));
            if let Some(bytes) = lines.collect::<Option<Vec<_>>>().map(|lines| lines.concat()) {
                solved.push((number, *member, bytes));
            }
        }
        for (number, member, bytes) in solved {
            if !is_member(&bytes, member.content.identifier, &mut state.scratch) {
                // The damage has spread to all equations, but later rows may yet do without them.
                state.drops.damaged_repair += 1;
                return self.start_afresh();
            }
            state.keep_copy(&member, &bytes, now);
            self.remove(number);
        }
    }

    fn start_afresh(&mut self) {
        self.columns.fill_with(System::default);
        for (&number, Unknown { name, .. }) in &self.unknown {
            cells(number, name).for_each(|(column, cell)| self.columns[column].introduce(cell));
        }
    }

    /// A request for what it lacks, if one is due. Without a `round_trip` it only gives up in time.
    pub(super) fn ask(
        &mut self,
        state: &mut Recovery,
        round_trip: Option<Duration>,
        now: Duration,
    ) -> Option<Ask> {
        let unknown = self.unknown.len();
        self.learn_originals(state);
        if self.unknown.len() < unknown {
            self.harvest(state, now);
        }
        let step = (round_trip.unwrap_or_default() / 4).max(SOONEST_ASK);
        let hope = step * (ASKS[ASKS.len() - 1] + 6) + Duration::from_millis(250);
        let lacking = || {
            let unknown = self.unknown.iter().map(|(&number, each)| (number, each.since));
            unknown.chain(self.unnamed.iter().map(|(&number, &since)| (number, since)))
        };
        if let Some((stale, _)) = lacking().filter(|(_, since)| now >= *since + hope).max() {
            self.give_up_before(stale + 1);
            return None;
        }
        let since = lacking().map(|(_, since)| since).min()?;
        let due =
            ASKS.map(|steps| since + step * steps).into_iter().find(|&at| at > self.last_ask)?;
        if now < due.max(self.last_ask + step) || round_trip.is_none() {
            return None;
        }
        self.last_ask = now;

        let first = lacking().min()?.0;
        let ends = self.unnamed.keys().next().zip(self.unnamed.keys().next_back());
        let unnamed = ends.map_or(0..0, |(&first, &last)| first..last + 1);
        let deficit = self.columns.iter().map(System::deficit).max().unwrap_or(0);
        // Whatever took all of a member's announcements has most likely taken the member too.
        let rows = (deficit + self.unnamed.len() * 9 / 8)
            .saturating_sub(self.parked.iter().filter(|row| row.part.1 == 0).count());
        (deficit + self.unnamed.len() <= LONGEST_GAP).then_some(Ask {
            channel: self.origin.channel,
            epoch: self.origin.epoch,
            row: self.newest_row,
            rows: rows as u16,
            first: first as u32,
            count: (self.end() - first) as u16,
            first_unnamed: unnamed.start as u32,
            unnamed: (unnamed.end - unnamed.start) as u16,
        })
    }
}
