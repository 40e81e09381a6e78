//! Turns held repairs into packets, each of which may make further repairs usable.

use std::time::Duration;

use super::Decoder;
use super::assess::{Member, Verdict, read_recipe};
use super::pending::Short;
use super::ring::Position;
use super::window::Owner;
use crate::identifier::Identifier;
use crate::packet::{MUTABLE_SPAN, Packet};
use crate::vector::{self, LINE, Lines};

impl Decoder {
    /// Tries every repair that something new has come for, until none is left.
    pub(super) fn cascade(&mut self, now: Duration) {
        while let Some(repair) = self.pending.next_awake() {
            let arrival = self.pending.arrival(repair);
            let outcome = match arrival.header.generation {
                Some(generation) => self.attempt_generation(repair, generation, now),
                None => self.attempt(repair, now),
            };
            match outcome {
                Ok(()) => {
                    self.pending.remove(repair);
                    self.pending.set_finished(&arrival, true);
                }
                Err(Short::Damaged) => {
                    self.pending.remove(repair);
                    self.reject();
                }
                Err(Short::Waiting) => {
                    for (at, member) in self.members.iter().enumerate() {
                        if member.copy.is_none() {
                            self.pending.wait(repair, at, member.content);
                        }
                    }
                }
            }
        }
    }

    /// Succeeds when the repair has given all that it can.
    fn attempt(&mut self, repair: Position, now: Duration) -> Result<(), Short> {
        let arrival = self.pending.arrival(repair);
        read_recipe(&arrival, &self.pending.segment(repair), &mut self.members);
        let mut verdict = self.assess(&arrival, false, now);
        if let (Verdict::Unvalidated, &[only]) = (&verdict, &self.members[..]) {
            self.solve(repair, &only)?;
            verdict = self.assess(&arrival, true, now);
        }
        match verdict {
            Verdict::Spent => return Ok(()),
            Verdict::Unvalidated => return Err(Short::Waiting),
            Verdict::Useful => {}
        }
        if self.has_ambiguous_member() {
            return Ok(());
        }

        let mut lacking = self.members.iter().filter(|member| member.copy.is_none());
        if let (Some(&only), None) = (lacking.next(), lacking.next()) {
            self.solve(repair, &only)?;
            self.keep(&only, now);
            return Ok(());
        }
        self.confirm_twins(repair)?;
        for at in 0..self.members.len() {
            let member = self.members[at];
            if let (None, Some(twin)) = (member.copy, self.window.newest(member.content)) {
                let (bytes, end) = (self.window.bytes(twin), self.buffer.len());
                self.buffer[end - bytes.len()..].copy_from_slice(bytes);
                self.keep(&member, now);
            }
        }
        Ok(())
    }

    pub(super) fn has_ambiguous_member(&mut self) -> bool {
        let mut contents = self.members.iter().map(|member| member.content);
        let found = contents.any(|content| self.window.is_ambiguous(content));
        self.drops.ambiguous += u64::from(found);
        found
    }

    /// Leaves the one member without a copy at the end of the buffer, checked.
    fn solve(&mut self, repair: Position, member: &Member) -> Result<(), Short> {
        let wanted = member.content.identifier;
        let len = usize::from(wanted.length);
        let xor = (self.pending).gather(&self.pending.arrival(repair), len, &mut self.buffer)?;
        for copy in self.members.iter().filter_map(|other| other.copy) {
            xor_ends(xor, self.window.lines(copy));
        }
        let intact = is_member(xor, wanted, &mut self.scratch);
        intact.then_some(()).ok_or(Short::Damaged)
    }

    /// Several members can be rebuilt at once if each has a twin in the window. The XOR shows
    /// whether those are the same packets, and not merely ones with the same identifiers.
    fn confirm_twins(&mut self, repair: Position) -> Result<(), Short> {
        let mut longest = 0;
        for member in self.members.iter().filter(|member| member.copy.is_none()) {
            self.window.newest(member.content).ok_or(Short::Waiting)?;
            longest = longest.max(member.content.identifier.length.into());
        }
        let xor =
            (self.pending).gather(&self.pending.arrival(repair), longest, &mut self.buffer)?;
        let contents = self.members.iter().map(|member| member.content);
        for copy in contents.filter_map(|content| self.window.newest(content)) {
            xor_ends(xor, self.window.bytes(copy));
        }
        is_zero(xor).then_some(()).ok_or(Short::Damaged)
    }

    /// Moves a rebuilt member from the end of the buffer into the window.
    pub(super) fn keep(&mut self, member: &Member, now: Duration) {
        let Member { content, tag, .. } = *member;
        let start = self.buffer.len() - usize::from(content.identifier.length);
        let packet = Packet::parse(&self.buffer[start..]).expect("it was checked");
        self.window.stage(&packet, |old| self.peers.evicted(old));
        (self.window).insert(content, packet.marks(), Owner::Rebuilt(tag), now);
        if let Some(at) = self.missing.find(content, tag) {
            let place = self.missing.get(at).place;
            let peer = self.peers.get(content.peer);
            let history = peer.and_then(|peer| peer.history(place.context));
            let progress = history.map_or(place.sequence, |history| history.progress);
            self.missing.set_rebuilt(at, progress, now);
        }
        self.pending.wake_for(content);
    }

    /// The damage may be in the recipe, in which case the missing member never existed.
    fn reject(&mut self) {
        self.drops.damaged_repair += 1;
        for member in self.members.iter().filter(|member| member.copy.is_none()) {
            if let Some(at) = self.missing.find(member.content, member.tag) {
                self.missing.get(at).doubtful = true;
            }
        }
    }
}

/// Whether `solved` is the canonical form that was wanted, with only zeros in front.
pub(super) fn is_member(solved: &[u8], wanted: Identifier, scratch: &mut Lines) -> bool {
    let (padding, bytes) = solved.split_at(solved.len() - usize::from(wanted.length));
    is_zero(padding)
        && Packet::parse(bytes).is_ok_and(|packet| {
            let lines = scratch.room(packet.bytes().len().next_multiple_of(LINE));
            packet.mutable_bits() == [0; MUTABLE_SPAN]
                && Identifier::keeping(&packet, lines) == wanted
        })
}

/// XORs the two aligned at their last bytes, as far as both reach.
fn xor_ends(to: &mut [u8], from: &[u8]) {
    let len = to.len().min(from.len());
    let start = to.len() - len;
    vector::xor(&mut to[start..], &from[from.len() - len..]);
}

fn is_zero(bytes: &[u8]) -> bool {
    bytes.iter().fold(0, |bits, byte| bits | byte) == 0
}
