"""The planner's count of passes, against the counters of the Tofino pipeline on BMv2."""

from collections import Counter

import pytest

from maelstrom.planning import capacity
from rig.edge import peer

pytestmark = pytest.mark.walks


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


def planned(edge, mix):
    [one] = edge.state.site.peers
    return list(vars(capacity.per_packet(one.code, mix, one.delayed)).values())


@pytest.mark.parametrize(
    ("code", "length"),
    [("xor:8:1,2,4", 1500), ("xor:8:1,2,4", 40), ("xor:4:1", 576), ("xor:32:1", 1100)],
)
def test_one_size_exactly(edge, traffic, code, length):
    edge.configure(peer(code=code))
    # Past the staggered start, whose bins are short.
    edge.protect([traffic.frame(length) for _ in range(32)])
    assert measure(edge, traffic, [length] * 32) == pytest.approx(planned(edge, {length: 1}))


def test_delayed_xors_take_one_more_pass_a_bin(edge, traffic):
    edge.configure(peer(code="xor:4:1", delayed=True))
    edge.protect([traffic.frame(700) for _ in range(8)])
    assert measure(edge, traffic, [700] * 32) == pytest.approx(planned(edge, {700: 1}))


def test_a_mix_at_the_default_code(edge, traffic):
    mix = capacity.parse_mix("imix")
    lengths = traffic.random.choices(list(mix), list(mix.values()), k=2 * 8 * 41)
    warm_up, sample = lengths[: 8 * 41], lengths[8 * 41 :]
    edge.protect([traffic.frame(length) for length in warm_up])
    drawn = {length: count / len(sample) for length, count in Counter(sample).items()}
    # Which bins get a long member is chance.
    assert measure(edge, traffic, sample) == pytest.approx(planned(edge, drawn), rel=0.08)
