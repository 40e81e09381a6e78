"""Real controllers, helpers and etcd, on two idle ports in a network namespace."""

import base64
import json
import shutil
import socket
import ssl
import time

import httpx
import pytest

from maelstrom.client import Client
from maelstrom.config import sitefile
from maelstrom.model.errors import MaelstromError
from maelstrom.system import paths
from maelstrom_lab.namespaces import entered
from maelstrom_lab.racks import find_etcd

SAMPLE = (paths.ROOT / "targets/linux/site.yaml").read_text()
SITE = SAMPLE + "    one_way: true\n    shards: 4\n"
PLAIN = "rack:\n  etcd: http://127.0.0.1:2379\n"
SECURED = """rack:
  etcd: [https://127.0.0.1:1, https://127.0.0.1]
  ca: ca.pem
  cert: client.pem
  key: client.key
  user: edge
  password_file: password
"""


def start_etcd(machine, scheme="http", *more):
    url, data = f"{scheme}://127.0.0.1:2379", machine.file.with_name("etcd")
    where = (f"--data-dir={data}", f"--listen-client-urls={url}", f"--advertise-client-urls={url}")
    return machine.spawn(
        *machine.enter, find_etcd(), *where, "--logger=zap", "--log-level=error", *more
    )


def member(machine, *words, file=None, state=None):
    own = ("env", f"MAELSTROM_STATE_DIR={state}") if state else ()
    return machine.spawn(*own, *machine.inside, *words, file or machine.file)


def has_helpers(*names):
    def check(status):
        helpers = status["rack"]["helpers"] if status["rack"] else {}
        return status["ready"] and {n for n in helpers if helpers[n]["shards"]} == set(names)

    return check


@pytest.mark.root
@pytest.mark.etcd
def test_a_single_edges_state_moves_into_etcd_and_back(machine, monkeypatch):
    folder = machine.file.parent
    machine.file.write_text(SITE)
    monkeypatch.setenv("MAELSTROM_STATE_DIR", str(folder / "one"))
    single = machine.start("run")
    machine.status(lambda status: status["switch"]["up"])
    assert "no rack" in machine.command("rack", "drain", "x").stderr
    assert "has no `rack`" in machine.command("rack", "helper", machine.file).stderr
    with Client(site="a") as client:
        client.patch_config({"peers": {"b": {"code": "xor:4:1,5"}}})
    single.terminate()
    single.wait()
    # The second machine was once a single edge too, and its file is out of date.
    shutil.copytree(folder / "one", folder / "two")
    stale = folder / "stale.yaml"
    stale.write_text(SITE.replace("10ms", "30ms") + PLAIN)

    machine.file.write_text(SITE + PLAIN)
    first = member(machine, "run", "--name", "one")
    waiting = machine.status(lambda status: "does not answer" in str(status["problems"]))
    assert not waiting["rack"]["leads"]
    start_etcd(machine)
    member(machine, "rack", "helper", "--name", "x")
    assert machine.status(has_helpers("x"))["peers"]["b"]["code"] == "xor:4:1,5"
    assert "another --name" in machine.command("run", "--name", "one", machine.file).stderr
    assert "has ended" in machine.command("rack", "helper", "--name", "x", machine.file).stderr

    second = member(machine, "run", "--name", "two", file=stale, state=folder / "two")
    machine.status(lambda status: status["rack"]["controllers"] == ["one", "two"])
    with Client(site="a") as client:
        client.patch_config({"repairs": {"dscp": 8}})
        client.bypass(True)
    machine.status(lambda _: (folder / "two/a/bypass").exists())
    first.terminate()
    taken = machine.status(lambda status: status["rack"]["leader"] == "two" and status["ready"])
    assert taken["bypass"] and "differs from the rack's" in str(taken["problems"])
    with Client(site="a") as client:
        assert client.peers()["b"].flush_age == "10ms"
    assert json.loads((folder / "two/a/state.single.json").read_text())["changes"]

    second.terminate()
    second.wait()
    first.wait()
    machine.file.write_text(SITE)
    machine.start("run")
    machine.status(
        lambda status: not status["rack"] and status["peers"]["b"]["code"] == "xor:4:1,5"
    )
    with Client(site="a") as client:
        dropped = client.reload(discard=True).changes
    assert [change.key for change in dropped] == ["peers.b.code", "repairs.dscp"]


