import json
from dataclasses import replace

import pytest
from click.testing import CliRunner

from maelstrom.cli import main
from maelstrom.config import sitefile
from maelstrom.helper.control import configuration
from maelstrom.model.codes import parse_code
from maelstrom.model.state import State
from maelstrom.model.targets import TARGETS
from maelstrom.system import paths


def plan(*words):
    result = CliRunner().invoke(main, ["plan", "code", *words, "--json"], catch_exceptions=False)
    return json.loads(result.output) if result.exit_code == 0 else result.output


def test_a_given_code_is_simulated_and_set_beside_the_closed_forms():
    found = plan("--loss", "2%", "--code", "xor:40:1,41", "--pps", "100000")
    assert found["overhead"] == pytest.approx(0.07, abs=0.002)
    assert 1 / 3 < found["residual_loss"] / found["estimated_residual_loss"] < 3
    assert found["unrecovered"] / found["lost"] < 1 - found["paper"]["recovery_at_least"]
    assert 0.001 < found["mean_lateness"] < found["p99_lateness"]


def families(found):
    return [parse_code(each["code"]).family for each in (found, *found["alternatives"])]


@pytest.mark.lengthy
def test_the_helpers_codes_are_candidates_on_linux_or_when_asked_for():
    found = families(plan("--loss", "1%"))
    assert found[0] == "slide" and "rs" in found
    bursty = ["--loss", "5%", "--burst", "4", "--target", "dpdk"]
    assert set(families(plan(*bursty))) == {"xor"}
    found = plan(*bursty, "--block-codes")
    assert families(found)[0] == "slide" and not found["delayed"]


@pytest.mark.lengthy
def test_a_sliding_window_is_judged_with_its_asks():
    words = ["--loss", "2%", "--burst", "20", "--pps", "4000", "--code", "slide:100ms:1%:4"]
    near, far, too_far = (plan(*words, "--round-trip", time) for time in ("20ms", "200ms", "3s"))
    assert near["paper"] is None and near["estimated_residual_loss"] is None
    assert (
        max(near["residual_loss"], far["residual_loss"]) < 0.002 < 0.01 < too_far["residual_loss"]
    )
    assert 0.02 < near["mean_lateness"] < 0.1 < 0.2 < far["p99_lateness"]
    assert too_far["overhead"] + 0.01 < near["overhead"] < 0.08
    printed = CliRunner().invoke(main, ["plan", "code", *words]).output
    assert printed.splitlines()[1].startswith("slide:100ms:1%:4 ")


@pytest.mark.parametrize("code", ["slide:100ms:1%:4", "count", "rs:60:5"])
def test_only_an_xor_code_has_a_capacity(code):
    result = CliRunner().invoke(main, ["plan", "capacity", "--code", code])
    assert result.exit_code == 1 and "name an xor code" in result.output


def test_the_closed_form_of_a_block_code_holds():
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


@pytest.mark.lengthy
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
        (["--loss", "1%", "--code", "count"], "count recovers nothing"),
        (["--loss", "1%", "--round-trip", "1h"], "at most 10 s"),
        (["--loss", "1%", "--pps", "nan"], "at least 0.1 packets"),
    ],
)
def test_what_cannot_be_planned_is_refused(words, cause):
    assert cause in plan(*words)


def capacity(*words):
    result = CliRunner().invoke(main, ["plan", "capacity", *words, "--json"])
    return json.loads(result.output) if result.exit_code == 0 else result.output


def layers(found):
    return len(parse_code(found["code"]).interleaves)


def test_less_loss_takes_fewer_loopback_ports():
    clean, mild, lossy = (capacity("--loss", loss) for loss in ("0", "0.1%", "1%"))
    assert [layers(each) for each in (clean, mild, lossy)] == [1, 2, 3]
    assert [each["measures"] for each in (clean, mild, lossy)] == [True, False, False]
    assert clean["loopback_ports"] < mild["loopback_ports"] < lossy["loopback_ports"] <= 16
    assert capacity("--loss", "0.1%", "--burst", "20")["delayed"]


def test_auto_takes_its_code_with_the_ports_that_are_planned_and_not_with_fewer():
    free = capacity("--loss", "1%")
    enough, short = (
        capacity("--loss", "1%", "--loopbacks", str(free["loopback_ports"] - n)) for n in (0, 1)
    )
    assert enough == free
    assert layers(short) < layers(free) and not (short["exceeds"] or short["measures"])
    hopeless = capacity("--loss", "1%", "--loopbacks", "2")
    assert hopeless["measures"] and hopeless["exceeds"] == ["it takes more loopback ports than 2"]


@pytest.mark.parametrize(
    "sizes", ["20", "257", "576", "1025", "1281", "1500", "imix", "40:99,1281:1"]
)
@pytest.mark.parametrize("link", [("--loss", "0.1%", "--burst", "4"), ("--loss", "5%")])
@pytest.mark.parametrize("target", ["tofino", "tofino2"])
def test_the_tuners_estimate_is_never_below_the_walks_cost(sizes, link, target):
    # Slow ports, so that their number shows small differences.
    traffic = ("--sizes", sizes, "--port-rate", "1G", "--wan-mtu", "9000", "--target", target)
    chosen = capacity(*link, "--max-overhead", "100%", *traffic)
    exact = capacity("--code", chosen["code"], *["--delayed"] * chosen["delayed"], *traffic)
    assert exact["recirculated_bytes_per_packet"] == chosen["recirculated_bytes_per_packet"]
    ratio = 0.95 * chosen["loopback_ports"] / exact["loopback_ports"]
    assert 0.999 <= ratio < (1.03 if sizes == "1500" else 2)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["--code", "auto"], "add --loss"),
        (["--loss", "1%", "--code", "xor:8:1"], "leave --code and --delayed out"),
        (["--loss", "60%"], "above 50% loss"),
        (["--loss", "1%", "--max-overhead", "0"], "--max-overhead must be above 0"),
        (["--loss", "1%", "--rate", "100000G"], "lower --rate"),
    ],
)
def test_a_capacity_for_auto_refuses_bad_input(words, cause):
    assert cause in capacity(*words)


def test_only_a_chips_helper_is_told_of_its_loopback_ports():
    site = sitefile.load(paths.ROOT / "targets/tofino/site.yaml")
    site = replace(
        site, attachment=replace(site.attachment, loopbacks=(128, 132, 136), loopback_speed=40)
    )
    for target, rate in (("tofino", 120 * 10**9), ("bmv2-stepped", None), ("dpdk", None)):
        [peer] = configuration(State(replace(site, target=TARGETS[target])))["peers"]
        assert (peer["auto"]["loopback_bps"], peer["auto"]["resubmits"]) == (rate, False)
    [peer] = configuration(State(replace(site, target=TARGETS["tofino2"])))["peers"]
    assert peer["auto"]["resubmits"]


def test_a_tofino_2_needs_fewer_ports_and_the_far_side_one_servers_cores():
    first, second = (capacity("--target", target) for target in ("tofino", "tofino2"))
    assert (first["loopback_ports"], second["loopback_ports"]) == (14, 9)
    assert first["pipe_load"] == pytest.approx(second["pipe_load"])
    assert (first["helpers"], capacity("--rate", "400G")["helpers"]) == (7, 28)
