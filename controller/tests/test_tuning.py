"""The tuner in simulated time, on traffic that does not react. The lab's tests have real TCP."""

import random
from dataclasses import replace

import pytest

from maelstrom.config import sitefile
from maelstrom.model.codes import START_CODE
from maelstrom.model.state import State
from maelstrom.model.targets import TARGETS
from maelstrom.planning import formulas
from maelstrom.service.tuning.estimator import Estimator, Interval
from maelstrom.service.tuning.tuner import MEASURING_CODE, Tuner
from maelstrom.system import paths

SITE = sitefile.load(paths.ROOT / "targets/linux/site.yaml")
STEP = 0.25


class Path:
    """One `auto` channel, with the counts that its edge and its peer would give."""

    def __init__(self, seed=1, frame=1514, pps=8000, target="linux", **peer):
        peer.setdefault("block_codes", False)
        peers = (replace(SITE.peers[0], auto=True, code=START_CODE, **peer),)
        self.state = State(replace(SITE, peers=peers, target=TARGETS[target]))
        self.dice, self.tuner, self.now = random.Random(seed), Tuner(), 0
        self.traffic, self.pps = formulas.Traffic(frame, frame + 142), pps
        self.sent = dict.fromkeys(("packets", "bytes", "repair_bytes", "flushes"), 0)
        self.counts = dict.fromkeys(("members", "lost", "bursts"), 0)

    @property
    def peer(self):
        return self.state.in_force.peers[0]

    def run(self, seconds, loss=0, burst=1, delay=0, policer=None):
        """Returns when the code changed, and the overhead."""
        start, before, changes = self.now, dict(self.sent), []
        for _ in range(round(seconds / STEP)):
            self.now += STEP
            peer, packets = self.peer, round(self.pps * STEP)
            overhead = 0 if peer.muted else self.traffic.overhead(peer.code)
            self.sent["packets"] += packets
            self.sent["bytes"] += packets * self.traffic.frame
            self.sent["repair_bytes"] += round(packets * self.traffic.frame * overhead)
            share = max(0, 1 - policer / (self.pps * (1 + overhead))) if policer else loss
            if not peer.muted:
                bursts = sum(self.dice.random() < share / burst for _ in range(packets))
                self.counts["members"] += packets
                self.counts["lost"] += bursts * burst
                self.counts["bursts"] += bursts
            report = {"epoch": 1, "sent_at_us": round(self.now * 1e6), "detour": False}
            report |= self.counts | {"longest_burst": burst, "delay_us": round(delay * 1e6)}
            status = {"peers": {"b": {"report": report, "sent": dict(self.sent)}}}
            self.tuner.observe(status)
            self.state = replace(
                self.state, tunings=self.tuner.decide(self.state, status, self.now)
            )
            if self.peer.code != peer.code:
                changes.append(self.now - start)
        spent, data = (self.sent[key] - before[key] for key in ("repair_bytes", "bytes"))
        return changes, spent / data


@pytest.mark.parametrize("seed", range(4))
def test_it_settles_in_five_seconds_and_then_rests(seed):
    path = Path(seed)
    for loss, most in [
        (0, 0.04),
        (0.01, 0.17),
        (0.001, 0.08),
        (0.05, 0.25),
        (0.01, 0.17),
        (0, 0.04),
    ]:
        path.run(5, loss)
        changes, overhead = path.run(70, loss)
        assert len(changes) <= 1 and min(changes, default=60) >= 55, (loss, changes)
        assert overhead <= most
        assert path.peer.yields == (loss == 0)
        if 0 < loss <= 0.01:
            assert formulas.residual(path.peer.code, loss) < loss / 100


@pytest.mark.parametrize(("loss", "most"), [(0.001, 0.03), (0.003, 0.06)])
def test_block_codes_cost_less_where_they_are_allowed(loss, most):
    path = Path(block_codes=True)
    path.run(5, loss)
    changes, overhead = path.run(50, loss)
    assert path.peer.code.family == "rs" and not changes
    assert overhead < most and formulas.residual(path.peer.code, loss) < loss / 50


@pytest.mark.parametrize("loss", [0.01, 0.02, 0.05])
def test_frequent_losses_do_not_wait_for_long_generations(loss):
    path = Path(block_codes=True)
    path.run(10, loss)
    assert path.peer.code.r <= 64


def test_block_codes_keep_the_overhead_low_at_one_percent():
    path = Path(block_codes=True)
    path.run(5, 0.01)
    changes, overhead = path.run(50, 0.01)
    assert not changes and overhead < 0.13
    assert formulas.residual(path.peer.code, 0.01) < 0.01 / 50


