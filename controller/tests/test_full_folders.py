"""A real controller and helper, whose folders are small file systems in a mount namespace."""

import json
import subprocess
from pathlib import Path

import pytest

from maelstrom.client import Client, MaelstromError
from maelstrom.service import bypass_flag
from maelstrom.system import lines, paths
from maelstrom_lab.racks import find_etcd

from .test_helper_daemon import SWITCH, configuration, eventually

pytestmark = pytest.mark.root

SAMPLE = (paths.ROOT / "targets/linux/site.yaml").read_text() + "    one_way: true\n"
SITE = SAMPLE.replace("xor:8:1,19,41", "auto")
FAULTS = {
    "full": ("! cat /dev/zero > filler 2> /dev/null", "rm filler", "No space left"),
    "read-only": ("mount -o remount,ro $PWD", "mount -o remount,rw $PWD", "Read-only"),
}


class Folders:
    def __init__(self, machine, monkeypatch):
        self.machine = machine
        self.run, self.state = (machine.file.with_name(name) for name in ("run", "state"))
        mounts = "".join(
            f"mkdir {each}; mount -t tmpfs -o size=256k none {each}; "
            for each in (self.run, self.state)
        )
        holder = machine.spawn("unshare", "--mount", "sh", "-ec", f"{mounts}echo; exec sleep 300")
        assert holder.stdout.readline()
        self.enter = ["nsenter", f"--mount=/proc/{holder.pid}/ns/mnt"]
        places = (f"MAELSTROM_RUN_DIR={self.run}", f"MAELSTROM_STATE_DIR={self.state}")
        machine.inside = [*self.enter, "env", *places, *machine.inside]
        # The same two, as this process reaches them.
        monkeypatch.setenv("MAELSTROM_RUN_DIR", f"/proc/{holder.pid}/root{self.run}")
        monkeypatch.setenv("MAELSTROM_STATE_DIR", f"/proc/{holder.pid}/root{self.state}")
        machine.file.write_text(SITE)

    def do(self, script, *folders):
        for folder in folders:
            subprocess.run([*self.enter, "sh", "-ec", f"cd {folder}; {script}"], check=True)

    def turn(self, setting):
        done = self.machine.command("bypass", setting)
        assert f"Bypass is {setting}" in done.stdout, done.stderr
        return done.stderr


@pytest.fixture
def folders(machine, monkeypatch):
    return Folders(machine, monkeypatch)


def helper_status():
    return lines.ask(paths.helper_socket("a"), {"op": "status"}, 10)["status"]


def shows(machine, *causes):
    return machine.status(lambda s: s["ready"] and all(c in str(s["problems"]) for c in causes))


def has_saved_all(status):
    return status["ready"] and "cannot write" not in str(status["problems"])


def end(process):
    process.kill()
    process.wait()


@pytest.mark.parametrize("fault", FAULTS)
def test_bypass_turns_both_ways_whatever_is_dead(machine, folders, fault):
    spoil, mend, cause = FAULTS[fault]
    helper, controller = machine.start("helper"), machine.start("run")
    machine.status()
    folders.do(spoil, folders.state)
    folders.do(FAULTS["full"][0], folders.run)
    shows(machine, "the state is not being saved", cause)
    with Client(site="a") as client:
        for on in (True, False):
            assert client.bypass(on).bypass == helper_status()["bypass"] == on

    end(controller)
    # A full folder still takes an empty file.
    assert ("until a reboot" in folders.turn("on")) == (fault == "read-only")
    assert helper_status()["bypass"]
    end(helper)
    machine.start("helper")
    controller = machine.start("run")
    assert machine.status()["bypass"] and helper_status()["bypass"]
    folders.do(mend, folders.state)
    machine.status(lambda _: paths.bypass_file("a").exists())

    folders.do(spoil, folders.state)
    end(controller)
    assert ("until a reboot" in folders.turn("off")) == (fault == "read-only")
    assert not helper_status()["bypass"]
    machine.start("run")
    assert not shows(machine, cause)["bypass"]
    folders.do(mend, folders.state)
    folders.do(FAULTS["full"][1], folders.run)
    machine.status(has_saved_all)
    assert not paths.bypass_file("a").exists() and not paths.bypass_override("a").is_symlink()


