"""Chooses each `auto` channel's code, and when to change it.

The code does not depend on the packet rate, so it stays as TCP speeds up. A slow flow's generations
end by age instead: see `_patience` in helper/control.py.
"""

import math
from collections.abc import Callable
from dataclasses import replace

from maelstrom.model.codes import MAX_R, START_CODE, Code
from maelstrom.model.json import Json
from maelstrom.model.site import Peer, codes_of
from maelstrom.model.state import State, Tuning
from maelstrom.planning import formulas
from maelstrom.service.history import growth
from maelstrom.service.tuning.account import MARGIN, Account
from maelstrom.service.tuning.estimator import Estimator, Interval

# The loss at which CUBIC still fills 100 Mbit/s over a round trip of 100 ms.
TARGET = 1e-5
# A bin spans at most that round trip's packets, and fewer as more losses need a later layer. A slow
# flow would otherwise retransmit before their repairs come, and so stay slow.
_REACH, _LEAST_REACH, _LOSSES_IN_REACH = 900, 200, 3.5
# A generation has this share of that reach, since each of its losses waits for the end, and TCP
# drops a rebuilt packet that a retransmission has overtaken (PAWS).
_BLOCK_SHARE = 0.26
# A code is chosen for this much more than the estimate, since it stays until the loss exceeds that.
_HEADROOM = 1.5
# No fewer losses than this show that a link is beyond repair.
_EVIDENCE = 50
# With nothing to repair, repairs only measure.
MEASURING_CODE = Code(MAX_R, (1,))
MEASURING_SHARE = 0.03
# After a change in the loss, the code may follow the estimate for this long. Then it rests.
SETTLING, REST, _LOOK_AGAIN = 3.0, 60.0, 5.0
# How long a code must exceed the cap to be given up within its rest.
_OVER_CAP = 1.0
# Reports that stop for this long, as while a controller is down, say too little about when.
_LONGEST_INTERVAL = 3.0
_WRAP = 2**32


def _setbacks(code: Code, loss: float, burst: float, traffic: formulas.Traffic) -> float:
    """How often a sender slows down, per packet. A generation that fails is one such event."""
    left = formulas.residual(code, loss, burst, traffic.segments)
    return left / (code.m + 1) if code.is_block else left


def choose(
    loss: float, burst: float, traffic: formulas.Traffic, cap: float, fits: Callable[[Code], bool]
) -> Code:
    """The cheapest code that meets the target, or else the best that the cap allows."""
    reach = min(_REACH, max(_LEAST_REACH, _LOSSES_IN_REACH / loss))
    blocks = (
        formulas.block_candidates(loss, reach * _BLOCK_SHARE) if burst < formulas.BURSTY else ()
    )
    codes = [code for code in (*formulas.candidates(burst, reach), *blocks) if fits(code)]
    if not codes:
        return choose(loss, burst / 2, traffic, cap, fits) if burst > 1 else MEASURING_CODE
    affordable = [code for code in codes if traffic.overhead(code) <= MARGIN * cap]

    def rank(code: Code) -> tuple[float, float]:
        return max(TARGET, _setbacks(code, loss, burst, traffic)), traffic.overhead(code)

    return min(affordable, key=rank) if affordable else min(codes, key=traffic.overhead)


def _is_futile(code: Code, loss: float, burst: float, traffic: formulas.Traffic) -> bool:
    return formulas.residual(code, loss, burst, traffic.segments) > loss * 2 / 3


