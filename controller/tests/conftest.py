"""A machine for real controllers and helpers: two idle ports in a network namespace."""

import subprocess
import sys
import time

import pytest

from maelstrom.client import local_status
from maelstrom.config import sitefile
from maelstrom.model.errors import MaelstromError

PORTS = (
    "; ".join(
        f"ip link add {name} up type veth peer name {name}-far; ip link set {name}-far up"
        for name in ("lan0", "wan0")
    )
    + "; ip link set lo up"
)
MAELSTROM = [sys.executable, "-m", "maelstrom"]


class Machine:
    def __init__(self, file):
        self.file = file
        self.processes = []
        holder = self.spawn("unshare", "--net", "sh", "-ec", f"{PORTS}; echo; exec sleep 300")
        holder.stdout.readline()
        self.pid = holder.pid
        self.enter = ["nsenter", f"--net=/proc/{holder.pid}/ns/net"]
        self.inside = [*self.enter, *MAELSTROM]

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
                if wanted(status := local_status("a")):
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
    yield machine
    for process in machine.processes:
        process.kill()
        process.communicate()


@pytest.fixture
def load(tmp_path):
    def load(content):
        file = tmp_path / "site.yaml"
        file.write_bytes(content if isinstance(content, bytes) else content.encode())
        return sitefile.load(file)

    return load
