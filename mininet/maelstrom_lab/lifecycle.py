"""Brings a lab up and takes it down. A lock on its folder allows one lab per run directory."""

import fcntl
import json
import os
import shlex
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from maelstrom.model.codes import parse_choice
from maelstrom.model.errors import MaelstromError, Unreachable
from maelstrom.model.targets import TARGETS
from maelstrom.system import lines, paths, processes
from maelstrom_lab import edges, emulator, layout, leftovers, parts, racks, tunnel
from maelstrom_lab.lab import Lab
from maelstrom_lab.settings import LabSettings

_TOOLS = ("mnexec", "ip", "ifconfig", "ethtool", "sysctl", "setpriv")
_MAX_SOCKET_PATH = 107
_PATIENCE = 60.0


def enter() -> None:
    """Called by each command and not by their group, so that --help needs no root."""
    if os.geteuid():
        # sudo passes on neither PATH nor our variable.
        words = [str(Path(sys.argv[0]).absolute()), *sys.argv[1:]]
        if run_dir := os.environ.get("MAELSTROM_RUN_DIR"):
            words.insert(0, f"MAELSTROM_RUN_DIR={run_dir}")
        raise MaelstromError(
            f"the lab needs root for its network namespaces. Run:\n  sudo {shlex.join(words)}"
        )
    # `su` without a dash keeps a PATH that lacks ip, ethtool and nft.
    os.environ["PATH"] = os.pathsep.join([*os.get_exec_path(), "/usr/sbin", "/sbin"])


def _check_attachments(settings: LabSettings) -> None:
    ways = [settings.attachment(site) for site in layout.SITES[: len(settings.targets)]]
    for way, target in zip(ways, settings.targets, strict=True):
        if way != "wire" and target != "linux":
            raise MaelstromError(f"a {way} needs the linux target, not {target}")
    if settings.nat and "wire" in ways:
        raise MaelstromError("only a router or a host can end the tunnel that --nat needs")
    if settings.nat and (missing := tunnel.missing_tools()):
        raise MaelstromError(f"--nat needs {missing}: install wireguard-go and wireguard-tools")
    has_role = settings.titrate or settings.site_keys.get("split") or any(settings.helpers)
    if set(ways) != {"wire"} and (has_role or len(ways) > 2):
        raise MaelstromError("--titrate, --split, --helpers and a third site need --attach wire")


def check(settings: LabSettings) -> None:
    """Refuse whatever could not come up, while nothing has been started."""
    for target in settings.targets:
        TARGETS[target].check_code(parse_choice(settings.code))
        if reason := edges.unavailable(target):
            raise MaelstromError(reason)
    if settings.titrate and not settings.link.rate:
        raise MaelstromError("a titrator needs the link to have a rate: give --rate")
    if any(settings.helpers) and not racks.find_etcd():
        cure = "install Debian's etcd-server" if paths.INSTALLED else edges.INSTALL
        raise MaelstromError(f"a rack needs etcd on PATH: {cure}")
    if any(settings.helpers) and (settings.titrate or settings.site_keys.get("split")):
        raise MaelstromError("a rack only masks loss: leave out --titrate and --split")
    _check_attachments(settings)
    emulator.check(settings.link)
    paths.binary("maelstrom-helper")
    if missing := [tool for tool in _TOOLS if not shutil.which(tool)]:
        raise MaelstromError(f"the lab needs {', '.join(missing)} on PATH: {edges.INSTALL}")
    if (
        len(bytes(paths.controller_socket(layout.A.name, "a1" * any(settings.helpers))))
        > _MAX_SOCKET_PATH
    ):
        raise MaelstromError(
            f"{paths.run_dir()} is too long to hold Unix sockets: shorten MAELSTROM_RUN_DIR"
        )


@contextmanager
def running(settings: LabSettings, *, stay: bool = False) -> Iterator[Lab]:
    """A lab whose edges are protecting.

    It ends with the block, or with this process however that ends. With `stay`, it outlives a
    block that finishes without an error.
    """
    check(settings)
    for target in set(settings.targets):
        edges.EDGES[target].prepare()
    keeper = _start_keeper(settings)
    assert keeper.stdin
    try:
        lab = _wait_for_lab(keeper)
        lab.wait_until_protecting(_PATIENCE / 2 + 6 * settings.link.delay)
        emulator.apply(dict.fromkeys(emulator.DIRECTIONS, settings.link))
        yield lab
        if stay:
            keeper.stdin.write(b"\n")
            return
    except BaseException:
        _stop_keeper(keeper)
        raise
    _stop_keeper(keeper)


def down() -> bool:
    """End the lab, or what a crashed one left. Says whether there was either."""
    if not layout.lab_dir().is_dir():
        return False
    found = leftovers.exist()
    with _lock(_evict_keeper):
        leftovers.remove()
    return found


@contextmanager
def _lock(on_busy: Callable[[], None]) -> Iterator[int]:
    try:
        layout.lab_dir().mkdir(parents=True, exist_ok=True)
        lock = os.open(layout.lab_dir(), os.O_RDONLY | os.O_DIRECTORY)
    except OSError as error:
        raise MaelstromError(
            f"cannot make {layout.lab_dir()}: {error.strerror}; set MAELSTROM_RUN_DIR"
        ) from None
    try:
        # A keeper that is still starting or already stopping holds the lock but does not answer.
        deadline = time.monotonic() + _PATIENCE
        while not _try_lock(lock):
            if time.monotonic() > deadline:
                raise MaelstromError(f"another lab holds {layout.lab_dir()} and does not answer")
            on_busy()
            time.sleep(0.05)
        yield lock
    finally:
        os.close(lock)


def _try_lock(lock: int) -> bool:
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _refuse_second_lab() -> None:
    with suppress(Unreachable):
        lines.ask(layout.keeper_socket(), {"op": "describe"}, 5)
        raise MaelstromError(
            f"a lab is already up in {paths.run_dir()}: end it with `maelstrom lab down`, "
            "or set MAELSTROM_RUN_DIR for a second one"
        )


def _evict_keeper() -> None:
    processes.end_listener(layout.keeper_socket())


def _start_keeper(settings: LabSettings) -> subprocess.Popen[bytes]:
    with _lock(_refuse_second_lab) as lock:
        leftovers.remove()
        for pattern in ("*.log", "lab-?*.yaml"):
            for stale in layout.lab_dir().glob(pattern):
                stale.unlink()
        # The trace begins with the loss, and may be too long for an argument.
        untraced = replace(settings, link=replace(settings.link, trace=()))
        arguments = [json.dumps(untraced.to_json()), str(lock)]
        with layout.log_file("keeper").open("wb") as log:
            return subprocess.Popen(
                [sys.executable, "-P", "-m", "maelstrom_lab.keeper", *arguments],
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                pass_fds=[lock],
                start_new_session=True,
            )


def _wait_for_lab(keeper: subprocess.Popen[bytes]) -> Lab:
    deadline = time.monotonic() + 2 * _PATIENCE
    while not lines.listens(layout.keeper_socket()):
        if keeper.poll() is not None or time.monotonic() > deadline:
            raise parts.failure("keeper", "could not build the lab")
        time.sleep(0.05)
    return Lab()


def _stop_keeper(keeper: subprocess.Popen[bytes]) -> None:
    keeper.terminate()
    keeper.communicate()
