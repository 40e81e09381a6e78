"""One TCP flow with offloads on: through two `linux` edges, and through tunnels in their place."""

import shutil
import statistics
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path

from maelstrom.client import local_status
from maelstrom.model.errors import MaelstromError
from maelstrom_lab import addresses, emulator, lifecycle, tunnel
from maelstrom_lab.benchmark.rows import Row
from maelstrom_lab.benchmark.targets import WARM_UP
from maelstrom_lab.counts import growth
from maelstrom_lab.lab import Lab
from maelstrom_lab.layout import ROUTER, A, B
from maelstrom_lab.parts import Process
from maelstrom_lab.settings import LabSettings, LinkSettings
from maelstrom_lab.traffic import Flow, Proxy

_WORK = "one TCP flow, auto at 0.1% loss, offloads on"
_LINK = LinkSettings(rate=0, delay=0, loss=0.001)
# A tunnel can end only on a router.
_EDGES = LabSettings(("linux", "linux"), "auto", _LINK, attach=("router", "router"), offloads=True)
_BARE = replace(_EDGES, code="off")
# Linux's own. With the lab's far larger buffer, a sender only fills the packet rings.
_STOCK_BUFFER = "net.ipv4.tcp_wmem=4096 16384 4194304"
_PORT = 29900
# Its FEC is the default, of 10 and 3. The edges neither encrypt nor compress, so it is spared both.
_KCPTUN = "--crypt none --nocomp --mode fast3 --mtu 1472 --sndwnd 1024 --rcvwnd 1024 --quiet"

# Goodput in Mbit/s, and warnings.
_Run = tuple[float, list[str]]


def _unread() -> int:
    return sum(local_status(site.name)["dropped"].get("ring", 0) for site in (A, B))


def _measure(lab: Lab, seconds: int, proxy: Proxy | None = None) -> _Run:
    lab.run("a1", "sysctl", "-qw", _STOCK_BUFFER)
    with Flow(lab, "a1", "b1", proxy=proxy) as flow:
        time.sleep(WARM_UP)
        link, unread = emulator.counts(), _unread()
        goodput = flow.goodput(seconds)
        warnings = emulator.shortfalls(growth(link, emulator.counts()))
        if unread := _unread() - unread:
            warnings.append(f"the helpers left {unread:,} frames unread, and so unprotected")
    if not flow.intact:
        raise MaelstromError("b1 received bytes that a1 did not send")
    return goodput / 1e6, warnings


def _edges(seconds: int) -> _Run:
    with lifecycle.running(_EDGES) as lab:
        return _measure(lab, seconds)


def _wireguard(seconds: int) -> _Run:
    with lifecycle.running(replace(_BARE, link=_LINK.lossless())) as lab, ExitStack() as stack:
        for end in tunnel.dig(_BARE, {node: lab.pid(node) for node in ("edge-a", "edge-b")}):
            stack.callback(end.kill)
        return _measure(lab, seconds)


def _is_bound(pid: int, protocol: str) -> bool:
    tables = Path(f"/proc/{pid}/net").glob(f"{protocol}*")
    return any(f":{_PORT:04X} " in table.read_text() for table in tables)


def _kcptun(seconds: int) -> _Run:
    near, far = A.subnet.address(ROUTER, 4), f"{addresses.outer(B, _BARE, 4)}:{_PORT}"

    def proxy(server: tuple[str, int]) -> tuple[str, int]:
        host, port = server
        for node, protocol, command in (
            ("edge-b", "udp", f"kcptun-server --listen {far} --target {host}:{port}"),
            ("edge-a", "tcp", f"kcptun-client --localaddr {near}:{_PORT} --remoteaddr {far}"),
        ):
            pid, words = lab.pid(node), f"{command} {_KCPTUN}".split()
            end = Process(words[0], pid, words, partial(_is_bound, pid, protocol))
            stack.callback(end.kill)
            end.start()
            end.wait_until_up()
        return near, _PORT

    with lifecycle.running(_BARE) as lab, ExitStack() as stack:
        return _measure(lab, seconds, proxy)


def _absent(*programs: str, packages: str) -> list[str]:
    missing = [name for name in programs if not shutil.which(name)]
    return [f"{name} is not installed: run `apt install {packages}`" for name in missing[:1]]


def flow(seconds: int, rounds: int) -> Iterator[Row]:
    """The three take turns, so that noise falls on all of them, and the median runs count."""
    wireguard = _absent("wireguard-go", "wg", packages="wireguard-go wireguard-tools")
    kcptun = _absent("kcptun-client", "kcptun-server", packages="kcptun")
    yardsticks = (
        ("wireguard-go without loss", _wireguard, wireguard, 1),
        ("kcptun with its FEC", _kcptun, kcptun, 5),
    )
    cases = [_edges, *(case for _, case, absent, _ in yardsticks if not absent)]
    runs: dict[Callable[[int], _Run], list[_Run]] = {case: [] for case in cases}
    for _ in range(rounds):
        for case in cases:
            runs[case].append(case(seconds))
    medians = {case: statistics.median_low(found) for case, found in runs.items()}
    ours, warnings = medians[_edges]
    for name, case, absent, goal in yardsticks:
        other, theirs = medians.get(case, (None, []))
        theirs = [f"with {name}, {text}" for text in theirs]
        yield Row(
            _WORK, ours, "Mbit/s", name, other, goal=goal, warnings=warnings + theirs + absent
        )
