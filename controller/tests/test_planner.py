import json

import pytest
from click.testing import CliRunner

from maelstrom.cli import main
from maelstrom.codes import parse_code


def plan(*words):
    result = CliRunner().invoke(main, ["plan", "code", *words, "--json"], catch_exceptions=False)
    return json.loads(result.output) if result.exit_code == 0 else result.output


def test_a_given_code_is_simulated_and_set_beside_the_closed_forms():
    found = plan("--loss", "2%", "--code", "xor:40:1,41", "--pps", "100000")
    assert found["overhead"] == pytest.approx(0.07, abs=0.002)
    assert 1 / 3 < found["residual_loss"] / found["estimated_residual_loss"] < 3
    assert found["unrecovered"] / found["lost"] < 1 - found["paper"]["recovery_at_least"]
    assert 0.001 < found["mean_lateness"] < found["p99_lateness"]


def test_a_block_code_is_recommended_on_linux_and_its_closed_form_holds():
    assert plan("--loss", "1%")["code"].startswith("rs:")
    found = plan("--loss", "2%", "--code", "rlnc:60:3", "--pps", "100000")
    assert found["overhead"] == pytest.approx(0.063, abs=0.002)
    assert 0.7 < found["residual_loss"] / found["estimated_residual_loss"] < 1.4


def test_interleaves_that_share_a_factor_are_warned_of_and_do_worse():
    shared, coprime = (
        plan("--loss", "5%", "--burst", "10", "--code", f"xor:8:{interleaves}")
        for interleaves in ("1,10,20", "1,11,19")
    )
    assert "10 and 20 share a factor" in shared["warnings"][0]
    assert not any("factor" in text for text in coprime["warnings"])
    assert shared["residual_loss"] > coprime["residual_loss"]


def test_a_recommendation_keeps_to_the_limits():
    cheap = plan("--loss", "2%", "--max-overhead", "12%")
    assert cheap["overhead"] <= 0.12
    quick = plan("--loss", "2%", "--max-latency", "15 ms")
    assert quick["p99_lateness"] <= 0.015 < cheap["p99_lateness"]
    bursty = plan("--loss", "10%", "--burst", "20", "--sizes", "64", "--target", "tofino")
    assert min(parse_code(bursty["code"]).interleaves) >= 20


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["--loss", "1"], "has no unit"),
        (["--loss", "1%", "--max-overhead", "1%", "--no-block-codes"], "the cheapest costs 2.5%"),
        (["--loss", "1%", "--burst", "500", "--target", "bmv2"], "longer interleaves than bmv2"),
        (["--loss", "1%", "--code", "xor:8:200", "--target", "dpdk"], "up to 128"),
    ],
)
def test_what_cannot_be_planned_is_refused(words, cause):
    assert cause in plan(*words)
