"""The planner's count of passes, against the counters of the Tofino pipeline on BMv2."""

from collections import Counter
from dataclasses import replace

import pytest

from maelstrom.planning import capacity
from rig.edge import peer

pytestmark = pytest.mark.walks


@pytest.fixture(autouse=True, params=[False, True], ids=["tofino", "tofino2"])
def resubmits(request, edge):
    """Keeps every walk to one of the stand-in's lanes, of which only the first is a Tofino 1's."""
    if edge.switch.target.is_chip:
        if request.param != (edge.switch.target.name == "tofino2"):
            pytest.skip("this is the other chip")
        yield request.param
        return
    client, lane = edge.driver.client, edge.switch.settings.loopbacks[request.param]
    groups = [item for item in edge.run(client.read()) if item.table == "multicast_groups"]
    moved = [replace(g, replicas=[(lane, copy) for _, copy in g.replicas]) for g in groups]
    edge.run(client.write("MODIFY", moved))
    yield request.param
    edge.run(client.write("MODIFY", groups))


def passes(edge):
    counted = edge.run(edge.driver.client.counters([("passes", None)]))
    count, size = map(sum, zip(*counted.values(), strict=True))
    # A chip counts the frame check too.
    return count, size - 4 * count * edge.switch.target.is_chip


def measure(edge, traffic, lengths):
    """Passes, their bytes, and segments, per packet."""
    before = passes(edge)
    repairs = edge.protect([traffic.frame(length) for length in lengths])
    totals = [now - then for now, then in zip(passes(edge), before, strict=True)]
    return [total / len(lengths) for total in (*totals, len(repairs), sum(map(len, repairs)))]


def planned(edge, mix, resubmits):
    [one] = edge.state.site.peers
    work = capacity.per_packet(one.code, mix, one.delayed, resubmits=resubmits)
    return [work.passes, work.pass_bytes, work.segments, work.segment_bytes]


@pytest.mark.parametrize(
    ("code", "length"),
    [("xor:8:1,2,4", 1500), ("xor:8:1,2,4", 40), ("xor:4:1", 576), ("xor:32:1", 1100)],
)
def test_one_size_exactly(edge, traffic, resubmits, code, length):
    edge.configure(peer(code=code))
    # Past the staggered start, whose bins are short.
    edge.protect([traffic.frame(length) for _ in range(32)])
    assert measure(edge, traffic, [length] * 32) == pytest.approx(
        planned(edge, {length: 1}, resubmits)
    )


def test_delayed_xors_take_one_more_pass_a_bin(edge, traffic, resubmits):
    edge.configure(peer(code="xor:4:1", delayed=True))
    edge.protect([traffic.frame(700) for _ in range(8)])
    assert measure(edge, traffic, [700] * 32) == pytest.approx(planned(edge, {700: 1}, resubmits))


def test_a_mix_at_the_default_code(edge, traffic, resubmits):
    mix = capacity.parse_mix("imix")
    lengths = traffic.random.choices(list(mix), list(mix.values()), k=2 * 8 * 41)
    warm_up, sample = lengths[: 8 * 41], lengths[8 * 41 :]
    edge.protect([traffic.frame(length) for length in warm_up])
    drawn = {length: count / len(sample) for length, count in Counter(sample).items()}
    # Which bins get a long member is chance.
    assert measure(edge, traffic, sample) == pytest.approx(
        planned(edge, drawn, resubmits), rel=0.08
    )
