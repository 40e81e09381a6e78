"""Parts that fall silent without closing their connections. Each is a real process, stopped."""

import signal
import socket
import sys
import time
from concurrent.futures import ThreadPoolExecutor, wait

import httpx
import pytest

from maelstrom import client
from maelstrom.client import Client, Unreachable
from maelstrom.system import paths
from maelstrom_lab.namespaces import entered
from maelstrom_lab.racks import find_etcd

pytestmark = pytest.mark.root

SITE = (paths.ROOT / "targets/linux/site.yaml").read_text() + "    one_way: true\n"
URLS = [f"http://127.0.0.{n}:2379" for n in (1, 2, 3)]
RACK = f"rack:\n  etcd: [{', '.join(URLS)}]\n"


def start_cluster(machine):
    peers = [url.replace("2379", "2380") for url in URLS]
    cluster = ",".join(f"m{n}={peer}" for n, peer in enumerate(peers))
    return [
        machine.spawn(
            *(*machine.enter, find_etcd(), f"--name=m{n}", f"--initial-cluster={cluster}"),
            *(f"--data-dir={machine.file.with_name(f'etcd{n}')}", "--logger=zap"),
            *(f"--listen-client-urls={url}", f"--advertise-client-urls={url}"),
            *(f"--listen-peer-urls={peer}", f"--initial-advertise-peer-urls={peer}"),
            "--log-level=fatal",
        )
        for n, (url, peer) in enumerate(zip(URLS, peers, strict=True))
    ]


def with_shorter(machine, setting, *words):
    """Run a command with one of its time limits cut down."""
    module = setting.split()[0].rpartition(".")[0]
    code = f"import maelstrom.{module}, maelstrom.cli; maelstrom.{setting}"
    return machine.spawn(
        *machine.enter, sys.executable, "-c", f"{code}; maelstrom.cli.main()", *words, machine.file
    )


@pytest.mark.etcd
def test_a_standby_leads_although_its_etcd_member_is_silent(machine):
    machine.file.write_text(SITE + RACK)
    members = start_cluster(machine)
    with entered(machine.pid):
        # The controllers stay with the first member only if it answers from the start.
        retrying = httpx.HTTPTransport(retries=8)
        with httpx.Client(transport=retrying, trust_env=False, timeout=30) as http:
            http.post(f"{URLS[0]}/v3/kv/range", json={"key": "AA=="})
    machine.spawn(*machine.inside, "rack", "helper", "--name", "x", machine.file)
    controllers = {}
    for name in ("one", "two", "three"):
        controllers[name] = machine.spawn(*machine.inside, "run", "--name", name, machine.file)
    rack = machine.status(lambda s: s["ready"] and len(s["rack"]["controllers"]) == 3)["rack"]

    members[0].send_signal(signal.SIGSTOP)
    controllers.pop(rack["leader"]).kill()
    taken = machine.status(lambda s: s["ready"] and s["rack"]["leader"] in controllers)["rack"]
    assert taken["leads"] and taken["term"] > rack["term"]

    # Without a majority nobody can take over, and the last standby says so.
    members[1].send_signal(signal.SIGSTOP)
    controllers.pop(taken["leader"]).kill()
    assert not machine.status(lambda s: "no leader" in str(s["problems"]))["rack"]["leads"]
    members[0].send_signal(signal.SIGCONT)
    back = machine.status(lambda s: s["ready"] and s["rack"]["leader"] in controllers)
    assert "no leader" not in str(back["problems"])


def test_a_racks_helper_drops_a_silent_connection(machine):
    machine.file.write_text(SITE + RACK)
    with_shorter(machine, "service.rack.agent.IDLE = 1", "rack", "helper", "--name", "x")
    path = paths.helper_socket("a", "x").with_suffix(".rack")
    with socket.socket(socket.AF_UNIX) as leader:
        deadline = time.monotonic() + 30
        while leader.connect_ex(str(path)):
            assert time.monotonic() < deadline
            time.sleep(0.05)
        leader.settimeout(30)
        leader.sendall(b'{"op": "status", "term": 1}\n')
        with leader.makefile() as stream:
            assert stream.read().startswith('{"ok": true')


def test_a_follower_of_events_outlasts_quiet_but_not_a_silent_controller(machine, monkeypatch):
    machine.file.write_text(SITE)
    controller = with_shorter(machine, "api.operating.KEEPALIVE = 0.2", "run")
    machine.status(lambda status: status["switch"]["up"])
    monkeypatch.setattr(client, "PATIENCE", 4)
    with Client(site="a") as own, ThreadPoolExecutor(1) as pool:
        following = pool.submit(list, own.follow())
        try:
            assert not wait([following], timeout=5).done
            controller.send_signal(signal.SIGSTOP)
            assert isinstance(following.exception(30), Unreachable)
        finally:
            controller.kill()
