"""Trace files, and a lab that follows one."""

import pytest
from click.testing import CliRunner

from maelstrom.cli import main
from maelstrom.model.errors import MaelstromError
from maelstrom_lab import emulator, lifecycle, traces
from maelstrom_lab.ping import Ping
from maelstrom_lab.settings import PRESETS, LabSettings, LinkSettings
from maelstrom_lab.traces import Step
from maelstrom_lab.traffic import Datagrams

HEADING = "time,rate,delay,loss\n"


@pytest.fixture
def read(tmp_path):
    def read(content):
        file = tmp_path / "trace.csv"
        file.write_bytes(content if isinstance(content, bytes) else content.encode())
        return traces.read(file)

    return read


@pytest.mark.parametrize(
    "text",
    [
        HEADING + "0,80M,20ms,0.5%\n1.5s,50M,40ms,0\n",
        '\ufeff"Time","Rate","Delay","Loss"\r\n'
        '0s, 80 Mbit/s, "20 ms", 0.5 %\r\n1500ms,50M,40ms,0%\r\n,,,\r\n',
        "# a drive; north\n\nloss (%);Time [s];note;rate (Mbit/s);delay (ms)\r"
        "0,5;10;\xe9;80;20\r0;11,5;;50;40",
        "time\trate\tdelay\tloss\n0s\t80M\t20ms\t0.5%\n1.5s\t50M\t40ms\t0%\n\n",
    ],
)
def test_a_file_reads_the_same_however_it_was_saved(read, text):
    assert read(text) == (Step(1.5, 80_000_000, 0.02, 0.005), Step(1.5, 50_000_000, 0.04, 0))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "no rows"),
        (HEADING, "no rows"),
        ("0s,1M,1ms,0%\n", "heading lacks time, rate, delay, loss"),
        ("time,rate,rate,delay,loss\n", "rate twice"),
        (HEADING + "\n0s,80,20ms,0%\n", "line 3, rate: '80' has no unit"),
        (HEADING + "0s,1M,20ms\n", "line 2, loss: '' is not a percentage"),
        (HEADING + "0s,1M,20ms,101%\n", "line 2, loss: .* more than 100%"),
        (HEADING + "0s,0,20ms,0%\n", "line 2: the rate is 0"),
        (HEADING + "1s,1M,1ms,0%\n1s,1M,1ms,0%\n", "line 3: the time must be later"),
        (HEADING.encode("utf-16"), "not UTF-8"),
        pytest.param(b"\n" * 2_000_001, "at most 2 MB", id="long"),
        pytest.param(
            HEADING + "".join(f"{n}s,1M,1ms,0\n" for n in range(10_001)), "10,000 rows", id="rows"
        ),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(read, content, cause):
    with pytest.raises(MaelstromError, match=f"trace.csv.*{cause}"):
        read(content)


def test_a_missing_file_is_named(tmp_path):
    refused = CliRunner().invoke(main, ["lab", "up", "--trace", str(tmp_path / "none.csv")])
    assert refused.exit_code == 2 and "none.csv: No such file" in refused.stderr


def test_an_option_replaces_its_column_and_every_step_is_checked():
    leo = PRESETS["leo"]
    emulator.check(leo)
    assert sum(step.seconds for step in leo.trace) == pytest.approx(60)
    assert leo.lossless().trace == tuple(step._replace(loss=0) for step in leo.trace)
    with pytest.raises(MaelstromError, match="step 6 of the trace: the jitter"):
        emulator.check(leo.changed(jitter=0.016))


@pytest.mark.root
def test_a_lab_follows_the_longest_trace_until_it_is_ended(run_dir, read, eventually):
    rows = (f"{100 * n}ms,10M,{20 + n % 2}ms,{100 * (n % 2)}%\n" for n in range(traces.MAX_ROWS))
    link = LinkSettings().changed(trace=read(HEADING + "".join(rows)))
    with lifecycle.running(LabSettings(("linux", "linux"), "off", link)) as lab:
        with Datagrams(lab, "a1", "b1") as datagrams:
            datagrams.send(200, 200, 100)
            assert 20 < len(datagrams.arrived()) < 180
        lab.set_link(loss=0.0, queue=70_000)
        shown = CliRunner().invoke(main, ["lab", "status"]).stdout
        assert "0% loss, a queue of 70 kB, for now: it follows a trace of 1000 s" in shown
        before = emulator.counts()["b-a"]["delivered"]
        with Ping(lab, "a1", "b1") as ping:
            eventually(lambda: emulator.counts()["b-a"]["delivered"] > before + 8)
        assert ping.round_trip["median"] >= 0.04
        ended = CliRunner().invoke(main, ["lab", "set", "--trace", "off", "--direction", "a-b"])
        assert ["trace" in line for line in ended.stdout.splitlines()] == [False, True]
