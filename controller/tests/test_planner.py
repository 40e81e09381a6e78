import json

import pytest
from click.testing import CliRunner

from maelstrom.cli import main
from maelstrom.model.codes import parse_code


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


def test_the_far_edge_is_sized_for_the_rate():
    found = plan("--loss", "1%", "--rate", "100G", "--target", "tofino")
    assert found["lost"] > 1000 and found["residual_loss"] <= 1e-5
    assert len(parse_code(found["code"]).interleaves) > 1
    # 6 ms of that rate are 75 MB, and 1% of it is 82,600 packets a second.
    assert 75e6 < found["settings"]["window_bytes"] < 1e9
    assert found["settings"]["injection_pps"] > 100_000
    assert "helpers" in found["warnings"][-1]


def test_thin_traffic_keeps_to_the_cap_by_a_lower_budget():
    words = "--pps 50 --sizes 200 --loss 5% --max-latency 60ms --max-overhead 100%"
    found = plan(*words.split())
    for each in (found, *found["alternatives"]):
        assert each["overhead"] <= 1 and each["p99_lateness"] <= 0.06
    assert found["residual_loss"] < 0.01
    printed = CliRunner().invoke(main, ["plan", "code", *words.split()]).output
    assert f"budget: {found['settings']['budget_bps']}bit/s" in printed


def test_rare_bursts_still_occur_in_the_trial():
    found = plan("--loss", "0.001%", "--burst", "50", "--code", "xor:8:1")
    assert found["lost"] >= 50
    assert found["residual_loss"] == pytest.approx(1e-5, rel=0.1)
    assert "times as often" in found["warnings"][-1]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["--loss", "1"], "has no unit"),
        (["--loss", "1%", "--max-overhead", "1%", "--no-block-codes"], "the cheapest costs 2.5%"),
        (["--loss", "1%", "--burst", "500", "--target", "bmv2"], "longer interleaves than bmv2"),
        (["--loss", "1%", "--code", "xor:8:200", "--target", "dpdk"], "up to 128"),
        (["--loss", "1%", "--burst", "10000"], "last 1.2 s at this rate"),
        (["--loss", "1%", "--burst", "500", "--max-latency", "10ms"], "last 60.6 ms at this rate"),
        (["--loss", "1%", "--rate", "1000G"], "helper.window ends at 4 GB"),
        (["--loss", "50%", "--max-overhead", "10%"], "no code within --max-overhead is of use"),
        (["--loss", "10%", "--max-latency", "0.1ms"], "no code keeps to --max-latency"),
        (["--loss", "1%", "--pps", "nan"], "at least 0.1 packets"),
    ],
)
def test_what_cannot_be_planned_is_refused(words, cause):
    assert cause in plan(*words)
