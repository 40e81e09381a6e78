"""The controller's connection to a switch: its pipeline, mutual TLS, and silence."""

import asyncio
import math
import pickle
import re
import shutil
import subprocess
import sys
import time
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from types import SimpleNamespace

import pytest

from maelstrom.dataplane.choice import data_plane, hold_all
from maelstrom.dataplane.p4 import compiler
from maelstrom.dataplane.p4.p4runtime import client, session
from maelstrom.model.errors import Conflict, MaelstromError, Unreachable
from maelstrom.model.site import Switch, Tls
from maelstrom.model.targets import TARGETS
from maelstrom_lab.parts import stopped
from rig import switches

KINDS = [
    pytest.param(switches.Bmv2, id="bmv2", marks=[pytest.mark.root, pytest.mark.bmv2]),
    pytest.param(switches.Dpdk, id="dpdk", marks=[pytest.mark.root, pytest.mark.dpdk]),
]
CONNECT = """
import asyncio, pickle, sys
from maelstrom.dataplane.choice import data_plane
async def connect():
    driver = data_plane(*pickle.load(sys.stdin.buffer))
    await driver.connect()
    await driver.close()
asyncio.run(connect())
"""
HOLD = """
import asyncio, pickle, sys
from maelstrom.model.errors import MaelstromError
from maelstrom.dataplane.choice import data_plane
from maelstrom.dataplane.p4.p4runtime import client
client.FIRST_PROBE = float(sys.argv[1])
async def hold():
    own = data_plane(*pickle.load(sys.stdin.buffer))
    for _ in range(300):
        try:
            await own.connect()
            print("primary", flush=True)
            await asyncio.sleep(100)
        except MaelstromError as error:
            print(error, flush=True)
        await asyncio.sleep(0.2)
asyncio.run(hold())
"""


def connect(switch, allow=False, **settings):
    async def attempt():
        driver = data_plane(replace(switch.settings, **settings), switch.target)
        try:
            if allow:
                await driver.allow_new_pipeline()
            await driver.connect()
        finally:
            await driver.close()

    asyncio.run(attempt())


@pytest.mark.parametrize("kind", KINDS)
def test_another_pipeline_is_replaced_only_when_allowed(kind, tmp_path_factory):
    folder = tmp_path_factory.mktemp("s")
    with closing(kind(folder)) as switch:
        pipeline = compiler.locate(switch.target.name)
        shutil.copy(pipeline.p4info, folder)
        (folder / pipeline.program.name).write_text(pipeline.program.read_text() + "\n")
        connect(switch)
        with pytest.raises(Conflict, match="--pipeline"):
            connect(switch, pipeline=folder)
        connect(switch)
        connect(switch, allow=True, pipeline=folder)
        connect(switch, pipeline=folder)


def test_a_switch_that_is_not_there_is_named(tmp_path):
    settings = Switch("unused", address=f"unix:{tmp_path}/none")
    absent = SimpleNamespace(settings=settings, attachment=settings, target=TARGETS["dpdk"])
    for attempt in (connect, hold_all):
        with pytest.raises(Unreachable, match=f"does not answer at {settings.address}"):
            attempt(absent)


@pytest.mark.parametrize("kind", KINDS)
def test_mutual_tls(kind, tmp_path_factory, certificates):
    def tls(name, ca="ca"):
        files = (f"{name}.pem", f"{name}.key", f"{ca}.pem")
        return Tls(*(certificates / file for file in files))

    def admits(credentials):
        # A process of its own, since gRPC's threads stay in the namespace that they began in.
        question = pickle.dumps((replace(switch.settings, tls=credentials), switch.target))
        with switch.inside():
            done = subprocess.run(
                [sys.executable, "-c", CONNECT], input=question, capture_output=True
            )
        assert done.returncode == 0 or b"does not answer" in done.stderr, done.stderr
        return done.returncode == 0

    with closing(kind(tmp_path_factory.mktemp("s"), tls("server"))) as switch:
        assert admits(tls("client"))
        for refused in (None, tls("stranger"), tls("client", ca="stranger")):
            assert not admits(refused)


@contextmanager
def controller(switch, settings, first_probe):
    """Yields what came of each attempt to connect, until one has succeeded."""
    with switch.inside():
        command = [sys.executable, "-c", HOLD, str(first_probe)]
        process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    with process:
        try:
            process.stdin.write(pickle.dumps((settings, switch.target)))
            process.stdin.flush()
            yield process.stdout
        finally:
            process.kill()


@pytest.mark.parametrize("kind", KINDS)
def test_a_successor_gets_the_switch_of_a_machine_that_lost_power(
    kind, tmp_path_factory, certificates
):
    def tls(name):
        return Tls(*(certificates / file for file in (f"{name}.pem", f"{name}.key", "ca.pem")))

    # Our own switch must notice unaided.
    first_probe = math.inf if kind is switches.Dpdk else 0
    with closing(kind(tmp_path_factory.mktemp("s"), tls("server"))) as switch:
        settings = replace(switch.settings, tls=tls("client"))
        with controller(switch, settings, math.inf) as first, switch.inside():
            assert b"primary\n" in first
            shown = subprocess.check_output(["ss", "-Htn", "dport", "9559"], text=True)
            port = re.search(r":(\d+) ", shown)[1]
            rules = (
                f"type filter hook input priority 0; tcp sport {port} drop; tcp dport {port} drop;"
            )
            subprocess.run(["nft", f"table inet off {{ chain off {{ {rules} }}; }}"], check=True)
        with controller(switch, settings, first_probe) as second:
            assert b"primary\n" in second


@pytest.mark.parametrize("kind", KINDS)
def test_a_live_primary_is_probed_and_keeps_the_switch(kind, tmp_path_factory, monkeypatch):
    async def contend():
        first, second = (data_plane(switch.settings, switch.target) for _ in range(2))
        try:
            await first.connect()
            held, before = first.client.session, first.client.session.highest_id
            for _ in range(3):
                with pytest.raises(MaelstromError, match="another controller holds"):
                    await second.connect()
            assert held.is_primary and held.highest_id == before + 1
        finally:
            await second.close()
            await first.close()

    monkeypatch.setattr(client, "FIRST_PROBE", 0)
    with closing(kind(tmp_path_factory.mktemp("s"))) as switch:
        asyncio.run(contend())


@pytest.mark.parametrize("kind", KINDS)
def test_a_silent_switch_is_given_up_and_found_again(kind, tmp_path_factory, monkeypatch):
    async def outlast():
        driver = data_plane(switch.settings, switch.target)
        try:
            await driver.connect()
            with (
                stopped(switch.process.pid),
                monkeypatch.context() as patch,
                pytest.raises(Unreachable),
            ):
                patch.setattr(session, "PATIENCE", 0.5)
                await driver.counters(state)
            deadline = time.monotonic() + 30
            while not driver.client.session.is_primary:
                assert time.monotonic() < deadline
                with suppress(MaelstromError):
                    await driver.connect()
            assert await driver.counters(state)
        finally:
            await driver.close()

    state = SimpleNamespace(
        site=(site := SimpleNamespace(peers=[], helper_encodes=None)), in_force=site
    )
    with closing(kind(tmp_path_factory.mktemp("s"))) as switch:
        asyncio.run(outlast())
