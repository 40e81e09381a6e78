"""The things in a lab that can be stopped, killed and started again."""

import os
import re
import shlex
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Protocol

from maelstrom.model.errors import MaelstromError
from maelstrom.system.processes import signal_and_wait
from maelstrom_lab import layout

MAELSTROM = (sys.executable, "-P", "-m", "maelstrom")
_PATIENCE = 30.0


class Part(Protocol):
    def start(self) -> None:
        """Begin to start it. Several parts can then start side by side."""

    def wait_until_up(self) -> None: ...

    def kill(self) -> None: ...

    def is_running(self) -> bool: ...


def inside(node_pid: int, command: Sequence[str | Path]) -> list[str]:
    """The command, run in a node. `mnexec` becomes the command, so pid and signals carry over."""
    return ["mnexec", "-a", str(node_pid), *map(str, command)]


def run_inside(node_pid: int, *command: str | Path) -> None:
    done = subprocess.run(inside(node_pid, command), capture_output=True, text=True)
    if done.returncode:
        raise MaelstromError(f"`{shlex.join(map(str, command))}` failed: {done.stderr.strip()}")


def failure(part: str, what: str) -> MaelstromError:
    log = layout.log_file(part)
    lines = log.read_text(errors="replace").splitlines()[-8:] if log.exists() else []
    return MaelstromError("\n  ".join([f"{part} {what}; {log} ends:", *lines]))


def children(pid: int) -> list[int]:
    return [int(each) for each in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]


def _runs(thread: Path) -> bool:
    with suppress(FileNotFoundError, ProcessLookupError):
        return not re.search(r"^State:\s[TZX]", (thread / "status").read_text(), re.MULTILINE)
    return False


@contextmanager
def stopped(pid: int, patience: float = 10) -> Iterator[None]:
    """The other threads work on until the main one has had the CPU to take the signal."""
    os.kill(pid, signal.SIGSTOP)
    try:
        deadline = time.monotonic() + patience
        while any(map(_runs, Path(f"/proc/{pid}/task").iterdir())):
            if time.monotonic() > deadline:
                raise MaelstromError(f"process {pid} did not stop within {patience:g} s")
            time.sleep(0.002)
        yield
    finally:
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGCONT)


class Process:
    """A daemon in a node. `is_up` says when it has finished starting."""

    def __init__(
        self, name: str, node_pid: int, command: Sequence[str | Path], is_up: Callable[[], bool]
    ) -> None:
        self._name = name
        # Should the keeper be killed, the kernel ends its daemons too.
        self._command = inside(node_pid, ["setpriv", "--pdeathsig", "KILL", *command])
        self._is_up = is_up
        self._child: subprocess.Popen[bytes] | None = None

    @property
    def pid(self) -> int | None:
        return self._child.pid if self._child and self.is_running() else None

    def start(self) -> None:
        with layout.log_file(self._name).open("ab") as log:
            self._child = subprocess.Popen(
                self._command, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )

    def wait_until_up(self) -> None:
        deadline = time.monotonic() + _PATIENCE
        while not self._is_up():
            if not self.is_running() or time.monotonic() > deadline:
                self.kill()
                raise failure(self._name, "did not start")
            time.sleep(0.02)

    def kill(self) -> None:
        """What it has started ends a moment after it, and holds its sockets until then."""
        if not self._child or not self.is_running():
            return
        with ExitStack() as stack:
            handles = []
            for pid in children(self._child.pid):
                with suppress(ProcessLookupError):
                    handles.append(os.pidfd_open(pid))
                    stack.callback(os.close, handles[-1])
            self._child.kill()
            self._child.wait()
            signal_and_wait(handles, 0, _PATIENCE)

    def is_running(self) -> bool:
        return self._child is not None and self._child.poll() is None
