"""Labs for tests, each in a run directory of its own.

Tests assert on counts and contents and never on speed, so that they hold on a busy machine.
"""

import bisect
import json
import signal
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from threading import Event
from types import SimpleNamespace
from uuid import uuid4

import pytest

from maelstrom.client import Client
from maelstrom.system import lines, paths
from maelstrom_lab import lifecycle, tunnel
from maelstrom_lab.edges import EDGES
from maelstrom_lab.settings import LabSettings, LinkSettings
from maelstrom_lab.traffic import Datagrams, Flow

# The queue never overflows, so the only loss is what a test asks for.
LINK = LinkSettings(rate=20_000_000, delay=0.005, queue=2_000_000, loss=0)
# With the PTF suite, these show that a switch works. The others repeat on it what `linux` shows.
ALWAYS_ON_SWITCHES = {"test_protection", "test_faults", "test_frames", "test_xdp"}


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        has_switch = any(map(item.get_closest_marker, EDGES))
        is_here = item.path.parent == Path(__file__).parent
        if has_switch and is_here and item.path.stem not in ALWAYS_ON_SWITCHES:
            item.add_marker(pytest.mark.lengthy)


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
def start_lab(pytestconfig):
    @contextmanager
    def start(*targets, delay=LINK.delay, **settings):
        link = replace(LINK, delay=delay)
        settings.setdefault("helper_io", pytestconfig.getoption("helper_io"))
        with _own_run_dir(), lifecycle.running(LabSettings(targets, link=link, **settings)) as lab:
            yield lab

    return start


@pytest.fixture(scope="module")
def shared_lab(start_lab, target):
    with start_lab(target, target) as lab:
        yield lab


@pytest.fixture(scope="session")
def start_spread_lab(start_lab):
    def start(*targets, site_keys=(), peer_keys=(), **settings):
        """From a1 to b1 the worker is not the leader. From a1 to b2 and back, there are two."""
        site_keys = {"helper": {"workers": 4}, **dict(site_keys)}
        peer_keys = {"shards": 4, **dict(peer_keys)}
        return start_lab(*targets, site_keys=site_keys, peer_keys=peer_keys, **settings)

    return start


@pytest.fixture
def lab(shared_lab):
    """Two edges of one target, protecting on a clean link, whatever the last test did."""
    shared_lab.set_link(**vars(LINK))
    shared_lab.restore()
    return shared_lab


def _eventually(condition, patience=20):
    """It asks ever less often, since each question costs a controller some work."""
    began = time.monotonic()
    while not condition():
        if (waited := time.monotonic() - began) > patience:
            return False
        time.sleep(min(0.01 + waited / 4, 0.2))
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
def probe():
    def until_counted(lab, count):
        """Send from a1 to b1 until `count()` grows, as it does once a role has the traffic."""
        before = count()
        assert _eventually(lambda: _prime(lab, "a1", "b1") or count() > before)

    return until_counted


@contextmanager
def _dropping(lab, match, site="a"):
    def nft(command):
        return subprocess.check_output(lab.command(f"router-{site}", ["nft", "--json", command]))

    table, dropped = f"inet test{uuid4().hex}", SimpleNamespace()
    rule = f"type filter hook forward priority 0; {match} counter name n drop;"
    nft(f"table {table} {{ counter n {{}}; chain c {{ {rule} }}; }}")
    try:
        yield dropped
    finally:
        nft(f"flush chain {table} c")
        [*_, listed] = json.loads(nft(f"list counter {table} n"))["nftables"]
        dropped.count = listed["counter"]["packets"]
        nft(f"delete table {table}")


@pytest.fixture
def dropping():
    """A site's router drops what matches, and has the `count` once the block has ended.

    Unlike the link's own loss this spares the repairs, so a test knows what must be rebuilt.
    """
    return _dropping


def _passed_on(lab, sink):
    """The rebuilt packets that were left lost, to tell a sender of congestion.

    A busy machine's stalls look like a queue, and loss that sets in at once like a policer.
    """
    sockets = filter(lines.listens, paths.run_dir().rglob(f"*{sink[0]}/**/helper*.sock"))
    statuses = (lines.ask(each, {"op": "status"}, 10)["status"] for each in sockets)
    return sum(status["dropped"].get("congestion", 0) for status in statuses)


