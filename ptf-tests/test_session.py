"""The controller's connection to a switch: its pipeline, and mutual TLS."""

import asyncio
import pickle
import shutil
import subprocess
import sys
from contextlib import closing
from dataclasses import replace

import pytest

from maelstrom import compiler
from maelstrom.errors import Conflict
from maelstrom.site import Tls
from maelstrom.switch.driver import Driver
from rig import switches

KINDS = [
    pytest.param(switches.Bmv2, id="bmv2", marks=[pytest.mark.root, pytest.mark.bmv2]),
    pytest.param(switches.Dpdk, id="dpdk", marks=[pytest.mark.root, pytest.mark.dpdk]),
]
CONNECT = """
import asyncio, pickle, sys
from maelstrom.switch.driver import Driver
async def connect():
    driver = Driver(*pickle.load(sys.stdin.buffer))
    await driver.connect()
    await driver.close()
asyncio.run(connect())
"""


def connect(switch, allow=False, **settings):
    async def attempt():
        driver = Driver(replace(switch.settings, **settings), switch.target)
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