@pytest.mark.parametrize(("members", "burst"), [(7, 1), (100, 25)])
def test_a_first_loss_whose_burst_is_not_yet_counted_is_not_taken_for_a_policer(members, burst):
    estimator = Estimator()
    estimator.add(Interval(STEP, STEP, members, burst, 0, 0, 0))
    estimator.add(Interval(2 * STEP, STEP, 64, 0, 1, burst, 0))
    assert estimator.loss is None
    for number in range(3, 12):
        lost = number % 2
        estimator.add(Interval(number * STEP, STEP, 64 * burst, lost * burst, lost, burst, 0))
    assert 0.005 < estimator.loss < 0.02


@pytest.mark.parametrize("overshoot", [(84, 104, 40), (111, 54, 92)])
def test_one_late_heartbeat_does_not_hide_a_policer(overshoot):
    # CUBIC's slow start, and then its sawtooth. A late heartbeat shows in two reports.
    losses = [0, *overshoot, 12, *[0, 0, 0, 9, 2, 0, 0, 0] * 10]
    estimator = Estimator()
    for number, lost in enumerate(losses):
        members, delay = 260 if lost > 20 else 180, 0.026 * (number in (1, 2))
        estimator.add(Interval(number * STEP, STEP, members, lost, lost // 4, 9, delay))
        assert number < 5 or estimator.loss == 0, number


def test_an_overflow_at_the_start_does_not_delay_protection():
    reports = [(0, 0), (300, 0.09), (200, 0.09), (2, 0), (3, 0), (2, 0), (1, 0), (2, 0), (2, 0)]
    estimator = Estimator()
    for number, (lost, delay) in enumerate(reports):
        estimator.add(Interval(number * STEP, STEP, 2000, lost, lost, 1, delay))
    assert 0.0005 < estimator.loss < 0.002


def test_chance_in_thin_traffic_is_not_taken_for_a_policer():
    for seed in range(40):
        path = Path(seed, frame=714, pps=400)
        path.run(5)
        path.run(8, 0.02)
        for _ in range(20):
            path.run(0.5, 0.02)
            assert not path.peer.yields, seed


@pytest.mark.parametrize("frame", [66, 354, 1514])
@pytest.mark.parametrize("cap", [0.02, 0.1, 0.4])
def test_the_cap_holds_for_any_size_of_packet(frame, cap):
    path = Path(frame=frame, max_overhead=cap)
    path.run(5, 0.03)
    _, overhead = path.run(30, 0.03)
    # The recipe alone takes more than a tenth of a bare ACK.
    is_futile = cap < 0.03 or (cap, frame) == (0.1, 66)
    assert path.state.tunings["b"].beyond_cap == is_futile
    assert min(cap, 0.03 if is_futile else 1) / 2 < overhead <= cap
    path.run(10)
    assert path.run(30)[1] <= min(cap, 0.04)


@pytest.mark.parametrize("target", ["linux", "tofino"])
def test_bursts_get_interleaves_that_span_them(target):
    path = Path(target=target)
    path.run(20, 0.01, burst=25)
    assert min(path.peer.code.interleaves) >= 25
    assert path.peer.delayed and not formulas.shared_factors(path.peer.code)
    assert TARGETS[target].fits([path.peer.code])


def test_loss_behind_a_full_queue_is_left_for_the_senders_to_see():
    path = Path()
    path.run(2)
    changes, _ = path.run(90, 0.02, delay=0.08)
    assert (changes, path.peer.code, path.peer.yields) == ([], MEASURING_CODE, True)


def test_the_links_own_loss_is_still_masked_behind_a_standing_queue():
    path = Path()
    path.run(10, 0.01)
    assert path.run(50, 0.01, delay=0.08)[0] == []
    assert not path.peer.yields


def test_an_overrun_policer_gets_a_short_trial_and_then_peace():
    path = Path()
    path.run(10, policer=7800)
    assert path.peer.yields
    assert path.run(50, policer=7800)[0] == []
    assert path.run(240, policer=7800)[1] < 0.04


@pytest.mark.parametrize("block_codes", [False, True])
def test_loss_beyond_the_cap_is_only_measured_until_it_can_be_repaired(block_codes):
    path = Path(block_codes=block_codes)
    path.run(15, 0.3)
    _, overhead = path.run(30, 0.3)
    assert path.state.tunings["b"].beyond_cap and overhead < 0.035
    path.run(15, 0.02)
    assert not path.state.tunings["b"].beyond_cap
    assert formulas.residual(path.peer.code, 0.02) < 0.02 / 20
