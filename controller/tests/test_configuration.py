"""The site file and the API's changes, through edits and restarts."""

import asyncio
import json

import pytest

from maelstrom.model.errors import Conflict, MaelstromError
from maelstrom.service import store
from maelstrom.system import files, paths

SAMPLE = (paths.ROOT / "targets/linux/site.yaml").read_text()
C = {"address": "10.3.0.253", "prefixes": ["10.3.0.0/24"]}
D = "  d: {address: 10.4.0.253, prefixes: [10.4.0.0/24]}\n"


@pytest.fixture
def file(tmp_path, monkeypatch):
    monkeypatch.setenv("MAELSTROM_RUN_DIR", str(tmp_path / "run"))
    monkeypatch.setenv("MAELSTROM_STATE_DIR", str(tmp_path / "state"))
    (tmp_path / "site.yaml").write_text(SAMPLE)
    return tmp_path / "site.yaml"


def start(file, discard=False):
    return store.FileStore(store.resume(file, str, discard))


def patch(kept, changes):
    new = kept.read().configuration.patched(changes)
    asyncio.run(kept.write(kept.read().with_site(new.site(), new)))


def test_both_kinds_of_change_outlast_a_restart(file):
    patch(start(file), {"peers": {"b": {"code": "xor:4:1"}, "c": C}, "mode": "observe"})
    file.write_text(SAMPLE.replace("10ms", "20ms") + D)
    state = start(file).read()
    assert (str(state.peer("b").code), state.peer("b").flush_age) == ("xor:4:1", 0.02)
    assert {peer.name: peer.channel for peer in state.site.peers} == {"b": 1, "c": 2, "d": 3}
    assert state.peer("c").auto
    assert state.site.mode == "observe"
    assert state.configuration.conflicts == []
    assert [peer.name for peer in start(file, discard=True).read().site.peers] == ["b", "d"]


def test_a_removed_peer_stays_removed_and_the_others_keep_their_channels(file):
    file.write_text(SAMPLE + D)
    patch(start(file), {"peers": {"b": None}})
    assert [(peer.name, peer.channel) for peer in start(file).read().site.peers] == [("d", 2)]


def test_a_conflict_is_reported_until_the_operator_chooses(file):
    patch(start(file), {"peers": {"b": {"code": "xor:4:1"}}})
    file.write_text(SAMPLE.replace("xor:8:1,19,41", "auto"))
    patch(start(file), {"repairs": {"dscp": 8}})
    configuration = start(file).read().configuration
    assert configuration.conflicts == ["peers.b.code: the API says xor:4:1, the file says auto"]
    with pytest.raises(Conflict, match="--prefer"):
        configuration.resolved(None)
    for prefer in ("file", "api"):
        chosen = configuration.resolved(prefer)
        assert chosen.conflicts == []
        assert chosen.site().peers[0].auto == (prefer == "file")
        assert chosen.site().repairs.dscp == 8


def test_a_change_to_a_peer_that_left_the_file_is_a_conflict(file):
    patch(start(file), {"peers": {"b": {"delayed": True}}})
    file.write_text(SAMPLE.partition("peers:")[0])
    state = start(file).read()
    assert state.site.peers == ()
    assert "peers.b.delayed" in state.configuration.conflicts[0]


def test_a_change_that_the_file_takes_over_is_forgotten(file):
    patch(start(file), {"Peers": {"b": {"Flush-Age": "20 MS"}}})
    file.write_text(SAMPLE.replace("10ms", "20ms"))
    assert start(file).read().configuration.changes == ()


def test_a_file_that_does_not_go_with_the_changes_is_refused_and_they_are_kept(file):
    patch(start(file), {"peers": {"c": C}})
    file.write_text(SAMPLE + D.replace("10.4.0.0/24", "10.3.0.0/24"))
    with pytest.raises(Conflict, match=r"listed twice .*line 23.*peers\.c.*--discard"):
        start(file)
    file.write_text(SAMPLE)
    assert start(file).read().peer("c")


@pytest.mark.parametrize("in_etcd", [False, True])
@pytest.mark.parametrize("target", ["linux", "tofino"])
def test_saved_state_of_format_1_opens_whole(file, target, in_etcd):
    saved = (paths.ROOT / "controller/tests/state-format-1.json").read_text()
    if target != "linux":
        file.write_text((paths.ROOT / f"targets/{target}/site.yaml").read_text())
        saved = json.dumps(json.loads(saved) | {"text": file.read_text()})
    if in_etcd:
        # A rack takes it as it is, without reading the site file again.
        state = store.decode(json.loads(saved)).state()
    else:
        files.write_durably(paths.state_file("a"), saved)
        state = start(file).read()
    assert state.version == (7 if in_etcd else 8)
    assert (state.resets, state.peer("c").channel) == ({"b": 2}, 5)
    assert json.loads(json.dumps(store.encode(state)))["changes"] == json.loads(saved)["changes"]
    b, c = state.in_force.peers
    assert (str(b.code), b.auto, c.auto) == ("xor:4:1", False, True)
    if target == "linux":
        # Its helper chooses afresh.
        assert c == state.peer("c")
    else:
        assert str(c.code) == "xor:24:1,25"


@pytest.mark.parametrize(
    ("text", "cause"), [("{", "is damaged"), (json.dumps({"format": 2}), "has format 2")]
)
def test_saved_state_that_cannot_be_read_is_left_alone(file, text, cause):
    files.write_durably(paths.state_file("a"), text)
    with pytest.raises(MaelstromError, match=cause):
        start(file)
    assert paths.state_file("a").read_text() == text
