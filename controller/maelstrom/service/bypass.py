"""Stops all coding and injection, whichever of the controller and the helper is running.

Both look at `bypass_flag`. A switch cannot, so without a controller it is told from here.
"""

import contextlib
import json
import os
import socket
from pathlib import Path

from maelstrom.model.errors import MaelstromError, Unreachable
from maelstrom.service import bypass_flag, events, store
from maelstrom.system import lines, paths

# A controller that does not answer in this time is taken for dead.
_PATIENCE = 0.3


def _controller_follows(path: Path, on: bool) -> bool:
    """Its status waits until it has acted on bypass. Plain HTTP spares the time of an import."""
    with (
        contextlib.suppress(OSError, ValueError, KeyError),
        socket.socket(socket.AF_UNIX) as connection,
    ):
        connection.settimeout(_PATIENCE)
        connection.connect(str(path))
        connection.sendall(b"GET /v1/status HTTP/1.0\r\nHost: localhost\r\n\r\n")
        with connection.makefile("rb") as answer:
            status = json.loads(answer.read().partition(b"\r\n\r\n")[2])
        # One that stands by tells its leader through etcd.
        rack = status["rack"]
        reaches = status["switch"]["up"] or (rack and rack["etcd"] and rack["leader"])
        return bool(status["bypass"] == on and reaches)
    return False


def turn(site: str, on: bool) -> str | None:
    """Returns what a reboot would undo, if anything."""
    word = bypass_flag.ON if on else bypass_flag.OFF
    unsaved = bypass_flag.write(site, word, events.user(os.getuid()))
    with contextlib.suppress(Unreachable):
        lines.ask(paths.helper_socket(site), {"op": "status"}, _PATIENCE)
    if not _controller_follows(paths.controller_socket(site), on) and on:
        _hold_switch(site)
    return unsaved


def _hold_switch(site: str) -> None:
    if not (saved := store.load(site)):
        return
    # Without the sections that name files, which may have gone and are of no use here.
    settings = saved.configuration.patched(dict.fromkeys(("peers", "api", "rack"))).site()
    # asyncio takes a while to import, and a live controller spares us that.
    from maelstrom.dataplane import choice

    try:
        choice.hold_all(settings)
    except MaelstromError as error:
        raise MaelstromError(
            f"bypass is recorded and nothing is injected, but the switch may still be coding: "
            f"{error}"
        ) from None
