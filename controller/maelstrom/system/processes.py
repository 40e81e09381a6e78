"""Ends processes by their pidfds, so that no signal can reach the heir to a pid."""

import os
import select
import signal
import socket
import struct
import time
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path


def signal_and_wait(handles: Collection[int], number: int, patience: float) -> bool:
    """Says whether all have ended in time."""
    deadline = time.monotonic() + patience
    for handle in handles:
        with suppress(ProcessLookupError):
            signal.pidfd_send_signal(handle, number)
    for handle in handles:
        poller = select.poll()
        poller.register(handle, select.POLLIN)
        if not poller.poll(1000 * max(0, deadline - time.monotonic())):
            return False
    return True


def end_listener(path: Path, patience: float = 10) -> bool:
    """Says whether there was one. The kernel tells who listens, so it may also have hung."""
    with suppress(OSError), socket.socket(socket.AF_UNIX) as connection:
        connection.settimeout(5)
        connection.connect(str(path))
        credentials = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
        handle = os.pidfd_open(struct.unpack("3i", credentials)[0])
        try:
            if not signal_and_wait([handle], signal.SIGTERM, patience):
                signal_and_wait([handle], signal.SIGKILL, patience)
        finally:
            os.close(handle)
        return True
    return False
