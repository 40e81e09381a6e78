"""What clients that idle, stall or send too much can cost a real controller."""

import json
import re
import resource
import select
import signal
import socket
import ssl
from contextlib import ExitStack, suppress
from pathlib import Path

import httpx
import pytest

from maelstrom.api.connections import MAX_CONNECTIONS
from maelstrom.client import Client, MaelstromError
from maelstrom.system import paths
from maelstrom_lab.namespaces import entered

pytestmark = pytest.mark.root

SITE = (paths.ROOT / "targets/linux/site.yaml").read_text() + "    one_way: true\n"
ADDRESS = ("127.0.0.1", 9235)
TOKEN = "a-token-that-is-long-enough"
STREAM = b"GET /v1/events/stream HTTP/1.1\r\nHost: localhost\r\n\r\n"
UPLOAD = b"PATCH /v1/config HTTP/1.1\r\nHost: localhost\r\nContent-Length: 999999\r\n\r\n"


@pytest.fixture
def held(machine):
    """Sockets are made in the machine's namespace, and this closes them."""
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (limits[1], limits[1]))
    with entered(machine.pid), ExitStack() as stack:
        yield stack
    resource.setrlimit(resource.RLIMIT_NOFILE, limits)


@pytest.fixture
def http(held):
    with httpx.Client(base_url="http://127.0.0.1:9235", trust_env=False, timeout=30) as client:
        yield client


def start(machine, more=""):
    machine.file.write_text(SITE + more)
    controller = machine.spawn("prlimit", "--nofile=1024", *machine.inside, "run", machine.file)
    machine.status(lambda status: status["switch"]["up"])
    return controller


def connect(held, said=b""):
    connection = held.enter_context(socket.create_connection(ADDRESS, 30))
    with suppress(ConnectionError):
        connection.sendall(said)
    return connection


def peak_megabytes(process):
    return (
        int(re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1]) >> 10
    )


def open_files(process):
    return len(list(Path(f"/proc/{process.pid}/fd").iterdir()))


def test_a_crowd_locks_nobody_out(machine, held, http):
    controller = start(machine)
    follower = connect(held, STREAM)
    follower.recv(1)
    for said in (b"", b"GET /metr", UPLOAD, STREAM):
        with ExitStack() as crowd:
            for _ in range(1100):
                connect(crowd, said)
            assert http.get("/metrics", headers={"Connection": "close"}).status_code == 200
            assert open_files(controller) < 2 * MAX_CONNECTIONS
            with Client(site="a") as client:
                version = client.reset().version
            # One that stayed open would be the next crowd's to push out.
            answer = http.post("/v1/reset", headers={"Connection": "close"})
            assert answer.json()["version"] == version + 1
        # Those that only wait make room for each other, and not at the cost of one that is served.
        if said == UPLOAD:
            told = b""
            while told.count(b"were emptied") < 6:
                told += (more := follower.recv(9999))
                assert more


def test_stalled_handshakes_lock_nobody_out(machine, held, certificates):
    machine.file.with_name("token").write_text(TOKEN)
    tls = f"{{cert: {certificates / 'server.pem'}, key: {certificates / 'server.key'}}}"
    controller = start(machine, f"api: {{token_file: token, tls: {tls}}}\n")
    context = ssl.create_default_context(cafile=certificates / "ca.pem")
    for _ in range(MAX_CONNECTIONS + 10):
        held.enter_context(context.wrap_socket(connect(held), server_hostname=ADDRESS[0]))
    for number in range(1100):
        connect(held, b"\x16\x03\x01"[: number % 4])
    with Client("https://127.0.0.1:9235", token=TOKEN, ca=certificates / "ca.pem") as client:
        assert client.bypass(True).bypass
    assert open_files(controller) < 2 * MAX_CONNECTIONS


def test_a_client_that_stalls_is_dropped_and_a_quiet_stream_is_not(machine, held, http):
    start(machine)
    follower = connect(held, STREAM)
    deaf = b"GET /openapi.json HTTP/1.1\r\nHost: localhost\r\n\r\n" * 1000
    for stalled in [connect(held, said) for said in (b"", b"GET /", UPLOAD + b"{", deaf)]:
        (ended := select.poll()).register(stalled, select.POLLRDHUP)
        # The end of a connection waits behind the answers that were not read.
        machine.status(lambda _, s=stalled, e=ended: e.poll(0) or is_forsaken(s))
    http.post("/v1/reset")
    with follower.makefile("rb") as lines:
        assert any(b"were emptied" in line for line in lines)


