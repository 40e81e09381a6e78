"""The lab as a user drives it: commands, their errors, and what they leave behind."""

import json
import os
import re
import signal
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
from click.testing import CliRunner

from maelstrom.cli import main
from maelstrom_lab import demo, emulator, layout, namespaces
from maelstrom_lab.lab import Lab
from maelstrom_lab.parts import stopped
from maelstrom_lab.traffic import Datagrams

MAELSTROM = str(Path(sys.executable).with_name("maelstrom"))
UP = ("up", "--target", "linux", "--delay", "10ms", "--loss", "0")


def lab(*words, check=True, **extra):
    done = subprocess.run(
        [MAELSTROM, "lab", *words], capture_output=True, text=True, timeout=120, **extra
    )
    assert not check or done.returncode == 0, done.stderr
    return done


def processes(run_dir):
    """By pid, the command lines of all that was started for this run directory."""
    found = {}
    for folder in Path("/proc").glob("[0-9]*"):
        try:
            if f"MAELSTROM_RUN_DIR={run_dir}".encode() in (folder / "environ").read_bytes():
                found[int(folder.name)] = (folder / "cmdline").read_text()
        except OSError:
            continue
    return found


def keeper_pid(run_dir):
    [pid] = [pid for pid, line in processes(run_dir).items() if "maelstrom_lab.keeper" in line]
    return pid


def machine_state():
    """What Mininet would change if it were left to itself."""
    settings = ("fs/file-max", "net/core/wmem_max", "net/ipv4/tcp_rmem", "kernel/pty/max")
    return [Path("/proc/sys", name).read_text() for name in settings], os.listdir("/sys/class/net")


@pytest.mark.root
def test_a_session_from_up_to_down(run_dir):
    machine = machine_state()
    assert "target linux" in lab(*UP).stdout
    assert "already up" in lab(*UP, check=False).stderr

    for address in ("10.2.0.2", "fd00:2::2"):
        answer = lab("exec", "a1", "--", "ping", "-c", "2", "-i", "0.2", address).stdout
        assert "DUP" not in answer
        assert float(re.search(r"= ([\d.]+)/", answer)[1]) >= 20
    assert "PERMANENT" not in lab("exec", "a1", "--", "ip", "neighbour").stdout
    assert "default" not in lab("exec", "router-a", "--", "ip", "route").stdout
    echo = lab("exec", "edge-a", "--", "sh", "-c", "cat; pwd; exit 7", input="in\n", check=False)
    assert (echo.stdout, echo.returncode) == (f"in\n{Path.cwd()}\n", 7)
    assert lab("exec", "a1", "--", "no-such-program", check=False).returncode == 127
    assert "it has a1, a2" in lab("exec", "z9", "--", "true", check=False).stderr
    assert "helper-a" in lab("kill", "helper-z", check=False).stderr

    script = [MAELSTROM, "lab", "exec", "b1", "--", "sh", "-c", "echo; exec sleep 60"]
    with subprocess.Popen(script, stdout=subprocess.PIPE) as sleeper:
        sleeper.stdout.readline()
        sleeper.terminate()
    assert sleeper.returncode == -signal.SIGTERM

    lab("set", "--direction", "b-a", "--loss", "100%")
    assert "jitter" in lab("set", "--jitter", "1s", check=False).stderr
    assert lab("exec", "a1", "--", "ping", "-c1", "-W0.3", "10.2.0.2", check=False).returncode == 1
    lab("kill", "controller-b")
    status = json.loads(lab("status", "--json").stdout)
    assert [lane["lost"] > 0 for lane in status["link"].values()] == [False, True]
    assert "Not running: controller-b" in lab("status").stdout
    lab("start", "controller-b")

    stubborn = "trap '' TERM HUP; setsid sleep 100 >/dev/null 2>&1 &"
    lab("exec", "b2", "--", "sh", "-c", stubborn)
    assert json.loads(lab("down", "--json").stdout) == {"was_up": True}
    assert processes(run_dir) == {}
    assert machine_state() == machine
    assert "No lab was up" in lab("down").stdout
    assert "no lab is up" in lab("status", check=False).stderr


@pytest.mark.root
def test_the_next_lab_clears_what_a_crashed_one_left(run_dir, eventually):
    lab(*UP)
    lab("exec", "a1", "--", "sh", "-c", "setsid sleep 100 >/dev/null 2>&1 &")
    os.kill(keeper_pid(run_dir), signal.SIGKILL)
    assert eventually(lambda: list(processes(run_dir).values()) == ["sleep\x00100\x00"])
    [orphan] = processes(run_dir)
    lab(*UP)
    assert orphan not in processes(run_dir)


@pytest.mark.root
@pytest.mark.parametrize(
    ("number", "moment"),
    [(signal.SIGINT, "link.log"), (signal.SIGKILL, "keeper.log"), (signal.SIGKILL, "keeper.sock")],
)
def test_an_interrupted_start_leaves_nothing(run_dir, number, moment, eventually):
    # With this delay, the edges take seconds to meet.
    command = [MAELSTROM, "lab", "up", "--target", "linux", "--delay", "3s"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, start_new_session=True) as starter:
        assert eventually((run_dir / "lab" / moment).exists)
        os.killpg(starter.pid, number)
        assert b"Traceback" not in starter.stderr.read()
    assert eventually(lambda: not processes(run_dir))
    assert [file.name for file in run_dir.iterdir()] == ["lab"]
    assert not layout.keeper_socket().exists()


