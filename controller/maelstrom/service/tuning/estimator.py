"""Tells the link's own loss from the loss that congestion causes.

The link's loss goes on when the traffic is light and the queues are empty. So an interval is left
out if the path was under pressure and more was lost than the other intervals lead one to expect.

There are two kinds of pressure. Behind a queue, heartbeats take longer than their best. Near a
policer, the loss has jumped without a queue in the last minute, and the rate is at least half of
what it was then. Loss that neither a queue explains nor the senders react to gets a trial of
protection. After a trial that made it worse, the next waits for 1 to 16 minutes.
"""

import math
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, replace

# Evidence is kept for this long, and longer while it is thin.
MEMORY = 60.0
_ENOUGH_MEMBERS = 5000
_MOST_INTERVALS = 1200
# Loss in fewer intervals than this may be a single mishap.
_LOSSY_INTERVALS = 3
# A link is clean after so many members without that, or after fewer in a longer time.
_CLEAN_MEMBERS, _FEW_MEMBERS, _CLEAN_SECONDS = 3000, 500, 3.0
# The log-likelihood ratio at which the loss is taken to have changed.
_CHANGE = 8.0
# A queue counts from this delay, and from this share of the longest in the last half minute.
_QUEUE, _QUEUE_SHARE = 0.005, 0.6
# A queue overflows by this share. Evidence of fewer losses than this is thin.
_OVERFLOW, _THIN = 0.05, 30
# At the start there is nothing to compare with, so loss above this counts as a jump.
_HEAVY = 0.04
# Senders that react to loss have done so within this time.
_REACTION = 2.0
# If protection makes the loss worse this soon, it was congestion.
_TRIAL = 10.0
# The loss that starts a trial lies this far in front of it.
_TRIAL_LEAD = 0.75
# A jump is looked for eight times a second, so chance must be very unlikely to explain it.
_JUMP = 10.0


@dataclass(frozen=True)
class Interval:
    """What the peer reported between two heartbeats."""

    end: float
    seconds: float
    members: int
    lost: int
    bursts: int
    longest_burst: int
    delay: float
    # Members a second, filled in here.
    rate: float = 0


def _members(intervals: Sequence[Interval]) -> int:
    return sum(each.members for each in intervals)


def _lost(intervals: Sequence[Interval]) -> int:
    return sum(each.lost for each in intervals)


def _likelihood(events: float, members: int) -> float:
    return events * math.log(events / members) if events > 0 and members else 0


