//! Layered interleaving: in each layer, one XOR of r members. It is the code that a switch computes.

use std::fmt;
use std::time::Duration;

use maelstrom_wire::{Need, Packet, Repair};

use crate::bins::bin::Bin;
use crate::bins::gather::{gather, segment};
use crate::bins::schedule::{Binned, Schedule};
use crate::bins::segment::{Header, MAX_R, Segment, XOR};
use crate::recovery::assess::Verdict;
use crate::recovery::member::{Entry, MAX_LAYERS, MAX_REACH, Member, Origin};
use crate::recovery::pending::{HEAD, Short};
use crate::recovery::ring::Position;
use crate::recovery::state::{Recovery, is_member, is_zero};
use crate::scheme::{CodeError, Emit, Encode, EncoderConfig, Outline, Scheme, Solve, number};
use crate::vector::dispatch::{xor, xor_into};
use crate::vector::lines::{Crcs, LINE};

/// The parameters of layered interleaving, always within the wire format's limits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Interleaving {
    r: u8,
    layers: u8,
    interleaves: [u16; MAX_LAYERS],
}

impl Interleaving {
    pub fn new(r: u32, interleaves: &[u32]) -> Result<Self, CodeError> {
        if !(2..=MAX_R as u32).contains(&r) {
            return Err(CodeError(format!("R must be 2 to {MAX_R}, not {r}")));
        }
        if !(1..=MAX_LAYERS).contains(&interleaves.len()) {
            return Err(CodeError(format!(
                "a code has 1 to {MAX_LAYERS} interleaves, not {}",
                interleaves.len()
            )));
        }
        let most = MAX_REACH / r;
        let mut checked = [0; MAX_LAYERS];
        for (slot, &interleave) in checked.iter_mut().zip(interleaves) {
            if !(1..=most).contains(&interleave) {
                return Err(CodeError(format!(
                    "with R = {r} an interleave must be 1 to {most}, not {interleave}"
                )));
            }
            *slot = interleave as u16;
        }
        Ok(Self { r: r as u8, layers: interleaves.len() as u8, interleaves: checked })
    }

    /// Members in a full bin.
    pub fn r(&self) -> u8 {
        self.r
    }

    /// One interleave per layer.
    pub fn interleaves(&self) -> &[u16] {
        &self.interleaves[..usize::from(self.layers)]
    }
}

impl fmt::Display for Interleaving {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let interleaves: Vec<_> = self.interleaves().iter().map(u16::to_string).collect();
        write!(f, "xor:{}:{}", self.r, interleaves.join(","))
    }
}

impl Scheme for Interleaving {
    const SPELLING: &str = "xor:R:I1,I2,... (such as xor:8:1,19,41)";
    const TYPES: &[u8] = &[XOR];

    fn parse(words: &[&str]) -> Option<Result<Self, CodeError>> {
        let ["xor", r, interleaves] = words else {
            return None;
        };
        let interleaves = interleaves.split(',').map(|each| number("an interleave", each));
        Some(
            number("R", r).and_then(|r| Self::new(r, &interleaves.collect::<Result<Vec<_>, _>>()?)),
        )
    }

    fn reach(&self) -> u32 {
        u32::from(self.r) * u32::from(self.interleaves.into_iter().max().unwrap_or(0))
    }

    fn encoder(self, config: EncoderConfig) -> Box<dyn Encode> {
        Box::new(Schedule::new(self, config))
    }

    fn solver() -> Box<dyn Solve> {
        Box::new(Peeler)
    }

    fn outline(repair: &Repair) -> Option<Outline> {
        Some(Segment::parse(repair)?.outline())
    }
}

impl Binned for Interleaving {
    const MAY_DELAY: bool = true;
    const RESTARTS: bool = false;

    fn shape(&self) -> (u8, &[u16]) {
        (self.r, self.interleaves())
    }

    #[inline]
    fn absorb<'a>(
        &self,
        bins: impl Iterator<Item = &'a mut Bin>,
        packet: &Packet,
        _: u16,
        scratch: &mut [u8],
    ) -> Crcs {
        let (len, mut sums) = (packet.bytes().len(), <[&mut [u8]; MAX_LAYERS]>::default());
        for (sum, bin) in sums.iter_mut().zip(bins) {
            bin.widen(1, len);
            *sum = &mut bin.sums[bin.stride - len.next_multiple_of(LINE)..];
        }
        xor_into(&mut sums[..self.layers.into()], packet, scratch)
    }

    fn due(
        &self,
        bin: &Bin,
        wait: Duration,
        _: &EncoderConfig,
    ) -> Option<(Duration, Option<Duration>)> {
        Some((bin.opened_at.checked_add(wait)?, None))
    }

    fn fire(&self, bin: &mut Bin, header: Header, config: &EncoderConfig, emit: Emit) {
        let need = match bin.dropped > 0 || header.layer < config.margin {
            true => Need::Wanted,
            false => Need::Surplus,
        };
        let room = config.room() - Header::LEN;
        let rooms = [room - Entry::LEN * usize::from(self.r), room];
        bin.recipe.reverse();
        bin.emit_row(0, header, &bin.recipe, rooms, |segment| segment.emit(need, emit));
    }
}

