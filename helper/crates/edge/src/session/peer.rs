//! The session with one peer.

use super::cadence::{Beat, Cadence};
use super::cookies::Cookies;
use super::path_mtu::PathMtu;
use super::round_trip::RoundTrip;
use super::seal::Seal;
use maelstrom_model::merge::Merge;
use maelstrom_model::plan::Plan;
use maelstrom_model::port::{Header, Hop, Sighting};
use maelstrom_model::status::{Counts, Path, PeerStatus, Report, Sent};
use maelstrom_roles::shared::{Peer, Shared};
use maelstrom_roles::stage::{Next, Transit};
use maelstrom_tuner::Sample;
use maelstrom_wire::{Cookie, Evidence, Heartbeat, Message, VERSION};
use std::time::Duration;

/// A peer that was heard this lately has our cookie, and the same for the controller's reports.
const LATELY: Duration = Duration::from_secs(1);
const OUTDATED_FOR: Duration = Duration::from_secs(10);
/// Loss that the peer has yet to judge counts as the link's for this long.
const IN_DOUBT: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct Session {
    pub cadence: Cadence,
    sequence: u32,
    /// It changes whenever the counts start afresh.
    epoch: u16,
    /// The loss in our last heartbeat, which a late original must not make fall.
    reported_lost: u64,
    pub other_workers: Counts,
    /// What other helpers and a switch have counted, and when the controller last said so.
    pub elsewhere: Counts,
    pub told_at: Option<Duration>,
    /// When it last spoke the wire format of an earlier release.
    outdated_at: Option<Duration>,
    lossy_until: Duration,
    round_trip: RoundTrip,
    mtu: PathMtu,
    cookies: Cookies,
    seal: Seal,
}

impl Session {
    pub fn configure(&mut self, plan: &Plan, old: Option<&Plan>, peer: usize, shared: &mut Shared) {
        let (new, state, former) =
            (plan.peer(peer), &mut shared.peers[peer], plan.former(old, peer));
        let moved = former.is_none_or(|(before, _)| before.address != new.address);
        if former.is_none() {
            self.epoch = shared.rng.u16(..);
        }
        if old
            .is_some_and(|old| (old.leads, old.config.workers) != (plan.leads, plan.config.workers))
        {
            (self.other_workers, self.reported_lost) = Default::default();
            self.epoch = self.epoch.wrapping_add(1);
        }
        if moved {
            state.heard = None;
        }
        if moved || self.mtu.limit() != plan.config.edge.wan_mtu {
            self.mtu = PathMtu::new(plan.config.edge.wan_mtu, shared.rng.u8(..));
            (state.mtu, state.mtu_is_too_small) = (self.mtu.get(), false);
        }
        if former.is_some_and(|(_, contact)| contact.ends != plan.contacts[peer].ends) {
            (self.cookies, state.cookie) = Default::default();
        }
        if moved || former.is_some_and(|(before, _)| before.key != new.key) {
            self.seal = Seal::default();
        }
        self.cadence.stir();
    }

