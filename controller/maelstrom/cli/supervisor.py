"""`maelstrom up` and `maelstrom down`."""

import contextlib
import fcntl
import functools
import json
import logging
import os
import signal
import socket
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path

from maelstrom.config import sitefile
from maelstrom.dataplane.linux import return_port
from maelstrom.dataplane.linux.footprint import Footprint
from maelstrom.model.errors import MaelstromError
from maelstrom.model.site import Machine
from maelstrom.service.controller import check_interface
from maelstrom.system import lines, paths, privileges, processes
from maelstrom.system.files import write_durably

log = logging.getLogger(__name__)

_STOPS = {signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT}
# In the order in which they are stopped: each part's command, and its socket.
_PARTS = {"controller": ("run", paths.controller_socket), "helper": ("helper", paths.helper_socket)}
_PATIENCE = 10.0
_PAUSE = 0.25


def _record(site: str) -> Path:
    return paths.supervisor_socket(site).with_suffix(".json")


def _need_root(command: str) -> None:
    if os.geteuid():
        raise MaelstromError(f"`maelstrom {command}` changes the network: run it with sudo")


@contextlib.contextmanager
def _claim(site: str) -> Iterator[None]:
    """The socket is only there for `down` to learn who listens."""
    path = paths.supervisor_socket(site)
    with contextlib.ExitStack() as stack:
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            lock = stack.enter_context(path.with_suffix(".lock").open("w"))
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            path.unlink(missing_ok=True)
            listener = stack.enter_context(socket.socket(socket.AF_UNIX))
            listener.bind(str(path))
        except BlockingIOError:
            raise MaelstromError(f"site {site} is up already: `maelstrom down` ends it") from None
        except OSError as error:
            raise MaelstromError(f"cannot make {path}: {error.strerror or error}") from None
        stack.callback(path.unlink, missing_ok=True)
        listener.listen()
        yield


def _erase(site: str) -> None:
    clear: list[str | Path] = [paths.binary("maelstrom-helper"), "clear"]
    subprocess.run([*clear, "--socket", paths.helper_socket(site)], check=False)
    if _record(site).exists():
        Footprint(**json.loads(_record(site).read_text())).erase(paths.carrier_note(site))
        _record(site).unlink()


def _prepare_child(mask: set[int | signal.Signals]) -> None:
    signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    privileges.end_with_parent(signal.SIGTERM)


def _supervise(site: str, file: Path) -> None:
    """A part that ends is started again, unless it has never got as far as listening."""

    def start(part: str) -> subprocess.Popen[bytes]:
        return subprocess.Popen(
            [sys.executable, "-P", "-m", "maelstrom", _PARTS[part][0], file],
            stdin=subprocess.DEVNULL,
            # Ctrl-C is to reach this process alone, which stops them in order.
            start_new_session=True,
            preexec_fn=functools.partial(_prepare_child, mask),
        )

    # They stay blocked, so that a second Ctrl-C cannot cut the cleaning up short.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, _STOPS)
    children: dict[str, subprocess.Popen[bytes]] = {}
    starting = set(_PARTS)
    try:
        for part in _PARTS:
            children[part] = start(part)
        while not signal.sigtimedwait(_STOPS, _PAUSE):
            starting = {part for part in starting if not lines.listens(_PARTS[part][1](site))}
            for part, child in children.items():
                if child.poll() is None:
                    continue
                if part in starting:
                    raise MaelstromError(f"the {part} did not start")
                log.warning("the %s has ended (%d), and is started again", part, child.returncode)
                children[part] = start(part)
    finally:
        for child in children.values():
            child.terminate()
            with contextlib.suppress(subprocess.TimeoutExpired):
                child.wait(_PATIENCE)
            child.kill()
            child.wait()


def up(file: Path) -> None:
    site = sitefile.load(file, check_interface)
    if site.rack:
        raise MaelstromError("a rack's parts are started one by one: see docs/racks.md")
    _need_root("up")
    with _claim(site.name):
        if _record(site.name).exists():
            _stop_parts(site.name)
            _erase(site.name)
        for part, (_, where) in _PARTS.items():
            if lines.listens(where(site.name)):
                raise MaelstromError(f"site {site.name} already has a {part} running: stop that")
        write_durably(_record(site.name), json.dumps(asdict(Footprint.of(site))))
        try:
            _supervise(site.name, file.absolute())
        finally:
            _erase(site.name)
    log.info("site %s is down, and the network is as it was", site.name)


def _stop_parts(site: str) -> None:
    for _, where in _PARTS.values():
        processes.end_listener(where(site), _PATIENCE)


def _tidy(file: Path, site: str) -> list[str]:
    """After parts that something else had started. A wire goes on forwarding."""
    if any(lines.listens(where(site)) for _, where in _PARTS.values()):
        raise MaelstromError(f"`maelstrom up` did not start site {site}: stop its parts first")
    if not paths.helper_socket(site).parent.is_dir():
        return []
    _erase(site)
    with contextlib.suppress(MaelstromError):
        if isinstance(attached := sitefile.interfaces(file), Machine):
            return_port.remove(attached.wan)
    return [site]


def down(file: Path | None) -> list[str]:
    """Returns the sites that had run."""
    _need_root("down")
    sites = sorted(path.parent.name for path in paths.run_dir().glob(f"*/{_record('a').name}"))
    if file:
        if (named := sitefile.site_name(file)) not in sites:
            return _tidy(file, named)
        sites = [named]
    for site in sites:
        processes.end_listener(paths.supervisor_socket(site), 3 * _PATIENCE)
        with _claim(site):
            _stop_parts(site)
            _erase(site)
    return sites
