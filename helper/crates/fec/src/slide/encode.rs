//! Keeps a channel's recent members, announces them, and sums them into rows.

use std::any::Any;
use std::collections::VecDeque;
use std::ops::Range;
use std::time::Duration;

use maelstrom_wire::{Ask, FlowTag, Packet, Repair};

use super::message::{self, HEADER, Header, MAX_ROWS, MAX_SPAN, Name, Place, SLIDE};
use super::pace::{Load, Pace};
use super::parameters::Slide;
use super::sums::Sums;
use super::system::SLOTS;
use crate::recovery::member::Entry;
use crate::recovery::ring::Store;
use crate::scheme::{Emit, Encode, EncoderConfig};
use crate::vector::dispatch::identify_keeping;
use crate::vector::lines::{LINE, Lines};

/// A member is not sent again after this, whoever asks.
const MEMORY: Duration = Duration::from_secs(2);
const MOST_COPIES: usize = 5;
const ROWS_REMEMBERED: usize = 1024;
/// The datagrams that asks may draw: so many for each frame's worth of members, saved up to a limit.
const ANSWERS_PER_FRAME: f64 = 2.0;
const MOST_ANSWERS: f64 = 4.0 * SLOTS as f64;

/// Members are counted from the start of the epoch.
type Members = Range<u64>;

struct Kept {
    name: Name,
    at: Duration,
}

pub(super) struct Encoder {
    code: Slide,
    config: EncoderConfig,
    pace: Pace,
    store: Store<Kept>,
    kept: Members,
    /// The first member in the window, and the rows that it would take to rebuild the window.
    oldest: u64,
    frames: f64,
    /// The members that had been announced after each of the last turns, newest first.
    announced: [u64; MOST_COPIES],
    /// For the next member. The width stays until the last member that needed it has left.
    place: Place,
    widest: u64,
    next_row: u16,
    /// What the last rows covered, newest first, and whether they were asked for.
    rows: VecDeque<(Members, bool)>,
    answers_left: f64,
    sum: Lines,
    packed: Vec<u8>,
}

fn frames(name: &Name) -> f64 {
    name.lines() as f64 / f64::from(name.place.width)
}

impl Encoder {
    pub(super) fn new(code: Slide, config: EncoderConfig) -> Self {
        Self {
            code,
            config,
            pace: Pace::new(&config),
            store: Store::new(MAX_SPAN, config.memory),
            kept: 0..0,
            oldest: 0,
            frames: 0.0,
            announced: [0; MOST_COPIES],
            place: Place::default(),
            widest: 0,
            next_row: 0,
            rows: VecDeque::new(),
            answers_left: MOST_ANSWERS,
            sum: Lines::default(),
            packed: Vec::new(),
        }
    }

    #[inline]
    fn member(&self, number: u64) -> (&Kept, &[u8]) {
        let at = self.store.nth((number - self.kept.start) as usize).expect("it is kept");
        (&self.store[at], self.store.bytes(at))
    }

    fn load(&self) -> Load {
        let members = (self.kept.end - self.oldest) as usize;
        let newest = (members > 0).then(|| self.member(self.kept.end - 1).0.at);
        let until = newest.map_or(Duration::ZERO, |at| at + self.code.window());
        Load { members, frames: self.frames, until }
    }

    fn most_columns(&self) -> usize {
        ((self.config.room() - HEADER) / LINE).min(u8::MAX.into())
    }

    /// A little wider than a datagram, so that one row rebuilds a packet that fills the MTU.
    fn widest_row(&self) -> usize {
        (self.most_columns() * 5 / 4).min(u8::MAX.into())
    }

    fn leave_window(&mut self) {
        self.frames = (self.frames - frames(&self.member(self.oldest).0.name)).max(0.0);
        self.oldest += 1;
    }

    fn advance(&mut self, now: Duration) {
        self.pace.advance(&self.code, self.load(), now);
        while self.oldest < self.kept.end
            && self.member(self.oldest).0.at + self.code.window() < now
        {
            self.leave_window();
        }
    }

    /// Rows are as wide as the longest member around, so that short packets get short rows.
    fn place_for(&mut self, lines: usize) -> Place {
        let (needed, most) = (lines.min(self.widest_row()) as u8, self.widest_row() as u8);
        if needed > self.place.width || self.widest < self.oldest || self.place.width > most {
            self.place = Place { column: self.place.column % needed, width: needed };
        }
        if needed == self.place.width {
            self.widest = self.kept.end;
        }
        self.place
    }

