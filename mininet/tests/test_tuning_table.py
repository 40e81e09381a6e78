"""`maelstrom lab tuning`: its plan and verdicts, and that its trials see what they should."""

import json

import pytest
from click.testing import CliRunner

from maelstrom.cli import main
from maelstrom_lab import emulator
from maelstrom_lab.experiments import ngtcp2
from maelstrom_lab.tuning import measures, rows, sparse, verdict
from maelstrom_lab.tuning.plan import Plan

ROWS = {row.name: row for row in rows.table("linux")}


def tuning(*words):
    return CliRunner().invoke(main, ["lab", "tuning", *map(str, words)])


def runs(key, *values):
    return [{key: value, "warnings": []} for value in values]


def test_rows_share_equal_trials_and_light_ones_are_set_apart():
    chosen = [ROWS[name] for name in ("goodput/1%", "overhead/1%", "ping/1%", "call/3%")]
    plan = Plan(runs=2, warm_up=9)
    heavy, light = (
        [(t.arguments["work"], t.arguments["warm_up"]) for t in plan.batch(chosen, kind)]
        for kind in (False, True)
    )
    assert heavy == [("cubic", 9), ("bbr", 4)] * 2
    assert light == [("call", 0)] * 4


def test_rows_are_chosen_by_part_name_or_pattern():
    listed = json.loads(tuning("--list", "--json", "--only=call,ping/1%", "--only=*/thin").stdout)
    assert [each["row"] for each in listed] == [
        "call/3%",
        "call/5%",
        "ping/1%",
        "dpdk/thin",
        "bmv2/thin",
    ]
    refused = tuning("--only", "godput")
    assert refused.exit_code == 2 and "'godput' is no part (goodput, " in refused.stderr


def test_a_verdict_is_on_the_medians_and_names_the_worst_run():
    ours, bbr = runs("goodput_bps", [90], [80], [92]), runs("goodput_bps", [99], [10], [91])
    found = verdict.judge(ROWS["goodput/1%"], ours, bbr)
    assert (found["goodput_bps"], found["bbr_bps"], found["loss"]) == (90, 91, 0.01)
    assert (found["met"], found["worst"], found["steady"]) == (False, 80, False)
    found = verdict.judge(ROWS["bursts/4"], ours[::2], bbr)
    assert (found["figure"], found["met"], found["steady"]) == (91, True, True)
    found = verdict.judge(ROWS["overhead/1%"], runs("overhead", 0.04, 0.09, 0.03), [])
    assert (found["met"], found["worst"], found["steady"]) == (True, 0.09, None)


def test_harm_and_settling_give_their_own_figures():
    found = verdict.judge(
        ROWS["harm/policer"], runs("goodput_bps", [70, 30]), runs("goodput_bps", [50, 50])
    )
    assert (found["ratio"], found["met"]) == (0.6, False)
    assert (found["bottleneck"], found["off_bps"]) == ("policer", [50, 50])
    steps = [{"steps": runs("goodput_bps", [1], [2], [3])}]
    found = verdict.judge(ROWS["settling/to-0.1%"], steps, steps)
    assert (found["from"], found["to"], found["figure"], found["met"]) == (0.01, 0.001, 2, True)


@pytest.mark.root
@pytest.mark.lengthy
def test_the_command_journals_its_trials_and_repeats_only_what_is_asked(run_dir):
    journal = run_dir / "journal"
    words = ("--only=call/5%", "--runs=1", "--seconds=1", "--journal", journal)
    [row] = json.loads(tuning(*words, "--json").stdout)["call"]
    assert row["count"] == 50 and row["figure"] == len(row["missed"]) / 50
    assert row["link"]["a-b"]["offered"] >= 50 and row["yardstick"] is not None
    assert "at most 0.1%" in tuning(*words, "--again").stdout
    noted = [json.loads(line)["trial"] for line in journal.read_text().splitlines() if line]
    assert sorted('"auto"' in key for key in noted) == [False, True, True]


@pytest.mark.root
@pytest.mark.lengthy
def test_sparse_traffic_and_quic_report_what_the_link_did(start_lab, eventually):
    with start_lab("linux", "linux", code="off", delay=0.02) as lab:
        lab.set_link(rate=5_000_000)
        assert [0.04 <= each < 1 for each in sparse.queries(lab, 1)] == [True, True]
        [took] = sparse.fetches(lab, 1)
        assert 8 * sparse.FETCH_BYTES / 5_000_000 < took < 20
        assert all(0.02 <= each < 1 for each in sparse.call(lab, 1))
        lab.set_link(["b-a"], loss=1.0)
        assert sparse.queries(lab, 1) == [None, None]
        lab.set_link(loss=0.0)
        if not ngtcp2.installed():
            pytest.skip("needs ngtcp2: run `make test`")
        before = emulator.counts()["a-b"]["delivered_bytes"]
        with ngtcp2.Download(lab, "a1", "b1", 10**8) as download:
            eventually(lambda: download.received > 200_000)
            assert download.received < emulator.counts()["a-b"]["delivered_bytes"] - before


@pytest.mark.root
@pytest.mark.parametrize(("code", "rebuilt"), [("xor:8:1,19,41", 1), ("off", 0)])
@pytest.mark.lengthy
def test_the_idle_trial_tells_whether_the_next_packet_is_protected(run_dir, code, rebuilt):
    found = measures.measure("idle", "linux", code, {"loss": 0.0}, 1, 1, seed=1)
    assert found["first_rebuilt"] == rebuilt
