import json

import pytest
from click.testing import CliRunner

from maelstrom.cli import main


def plan(nodes, pause, every, *more):
    words = ["plan", "multicast", "--nodes", str(nodes), "--pause", pause, "--every", every, *more]
    result = CliRunner().invoke(main, [*words, "--json"], catch_exceptions=False)
    return json.loads(result.output) if result.exit_code == 0 else result.output


@pytest.mark.parametrize(
    ("nodes", "pause", "every", "fall"),
    [(60_000, "1s", "1h", 0.9), (60_000, "250ms", "1h", 0.7), (60, "200ms", "1s", 0.8)],
)
def test_the_bound_is_the_papers(nodes, pause, every, fall):
    found = plan(nodes, pause, every)
    assert 1 - found["bound"] == pytest.approx(fall, abs=0.03)
    assert (found["simulated"] is None) == (nodes > 1000)


def test_the_simulation_keeps_below_the_bound_and_follows_the_pauses():
    rare, often = plan(100, "1s", "1h"), plan(60, "200ms", "5s")
    assert often["simulated"] < often["bound"] < 0.5
    # Pauses far longer than the buffers stop the root whenever any node has one.
    assert rare["simulated"] == pytest.approx((3600 / 3601) ** 100, abs=0.005)
    assert plan(60, "200ms", "5s", "--buffer", "4MB")["simulated"] > 2 * often["simulated"]
    assert "--pause must be above 0" in plan(60, "0", "1s")