    /// The first member that is to be announced again.
    fn unrepeated(&self) -> u64 {
        let copies = self.code.copies().min(self.config.most_copies).max(1);
        self.announced[usize::from(copies) - 1].max(self.kept.start)
    }

    fn turn(&mut self, all: bool, now: Duration, emit: Emit) -> u64 {
        let end = self.kept.end;
        let rows = self.pace.turn(&self.code, self.load(), &self.config, all, now);
        let mut bytes = 0;
        let config = self.config;
        let mut counted = |repair: Repair| {
            bytes += config.cost(&repair);
            emit(repair);
        };
        self.send(self.unrepeated()..end, (self.oldest..end, rows, false), now, &mut counted);
        self.pace.spend(bytes, now);
        self.announced.rotate_right(1);
        self.announced[0] = end;
        rows as u64
    }

    /// Names go in front of the rows. What of a row is too wide for one datagram goes with them.
    fn send(
        &mut self,
        mut unsent: Members,
        (covered, mut rows, asked): (Members, usize, bool),
        now: Duration,
        emit: Emit,
    ) {
        let (mut sum, most) = (std::mem::take(&mut self.sum), self.most_columns());
        let width = if rows > 0 { self.columns(&covered) } else { 0 };
        let (own, rest) = (width.min(most), width.saturating_sub(most));
        while rows > 0 {
            let count = rows.min(most / rest.max(1)).min(MAX_ROWS);
            let (sums, ends) =
                sum.room(count * (width + rest) * LINE).split_at_mut(count * width * LINE);
            let (row, span) = (self.next_row, (covered.end - covered.start) as u16);
            self.sum_up(covered.clone(), asked, sums, width);
            for (at, sum) in sums.chunks(width * LINE).enumerate() {
                ends[at * rest * LINE..][..rest * LINE].copy_from_slice(&sum[own * LINE..]);
            }
            let (column, columns, more) = (own as u8, rest as u8, count as u8 - 1);
            let ends = (Header { row, span, column, columns, more, fresh: 0 }, &*ends);
            let starts = (0..).zip(sums.chunks(width * LINE)).map(|(at, sum)| {
                let row = row.wrapping_add(at);
                (Header { row, span, columns: own as u8, ..Header::default() }, &sum[..own * LINE])
            });
            for (header, lines) in (rest > 0).then_some(ends).into_iter().chain(starts) {
                while !self.send_one(&mut unsent, (&covered, header, lines), now, emit) {}
            }
            rows -= count;
        }
        let none = Header { row: self.next_row, ..Header::default() };
        while !unsent.is_empty() {
            self.send_one(&mut unsent, (&(0..0), none, &[]), now, emit);
        }
        self.sum = sum;
    }

    /// Sends the next names, and these lines too if no name is left and there is room. Says if it did.
    fn send_one(
        &mut self,
        unsent: &mut Members,
        (covered, header, lines): (&Members, Header, &[u8]),
        now: Duration,
        emit: Emit,
    ) -> bool {
        let (room, mut packed) = (self.config.room() - HEADER, std::mem::take(&mut self.packed));
        packed.clear();
        let names = unsent.clone().map(|number| self.member(number).0.name);
        let named = unsent.start..unsent.start + message::pack(names, room, &mut packed) as u64;
        unsent.start = named.end;

        let fits =
            named.is_empty() || (named.end == covered.end && packed.len() + lines.len() <= room);
        let fresh = named.end.saturating_sub(named.start.max(self.announced[0])) as u8;
        let (header, lines) = match fits {
            true => (Header { fresh, ..header }, lines),
            false => (Header { fresh, row: header.row, ..Header::default() }, &[][..]),
        };
        let Members { start, end } = if named.is_empty() { covered.clone() } else { named };
        let age = now.saturating_sub(self.member(start).0.at);
        let mut head = self.config.head(SLIDE, (end - 1) as u32, age);
        header.write(&mut head);
        emit(Repair::new(&head, lines, &packed).expect("it has a whole header"));
        self.packed = packed;
        fits
    }

    fn columns(&self, members: &Members) -> usize {
        let widths = members.clone().map(|number| self.member(number).0.name.place.width);
        widths.max().map_or(0, usize::from).min(self.widest_row())
    }

