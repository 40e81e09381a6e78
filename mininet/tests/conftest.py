"""Labs for tests, each in a run directory of its own.

Tests assert on counts and contents and never on speed, so that they hold on a busy machine.
"""

import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

from maelstrom_lab import emulator, lifecycle
from maelstrom_lab.counts import growth
from maelstrom_lab.edges import EDGES
from maelstrom_lab.settings import LabSettings, LinkSettings
from maelstrom_lab.traffic import Datagrams, Flow

# The queue never overflows, so the only loss is what a test asks for.
LINK = LinkSettings(rate=20_000_000, delay=0.005, queue=2_000_000, loss=0)


def _marks(*targets):
    return [getattr(pytest.mark, name) for name in ("root", *targets) if name != "linux"]


@pytest.fixture(scope="module", params=[pytest.param(name, marks=_marks(name)) for name in EDGES])
def target(request):
    return request.param


@contextmanager
def _own_run_dir():
    # pytest's own folders are too long for Unix sockets.
    with tempfile.TemporaryDirectory(dir="/tmp") as folder, pytest.MonkeyPatch.context() as patch:
        patch.setenv("MAELSTROM_RUN_DIR", folder)
        try:
            yield Path(folder)
        finally:
            lifecycle.down()


@pytest.fixture
def run_dir():
    with _own_run_dir() as folder:
        yield folder


@pytest.fixture(scope="session")
def start_lab():
    @contextmanager
    def start(*targets, **settings):
        with _own_run_dir(), lifecycle.running(LabSettings(targets, link=LINK, **settings)) as lab:
            yield lab

    return start


@pytest.fixture(scope="module")
def shared_lab(start_lab, target):
    with start_lab(target, target) as lab:
        yield lab


@pytest.fixture
def lab(shared_lab):
    """Two edges of one target, protecting on a clean link, whatever the last test did."""
    shared_lab.set_link(**vars(LINK))
    for part in shared_lab.status()["parts"]:
        shared_lab.start(part)
    shared_lab.wait_until_protecting()
    return shared_lab


def _eventually(condition, patience=20):
    deadline = time.monotonic() + patience
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.01)
    return True


@pytest.fixture
def eventually():
    return _eventually


def _prime(lab, source, sink, version=4):
    with Datagrams(lab, source, sink, version) as datagrams:
        datagrams.send(1, 1, 64)
        assert _eventually(datagrams.arrived)


@pytest.fixture
def prime():
    """Resolve the neighbours on a path, and wait out any backlog on it.

    A packet that waits at a router for ARP is overtaken by its repair, and may arrive twice.
    """
    return _prime


@pytest.fixture
def assert_tcp_is_masked():
    def check(lab, source, sink, version=4):
        def counts():
            return lab.channel(sink[0], source[0])["received"]

        before = counts()
        lab.set_link(loss=0.02)
        with Flow(lab, source, sink, "cubic", version, window=100_000) as flow:
            assert _eventually(lambda: flow.received > 2_000_000, 60)
            # Read while the flow runs: its tail is left to flushes, which have a budget.
            grown = growth(before, counts())
        lab.set_link(loss=0)
        assert flow.intact
        assert grown["recovered"] >= 10
        assert grown["unrecovered"] <= grown["recovered"] / 5

    return check


@pytest.fixture
def assert_udp_is_masked():
    """The stricter check: only the edges can make good these losses."""

    def check(lab, source, sink, version=4, ip_length=1000):
        def send(batches):
            # Paced by what arrives, so that a switch that is short of CPU builds no backlog.
            for _ in range(batches):
                datagrams.send(20, 1000, ip_length)
                assert _eventually(lambda: len(datagrams.arrived()) >= len(datagrams.sent) - 60)

        _prime(lab, source, sink, version)
        lab.set_link(loss=0.03)
        before = emulator.counts()
        with Datagrams(lab, source, sink, version) as datagrams:
            send(30)
            lab.set_link(loss=0)
            # These fill the bins that the first left open.
            send(5)
            # About 18 were lost. Now and then one is lost with the only repair that has it yet.
            _eventually(lambda: len(datagrams.arrived()) >= len(datagrams.sent), 2)
            assert _eventually(lambda: len(datagrams.arrived()) >= len(datagrams.sent) - 1)
            arrived = datagrams.arrived()
        assert sum(lane["lost"] for lane in growth(before, emulator.counts()).values()) >= 10
        assert len(set(arrived)) == len(arrived)
        assert set(arrived) <= set(datagrams.sent)

    return check