@pytest.fixture
def assert_tcp_is_masked():
    def check(lab, source, sink, version=4):
        def rebuilt():
            received = lab.channel(sink[0], source[0])["received"]
            return received["recovered"] - received["duplicates"]

        def accounted():
            return rebuilt() - before + _passed_on(lab, sink) - passed_on

        before, passed_on = rebuilt(), _passed_on(lab, sink)
        with Flow(lab, source, sink, "cubic", version, window=100_000) as flow:
            match = "iifname site0 meta l4proto tcp numgen inc mod 50 == 25"
            with _dropping(lab, match, source[0]) as dropped:
                mark = flow.received
                assert _eventually(lambda: flow.received > mark + 1_000_000, 60)
            # The flow runs on: its tail is left to flushes, which have a budget.
            _eventually(lambda: accounted() >= dropped.count)
            assert accounted() == dropped.count >= 10
            assert rebuilt() - before >= dropped.count / 3
        assert flow.intact

    return check


@pytest.fixture
def assert_udp_is_masked():
    def check(lab, source, sink, version=4, ip_length=1000, in_wireguard=False):
        """Of 260 datagrams 11 are lost, and each is rebuilt once. The last 70 fill the bins."""

        def missing():
            return len(set(datagrams.sent) - set(datagrams.arrived()))

        lost, before = range(20, 200, 17), _passed_on(lab, sink)
        _prime(lab, source, sink, version)
        with Datagrams(lab, source, sink, version) as datagrams:
            port, numbers = datagrams.receiver.getsockname()[1], ", ".join(map(str, lost))
            match = f"udp dport {port} @th,64,32"
            if in_wireguard:
                # It pads to 16 bytes, and adds 32.
                match = (
                    f"iifname site0 udp length {-(-ip_length // 16) * 16 + 40} numgen inc mod 999"
                )
            with _dropping(lab, f"{match} {{ {numbers} }}", source[0]) as dropped:
                # Paced by what arrives, so that a switch that is short of CPU builds no backlog.
                for _ in range(13):
                    datagrams.send(20, 1000, ip_length)
                    assert _eventually(lambda: len(datagrams.arrived()) >= len(datagrams.sent) - 40)
                _eventually(lambda: missing() <= _passed_on(lab, sink) - before, 10)
            assert missing() <= min(_passed_on(lab, sink) - before, len(lost) / 2)
            assert len(datagrams.arrived()) + missing() == len(datagrams.sent)
        assert dropped.count == len(lost)

    return check


@pytest.fixture
def assert_in_order():
    def check(arrived, sent, released):
        """Each came once, and in order all that the helper counts as `released` so.

        That is every one, unless the machine has stalled and the helper's lease has lapsed.
        """
        assert sorted(arrived) == sorted(sent)
        # By the length of an ascending subsequence, the least place that one ends with.
        ends = []
        for place in map(sent.index, arrived):
            length = bisect.bisect(ends, place)
            ends[length : length + 1] = [place]
        assert len(ends) >= released >= len(sent) / 2

    return check


@pytest.fixture
def steady():
    @contextmanager
    def flowing(lab, source="a1", sink="b1", ip_length=300, ahead=20, whole=True):
        """Datagrams for as long as the block lasts. With `whole`, the rest is then awaited.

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
        _eventually(lambda: not whole or set(datagrams.arrived()) >= set(datagrams.sent))

    with ExitStack() as stack:
        yield flowing


@pytest.fixture
def carry():
    def more(datagrams, count=100):
        """Wait until so many more of a steady flow have arrived."""
        seen = len(datagrams.arrived())
        assert _eventually(lambda: len(datagrams.arrived()) >= seen + count)

    return more


@pytest.fixture
def changed():
    @contextmanager
    def change(site, patch):
        """A site's client, and its configuration patched for as long as the block lasts."""
        with Client(site=f"lab-{site}") as client:
            client.patch_config(patch)
            try:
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


@pytest.fixture
def wireguard():
    if missing := tunnel.missing_tools():
        pytest.skip(f"needs {missing}: run `make test`")