@pytest.mark.parametrize("fault", FAULTS)
def test_all_goes_on_but_the_changes_that_a_reboot_would_lose(machine, folders, fault):
    spoil, mend, cause = FAULTS[fault]
    folders.do(spoil, folders.state)
    machine.start("helper")
    controller = machine.start("run")
    shows(machine, "the state is not being saved", cause)
    # With no way back, `auto` has no reports of a clean link, and so protects.
    machine.status(lambda status: status["peers"]["b"]["code_in_use"].startswith("slide:"))
    unsaved = paths.unsaved_state_file("a")
    assert json.loads(unsaved.read_text())["resets"] == {}
    with Client(site="a") as client:
        for dry_run in (True, False):
            with pytest.raises(MaelstromError, match=cause):
                client.patch_config({"mode": "observe"}, dry_run=dry_run)
        machine.file.write_text(SITE.replace("10ms", "20ms"))
        client.reload()
        before = client.reset()
        assert before.mode == "protect"
        assert json.loads(unsaved.read_text())["resets"] == {"b": 1}
        assert not paths.state_file("a").exists()
        assert not any("retune" in event.message for event in client.events())

    end(controller)
    machine.start("run")
    assert machine.status()["peers"]["b"]["sent"]["epoch"] == before.peers["b"].sent.epoch
    folders.do(mend, folders.state)
    machine.status(has_saved_all)
    assert json.loads(paths.state_file("a").read_text())["resets"] == {"b": 1}
    assert not unsaved.exists()
    assert [each.name for each in paths.state_dir("a").iterdir()] == ["state.json"]


def test_the_helper_works_from_a_full_folder_and_leaves_nothing_stale(machine, folders):
    machine.file.write_text(SAMPLE)
    fill, empty, cause = FAULTS["full"]
    saved = Path(f"{paths.helper_socket('a')}.config")
    folders.do(fill, folders.run)
    machine.start("helper")
    machine.start("run")
    shows(machine, "the helper cannot save", cause)
    folders.do(empty, folders.run)
    machine.status(has_saved_all)

    folders.do(fill, folders.run)
    with Client(site="a") as client:
        client.set_interleaves("b", [1, 7])
    digest = helper_status()["digest"]
    # There is room for it once its predecessor is gone.
    machine.status(has_saved_all)
    assert json.loads(saved.read_text())["digest"] == digest


def test_the_helper_saves_what_it_must_restore_once_there_is_room(machine, folders):
    machine.file.write_text(SAMPLE)
    fill, empty, _ = FAULTS["full"]
    socket = paths.helper_socket("a")
    folders.do(fill, folders.run)
    machine.start("helper")
    eventually(socket.exists)
    config = configuration(SWITCH | {"interface": "lan0"})
    lines.ask(socket, {"op": "configure", "config": config}, 10)
    assert helper_status()["unsaved"]
    folders.do(empty, folders.run)
    eventually(lambda: not helper_status()["unsaved"])
    assert "1500" in Path(f"{socket}.nics").read_text()


@pytest.mark.etcd
def test_a_rack_needs_no_folder_for_its_state(machine, folders):
    def helpers_bypass():
        socket = paths.helper_socket("a", "x")
        return lines.ask(socket, {"op": "status"}, 10)["status"]["bypass"]

    url = "http://127.0.0.1:2379"
    machine.file.write_text(f"{SITE}rack: {{etcd: '{url}'}}\n")
    folders.do(FAULTS["read-only"][0], folders.state)
    where = (f"--listen-client-urls={url}", f"--advertise-client-urls={url}")
    data = f"--data-dir={machine.file.with_name('etcd')}"
    machine.spawn(*machine.enter, find_etcd(), data, *where, "--logger=zap", "--log-level=error")
    machine.spawn(*machine.inside, "run", "--name", "one", machine.file)
    machine.spawn(*machine.inside, "rack", "helper", "--name", "x", machine.file)
    shows(machine, "the state is not being saved")
    with Client(site="a") as client:
        client.patch_config({"mode": "observe"})
        assert client.drain_helper("x", False).mode == "observe"
        assert [each.by for each in client.events() if each.by] == ["root (uid 0)"] * 2
    folders.turn("on")
    machine.status(lambda _: bypass_flag.read("a") == bypass_flag.RACK and helpers_bypass())
    folders.turn("off")
    machine.status(lambda status: not status["bypass"] and not helpers_bypass())
