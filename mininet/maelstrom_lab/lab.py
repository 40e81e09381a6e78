"""A lab that is up, as its users see it."""

import re
import socket
import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import Any

from maelstrom.client import local_status
from maelstrom.model.errors import MaelstromError, Unreachable
from maelstrom.system import lines, paths
from maelstrom_lab import emulator, layout, namespaces, parts
from maelstrom_lab.settings import LabSettings


def _ask(**request: str) -> dict[str, Any]:
    try:
        return lines.ask(layout.keeper_socket(), request, 60)
    except Unreachable:
        raise MaelstromError(
            f"no lab is up in {paths.run_dir()}: start one with `maelstrom lab up`"
        ) from None


class Lab:
    def __init__(self) -> None:
        description = _ask(op="describe")
        self.settings = LabSettings.from_json(description["settings"])
        self.sites = layout.SITES[: len(self.settings.targets)]
        self._pids: dict[str, int] = description["nodes"]

    def command(self, node: str, words: Sequence[str]) -> list[str]:
        """What to execute so that `words` runs on a node."""
        return parts.inside(self.pid(node), words)

    def run(self, node: str, *words: str) -> None:
        parts.run_inside(self.pid(node), *words)

    def entered(self, node: str) -> AbstractContextManager[None]:
        return namespaces.entered(self.pid(node))

    def socket(self, node: str, family: int, kind: int, protocol: int = 0) -> socket.socket:
        with self.entered(node):
            return socket.socket(family, kind, protocol)

    def kill(self, part: str) -> None:
        _ask(op="kill", part=part)

    def start(self, part: str) -> None:
        _ask(op="start", part=part)

    def part_pid(self, part: str) -> int | None:
        pid: int | None = _ask(op="pid", part=part)["pid"]
        return pid

    def restore(self) -> None:
        """Start every part that is not running, and wait for protection."""
        for part in _ask(op="parts")["running"]:
            self.start(part)
        self.wait_until_protecting()

    @contextmanager
    def paused(self, part: str) -> Iterator[None]:
        """The part hangs, and with it what it has started."""
        if not (pid := self.part_pid(part)):
            raise MaelstromError(f"{part} is no running process")
        with ExitStack() as stack:
            stack.enter_context(parts.stopped(pid))
            for child in parts.children(pid):
                stack.enter_context(parts.stopped(child))
            yield

    def set_link(self, directions: Sequence[str] = emulator.DIRECTIONS, **changes: Any) -> None:
        """Change fields of `LinkSettings` under traffic."""
        links = emulator.settings()
        emulator.apply(links | {name: links[name].changed(**changes) for name in directions})

    def channel(self, site: str, peer: str) -> dict[str, Any]:
        """What one site's edge says about a peer, both given by their letters."""
        found: dict[str, Any] = local_status(f"lab-{site}")["peers"][f"lab-{peer}"]
        return found

    def status(self) -> dict[str, Any]:
        link = emulator.status()
        edges = self._edges()
        return {
            "run_dir": str(paths.run_dir()),
            "targets": list(self.settings.targets),
            "code": self.settings.code,
            "nodes": list(self._pids),
            "parts": _ask(op="parts")["running"],
            "link": link,
            "edges": edges,
            "warnings": emulator.shortfalls(link),
        }

    def wait_until_protecting(self, patience: float = 30) -> None:
        """With the code `off`, wait until the edges forward."""
        deadline = time.monotonic() + patience
        while obstacles := [
            f"{name}: {obstacle}"
            for name, edge in self._edges().items()
            for obstacle in (*_obstacles(edge), *self._absentees(name, edge))
        ]:
            if time.monotonic() > deadline:
                headline = f"the edges are not protecting; the logs are in {layout.lab_dir()}"
                raise MaelstromError("\n  ".join([headline, *obstacles]))
            time.sleep(0.05)

    def _absentees(self, site: str, edge: dict[str, Any]) -> list[str]:
        """The parts of a rack that run, and have yet to take their place in it."""
        if not (rack := edge.get("rack")):
            return []
        there = {f"controller-{name}" for name in rack["controllers"]}
        there |= {f"helper-{n}" for n, each in rack["helpers"].items() if each["state"] != "down"}
        member = re.compile(rf"(helper|controller)-{site[-1]}\d+")
        running = (part for part, runs in _ask(op="parts")["running"].items() if runs)
        absent = [f"{p} has not joined" for p in running if member.fullmatch(p) and p not in there]
        return absent if rack["etcd"] else ["etcd does not answer"]

    def _edges(self) -> dict[str, dict[str, Any]]:
        return {site.name: _edge_status(site.name) for site in self.sites}

    def pid(self, node: str) -> int:
        if node not in self._pids:
            raise MaelstromError(
                f"the lab has no node {node!r}; it has {', '.join(sorted(self._pids))}"
            )
        return self._pids[node]


def _edge_status(site: str) -> dict[str, Any]:
    try:
        return local_status(site)
    except MaelstromError as error:
        return {"site": site, "ready": False, "problems": [str(error)], "peers": {}}


def _obstacles(edge: dict[str, Any]) -> list[str]:
    if not edge["ready"]:
        return edge["problems"] or ["not ready"]
    return [
        f"not protecting traffic to {name}"
        for name, peer in edge["peers"].items()
        if peer["code"] != "off" and not (peer["encoding"] and peer["hears_us"])
    ]