@pytest.mark.root
@pytest.mark.dpdk
@pytest.mark.lengthy
def test_the_benchmark_measures_protected_traffic(run_dir):
    words = ("bench", "--target", "dpdk", "--seconds", "1", "--rounds", "1")
    row = re.search(r"^dpdk +\d+ Mbit/s +([\d.]+)% +-", lab(*words).stdout, re.MULTILINE)
    assert 30 < float(row[1]) < 60
    assert processes(run_dir / "bench") == {}


@pytest.mark.root
@pytest.mark.lengthy
def test_the_demo_reports_each_case_and_spares_another_lab(run_dir, monkeypatch):
    lab(*UP)
    monkeypatch.setattr(demo, "CASES", [replace(case, warm_up=1) for case in demo.CASES])
    monkeypatch.setattr(demo, "THIN", (0, 1))
    monkeypatch.setattr(demo, "MEASURED", 1)
    monkeypatch.setattr(demo, "has_congestion_control", lambda name: name != "bbr")
    shown = CliRunner().invoke(
        main, ["demo", "--target", "linux"], env={"MAELSTROM_RUN_DIR": str(run_dir)}
    )
    assert shown.exit_code == 0, shown.output
    assert re.search(r"^bare CUBIC +[\d.]+ Mbit/s .* ms .* ms", shown.stdout, re.MULTILINE)
    assert re.search(r"^bare BBR +not run", shown.stdout, re.MULTILINE)
    assert re.search(r"^protected CUBIC +[\d.]+ Mbit/s .*% +[\d,]+ +\d", shown.stdout, re.MULTILINE)
    pings = re.findall(r"Mbit/s +(\d+) ms", shown.stdout)
    assert len(pings) == 3 and all(int(each) >= 100 for each in pings)
    assert "this kernel has no bbr" in shown.stderr
    assert processes(run_dir / "demo") == {}
    assert all(Lab().status()["parts"].values())


@pytest.mark.root
def test_a_namespace_is_not_mistaken_for_an_earlier_one_of_its_number():
    command = ["unshare", "--net", "sh", "-c", "echo; exec sleep 60"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as resident:
        resident.stdout.readline()
        identity = namespaces.Identity.of(resident.pid)
        namespaces.vacate([namespaces.Identity(identity.inode, "earlier", identity.boot)])
        survived = resident.poll() is None
        namespaces.vacate([identity])
    assert survived
    assert resident.returncode == -signal.SIGTERM


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--rate 100", "has no unit"),
        ("--loss 101%", "more than 100%"),
        ("--delay 5ms --jitter 6ms", "jitter must not exceed"),
        ("--loss-model gilbert-elliott --loss 60%", "to 50.00%"),
        ("--code xor:1:1", "r must be"),
        ("--target tofino", "not a target"),
        ("--target linux,linux,linux", "3 targets for 2 sites"),
        ("--wan-mtu 576", "1280"),
    ],
)
def test_bad_values_are_refused_before_anything_starts(run_dir, monkeypatch, flags, cause):
    monkeypatch.setattr(os, "geteuid", lambda: 0)
    refused = CliRunner().invoke(main, ["lab", "up", *flags.split()])
    assert refused.exit_code != 0
    assert cause in refused.stderr
    assert list(run_dir.iterdir()) == []


@pytest.mark.parametrize("words", [["demo"], ["lab", "up", "--loss", "2%"], ["lab", "down"]])
def test_without_root_it_prints_the_command_to_run(run_dir, monkeypatch, words):
    monkeypatch.setattr(os, "geteuid", lambda: 1000)
    monkeypatch.setattr(sys, "argv", [MAELSTROM, *words])
    refused = CliRunner().invoke(main, words)
    assert refused.exit_code == 1
    assert f"sudo MAELSTROM_RUN_DIR={run_dir} {MAELSTROM} {' '.join(words)}" in refused.stderr


@pytest.mark.root
@pytest.mark.lengthy
def test_an_emulator_that_falls_behind_says_so(start_lab, prime, eventually):
    with start_lab("linux", "linux", code="off") as started:
        run_dir = os.environ["MAELSTROM_RUN_DIR"]
        [pid] = [pid for pid, line in processes(run_dir).items() if "maelstrom-link" in line]
        prime(started, "a1", "b1")
        with Datagrams(started, "a1", "b1") as datagrams:
            with stopped(pid):
                datagrams.send(20_000, 50_000, 64)
            assert eventually(lambda: len(emulator.shortfalls(emulator.counts())) >= 2)
        warnings = lab("status").stderr
    assert re.search(r"did not keep up: it dropped [\d,]+ frames", warnings)
    assert "late" in warnings
