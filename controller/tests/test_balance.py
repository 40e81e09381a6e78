"""Which helper gets which shard."""

import random
from collections import Counter
from dataclasses import replace

import pytest

from maelstrom.config import sitefile
from maelstrom.model.assignment import Assignment, Member
from maelstrom.service.rack import balance, scheduler
from maelstrom.service.rack.totals import Totals
from maelstrom.system import paths

SHARDS = [("b", n) for n in range(16)]


@pytest.fixture
def site():
    site = sitefile.load(paths.ROOT / "targets/tofino/site.yaml")
    return replace(site, peers=(replace(site.peers[0], name="b", shards=16),))


def members(**ports):
    return {name: Member(f"unix:{name}", port) for name, port in ports.items()}


def moves(before, after):
    return [(before[shard], after[shard]) for shard in before if before[shard] != after[shard]]


@pytest.mark.parametrize("seed", range(30))
def test_only_the_shards_that_must_move_do(seed):
    dice = random.Random(seed)
    shards = [(peer, n) for peer in "pq" for n in range(32)]
    rates = {shard: dice.choice([0, 0, dice.uniform(500, 1500)]) * (seed % 3) for shard in shards}
    helpers = [f"h{n}" for n in range(dice.randint(2, 5))]
    first = balance.share_out(shards, {}, rates, helpers)
    assert balance.share_out(shards, first, rates, helpers) == first

    fewer = balance.share_out(shards, first, rates, helpers[1:])
    assert {giver for giver, _ in moves(first, fewer)} == {"h0"}
    assert set(fewer.values()) == set(helpers[1:])

    more = balance.share_out(shards, first, rates, [*helpers, "new"], ["new"])
    assert {taker for _, taker in moves(first, more)} == {"new"}
    assert len(moves(first, more)) <= 1.2 * len(shards) / (len(helpers) + 1)


def test_load_that_stays_uneven_is_evened_and_a_burst_is_not(site):
    keeper, there = scheduler.Scheduler(), members(x=20, y=28, z=36)
    plan = keeper.next(Assignment(), site, there, there, {}, 0)
    assert sorted(Counter(plan.owners["b"]).values()) == [5, 5, 6]
    even = dict.fromkeys(SHARDS, 1000)
    skewed = even | {("b", n): 3000 for n, owner in enumerate(plan.owners["b"]) if owner == "y"}
    for now, rates in ((1, skewed), (4, skewed), (4.5, even), (8, skewed), (9, skewed)):
        assert keeper.next(plan, site, there, there, rates, now) == plan

    after = keeper.next(plan, site, there, there, skewed, 10)
    loads = Counter()
    for shard, owner in zip(SHARDS, after.owners["b"], strict=True):
        loads[owner] += skewed[shard]
    assert max(loads.values()) <= 1.2 * loads.total() / 3
    assert sum(a != b for a, b in zip(plan.owners["b"], after.owners["b"], strict=True)) <= 3
    assert keeper.next(after, site, there, there, skewed, 100) == after


def test_one_heavy_pair_makes_nothing_flap(site):
    keeper, there = scheduler.Scheduler(), members(x=20, y=28)
    plans = [keeper.next(Assignment(), site, there, there, {}, 0)]
    for now in range(10, 100, 10):
        plans.append(keeper.next(plans[-1], site, there, there, {("b", 3): 10**5 + now}, now))
    assert len({plan.owners["b"][3] for plan in plans}) == 1
    assert plans[1] == plans[-1]


def test_the_last_assignment_stands_when_no_helper_is_left(site):
    keeper, there = scheduler.Scheduler(), members(x=20)
    plan = keeper.next(Assignment(), site, there, there, {}, 0)
    assert keeper.next(plan, site, {}, [], {}, 1) == plan == Assignment.decode(plan.encode())


@pytest.mark.parametrize(
    ("port", "cause"),
    [(12, "another use"), (68, "another use"), (260, "LAN's pipe"), (None, "x has the switch's")],
)
def test_a_helper_on_a_wrong_port_is_kept_out(site, port, cause):
    keeper, there = scheduler.Scheduler(), members(x=20)
    plan = keeper.next(Assignment(), site, there, there, {}, 0)
    there |= members(a=port)
    assert keeper.next(plan, site, there, there, {}, 1) == plan
    assert cause in keeper.refusals[0]


def test_totals_outlast_a_helper_and_its_restart():
    def status(lost):
        counts = {"lost": lost}
        received = counts | {"longest_burst": lost, "latency_us": {"bounds": [9], "counts": [lost]}}
        path = {"detour": lost == 7, "mtu": 1400 + lost}
        peer = {"received": received, "counts": counts, "shard_packets": [lost], "path": path}
        return {"digest": "d", "share": {"shards": {"b": [0]}}, "peers": {"b": peer}}

    totals, seen = Totals(), []
    for now, counts in enumerate([{"x": 5, "y": 7}, {"x": 6}, {"x": 6, "y": 2}, {"y": 3}], 1):
        totals.add({name: status(lost) for name, lost in counts.items()}, "x", now)
        seen.append(totals.status["peers"]["b"])
    assert [each["received"]["lost"] for each in seen] == [12, 13, 15, 16]
    assert [each["path"]["detour"] for each in seen] == [True, False, False, False]
    assert seen[2]["path"]["mtu"] == 1406, "as the speaker has it"
    assert seen[3]["received"]["longest_burst"] == 7
    assert seen[3]["received"]["latency_us"] == {"bounds": [9], "counts": [16]}
    assert totals.unreported["b"]["lost"] == 3


def test_a_shards_rate_is_not_bent_by_a_silence_or_a_move():
    def status(packets, shards):
        peer = {"counts": {}, "shard_packets": [packets]}
        return {"digest": "d", "share": {"shards": {"b": shards}}, "peers": {"b": peer}}

    totals = Totals()
    for now in (*range(30), 34):
        totals.add({"x": status(100 * now, [0]), "y": status(0, [])}, "x", now)
    assert totals.rates == {("b", 0): pytest.approx(100)}
    totals.add({"y": status(10, [0])}, "y", 35)
    # The former helper wakes up, and counts its backlog.
    totals.add({"x": status(9000, []), "y": status(110, [0])}, "y", 36)
    assert totals.rates == {("b", 0): pytest.approx(100)}