    /// Makes the next rows, in one pass over their members.
    fn sum_up(&mut self, members: Members, asked: bool, sums: &mut [u8], width: usize) {
        sums.fill(0);
        let each = members.clone().map(|number| self.member(number));
        Sums { bytes: sums, row: self.next_row, first: 0, width }
            .add(each.map(|(kept, lines)| (kept.name, lines)));
        for _ in sums.chunks(width * LINE) {
            self.rows.truncate(ROWS_REMEMBERED - 1);
            self.rows.push_front((members.clone(), asked));
            self.next_row = self.next_row.wrapping_add(1);
        }
    }

    /// `None` unless all of them are at hand.
    fn find(&self, first: u32, count: u16, now: Duration) -> Option<Members> {
        let start = self.kept.end.checked_sub((self.kept.end as u32).wrapping_sub(first).into())?;
        let members = start..start + u64::from(count);
        let is_kept = count > 0 && start >= self.kept.start && members.end <= self.announced[0];
        (is_kept && now < self.member(start).0.at + MEMORY).then_some(members)
    }
}

impl Encode for Encoder {
    fn push(&mut self, packet: &Packet, _: bool, now: Duration, emit: Emit) -> u64 {
        self.advance(now);
        let len = packet.bytes().len().next_multiple_of(LINE);
        if self.load().members == Slide::SPAN {
            self.leave_window();
        }
        let mut rows = 0;
        while !self.store.reserve(len) {
            if self.announced[0] == self.kept.start {
                rows += self.turn(false, now, emit);
            }
            if self.oldest == self.kept.start {
                self.leave_window();
            }
            self.store.evict_for(len);
            self.kept.start += 1;
        }
        let entry = Entry {
            identifier: identify_keeping(packet, self.store.reserved()),
            marks: packet.marks(),
            sequence: self.kept.end as u16,
        };
        let name = Name { entry, flow: FlowTag::of(packet), place: self.place_for(len / LINE) };
        self.store.push(Kept { name, at: now });
        (self.kept.end, self.place) = (self.kept.end + 1, name.next_place());
        self.frames += frames(&name);
        self.pace.add(&self.code, self.load(), frames(&name), len);
        self.answers_left = MOST_ANSWERS.min(self.answers_left + ANSWERS_PER_FRAME * frames(&name));
        rows + self.flush(false, now, emit)
    }

    fn flush(&mut self, all: bool, now: Duration, emit: Emit) -> u64 {
        if !all && self.next_deadline().is_none_or(|due| now < due) {
            return 0;
        }
        self.advance(now);
        let rows = self.turn(all, now, emit);
        while all && self.unrepeated() < self.kept.end {
            self.send(self.unrepeated()..self.kept.end, (0..0, 0, false), now, emit);
            self.announced.rotate_right(1);
            self.announced[0] = self.kept.end;
        }
        rows
    }

    fn next_deadline(&self) -> Option<Duration> {
        self.pace.due(&self.code, self.load(), self.unrepeated() < self.kept.end)
    }

    fn reconfigure(&mut self, config: EncoderConfig) {
        self.pace.reconfigure(&config);
        self.config = config;
    }

    fn retune(&mut self, code: &dyn Any) -> bool {
        code.downcast_ref().map(|&code| self.code = code).is_some()
    }

    fn answer(&mut self, ask: &Ask, now: Duration, emit: Emit) -> u64 {
        if self.answers_left < 1.0 {
            return 0;
        }
        let unnamed = self.find(ask.first_unnamed, ask.unnamed, now).unwrap_or_default();
        let covered = self.find(ask.first, ask.count, now).unwrap_or_default();
        // Rows that are on their way count, though newer losses take their share of the usual ones.
        let unseen = usize::from(self.next_row.wrapping_sub(ask.row).wrapping_sub(1));
        let on_their_way = self.rows.iter().take(unseen.min(ROWS_REMEMBERED));
        let of_use = on_their_way.filter(|(row, _)| row.contains(&covered.start));
        let coming: f64 = of_use.map(|(_, asked)| if *asked { 1.0 } else { 0.4 }).sum();
        let short = f64::from(ask.rows.min(SLOTS as u16)) - coming;
        let rows = match short > 0.0 && !covered.is_empty() {
            true => (short * (1.0 + 2.0 * self.code.share())).ceil() as usize + 1,
            false => 0,
        };
        let (rows, mut datagrams) = (rows.min(self.answers_left as usize), 0.0);
        self.send(unnamed, (covered, rows, true), now, &mut |repair| {
            datagrams += 1.0;
            emit(repair);
        });
        self.answers_left -= datagrams;
        rows as u64
    }
}