@pytest.mark.root
@pytest.mark.etcd
def test_tls_and_credentials(machine, certificates):
    folder = machine.file.parent
    shutil.copytree(certificates, folder, dirs_exist_ok=True)
    (folder / "password").write_text("right\n")
    machine.file.write_text(SITE + SECURED)
    files = {"cert-file": "server.pem", "key-file": "server.key", "trusted-ca-file": "ca.pem"}
    options = [f"--{option}={folder / name}" for option, name in files.items()]
    etcd = start_etcd(machine, "https", *options, "--client-cert-auth", "--bcrypt-cost=4")

    def context(name):
        made = ssl.create_default_context(cafile=folder / "ca.pem")
        made.load_cert_chain(folder / f"{name}.pem", folder / f"{name}.key")
        return made

    keys = [base64.b64encode(key).decode() for key in (b"/maelstrom/a/", b"/maelstrom/a0")]
    grant = {"permType": "READWRITE", "key": keys[0], "range_end": keys[1]}
    retrying = httpx.HTTPTransport(verify=context("client"), retries=8)
    with entered(machine.pid), httpx.Client(transport=retrying, trust_env=False) as http:
        for name in ("root", "edge"):
            for path, body in (
                ("user/add", {"name": name, "password": "right"}),
                ("role/add", {"name": name}),
                ("user/grant", {"user": name, "role": name}),
                ("role/grant", {"name": name, "perm": grant}),
            ):
                http.post(f"https://127.0.0.1:2379/v3/auth/{path}", json=body).raise_for_status()
        http.post("https://127.0.0.1:2379/v3/auth/enable", json={}).raise_for_status()

    member(machine, "run", "--name", "one")
    member(machine, "rack", "helper", "--name", "x", "--listen", "127.0.0.1:9236")
    term = machine.status(has_helpers("x"))["rack"]["term"]

    def ask(name, term):
        with entered(machine.pid), socket.create_connection(("127.0.0.1", 9236), 10) as plain:
            secured = context(name).wrap_socket(plain, server_hostname="127.0.0.1")
        with secured, secured.makefile("rwb", buffering=0) as stream:
            stream.write(json.dumps({"op": "status", "term": term}).encode() + b"\n")
            return json.loads(stream.readline())

    assert ask("client", term)["status"]["share"]["speaks"]
    assert ask("client", term - 1)["deposed"]
    with pytest.raises((OSError, ValueError)):
        ask("stranger", term)

    # A restart ends every token.
    etcd.kill()
    machine.status(lambda status: not status["rack"]["etcd"])
    start_etcd(machine, "https", *options, "--client-cert-auth", "--bcrypt-cost=4")
    member(machine, "rack", "helper", "--name", "y")
    machine.status(has_helpers("x", "y"))

    (folder / "wrong").write_text("wrong")
    (folder / "two.yaml").write_text(SITE + SECURED.replace(": password", ": wrong"))
    member(machine, "run", "--name", "two", file=folder / "two.yaml")
    deadline = time.monotonic() + 30
    while "invalid user ID or password" not in str(problems := status_of("two")):
        assert time.monotonic() < deadline, problems
        time.sleep(0.1)


def status_of(controller):
    try:
        with Client(site="a", controller=controller) as client:
            return client.status().problems
    except MaelstromError as error:
        return error


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("rack: {etcd: 10.9.0.1}", "not a URL"),
        ("rack: {etcd: []}", "at least one"),
        ("rack: {etcd: 'http://me:secret@host'}", "rack.user"),
        ("rack: {etcd: 'http://host', user: me}", "both `user` and `password_file`"),
        ("rack: {etcd: 'http://host', ca: absent.pem}", "cannot read"),
        ("rack: {etcd: 'http://host', ca: site.yaml}", "not PEM"),
        ("rack: {etcd: 'http://host'}\ncache: on", "need a single helper"),
    ],
)
def test_a_wrong_rack_is_refused(tmp_path, text, cause):
    (tmp_path / "site.yaml").write_text(f"{SITE}{text}\n")
    with pytest.raises(MaelstromError, match=f"line 25: rack.*{cause}"):
        sitefile.load(tmp_path / "site.yaml")
