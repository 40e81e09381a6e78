"""Requests and answers as lines of JSON on a Unix socket: how the Rust programs are reached."""

import json
import socket
from pathlib import Path

from maelstrom.model.errors import MaelstromError, Unreachable
from maelstrom.model.json import Json

# Socket options that end a quiet TCP connection within a minute of its far end's loss.
KEEPALIVE = (
    (socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1),
    (socket.IPPROTO_TCP, socket.TCP_KEEPIDLE, 20),
    (socket.IPPROTO_TCP, socket.TCP_KEEPINTVL, 10),
    (socket.IPPROTO_TCP, socket.TCP_KEEPCNT, 3),
)


def listens(path: Path) -> bool:
    with socket.socket(socket.AF_UNIX) as probe:
        probe.settimeout(1)
        return probe.connect_ex(str(path)) == 0


def ask(path: Path, request: Json, timeout: float) -> Json:
    try:
        with socket.socket(socket.AF_UNIX) as connection:
            connection.settimeout(timeout)
            connection.connect(str(path))
            connection.sendall(json.dumps(request).encode() + b"\n")
            with connection.makefile("rb") as stream:
                answer: Json = json.loads(stream.readline())
    except PermissionError:
        raise MaelstromError(f"no permission to use {path}: run this with sudo") from None
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", None) or "no answer"
        raise Unreachable(f"the {path.stem} is not running at {path} ({cause})") from None
    if not answer.pop("ok"):
        raise MaelstromError(answer["error"])
    return answer
