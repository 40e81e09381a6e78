"""Entering network namespaces, and ending what runs in them."""

import ctypes
import os
import signal
import socket
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from maelstrom.system.processes import signal_and_wait

_CLONE_NEWNET = 0x40000000
_SO_NETNS_COOKIE = 71
_GRACE = 2.0
_libc = ctypes.CDLL(None, use_errno=True)


def _set_namespace(descriptor: int) -> None:
    # os.setns needs Python 3.12.
    if _libc.setns(descriptor, _CLONE_NEWNET):
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


@contextmanager
def entered(pid: int) -> Iterator[None]:
    """Put this thread in a process's network namespace. Sockets made there stay there."""
    with open("/proc/thread-self/ns/net") as home, open(f"/proc/{pid}/ns/net") as away:
        try:
            _set_namespace(away.fileno())
            yield
        finally:
            _set_namespace(home.fileno())


def _inode(pid: int) -> int:
    return os.stat(f"/proc/{pid}/ns/net").st_ino


@dataclass(frozen=True)
class Identity:
    """Tells a namespace from every other, past or future.

    The inode number is quick to look up, but the kernel reuses it at once. It reuses a cookie
    only after a reboot.
    """

    inode: int
    cookie: str
    boot: str

    @classmethod
    def of(cls, pid: int) -> Self:
        with entered(pid), socket.socket(socket.AF_UNIX) as probe:
            cookie = probe.getsockopt(socket.SOL_SOCKET, _SO_NETNS_COOKIE, 8)
        boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
        return cls(_inode(pid), cookie.hex(), boot)


def _residents(namespaces: Collection[Identity], stack: ExitStack) -> list[int]:
    """A pidfd for each process in them, so that no signal can reach the heir to a pid."""
    inodes = {namespace.inode for namespace in namespaces}
    found = []
    for pid in (int(name) for name in os.listdir("/proc") if name.isdigit()):
        # A process may end at any point, and some are not ours to inspect.
        with suppress(FileNotFoundError, ProcessLookupError, PermissionError):
            if pid != os.getpid() and _inode(pid) in inodes:
                handle = os.pidfd_open(pid)
                stack.callback(os.close, handle)
                if Identity.of(pid) in namespaces:
                    found.append(handle)
    return found


def vacate(namespaces: Collection[Identity]) -> None:
    """End every process in these namespaces, which the kernel then frees."""
    # Later rounds catch what was forked meanwhile.
    for number in (signal.SIGTERM, *[signal.SIGKILL] * 5):
        with ExitStack() as stack:
            handles = _residents(namespaces, stack)
            if not handles:
                return
            signal_and_wait(handles, number, _GRACE)