class Estimator:
    def __init__(self) -> None:
        # The link's own. None until there is evidence.
        self.loss: float | None = None
        self._congestion: deque[Interval] = deque(maxlen=120)
        self._evidence: list[Interval] = []
        self._recent: deque[Interval] = deque(maxlen=120)
        # The intervals in a row that were left out, if no queue explains them.
        self._unexplained: list[Interval] = []
        self._behind_a_queue: list[Interval] = []
        self._last_admitted: float | None = None
        self._heavy = False
        # The rate at which a policer, or a queue too short to show, was met, and until when.
        self._ceiling = (math.inf, 0.0)
        self._lowest_lossy_rates: list[float] = []
        self._trial_began = -math.inf
        self._no_trial_until = -math.inf
        self._failed_trials = 0

    @property
    def burst(self) -> float:
        """The mean length. The peer counts bursts a little later than losses."""
        longest = max((each.longest_burst for each in self._evidence), default=1)
        bursts = sum(each.bursts for each in self._evidence)
        return max(1, min(longest, _lost(self._evidence) / max(1, bursts)))

    @property
    def long_burst(self) -> float:
        """A length that few bursts exceed."""
        longest = max((each.longest_burst for each in self._evidence if each.lost), default=1)
        return max(1, min(longest, 3 * self.burst)) if self.burst >= 2 else 1

    @property
    def events(self) -> float:
        """How many independent losses the estimate rests on."""
        return _lost(self._evidence) / self.burst

    def is_congested(self, now: float) -> bool:
        """Whether more was lost to congestion of late than jitter or chance would explain."""
        return _lost([each for each in self._congestion if each.end > now - MEMORY / 2]) >= _THIN

    def add(self, interval: Interval) -> None:
        """Judges the interval before this one, now that the delay on both its sides is known."""
        self._recent.append(interval)
        if len(self._recent) < 2 or not self._recent[-2].members:
            return
        *_, judged, _ = recent = list(self._recent)
        second = recent[-5:-1]
        mean_rate = _members(second) / sum(each.seconds for each in second)
        judged = replace(judged, rate=max(mean_rate, judged.members / judged.seconds))
        longest = max(each.delay for each in recent)
        judged = replace(judged, delay=max(each.delay for each in recent[-3:]))
        queued = judged.delay >= max(_QUEUE, _QUEUE_SHARE * longest)
        self._reconsider(longest)
        if self._last_admitted is None:
            self._last_admitted = judged.end

        if self._is_heavy_without_a_queue(queued) or (not queued and self._is_surge(judged)):
            self._meet_ceiling(judged, mean_rate)
        rate, until = self._ceiling
        pressed = queued or (judged.end < until and judged.rate >= rate / 2)
        if pressed and self._exceeds(judged):
            self._leave_out(judged, judged.delay >= max(_QUEUE, _QUEUE_SHARE * longest / 2))
        else:
            # The senders have slowed down for it.
            self._congestion += self._unexplained
            self._unexplained = []
            self._admit([judged])

    def _is_heavy_without_a_queue(self, queued: bool) -> bool:
        """The first code's own overhead could be the cause of such loss, so see it without."""
        judged, after = self._recent[-2], self._recent[-1]
        high = self.loss is None and judged.lost > _HEAVY * judged.members
        # The peer counts a burst later than its losses.
        many = judged.lost > 8 * max(1, judged.longest_burst, after.longest_burst)
        self._heavy = high and (many or self._heavy)
        # One late heartbeat looks like a queue, but a queue's loss ends with its delay.
        return self._heavy and ((many and not queued) or max(judged.delay, after.delay) < _QUEUE)

    def _reconsider(self, longest: float) -> None:
        """A queue that is growing is always at its longest. It was not full if it grew on."""
        cleared = [each for each in self._behind_a_queue if each.delay < _QUEUE_SHARE * longest]
        self._behind_a_queue = [each for each in self._behind_a_queue[-12:] if each not in cleared]
        # An overflow may come and go between two heartbeats.
        mild = [each for each in cleared if each.lost < _OVERFLOW * each.members]
        if mild and self.events < _THIN:
            self._admit(mild)

    def _exceeds(self, judged: Interval) -> bool:
        events = self.events
        # Thin evidence may have shown too little loss.
        generous = events + 2 * math.sqrt(events) * (events > 1)
        expected = generous / max(1, _members(self._evidence)) * judged.members
        return judged.lost / self.burst > expected + 3 * math.sqrt(expected)

    def _is_surge(self, judged: Interval) -> bool:
        """Whether the loss has jumped, in this interval or over the last second."""
        if not self._evidence:
            return False
        for count in (0, 3):
            before = self._evidence[: len(self._evidence) - count]
            stretch = [*self._evidence[len(before) :], judged]
            if not before or stretch[0].end < judged.end - 1.5:
                break
            on_trial = judged.end < self._trial_began + _TRIAL
            # What came before a trial may be far too clean to compare with.
            since = [each for each in before if each.end > self._trial_began - _TRIAL_LEAD]
            basis = since if on_trial and since else before
            known = (_lost(basis) + 2 * self.burst) / _members(basis)
            events = _lost(stretch) / max(
                self.burst, 1 if before[-1].lost else judged.longest_burst
            )
            share = _lost(stretch) / _members(stretch)
            jump = min(0.03, 1 if on_trial else 4 * known)
            if events >= 8 and share > max(0.003, known + jump) and self._differ(basis, stretch):
                self._evidence = before
                return True
        return False

    def _differ(self, one: Sequence[Interval], other: Sequence[Interval]) -> bool:
        first, second, both = (
            _likelihood(_lost(part) / self.burst, _members(part))
            for part in (one, other, [*one, *other])
        )
        return first + second - both > _JUMP

    def _meet_ceiling(self, judged: Interval, rate: float) -> None:
        self._ceiling = (rate, judged.end + MEMORY)
        if sum(low < judged.rate / 2 for low in self._lowest_lossy_rates) >= 2:
            # There was loss at much lower rates too, so that much is the link's.
            return
        if judged.end < self._trial_began + _TRIAL:
            self._no_trial_until = judged.end + MEMORY * 2 ** min(self._failed_trials, 4)
            self._failed_trials += 1
            self._trial_began = -math.inf
        self._give_way()

    def _give_way(self) -> None:
        self.loss, self._lowest_lossy_rates = 0, []
        self._evidence = [each for each in self._evidence if not each.lost]

    def _leave_out(self, judged: Interval, queued: bool) -> None:
        self._congestion += [judged] * (queued or judged.end < self._no_trial_until)
        self._behind_a_queue += [judged] * queued
        self._unexplained = [] if queued else [*self._unexplained[-40:], judged]
        lasted = sum(each.seconds for each in self._unexplained)
        if lasted >= _REACTION and judged.end >= self._no_trial_until:
            # Nobody is slowing down for it. Protect, and see whether it gets worse.
            self._evidence, self._ceiling = [], (math.inf, 0)
            self._trial_began = judged.end
            self._admit(self._unexplained)
            self._unexplained = []
        elif judged.end > (self._last_admitted or 0) + _TRIAL:
            self._give_way()

    def _admit(self, intervals: list[Interval]) -> None:
        evidence = sorted([*self._evidence, *intervals], key=lambda each: each.end)
        evidence = self._evidence = evidence[-_MOST_INTERVALS:]
        now = self._last_admitted = evidence[-1].end
        members = _members(evidence)
        while evidence[0].end < now - MEMORY and members > _ENOUGH_MEMBERS + evidence[0].members:
            members -= evidence.pop(0).members
        del evidence[: self._change_point()]
        rates = [*self._lowest_lossy_rates, *(each.rate for each in intervals if each.lost)]
        self._lowest_lossy_rates = sorted(rates)[:2]

        members, lost = _members(evidence), _lost(evidence)
        long_enough = sum(each.seconds for each in evidence) >= _CLEAN_SECONDS
        enough = _FEW_MEMBERS if long_enough and not lost else _CLEAN_MEMBERS
        failed_to_show = not self.loss or self.loss * members / self.burst >= _CHANGE
        if self.loss is None and self.events >= _LOSSY_INTERVALS:
            failed_to_show = False
        if sum(each.lost > 0 for each in evidence) >= _LOSSY_INTERVALS:
            if self.loss == 0:
                self._trial_began = now
            self.loss = lost / members
        elif failed_to_show and members >= enough:
            self.loss = 0
            self._lowest_lossy_rates = sorted(e.rate for e in evidence if e.lost)

    def _change_point(self) -> int:
        """Where the loss most probably changed; 0 if it did not."""
        burst, members, lost = self.burst, _members(self._evidence), _lost(self._evidence)
        best, at = _likelihood(lost / burst, members) + _CHANGE, 0
        members_before = lost_before = 0
        for number, each in enumerate(self._evidence[:-1] if lost else [], 1):
            members_before += each.members
            lost_before += each.lost
            split = _likelihood(lost_before / burst, members_before) + _likelihood(
                (lost - lost_before) / burst, members - members_before
            )
            if split > best:
                best, at = split, number
        return at
