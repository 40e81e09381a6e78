"""`maelstrom run` with a real helper, on two idle ports in a network namespace."""

import json

import pytest

from maelstrom.client import Client, Conflict
from maelstrom.system import paths

pytestmark = pytest.mark.root

SAMPLE = (paths.ROOT / "targets/linux/site.yaml").read_text()
ONE_WAY = SAMPLE + "    one_way: true\n"


@pytest.fixture
def machine(machine):
    machine.file.write_text(ONE_WAY)
    return machine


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


def test_interleaves_need_r_while_auto_has_a_sliding_window(machine):
    machine.file.write_text(ONE_WAY.replace("xor:8:1,19,41", "auto"))
    machine.start("helper")
    machine.start("run")
    machine.status(lambda status: status["peers"]["b"]["code_in_use"].startswith("slide:"))
    with Client(site="a") as client:
        with pytest.raises(Conflict, match=r"has the code slide:.*give r too"):
            client.set_interleaves("b", [1, 7])
        client.set_interleaves("b", [1, 7], 16)
        assert client.channel("b").code == "xor:16:1,7"
