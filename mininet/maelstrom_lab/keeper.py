"""The process that builds a lab, owns its parts, and takes it down.

It inherits the lab's lock. Its standard input is a pipe from whoever started it: if that closes
before a byte has come, the starter has died or given up, and the lab goes too.
"""

import json
import os
import select
import signal
import socket
import string
import sys
from contextlib import suppress
from typing import Any

from maelstrom.model.errors import MaelstromError
from maelstrom_lab import emulator, layout, leftovers, namespaces, tunnel
from maelstrom_lab.edges import EDGES
from maelstrom_lab.network import Network
from maelstrom_lab.parts import Part, Process
from maelstrom_lab.settings import LabSettings

_STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)


def _start(*parts: Part) -> None:
    for part in parts:
        part.start()
    for part in parts:
        part.wait_until_up()


class Keeper:
    def __init__(self, settings: LabSettings, lock: int) -> None:
        self._settings = settings
        self._lock = lock
        self._network = Network(settings)
        self._identities: list[namespaces.Identity] = []
        self._parts: dict[str, Part] = {}
        self._tunnel: list[Process] = []

    def build(self) -> None:
        self._network.build()
        pids = self._network.pids()
        self._identities = [namespaces.Identity.of(pid) for pid in pids.values()]
        leftovers.record(self._identities)
        for site, target in zip(layout.SITES, self._settings.targets, strict=False):
            self._parts |= EDGES[target](site, self._settings, self._network).build()
        # Loss begins once the edges have met, so that any amount of it can be tried.
        link = emulator.process(pids["link"], self._settings.link.lossless())
        controllers = [part for name, part in self._parts.items() if name.startswith("controller")]
        others = [part for part in (link, *self._parts.values()) if part not in controllers]
        _start(*others)
        self._network.introduce_routers()
        if self._settings.nat:
            self._tunnel = tunnel.dig(self._settings, pids)
        _start(*controllers)

    def serve(self) -> None:
        starter = sys.stdin.fileno()
        with socket.socket(socket.AF_UNIX) as listener:
            listener.bind(str(layout.keeper_socket()))
            listener.listen()
            watched = [starter, listener.fileno()]
            # Without its socket nobody could take the lab down.
            while layout.keeper_socket().exists():
                readable, _, _ = select.select(watched, [], [], 1)
                if starter in readable:
                    if not os.read(starter, 1):
                        return
                    watched.remove(starter)
                elif readable:
                    self._converse(listener.accept()[0])

    def take_down(self) -> None:
        self._network.stop()
        namespaces.vacate(self._identities)
        # If the folder was deleted, so was the lock, and the path may now be another lab's.
        if os.fstat(self._lock).st_nlink:
            leftovers.remove()
        with suppress(ChildProcessError):
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass

    def _converse(self, client: socket.socket) -> None:
        client.settimeout(2)
        # A client that stalls, babbles or hangs up loses its own answer and nothing else.
        with suppress(OSError, ValueError, KeyError), client, client.makefile() as stream:
            try:
                reply = {"ok": True, **self._answer(json.loads(stream.readline()))}
            except MaelstromError as error:
                reply = {"ok": False, "error": str(error)}
            client.sendall(json.dumps(reply).encode() + b"\n")

    def _answer(self, request: dict[str, Any]) -> dict[str, Any]:
        match request["op"]:
            case "describe":
                return {"settings": self._settings.to_json(), "nodes": self._network.pids()}
            case "parts":
                return {"running": {name: part.is_running() for name, part in self._parts.items()}}
            case "pid":
                part = self._part(request["part"])
                return {"pid": part.pid if isinstance(part, Process) else None}
            case "kill":
                for part in self._all_of(request["part"]):
                    part.kill()
            case "start":
                _start(*(part for part in self._all_of(request["part"]) if not part.is_running()))
        return {}

    def _all_of(self, name: str) -> list[Part]:
        """In a rack, `helper-b` stands for `helper-b1` and the others."""
        found = [
            part
            for key, part in self._parts.items()
            if name in (key, key.rstrip(string.digits)) or name == key.partition("-")[0] == "etcd"
        ]
        return found or [self._part(name)]

    def _part(self, name: str) -> Part:
        if name not in self._parts:
            raise MaelstromError(f"the lab has no part {name!r}; it has {', '.join(self._parts)}")
        return self._parts[name]


def _on_stop_signals(handler: Any) -> None:
    for number in _STOP_SIGNALS:
        signal.signal(number, handler)


def main() -> None:
    """The arguments are the settings as JSON, and the descriptor of the lock."""
    settings, lock = LabSettings.from_json(json.loads(sys.argv[1])), int(sys.argv[2])
    os.set_inheritable(lock, False)
    keeper = Keeper(settings, lock)
    _on_stop_signals(lambda *_: sys.exit())
    try:
        keeper.build()
        keeper.serve()
    except MaelstromError as error:
        sys.exit(str(error))
    finally:
        _on_stop_signals(signal.SIG_IGN)
        keeper.take_down()


if __name__ == "__main__":
    main()
