"""Saved states with spellings that are refused as new.

A running controller of release 0.1.0 wrote the states in saved-0.1.0/, each from the site file
beside it and after a PATCH that added peer c. The etcd.json files have its keys in etcd.
"""

import asyncio
import base64
import json
import shutil
import time
from pathlib import Path

import httpx
import pytest

from maelstrom.client import Client
from maelstrom.config import sitefile
from maelstrom.model.errors import MaelstromError
from maelstrom.model.site import Split
from maelstrom.service import store
from maelstrom.system import paths
from maelstrom_lab.namespaces import entered
from maelstrom_lab.racks import find_etcd

SAVED = Path(__file__).with_name("saved-0.1.0")
ETCD = "http://127.0.0.1:2379"
ALWAYS = {
    "edge.address": "it is still in use",
    "peers.b.prefixes": "it still means 10.2.0.0/32",
    "peers.b.budget": "it still means 40Mbit/s",
    "peers.c.prefixes": "it still means 10.3.0.0/32",
    "peers.c.budget": "it still means 100Mbit/s",
}


def restore(name, file):
    shutil.copy(SAVED / name / "site.yaml", file)
    if (state := SAVED / name / "state.json").exists():
        store.write_durably(paths.state_file("a"), state.read_text())


def names_all(problems):
    return all(any(key in p and p.endswith(end) for p in problems) for key, end in ALWAYS.items())


@pytest.fixture
def file(tmp_path, monkeypatch):
    monkeypatch.setenv("MAELSTROM_RUN_DIR", str(tmp_path / "run"))
    return tmp_path / "site.yaml"


def start(file):
    return store.FileStore(store.resume(file, str))


def patch(kept, changes):
    new = kept.read().configuration.patched(changes)
    asyncio.run(kept.write(kept.read().with_site(new.site(), new)))
    return kept.read().site


@pytest.mark.parametrize("name", ["single", "windows"])
def test_each_value_keeps_its_meaning_through_restarts(file, name):
    restore(name, file)
    with pytest.raises(MaelstromError, match="may mean"):
        sitefile.load(file)
    for _ in range(2):
        state = start(file).read()
        site = state.site
        assert [str(peer.prefixes[0]) for peer in site.peers] == ["10.2.0.0/32", "10.3.0.0/32"]
        assert [peer.budget for peer in site.peers] == [40 * 10**6, 10**8]
        assert (str(site.edge.address), site.split) == ("10.1.0.255", Split())
        assert names_all(site.doubts) and "still means all ports" in str(site.doubts)
        assert not state.configuration.file_differs()
        if name == "single":
            assert (site.mode, site.recovery.window) == ("observe", 256 * 10**6)
            assert "line 23: a character such as U+2028" in site.doubts[0]


def test_other_changes_go_on_and_each_correction_ends_its_problem(file):
    restore("single", file)
    kept = start(file)
    assert len(patch(kept, {"peers": {"c": {"code": "off"}}}).doubts) == 8
    with pytest.raises(MaelstromError, match="may mean"):
        patch(kept, {"peers": {"c": {"budget": "40MB/S"}}})
    mended = {"budget": "100M", "prefixes": "10.3.0.0/24"}
    assert len(patch(kept, {"peers": {"c": mended}, "helper": {"window": "256MB"}}).doubts) == 5

    text = file.read_text().replace("\u2028", " ").replace("{ports: }", "on")
    file.write_text(text.replace("40MB/S", "41MB/S"))
    with pytest.raises(MaelstromError, match="'41MB/S' may mean"):
        start(file)
    file.write_text(text)
    site = start(file).read().site
    assert (site.mode, len(site.doubts)) == ("protect", 3)
    file.write_text(text.replace("B/S", "").replace(".255", ".253").replace("0.0\n", "0.0/24\n"))
    assert start(file).read().site.doubts == ()


def test_a_new_files_comment_stays_one_line_in_the_saved_state(file):
    sample = (paths.ROOT / "targets/linux/site.yaml").read_text()
    file.write_text(sample + "# Later:\u2028mode: observe\n")
    for site in (start(file).read().site, store.load("a").state().site, start(file).read().site):
        assert (site.mode, site.doubts) == ("protect", ())


@pytest.mark.root
def test_a_controller_starts_with_the_unchanged_file_and_reports_them(machine):
    restore("windows", machine.file)
    machine.start("run")
    status = machine.status(lambda status: status["switch"]["up"])
    assert list(status["peers"]) == ["b", "c"] and names_all(status["problems"])
    assert machine.command("reload").returncode == 0


@pytest.mark.root
@pytest.mark.etcd
@pytest.mark.parametrize("name", ["rack", "shared"], ids=["with-a-copy", "etcd-alone"])
def test_a_rack_goes_on_from_etcd(machine, name):
    def answers():
        try:
            return http.post("/v3/kv/range", json={"key": "AA=="}).is_success
        except httpx.HTTPError:
            return False

    restore(name, machine.file)
    data = machine.file.with_name("etcd")
    where = (
        f"--data-dir={data}",
        f"--listen-client-urls={ETCD}",
        f"--advertise-client-urls={ETCD}",
    )
    machine.spawn(*machine.enter, find_etcd(), *where, "--logger=zap", "--log-level=error")
    with (
        entered(machine.pid),
        httpx.Client(base_url=ETCD, trust_env=False) as http,
    ):
        deadline = time.monotonic() + 30
        while not answers():
            assert time.monotonic() < deadline
            time.sleep(0.05)
        if name == "shared":
            assert "may mean" in machine.command("run", machine.file).stderr
        for pair in json.loads((SAVED / name / "etcd.json").read_text()).items():
            key, value = (base64.b64encode(text.encode()).decode() for text in pair)
            http.post("/v3/kv/put", json={"key": key, "value": value}).raise_for_status()
    machine.start("run")
    status = machine.status(lambda status: status["rack"]["leads"] and "c" in status["peers"])
    assert names_all(status["problems"]) and "differs" not in str(status["problems"])
    with Client(site="a") as client:
        client.patch_config({"peers": {"c": {"budget": "100M"}}})
    assert "peers.c.budget" not in str(machine.status(bool)["problems"])