class _Channel:
    def __init__(self) -> None:
        self.estimator = Estimator()
        self.account = Account()
        self.detour = False
        self._report: Json | None = None
        self._sent: tuple[float, Json] | None = None
        self._clock = 0.0
        self._settled_at = self._changed_at = -math.inf
        self._within_cap_at = math.inf

    def hear(self, report: Json | None) -> None:
        last, self._report = self._report, report
        if not last or not report or last["epoch"] != report["epoch"]:
            return
        micro, members, lost, bursts = (
            (report[key] - last[key]) % _WRAP for key in ("sent_at_us", "members", "lost", "bursts")
        )
        self._clock += micro / 1e6
        self.detour = report["detour"]
        if 0 < micro < 1e6 * _LONGEST_INTERVAL and not self.detour:
            counts = (members, min(lost, members), bursts, report["longest_burst"])
            self.estimator.add(
                Interval(self._clock, micro / 1e6, *counts, report["delay_us"] / 1e6)
            )

    @property
    def congested(self) -> bool:
        return self.estimator.is_congested(self._clock)

    def decide(
        self, peer: Peer, old: Tuning, sent: Json, now: float, fits: Callable[[Code], bool]
    ) -> Tuning:
        measuring = old.loss == 0 or old.beyond_cap
        share = min(peer.max_overhead, MEASURING_SHARE) if measuring else peer.max_overhead
        last, self._sent = self._sent, (now, sent)
        if last:
            made = None if old.muted else old.code
            self.account.settle(growth(last[1], sent), now - last[0], share, made)
        else:
            # What was saved stands until there is evidence against it.
            is_settled = old.loss == 0 or (old.loss and old.code != MEASURING_CODE)
            self._changed_at = now if is_settled else -math.inf

        new = self._recoded(peer, old, now, fits)
        # Dense traffic fills a bin soon enough for measuring.
        needless = measuring and self.account.packets_a_second > 4 * MAX_R
        budget = 0 if needless else self.account.budget(peer.budget)
        affordable = self.account.traffic.overhead(new.code) <= MARGIN * share
        return replace(new, budget=budget, muted=self.account.must_mute(affordable))

    def _recoded(self, peer: Peer, old: Tuning, now: float, fits: Callable[[Code], bool]) -> Tuning:
        traffic, burst = self.account.traffic, self.estimator.long_burst
        loss = 0 if self.detour else self.estimator.loss
        if loss is None:
            loss, burst = old.loss, old.burst
        if traffic.overhead(old.code) <= peer.max_overhead or not self.account.packets_a_second:
            self._within_cap_at = now
        self._within_cap_at = min(self._within_cap_at, now)
        too_dear = now >= self._within_cap_at + _OVER_CAP and old.loss != 0

        # Beyond the cap there are no bins worth keeping, and a higher cap should count at once.
        is_stale = old.beyond_cap or (old.code.is_block and not peer.block_codes)
        if self._has_changed(old, loss, burst) or is_stale:
            self._settled_at = now + SETTLING
        elif not (now < self._settled_at or now >= self._changed_at + REST or too_dear):
            return old
        beyond_cap = False
        if loss == 0:
            code = MEASURING_CODE
        elif loss is None:
            code = choose(0.015, 1, traffic, peer.max_overhead, fits) if too_dear else old.code
        else:
            # A thin estimate errs on the safe side.
            likely = min(
                0.5, loss * max(_HEADROOM, 1 + 2 / math.sqrt(max(4, self.estimator.events)))
            )
            code = choose(likely, burst, traffic, peer.max_overhead, fits)
            if fits(old.code) and self._will_do(old, code, likely, burst, peer.max_overhead):
                code = old.code
            # Where no code can afford the headroom, the ranking for it says little.
            if _is_futile(code, loss, self.estimator.burst, traffic):
                code = choose(loss, burst, traffic, peer.max_overhead, fits)
                beyond_cap = self.estimator.events >= _EVIDENCE and _is_futile(
                    code, loss, self.estimator.burst, traffic
                )
            if beyond_cap:
                code = MEASURING_CODE
        old = replace(old, beyond_cap=beyond_cap)
        if not fits(code):
            code = old.code
        if code == old.code and now >= self._settled_at:
            self._within_cap_at = now
            self._changed_at = max(self._changed_at, now + _LOOK_AGAIN - REST)
            return old
        self._changed_at = now
        return replace(old, code=code, delayed=bool(loss) and burst > 1, loss=loss, burst=burst)

    def _will_do(self, old: Tuning, best: Code, loss: float, burst: float, cap: float) -> bool:
        """Whether the code in use is so near the best that a change would only cost its bins."""
        traffic = self.account.traffic
        left, least = (_setbacks(c, loss, burst, traffic) for c in (old.code, best))
        cheap = traffic.overhead(old.code) <= min(cap, 1.2 * traffic.overhead(best))
        return cheap and left <= 1.5 * max(TARGET, least)

    def _has_changed(self, old: Tuning, loss: float | None, burst: float) -> bool:
        if not loss or not old.loss:
            return loss != old.loss
        doubt = 1 + 2 / math.sqrt(max(1, self.estimator.events))
        longer = burst > 2 * old.burst or old.burst > 4 * burst
        return longer or not old.loss / 2.5 / doubt < loss < old.loss * 1.6 * doubt


class Tuner:
    def __init__(self) -> None:
        self._channels: dict[str, _Channel] = {}

    def observe(self, status: Json) -> None:
        """Take in the peers' reports, and mark the channels whose loss looks like congestion."""
        self._channels = {name: self._channels.get(name) or _Channel() for name in status["peers"]}
        for name, peer in status["peers"].items():
            self._channels[name].hear(peer["report"])
            peer["congested"] = self._channels[name].congested

    def decide(self, state: State, status: Json, now: float) -> dict[str, Tuning]:
        peers = {peer.name: peer for peer in state.in_force.peers}
        tunings = {}
        for peer in (peer for peer in state.site.peers if peer.auto and not state.site.titration):

            def fits(code: Code, peer: Peer = peer) -> bool:
                if code.is_block:
                    return peer.block_codes
                recoded = peers | {peer.name: replace(peer, code=code)}
                return state.site.target.fits(codes_of(recoded.values()))

            old = state.tunings.get(peer.name, Tuning(START_CODE))
            sent = status["peers"][peer.name]["sent"]
            tunings[peer.name] = self._channels[peer.name].decide(peer, old, sent, now, fits)
            peers[peer.name] = replace(peer, code=tunings[peer.name].code)
        return tunings