def is_forsaken(connection):
    ends = f"0100007F:{ADDRESS[1]:04X} 0100007F:{connection.getsockname()[1]:04X} 01 "
    return ends not in Path("/proc/thread-self/net/tcp").read_text()


def test_bodies_cost_little_and_are_refused_by_cause(machine, held, http):
    controller = start(machine)
    before = peak_megabytes(controller)
    for path, body, cause in [
        ("peers/b", json.dumps({"prefixes": [[]] * 240_000}), "may hold 20000 values"),
        ("peers/b", json.dumps({"prefixes": [[]] * 19_000}), "and 18995 more"),
        ("config", json.dumps(dict.fromkeys(range(19_000), 0)), "body: it may have 64 keys"),
        ("config", json.dumps({"peers": dict.fromkeys(range(19_000), 0)}), "may have 1000 keys"),
        ("config", json.dumps({"exclude": [0] * 300_000}), "may hold 20000 values"),
        ("config", json.dumps({"k" * 900_000: 1}), "may have 4096 characters"),
        ("config", "[" * 900_000, "nested too deeply"),
        ("config", "9" * 900_000, "too many digits"),
        ("config", b'{"\xff": 1}', "not JSON"),
        ("config", r'{"\ud800": 1}', "lone surrogate"),
        ("config", b'{"\xed\xa0\x80": 1}', "lone surrogate"),
        ("config", r'{"peers": {"b": {"key_file": "\udc80"}}}', "lone surrogate"),
        ("peers/b", r'{"groups": ["\ud800"]}', "lone surrogate"),
    ]:
        kind = {"Content-Type": "application/json"}
        refused = http.patch(f"/v1/{path}", content=body, headers=kind)
        assert (refused.status_code, cause in refused.text) == (422, True), refused.text[:200]
        assert len(refused.text) < 1000
    for _ in range(250):
        connect(held, UPLOAD + b" " * 999_000)
    assert http.put("/v1/bypass", json={"on": True}).json()["bypass"]
    # Unbounded, either of the two would take over 250.
    assert peak_megabytes(controller) - before < 100


def test_a_surrogate_from_elsewhere_breaks_no_answer(machine, http):
    controller = start(machine)
    assert http.get("/v1/peers/%ED%A0%80").status_code == 404
    assert http.put("/v1/peers/%ED%A0%80", json={}).status_code == 422
    with Client(site="a") as client:
        with pytest.raises(MaelstromError, match="no peer"):
            client.remove_peer("\udc80")
        with pytest.raises(MaelstromError, match="lone surrogate"):
            client.patch_config({"\udc80": 1})
        machine.file.write_text(SITE + '"\\ud800": 1\n')
        assert http.post("/v1/reload").status_code == 422
        controller.send_signal(signal.SIGHUP)
        machine.status(lambda _: any("was refused" in each.message for each in client.events()))


def test_reading_makes_no_work_and_shows_each_change_at_once(machine, held, http):
    start(machine)
    with Client(site="a") as client:
        for on in (True, False, True):
            paths.bypass_file("a").touch() if on else paths.bypass_file("a").unlink()
            assert http.get("/v1/status").json()["bypass"] == on
            version = client.patch_config({"mode": "observe" if on else "protect"}).version
            assert http.get("/v1/status").json()["version"] == version

    # Where the helper would listen, nothing answers. Each reconcile waits a second for that.
    hung = held.enter_context(socket.socket(socket.AF_UNIX))
    hung.bind(str(paths.helper_socket("a")))
    hung.listen(1000)
    for path in ("/v1/status", "/metrics", "/v1/doctor", "/v1/channels/b") * 25:
        assert http.get(path).status_code == 200
    hung.setblocking(False)
    asked = 0
    with suppress(BlockingIOError):
        while True:
            hung.accept()[0].close()
            asked += 1
    assert asked < 25


def test_a_status_that_a_part_holds_up_says_how_old_it_is(machine, held, http):
    start(machine)
    helper = held.enter_context(socket.socket(socket.AF_UNIX))
    helper.bind(str(paths.helper_socket("a")))
    helper.listen()
    # It tells its status, and then leaves the controller waiting for the check of a configuration.
    with helper.accept()[0] as asking:
        asking.recv(999)
        asking.sendall(b'{"ok": true, "status": {"digest": null, "fault": null}}\n')
    machine.status(lambda status: "s old" in str(status["problems"]))
    assert http.get("/metrics").status_code == 200
