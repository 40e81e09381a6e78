"""`maelstrom run` with a real helper, on two idle ports in a network namespace."""

import json
import subprocess
import sys
import time

import pytest

from maelstrom import control, paths
from maelstrom.errors import MaelstromError

pytestmark = pytest.mark.root

SAMPLE = (paths.ROOT / "targets/linux/site.yaml").read_text()
ONE_WAY = SAMPLE + "    one_way: true\n"
PORTS = "; ".join(
    f"ip link add {name} up type veth peer name {name}-far; ip link set {name}-far up"
    for name in ("lan0", "wan0")
)
MAELSTROM = [sys.executable, "-m", "maelstrom"]


class Machine:
    def __init__(self, file):
        self.file = file
        self.processes = []
        holder = self.spawn("unshare", "--net", "sh", "-ec", f"{PORTS}; echo; exec sleep 120")
        holder.stdout.readline()
        self.inside = ["nsenter", f"--net=/proc/{holder.pid}/ns/net", *MAELSTROM]

    def spawn(self, *command):
        self.processes.append(subprocess.Popen(command, stdout=subprocess.PIPE))
        return self.processes[-1]

    def start(self, part):
        return self.spawn(*self.inside, part, self.file)

    def command(self, *words):
        return subprocess.run([*self.inside, *words], capture_output=True, text=True, timeout=60)

    def status(self, wanted=lambda status: status["ready"]):
        deadline = time.monotonic() + 30
        while True:
            try:
                if wanted(status := control.status("a")):
                    return status
            except MaelstromError as error:
                status = error
            assert time.monotonic() < deadline, status
            time.sleep(0.05)


@pytest.fixture
def machine(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("run")
    monkeypatch.setenv("MAELSTROM_RUN_DIR", str(folder))
    machine = Machine(folder / "site.yaml")
    machine.file.write_text(ONE_WAY)
    yield machine
    for process in machine.processes:
        process.kill()
        process.communicate()


def epoch(status):
    return status["peers"]["b"]["sent"]["epoch"]


def test_reset_restart_and_reload(machine):
    controller = machine.start("run")
    waiting = machine.status(lambda status: status["switch"]["up"])
    assert not waiting["ready"]
    assert "helper is not running" in waiting["problems"][0]

    machine.start("helper")
    first = machine.status()
    assert "already has a controller" in machine.command("run", machine.file).stderr
    assert "xor:8:1,19,41" in machine.command("status").stdout

    assert "no peer 'c'" in machine.command("reset", "--peer", "c").stderr
    second = json.loads(machine.command("reset", "--json").stdout)
    assert epoch(second) != epoch(first)

    controller.kill()
    controller.wait()
    machine.start("run")
    assert epoch(machine.status()) == epoch(second)

    changed = ONE_WAY.replace("xor:8:1,19,41", "xor:4:1,5")
    machine.file.write_text(changed.replace("10ms", "soon"))
    refused = machine.command("reload")
    assert refused.returncode == 1
    assert "line 21: peers.b.flush_age" in refused.stderr
    assert machine.status()["peers"]["b"]["code"] == "xor:8:1,19,41"

    machine.file.write_text(changed)
    assert "xor:8:1,19,41 -> xor:4:1,5" in machine.command("reload").stdout
    third = machine.status()
    assert third["peers"]["b"]["code"] == "xor:4:1,5"
    assert epoch(third) != epoch(second)


def test_a_missing_interface_is_refused_by_line_before_anything_is_touched(machine):
    machine.file.write_text(SAMPLE.replace("wan0", "eth9"))
    refused = machine.command("run", machine.file)
    assert refused.returncode == 1
    assert "line 7: ports.wan: there is no interface eth9" in refused.stderr
    assert "no controller is running" in machine.command("status").stderr