    /// Opens a datagram from the peer's address, and hears what is said to the session.
    #[inline(always)]
    pub fn admit<'a>(
        &mut self,
        peer: usize,
        payload: &'a [u8],
        transit: &Transit,
        next: &mut Next,
    ) -> Result<Message<'a>, &'static str> {
        let (plan, contact, time) = (next.plan, &next.plan.contacts[peer], transit.time);
        let Some((cookie, payload)) = Cookie::split(payload) else {
            let is_outdated = payload.first() == Some(&VERSION);
            self.outdated_at = is_outdated.then_some(time).or(self.outdated_at);
            return Err(if is_outdated { "no_cookie" } else { "unknown_version" });
        };
        let message = self.seal.open(contact, payload, || next.sink.stamp())?;
        if !self.cookies.admits(&plan.secret, contact, cookie, &message) {
            // Only an edge that sees this answer can use it, so nothing is believed yet.
            if let Message::Heartbeat(Heartbeat { probe: false, cookie: given, .. }) = message
                && plan.leads
                && !next.shared.peers[peer].heard_within(LATELY, time)
                && let Some(header) = (next.header_to(peer)).or_else(|| {
                    next.header(Hop::Reply(transit.frame.header), contact.envelope.family())
                })
            {
                let hello =
                    Message::Hello(self.cookies.to_give(&plan.secret, contact, next.sink.stamp()));
                next.tell(peer, &header, given, &hello, 0);
            }
            return Err("bad_cookie");
        }
        // The frame that was news may have been refused.
        if transit.class.is_news || !matches!(message, Message::Repair(_)) {
            next.shared.link.learn(plan, peer, Sighting::FromEdge, &transit.frame, time);
        }
        match &message {
            Message::Hello(given) => {
                next.shared.peers[peer].cookie = Some(*given);
                self.cadence.stir();
            }
            Message::Heartbeat(probe) if probe.probe => {
                self.mtu.hear_probe(probe, transit.frame.packet.bytes().len())
            }
            Message::Heartbeat(heartbeat) => {
                match next.peer(peer, time).last.filter(|last| last.epoch == heartbeat.epoch) {
                    Some(last) if heartbeat.sequence.wrapping_sub(last.sequence) as i32 <= 0 => {
                        return Err("replayed");
                    }
                    Some(_) => {}
                    // The peer protects nothing until it hears us.
                    None => self.cadence.stir(),
                }
                self.round_trip.hear(heartbeat, time);
                self.cookies.hear(heartbeat, cookie);
                if !heartbeat.interim {
                    self.mtu.hear(heartbeat, time);
                }
                if heartbeat.unjudged {
                    self.lossy_until = time + IN_DOUBT;
                }
                let state = &mut next.shared.peers[peer];
                (state.heard, state.cookie) = (Some((time, *heartbeat)), Some(heartbeat.cookie));
                (state.mtu, state.mtu_is_too_small) = (self.mtu.get(), self.mtu.too_small);
            }
            _ => {}
        }
        Ok(message)
    }

    /// Adds the rest of the edge to this worker's counts, and says if a rack's are missing.
    pub fn whole(&self, plan: &Plan, mut counts: Counts, now: Duration) -> (Counts, bool) {
        counts.absorb(self.other_workers);
        counts.absorb(self.elsewhere);
        (counts, plan.config.in_rack && !self.is_told(now))
    }

    fn is_told(&self, now: Duration) -> bool {
        self.told_at.is_some_and(|time| now < time + LATELY)
    }

    /// Sends what is due, and returns when more will be.
    pub fn poll(
        &mut self,
        peer: usize,
        now: Duration,
        own: impl FnOnce() -> Counts,
        next: &mut Next,
    ) -> Option<Duration> {
        let header = next.header_to(peer);
        if let Some(header) = header.as_ref().filter(|_| now >= self.cadence.due) {
            let (counts, seen) = (self.whole(next.plan, own(), now).0, next.peer(peer, now));
            let is_settled = self.mtu.is_resting() && seen.says(|last| last.heard);
            let heard = seen.state.heard.map(|(time, last)| (time, last.idle));
            if let Some(beat) =
                self.cadence.turn(counts.sent + counts.arrived, is_settled, heard, now)
            {
                self.speak(peer, header, (counts, beat), now, next);
            }
        }
        let is_lost = header.is_none() || next.peer(peer, now).last.is_none();
        let search = is_lost.then(|| next.shared.link.seek(next.plan, peer, now, next.sink));
        header.map(|_| self.cadence.due).into_iter().chain(search.flatten()).min()
    }

    fn speak(
        &mut self,
        number: usize,
        header: &Header,
        (counts, beat): (Counts, Beat),
        now: Duration,
        next: &mut Next,
    ) {
        let (plan, all, peer, bypass) =
            (next.plan, &next.plan.config, next.peer(number, now), next.shared.bypass);
        self.reported_lost = self.reported_lost.max(counts.lost.saturating_sub(counts.late));
        let needs_controller = all.in_rack || !plan.encodes(peer.config);
        let link = counts.link.unwrap_or_default();
        let is_lossy =
            now < self.lossy_until || peer.says(|it| Sample::from(it.evidence).is_lossy());
        let mut heartbeat = Heartbeat {
            epoch: self.epoch,
            sequence: self.sequence,
            interim: matches!(beat, Beat::Interim),
            idle: matches!(beat, Beat::Quiet { idle: true }),
            sent_at: now.as_micros() as u32,
            returned: RoundTrip::returned(peer.state.heard.as_ref(), now),
            round_trip: self.round_trip.smoothed,
            delay: link.queue_us,
            evidence: Evidence { members: link.members, lost: link.lost, bursts: link.bursts },
            congested: link.congested,
            queued: link.queued,
            unjudged: link.unjudged,
            uncountable: link.uncountable,
            holds: link.holds,
            heard: peer.last.is_some(),
            shards: peer.config.shards as u8,
            bypass,
            measures: counts.measures,
            masks: is_lossy && !counts.measures && peer.wants_repairs(),
            unsealed: !plan.encodes(peer.config),
            detour: counts.detour.0,
            titrates: all.titration.is_some(),
            unpacks: peer.config.has_parcels() && !bypass,
            observes: all.observe,
            sent_trails: needs_controller || all.workers > 1,
            sent_unknown: needs_controller && !self.is_told(now),
            members: counts.members as u32,
            lost: self.reported_lost as u32,
            recovered: counts.recovered as u32,
            bursts: counts.bursts as u32,
            longest_burst: counts.longest_burst.0.try_into().unwrap_or(u32::MAX),
            prefixes: peer.contact.prefixes,
            exclusions: peer.contact.exclusions,
            sent: counts.sent as u32,
            segments: counts.segments as u32,
            named: counts.named as u32,
            cookie: self.cookies.to_give(&plan.secret, peer.contact, next.sink.stamp()),
            ..Heartbeat::default()
        };
        self.sequence = self.sequence.wrapping_add(1);
        let (cookie, may_probe) =
            (peer.cookie().unwrap_or_default(), !bypass && peer.says(|last| last.heard));
        let probes = match beat {
            Beat::Busy => self.mtu.beat(may_probe, now),
            _ => Vec::new(),
        };
        self.mtu.fill(&mut heartbeat);
        for length in probes {
            next.tell(
                number,
                header,
                cookie,
                &Message::Heartbeat(Heartbeat { probe: true, ..heartbeat }),
                length,
            );
        }
        next.tell(number, header, cookie, &Message::Heartbeat(heartbeat), 0);
    }

    /// What the stages then add to.
    pub fn status(&self, peer: Peer, now: Duration) -> PeerStatus {
        let (alive, state) = (peer.last.is_some(), peer.state);
        PeerStatus {
            alive,
            hears_us: peer.says(|last| last.heard),
            silent_ms: (state.heard).map(|(time, _)| {
                now.saturating_sub(time).as_millis().try_into().unwrap_or(u32::MAX)
            }),
            round_trip_us: Some(self.round_trip.smoothed).filter(|&time| alive && time > 0),
            jitter_us: self.round_trip.jitter.filter(|_| alive),
            outdated: !alive && self.outdated_at.is_some_and(|time| now < time + OUTDATED_FOR),
            sending: peer.wants_repairs(),
            cookie: peer.cookie().map(|cookie| cookie.to_string()),
            report: peer.last.map(Report::from),
            path: Path {
                prefixes_differ: peer.says(|last| last.prefixes != peer.contact.prefixes),
                long_packets_vanish: state.mtu_is_too_small && alive,
                mtu: state.mtu as u16,
                ..Path::default()
            },
            sent: Sent {
                repair_segments: state.repair_segments,
                repair_bytes: state.repair_bytes,
                ..Sent::default()
            },
            ..PeerStatus::default()
        }
    }
}