/// Rebuilds a member from each repair that lacks only one, which may complete others.
struct Peeler;

impl Solve for Peeler {
    fn take(&mut self, state: &mut Recovery, origin: Origin, repair: &Repair) -> Option<()> {
        let segment = Segment::parse(repair)?;
        let (origin, part) = (segment.locate(origin), segment.header.offset.into());
        if part != HEAD && state.pending.is_finished(&origin) {
            return Some(());
        }
        // Most repairs have nothing to give, and need no room.
        if part == HEAD {
            if !read_recipe(&origin, &segment, &mut state.members) {
                state.drops.bad_recipe += 1;
                return Some(());
            }
            let spent = matches!(state.assess(&origin, false, origin.at), Verdict::Spent);
            state.pending.set_finished(&origin, spent);
            if spent {
                return Some(());
            }
        }
        match state.pending.find(&origin, part) {
            Some(_) => state.drops.duplicate_segment += 1,
            None => state.hold(&origin, part, repair),
        }
        Some(())
    }

    fn attempt(
        &mut self,
        state: &mut Recovery,
        head: Position,
        now: Duration,
    ) -> Result<(), Short> {
        let origin = state.pending.origin(head);
        read_recipe(&origin, &segment(&state.pending, head), &mut state.members);
        let mut verdict = state.assess(&origin, false, now);
        if let (Verdict::Unvalidated, &[only]) = (&verdict, &state.members[..]) {
            solve(state, &origin, &only)?;
            verdict = state.assess(&origin, true, now);
        }
        match verdict {
            Verdict::Unvalidated => return Err(Short::Waiting),
            Verdict::Useful if !state.has_ambiguous_member() => {}
            _ => return Ok(()),
        }

        let mut lacking = state.members.iter().filter(|member| member.copy.is_none());
        if let (Some(&only), None) = (lacking.next(), lacking.next()) {
            solve(state, &origin, &only)?;
            state.keep(&only, now);
            return Ok(());
        }
        confirm_twins(state, &origin)?;
        for at in 0..state.members.len() {
            let member = state.members[at];
            if let (None, Some(twin)) = (member.copy, state.window.newest(member.content)) {
                let (bytes, end) = (state.window.bytes(twin), state.buffer.len());
                state.buffer[end - bytes.len()..].copy_from_slice(bytes);
                state.keep(&member, now);
            }
        }
        Ok(())
    }
}

/// Lists a first segment's members, oldest first. Fails if they cannot be one bin's.
fn read_recipe(origin: &Origin, segment: &Segment, members: &mut Vec<Member>) -> bool {
    members.clear();
    members.extend(segment.recipe().rev().map(|entry| Member::new(origin, entry)));
    let is_in_order = |members: &[Member]| members.is_sorted_by(|a, b| a.behind > b.behind);
    let is_sound = is_in_order(members) || {
        members.sort_unstable_by_key(|member| std::cmp::Reverse(member.behind));
        is_in_order(members)
    };
    // A switch that drops the clone that fires a bin may keep its members for another round.
    let limit = (2 * origin.reach).min(MAX_REACH);
    is_sound && u32::from(members[0].behind) < limit
}

/// Leaves the one member without a copy at the end of the buffer, checked.
fn solve(state: &mut Recovery, origin: &Origin, member: &Member) -> Result<(), Short> {
    let wanted = member.content.identifier;
    let sum = gather(&state.pending, origin, HEAD, wanted.length.into(), &mut state.buffer)?;
    for copy in state.members.iter().filter_map(|other| other.copy) {
        xor_ends(sum, state.window.lines(copy));
    }
    let intact = is_member(sum, wanted, &mut state.scratch);
    intact.then_some(()).ok_or(Short::Damaged)
}

/// Several members can be rebuilt at once if each has a twin in the window. The XOR shows whether
/// those are the same packets, and not merely ones with the same identifiers.
fn confirm_twins(state: &mut Recovery, origin: &Origin) -> Result<(), Short> {
    let mut longest = 0;
    for member in state.members.iter().filter(|member| member.copy.is_none()) {
        state.window.newest(member.content).ok_or(Short::Waiting)?;
        longest = longest.max(member.content.identifier.length.into());
    }
    let sum = gather(&state.pending, origin, HEAD, longest, &mut state.buffer)?;
    let contents = state.members.iter().map(|member| member.content);
    for copy in contents.filter_map(|content| state.window.newest(content)) {
        xor_ends(sum, state.window.bytes(copy));
    }
    is_zero(sum).then_some(()).ok_or(Short::Damaged)
}

/// XORs the two aligned at their last bytes, as far as both reach.
fn xor_ends(to: &mut [u8], from: &[u8]) {
    let len = to.len().min(from.len());
    let start = to.len() - len;
    xor(&mut to[start..], &from[from.len() - len..]);
}
