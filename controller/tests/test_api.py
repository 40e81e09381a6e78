"""A real controller and its API. Its switch and helper are down, so none of this needs root."""

import json
import socket
import subprocess
import sys
import time
from contextlib import contextmanager

import httpx
import pytest
from click.testing import CliRunner

from maelstrom.cli import main
from maelstrom.client import Client, Conflict, MaelstromError, NotFound, PeerSettings, Unreachable

SITE = """\
version: 1
site: a
target: dpdk
switch: {{address: "unix:{folder}/nothing.sock"}}
helper: {{interface: lo}}
edge: {{address: 10.1.0.253}}
prefixes: [10.1.0.0/24]
peers:
  b: {{address: 10.2.0.253, prefixes: 10.2.0.0/24, code: "xor:8:1,19,41"}}
api:
  listen: 127.0.0.1:{port}
"""
C = PeerSettings(address="10.3.0.253", prefixes=["10.3.0.0/24"])
TOKEN = "a-token-that-is-long-enough"


@pytest.fixture
def site(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("api")
    monkeypatch.setenv("MAELSTROM_RUN_DIR", str(folder))
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    (folder / "site.yaml").write_text(SITE.format(folder=folder, port=port))
    return folder / "site.yaml", f"127.0.0.1:{port}"


@contextmanager
def controller(file):
    """It ends as in a crash."""
    process = subprocess.Popen([sys.executable, "-m", "maelstrom", "run", file])
    try:
        with Client(site="a") as client:
            while True:
                try:
                    client.status()
                    break
                except Unreachable:
                    assert process.poll() is None
                    time.sleep(0.05)
            yield client
    finally:
        process.kill()
        process.wait()


def run(*words, code=0):
    result = CliRunner().invoke(main, words, catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result.output


def test_changes_are_whole_can_be_tried_and_survive_a_crash(site):
    file, _ = site
    with controller(file) as client:
        first = client.config()
        tried = client.add_peer("c", C, dry_run=True)
        assert [change.key for change in tried.changes] == ["peers.c"]
        for patch, cause in [
            (
                {"peers": {"c": C.model_dump(), "b": {"flush_age": 10}}},
                "flush_age: '10' has no unit",
            ),
            ({"peers": {"b": {"prefixes": ["10.1.0.0/24"]}}}, "10.1.0.0/24 is listed twice"),
            ({"peers": {"b": {"cod": "auto"}}}, "did you mean `code`"),
            ({"peers": {"b": {"code": "xor:8:1,200"}}}, "up to 128 on the dpdk target"),
            ({"ports": {"lan": 7}}, "restart of the controller"),
            ({"peers": "b"}, "expected keys"),
            ({"edge": None}, "`address` is missing"),
        ]:
            for dry_run in (True, False):
                with pytest.raises(MaelstromError, match=cause):
                    client.patch_config(patch, dry_run=dry_run)
        with pytest.raises(Conflict, match="already a peer"):
            client.add_peer("b", C)
        with pytest.raises(NotFound, match="the peers are b"):
            client.remove_peer("c")
        assert client.config() == first

        events = client.follow(after=client.events()[-1].id)
        client.add_peer("c", C)
        assert "peers.c" in next(event for event in events if event.kind == "change").message
        client.set_interleaves("b", [1, 7])
        client.bypass(True)
    with controller(file) as client:
        status = client.status()
        assert {name: peer.code for name, peer in status.peers.items()} == {
            "b": "xor:8:1,7",
            "c": "auto",
        }
        assert status.bypass


def test_the_commands(site):
    file, address = site
    with controller(file) as client:
        add = ("peer", "add", "c", "--address", "10.3.0.253", "--prefix", "10.3.0.0/24")
        assert "dry run" in run(*add, "--dry-run")
        run("--api", f"http://{address}", *add)
        run("channel", "set", "c", "--max-overhead", "10 %", "--delayed")
        run("channel", "remove", "b")
        run("config", "set", "repairs.dscp=8", "repairs.port=7000", "exclude=[{port: 53}]")
        run("observe", "on")
        assert json.loads(run("peer", "list", "--json"))["c"]["max_overhead"] == "10 %"
        assert json.loads(run("channel", "list", "--json"))["b"]["state"] == "off"
        assert "observing" in run("status")
        assert "helper is not running" in run("doctor", code=1)
        assert "helper is not running" in run("flush", code=1)
        assert "changes mode" in run("events")

        before = client.config().document
        assert before["repairs"] == {"dscp": "8", "port": "7000"}
        original = file.read_text()
        file.write_text(original.replace("xor:8:1,19,41", "auto"))
        assert "the API says off, the file says auto" in run("reload", code=1)
        file.write_text(run("config", "show"))
        run("reload")
        assert (client.config().document, client.config().changes) == (before, [])


def test_http_by_hand(site):
    file, address = site
    with controller(file), httpx.Client(base_url=f"http://{address}", trust_env=False) as http:
        described = http.get("/openapi.json").json()
        assert described == json.loads(run("export", "openapi"))
        assert {"get", "put", "patch", "delete"} == set(described["paths"]["/v1/peers/{name}"])
        assert http.get("/v1/peers/b").json()["prefixes"] == ["10.2.0.0/24"]
        assert http.get("/v1/channels/c").status_code == 404
        refused = http.patch("/v1/peers/b", json={"colour": "red"})
        assert (refused.status_code, refused.json()["detail"][:7]) == (422, "colour:")
        assert http.patch("/v1/config", content=b"[" * 2_000_000).status_code == 413
        assert http.get("/v1/status", headers={"Host": "example.org"}).status_code == 403
        assert http.post("/v1/reset", headers={"Origin": "http://example.org"}).status_code == 403
        assert 'maelstrom_ready{site="a"} 0.0' in http.get("/metrics").text


def test_another_address_needs_a_token_and_tls(site, certificates):
    file, address = site
    plain = file.read_text()
    (file.parent / "token").write_text(f"\ufeff{TOKEN}\r\n")
    token = "  token_file: token\n"
    tls = f"  tls: {{cert: {certificates / 'server.pem'}, key: {certificates / 'server.key'}}}\n"
    for more in ("", token, tls):
        file.write_text(plain.replace("127.0.0.1", "0.0.0.0") + more)
        assert "line 11: api.listen: any address but loopback" in run("check", str(file), code=1)

    file.write_text(plain + token + tls)
    url, ca = f"https://{address}", certificates / "ca.pem"
    with controller(file):
        options = ("--api", url, "--ca", str(ca), "--token-file", str(file.parent / "token"))
        assert json.loads(run(*options, "status", "--json"))["site"] == "a"
        for client, cause in [
            (Client(url, ca=ca), "needs the token"),
            (Client(url, ca=ca, token=TOKEN[:-1]), "needs the token"),
            (Client(url, token=TOKEN), "CERTIFICATE_VERIFY_FAILED"),
            (Client(f"http://{address}", token=TOKEN), "no controller answers"),
        ]:
            with client, pytest.raises(MaelstromError, match=cause):
                client.bypass(True)
        assert "off" in run("bypass", "status")
