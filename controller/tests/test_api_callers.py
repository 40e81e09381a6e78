"""Who may change an edge, and how its events name them."""

import http.client
import json
import os
import signal
import socket
import struct
from contextlib import closing

import pytest

from maelstrom.api import callers
from maelstrom.api.server import application
from maelstrom.client import Client
from maelstrom.system import paths
from maelstrom_lab.namespaces import entered
from maelstrom_lab.parts import stopped

pytestmark = pytest.mark.root

SITE = (paths.ROOT / "targets/linux/site.yaml").read_text() + "    one_way: true\n"
NOBODY, DAEMON, PORT = 65534, 4321, 9235
LOOPBACKS = pytest.mark.parametrize("host", ["127.0.0.1", "::1"])
ROOT = "root (uid 0)"
TOKEN = "a-token-that-is-long-enough"


def family(host):
    return socket.AF_INET6 if ":" in host else socket.AF_INET


def socket_of(uid, host):
    os.seteuid(uid)
    try:
        return socket.socket(family(host))
    finally:
        os.seteuid(0)


def ask(machine, uid, method, path, body=None, host="127.0.0.1", **headers):
    with closing(http.client.HTTPConnection(host, PORT)) as connection:
        with entered(machine.pid):
            connection.sock = socket_of(uid, host)
        connection.sock.settimeout(30)
        connection.sock.connect((host, PORT))
        headers["Content-Type"] = "application/json"
        connection.request(method, path, body and json.dumps(body), headers)
        answer = connection.getresponse()
        return answer.status, answer.read().decode()


def authors():
    with Client(site="a") as client:
        return [(event.kind, event.by) for event in client.events() if event.by]


@LOOPBACKS
def test_another_user_may_read_all_and_change_nothing(machine, host):
    machine.file.write_text(f"{SITE}api: {{listen: '[{host}]:{PORT}'}}\n")
    machine.start("run")
    before = machine.status(lambda status: status["switch"]["up"])
    for path, methods in application().openapi()["paths"].items():
        path = path.replace("{name}", "b")
        for method in map(str.upper, methods):
            if method != "GET":
                for query in ("", "?dry_run=true"):
                    code, text = ask(machine, NOBODY, method, path + query, {"on": True}, host)
                    assert (code, "needs root" in text) == (403, True), (method, path)
            elif not path.endswith("stream"):
                assert ask(machine, NOBODY, method, path, host=host)[0] == 200, path
    assert machine.status(lambda _: True)["version"] == before["version"]
    assert authors() == []

    assert ask(machine, 0, "PUT", "/v1/bypass", {"on": True}, host)[0] == 200
    assert authors() == [("bypass", ROOT)]


def test_each_kind_of_change_names_who_made_it(machine):
    machine.file.write_text(SITE)
    machine.start("helper")
    controller = machine.start("run")
    machine.status()
    with entered(machine.pid), Client(f"http://127.0.0.1:{PORT}") as client:
        client.patch_config({"repairs": {"dscp": 8}})
        client.flush()
        assert client.events()[-1].message == f"the bins to b were flushed, by {ROOT}"
    machine.command("reset")
    machine.command("bypass", "on")
    machine.command("bypass", "off")
    machine.file.write_text(SITE.replace("10ms", "20ms"))
    version = machine.status()["version"]
    controller.send_signal(signal.SIGHUP)
    machine.status(lambda status: status["version"] > version)
    kinds = ("change", "flush", "reset", "bypass", "bypass")
    assert authors() == [*((kind, ROOT) for kind in kinds), ("change", f"{ROOT} with SIGHUP")]

    # Nobody is named for a file that was made by hand.
    known = authors()
    paths.bypass_file("a").touch()
    machine.status(lambda status: status["bypass"])
    paths.bypass_file("a").unlink()
    machine.status(lambda status: not status["bypass"])
    assert authors() == known

    controller.kill()
    controller.wait()
    machine.command("bypass", "on")
    machine.start("run")
    machine.status()
    assert authors() == [("bypass", ROOT)]


def test_the_controllers_own_user_may_change_it(machine):
    machine.file.write_text(SITE)
    os.chown(machine.file.parent, DAEMON, DAEMON)
    # The checkout may be in root's home.
    kept = "+net_admin,+dac_read_search,+dac_override"
    become = (f"--reuid={DAEMON}", f"--inh-caps={kept}", f"--ambient-caps={kept}")
    become += ("--securebits=+no_setuid_fixup",)
    program = machine.inside[len(machine.enter) :]
    machine.spawn(*machine.enter, "setpriv", *become, *program, "run", machine.file)
    machine.status(lambda _: True)
    codes = [ask(machine, uid, "POST", "/v1/reset")[0] for uid in (DAEMON, DAEMON + 1, 0)]
    assert codes == [200, 403, 200]
    assert [f"uid {DAEMON}" in by for _, by in authors()] == [True, False]


def test_the_token_lets_any_user_change_it(machine):
    machine.file.with_name("token").write_text(TOKEN)
    machine.file.write_text(SITE + "api: {token_file: token}\n")
    machine.start("run")
    machine.status(lambda _: True)
    assert ask(machine, NOBODY, "POST", "/v1/reset")[0] == 401
    assert ask(machine, NOBODY, "POST", "/v1/reset", Authorization=f"Bearer {TOKEN}")[0] == 200
    assert authors() == [("reset", f"nobody (uid {NOBODY}) with the token")]


def test_a_request_whose_sender_has_gone_is_not_taken_for_roots(machine):
    machine.file.write_text(SITE)
    controller = machine.start("run")
    version = machine.status(lambda _: True)["version"]
    with stopped(controller.pid), entered(machine.pid), socket_of(NOBODY, "127.0.0.1") as gone:
        gone.connect(("127.0.0.1", PORT))
        gone.sendall(b"POST /v1/reset HTTP/1.1\r\nHost: localhost\r\n\r\n")
    # Changes are made in the order of their coming.
    assert json.loads(ask(machine, 0, "POST", "/v1/reset")[1])["version"] == version + 1


@LOOPBACKS
@pytest.mark.parametrize("fate", ["open", "half closed", "closed", "reused", "listened on"])
def test_only_an_open_connection_has_an_owner(machine, host, fate):
    with (
        entered(machine.pid),
        socket.create_server((host, PORT), family=family(host)) as listener,
        socket_of(NOBODY, host) as theirs,
        socket_of(0, host) as roots,
    ):
        theirs.connect((host, PORT))
        ours, address = listener.accept()
        with ours:
            if fate == "half closed":
                theirs.shutdown(socket.SHUT_WR)
            elif fate == "closed":
                theirs.close()
            elif fate != "open":
                theirs.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
                theirs.close()
                roots.bind(address)
                roots.connect((host, PORT)) if fate == "reused" else roots.listen()
            assert callers.owner(ours) == (NOBODY if fate == "open" else None)
