"""The link tester and the experiments, on real labs. What they measure is for benchmarks."""

import csv
import json
import subprocess
import sys

import pytest

from maelstrom_lab.experiments import ordering, satellite, trials

pytestmark = pytest.mark.root
MAELSTROM = (sys.executable, "-m", "maelstrom")


@pytest.mark.lengthy
def test_the_link_tester_passes_the_emulator_and_fails_a_token_bucket(start_lab):
    def tested(*more):
        words = ("link", "test", "10.2.0.1", "--rate", "2M", "--stage", "1s", *more)
        return subprocess.run(lab.command("a1", [*MAELSTROM, *words]), capture_output=True)

    claim = ("--delay", "20ms", "--queue", "120kB", "--json")
    with start_lab("linux", "linux", code="off") as lab:
        # The tester allows for an eighth of the queue: 60 ms, more than a machine's stalls.
        lab.set_link(rate=2_000_000, delay=0.02, queue=120_000)
        assert b"run `maelstrom link respond` there" in tested().stderr
        respond = [*MAELSTROM, "link", "respond", "10.2.0.1", "--time", "2min"]
        with subprocess.Popen(lab.command("b1", respond), stdout=subprocess.PIPE) as responder:
            try:
                assert b"10.2.0.1:6236" in responder.stdout.readline()
                report = json.loads(tested(*claim).stdout)
                lab.set_link(bucket=400_000)
                failed = tested(*claim[:-1])
            finally:
                responder.terminate()
    assert [stage["faults"] for stage in report["stages"]] == [[]] * 4
    assert report["buffer_bytes"] == pytest.approx(120_000, rel=0.2)
    assert failed.returncode == 1 and b"or a token bucket" in failed.stdout


@pytest.mark.lengthy
def test_trials_run_side_by_side_and_resume_from_their_journal(run_dir):
    planned = satellite.trials("meo", "linux", ["titrated 60"], [5], 2, 1)
    planned += [
        each
        for each in ordering.trials(["QUIC"], "linux", "rs:30:4", 3, 1)
        if each.arguments["case"] == "in order"
    ]
    journal, steps = run_dir / "journal", []
    journal.write_text('{"trial": "cut sh')
    long, quic = trials.run(planned, 2, journal, lambda *step: steps.append(step))
    assert long["total_bps"] > long["long_bps"] > 0 and long["titrator"]["repair_surplus"]
    assert long["round_trip"] >= 0.125
    assert quic["goodput_bps"] > 0 and quic["mean_hold"] > 0
    assert trials.run(planned, 2, journal, lambda *step: steps.append(step)) == [long, quic]
    assert steps == [(0, 2), (1, 2), (2, 2), (2, 2)]


@pytest.mark.lengthy
def test_the_benchmark_reports_each_part(run_dir):
    parts = ("helper", "codes", "throughput", "tunnels", "soak")
    words = ("bench", "--quick", "--json", "--target", "linux", *(f"--only={p}" for p in parts))
    rows = json.loads(subprocess.run([*MAELSTROM, *words], capture_output=True, check=True).stdout)
    assert all(row["value"] > 0 for row in rows)
    by_work = {(row["work"], row["beside"]): row for row in rows}
    flow = by_work["one TCP flow, linux", "the code off"]
    assert flow["ratio"] == flow["value"] / flow["other"] and flow["goal"] == 0.6
    for tunnel in ("wireguard-go", "kcptun"):
        [row] = (row for row in rows if row["beside"].startswith(tunnel))
        assert row["ratio"] or f"apt install {tunnel}" in row["warnings"][-1]
    assert by_work["recover, 64 B", "memcpy"]["ratio"] > 0
    assert by_work["helper, 1500 B of TCP", "memcpy"]["goal"] == 0.1
    assert rows[-1]["unit"] == "MB"


def test_the_report_stands_alone_and_sets_each_claim_beside_a_result(tmp_path):
    words = ("reproduce", "--quick", "--only", "coprime", "--out", tmp_path, "--json")
    done = subprocess.run([*MAELSTROM, *words], capture_output=True, check=True)
    [verdict] = json.loads(done.stdout)["figures"]
    page = (tmp_path / "report.html").read_text()
    assert verdict["holds"] and verdict["claim"] in page and verdict["result"] in page
    assert "<svg" in page and "src=" not in page and 'href="http' not in page
    with (tmp_path / "coprime.csv").open() as numbers:
        assert len([float(row["recovered"] or 0) for row in csv.DictReader(numbers)]) == 20
