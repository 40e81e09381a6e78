"""Labs for tests, each in a run directory of its own.

Tests assert on counts and contents and never on speed, so that they hold on a busy machine.
"""

import signal
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from threading import Event

import pytest

from maelstrom.client import Client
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
    def start(*targets, delay=LINK.delay, **settings):
        link = replace(LINK, delay=delay)
        with _own_run_dir(), lifecycle.running(LabSettings(targets, link=link, **settings)) as lab:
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
    shared_lab.restore()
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
            assert _eventually(lambda: len(datagrams.arrived()) >= len(datagrams.sent) - 1), (
                f"missing: {sorted(set(datagrams.sent) - set(datagrams.arrived()))}\n"
                f"sender: {lab.channel(source[0], sink[0])}\n"
                f"receiver: {lab.channel(sink[0], source[0])}"
            )
            arrived = datagrams.arrived()
        assert sum(lane["lost"] for lane in growth(before, emulator.counts()).values()) >= 10
        assert len(set(arrived)) == len(arrived)
        assert set(arrived) <= set(datagrams.sent)

    return check


@pytest.fixture
def steady():
    @contextmanager
    def flowing(lab, source="a1", sink="b1", ip_length=300, ahead=20):
        """Datagrams for as long as the block lasts. Then the last ones arrive.

        The sender keeps within `ahead` of the newest that came. A BMv2 that is short of CPU would
        otherwise fall seconds behind, and then drop packets at its input.
        """
        done = Event()

        def keeps_up():
            newest = int.from_bytes(max(datagrams.arrived()[-10:], default=b"")[:4])
            return done.is_set() or len(datagrams.sent) - newest <= ahead

        def send():
            while not done.is_set():
                datagrams.send(10, 300, ip_length)
                time.sleep(1 / 300)
                _eventually(keeps_up, 2)

        _prime(lab, source, sink)
        datagrams = stack.enter_context(Datagrams(lab, source, sink))
        with ThreadPoolExecutor() as pool:
            sending = pool.submit(send)
            try:
                yield datagrams
            finally:
                done.set()
            sending.result()
        _eventually(lambda: datagrams.sent[-1] in datagrams.arrived(), 20)
        time.sleep(0.1)

    with ExitStack() as stack:
        yield flowing


@pytest.fixture
def lose_originals():
    @contextmanager
    def losing(lab):
        """The link could lose a repair too, so a filter at the router drops what is for b1.

        The far edge rebuilds those for a moment, if their flow has got through before.
        """
        rule = "type filter hook forward priority 0; ip daddr 10.2.0.1 drop;"
        lab.run("router-a", "nft", f"table ip test {{ chain lose {{ {rule} }}; }}")
        try:
            yield
        finally:
            lab.run("router-a", "nft", "delete table ip test")

    return losing


@pytest.fixture
def changed():
    @contextmanager
    def change(site, patch):
        """A site's client, and its configuration patched for as long as the block lasts."""
        with Client(site=f"lab-{site}") as client:
            client.patch_config(patch)
            try:
                # A lease is taken up within this time.
                time.sleep(0.3)
                yield client
            finally:
                client.reload(discard=True)

    return change


@pytest.fixture
def detour():
    def wire(lab, site):
        """Join a site's second host to its router, so that a2's packets to b2 miss that edge."""
        host, router = f"{site}2", f"router-{site}"
        lab.run(router, *f"ip link add round type veth peer round netns {lab.pid(host)}".split())
        for node, last in ((router, 0), (host, 1)):
            lab.run(node, "ip", "address", "add", f"10.7.0.{last}/31", "dev", "round")
            lab.run(node, "ip", "link", "set", "round", "up")
            lab.run(node, "ethtool", "-K", "round", "tx", "off")
            lab.run(
                node, "sysctl", "-qw", *(f"net.ipv4.conf.{n}.rp_filter=0" for n in ("all", "round"))
            )
        if site == "a":
            lab.run(host, "ip", "route", "add", "10.2.0.2", "via", "10.7.0.0", "src", "10.1.0.2")
        else:
            lab.run(router, "ip", "route", "add", "10.2.0.2", "via", "10.7.0.1")

    return wire


@pytest.fixture(autouse=True, scope="session")
def _children_take_ctrl_c():
    """A shell has its background jobs ignore it, which the commands under test would inherit."""
    if signal.getsignal(signal.SIGINT) == signal.SIG_IGN:
        signal.signal(signal.SIGINT, signal.default_int_handler)
