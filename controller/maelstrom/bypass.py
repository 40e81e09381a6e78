"""Stops all coding and injection, whichever of the controller and the helper is running.

Both look for one file. A switch cannot, so without a controller it is told from here.
"""

import contextlib
import json
import socket
from pathlib import Path

from maelstrom import lines, paths, store
from maelstrom.errors import MaelstromError
from maelstrom.site import Switch

# A controller that does not answer in this time is taken for dead.
_PATIENCE = 0.3


def mark(site: str, on: bool) -> None:
    text = "While this file exists, the edge only forwards. `maelstrom bypass off` removes it.\n"
    store.write_durably(paths.bypass_file(site), text if on else None)


def is_on(site: str) -> bool:
    return paths.bypass_file(site).exists()


def _controller_follows(path: Path) -> bool:
    """Asking for the status makes it reconcile. Plain HTTP spares the time of an import."""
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
        return bool(status["switch"]["up"] or (rack and rack["etcd"] and rack["leader"]))
    return False


def turn(site: str, on: bool) -> None:
    mark(site, on)
    with contextlib.suppress(lines.Unreachable):
        lines.ask(paths.helper_socket(site), {"op": "status"}, _PATIENCE)
    if _controller_follows(paths.controller_socket(site)) or not on:
        return
    if not (saved := store.load(site)):
        return
    # Without the sections that name files, which may have gone and are of no use here.
    settings = saved.configuration.patched(dict.fromkeys(("peers", "api", "rack"))).site()
    if isinstance(settings.attachment, Switch):
        from maelstrom.switch import takeover

        try:
            takeover.hold_all(settings, settings.attachment)
        except MaelstromError as error:
            raise MaelstromError(
                f"bypass is recorded and nothing is injected, but the switch may still be coding: "
                f"{error}"
            ) from None
