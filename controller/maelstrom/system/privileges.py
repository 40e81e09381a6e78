"""Gives up the capabilities that the controller does not need."""

import ctypes
import signal
from collections.abc import Iterable
from pathlib import Path

_DAC_OVERRIDE, _DAC_READ_SEARCH, _NET_ADMIN = 1, 2, 12
_ON_PARENTS_DEATH, _DROP_FROM_BOUNDING_SET, _NO_NEW_PRIVILEGES = 1, 24, 38
_VERSION = 0x20080522
_libc = ctypes.CDLL(None, use_errno=True)


def _is_anothers(path: Path) -> bool:
    """Root reaches into a user's own folders only by a capability."""
    path = path.resolve()
    return any(each.exists() and each.stat().st_uid for each in (path, *path.parents))


def end_with_parent(how: int = signal.SIGKILL) -> None:
    _libc.prctl(_ON_PARENTS_DEATH, how, 0, 0, 0)


def confine(network: bool, reads: Iterable[Path], writes: Iterable[Path]) -> None:
    """Capabilities belong to a thread, so call this before starting any."""
    kept = (
        network << _NET_ADMIN
        | any(map(_is_anothers, reads)) << _DAC_READ_SEARCH
        | any(map(_is_anothers, writes)) << _DAC_OVERRIDE
    )
    # Or a child of root would get them all back. It fails only where there is nothing to lose.
    for number in range(64):
        if not kept >> number & 1:
            _libc.prctl(_DROP_FROM_BOUNDING_SET, number, 0, 0, 0)
    _libc.prctl(_NO_NEW_PRIVILEGES, 1, 0, 0, 0)

    header = (ctypes.c_uint32 * 2)(_VERSION, 0)
    # Effective, permitted and inheritable: their low words, then their high ones.
    sets = (ctypes.c_uint32 * 6)()
    failed = _libc.capget(header, sets)
    sets = (ctypes.c_uint32 * 6)(*(held & kept for held in sets[:3]))
    if failed or _libc.capset(header, sets):
        raise OSError(ctypes.get_errno(), "cannot give up privileges")
