"""Reads the files that a site file or a command names, in bounded time and memory."""

import os
import select
import stat
import time
from pathlib import Path

from ruamel.yaml.reader import Reader

from maelstrom.model.errors import MaelstromError

MAX_BYTES = 1_000_000
PIPE_SECONDS = 10.0
_KINDS = {stat.S_IFDIR: "a folder", stat.S_IFIFO: "a pipe (FIFO)", stat.S_IFSOCK: "a socket"}


class _Encoding(Reader):
    """The YAML library's choice of an encoding, without its refusal of what is in comments."""

    def update(self, length: int) -> None:
        pass


def check_kind(file: Path, or_pipe: bool = False) -> None:
    """This comes before opening it, which a device may take for a command."""
    try:
        kind = stat.S_IFMT(file.stat().st_mode)
    except OSError as error:
        raise MaelstromError(f"cannot read {file}: {error.strerror}") from None
    if kind != stat.S_IFREG and not (or_pipe and kind == stat.S_IFIFO):
        what = _KINDS.get(kind, "a device")
        raise MaelstromError(f"cannot read {file}: it is {what}, not a regular file")


def _drain(file: Path, descriptor: int) -> bytes:
    data, deadline = bytearray(), time.monotonic() + PIPE_SECONDS
    is_pipe = stat.S_ISFIFO(os.fstat(descriptor).st_mode)
    waiting = select.poll()
    waiting.register(descriptor, select.POLLIN)
    while len(data) <= MAX_BYTES:
        try:
            more = os.read(descriptor, 1 << 16)
        except BlockingIOError:
            if not is_pipe:
                raise
            if not waiting.poll(1000 * max(0, deadline - time.monotonic())):
                raise MaelstromError(f"the pipe {file} did not end in {PIPE_SECONDS:g} s") from None
            continue
        if not more and is_pipe and not data:
            raise MaelstromError(f"cannot read {file}: it is a pipe (FIFO) that nothing writes to")
        if not more:
            return bytes(data)
        data += more
    raise MaelstromError(f"{file} is longer than {MAX_BYTES} bytes")


def read(file: Path, or_pipe: bool = False) -> str:
    """Its text. `or_pipe` is for a command that reads it once, and holds up nothing else."""
    check_kind(file, or_pipe)
    try:
        descriptor = os.open(file, os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY)
        try:
            data = _drain(file, descriptor)
        finally:
            os.close(descriptor)
    except OSError as error:
        raise MaelstromError(f"cannot read {file}: {error.strerror}") from None
    # Escapes keep all of a binary key, and do no harm in a comment.
    text = data.decode(str(_Encoding(data).encoding), errors="backslashreplace")
    return text.removeprefix("\N{BYTE ORDER MARK}")
