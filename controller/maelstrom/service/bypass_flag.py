"""Records whether bypass is on, where the controller and the helper both look.

The record is a file in the state folder. While that folder is full or read-only, an override in the
run folder holds instead. The override is a symbolic link to a word, which takes no disk block, so
the run folder may be full too.
"""

import contextlib
import os
from pathlib import Path

from maelstrom.model.errors import MaelstromError
from maelstrom.system import paths
from maelstrom.system.files import Unwritable, write_durably

# `RACK` is on as etcd has it. `ON` is an operator's wish, which etcd may have yet to hear of.
ON, OFF, RACK = "on", "off", "rack"
_TEXTS = {
    ON: "While this file exists, the edge only forwards. `maelstrom bypass off` removes it.\n",
    OFF: None,
    RACK: "The rack is in bypass. `maelstrom bypass off` ends that.\n",
}


def _read_link(link: Path) -> str | None:
    try:
        return os.readlink(link)
    except OSError:
        return None


def _write_link(link: Path, word: str) -> None:
    link.parent.mkdir(parents=True, exist_ok=True)
    (draft := link.with_suffix(f".{os.getpid()}.new")).unlink(missing_ok=True)
    draft.symlink_to(word)
    draft.replace(link)


def _author(site: str) -> Path:
    return paths.bypass_override(site).with_suffix(".by")


def read(site: str) -> str:
    if word := _read_link(paths.bypass_override(site)):
        return word
    try:
        text = paths.bypass_file(site).read_text(errors="replace")
    except (FileNotFoundError, NotADirectoryError):
        return OFF
    return RACK if text == _TEXTS[RACK] else ON


def is_on(site: str) -> bool:
    word = _read_link(paths.bypass_override(site))
    return word != OFF if word else paths.bypass_file(site).exists()


def _save(site: str, word: str) -> str | None:
    """Returns what a reboot would undo, if anything."""
    file, override = paths.bypass_file(site), paths.bypass_override(site)
    try:
        write_durably(file, _TEXTS[word])
    except Unwritable as error:
        if word == ON and not file.exists():
            # A full disk mostly has room for an empty file.
            with contextlib.suppress(OSError):
                file.touch()
        if file.exists() == (word != OFF):
            return None
        return f"bypass is {OFF if word == OFF else ON} only until a reboot: {error}"
    if _read_link(override):
        override.unlink(missing_ok=True)
    return None


def write(site: str, word: str, by: str) -> str | None:
    """Returns what a reboot would undo, if anything."""
    override = paths.bypass_override(site)
    try:
        if is_on(site) != (on := word != OFF):
            with contextlib.suppress(OSError):
                _write_link(_author(site), f"{ON if on else OFF} {by}")
        unsaved = _save(site, word)
        if read(site) != word:
            _write_link(override, word)
    except OSError as error:
        hint = ": use sudo" * isinstance(error, PermissionError)
        raise MaelstromError(
            f"cannot record bypass in {paths.state_dir(site)} or {override.parent} "
            f"({error.strerror}){hint}"
        ) from None
    return unsaved


def settle(site: str) -> str | None:
    """Move an override into the state folder. Returns the problem while that cannot be done."""
    word = _read_link(paths.bypass_override(site))
    try:
        return _save(site, word) if word in _TEXTS else None
    except OSError as error:
        return f"cannot save bypass: {error}"


def who_turned(site: str, on: bool) -> str | None:
    """Unknown after a reboot, and for a file that was made or removed by hand."""
    word, _, by = (_read_link(_author(site)) or "").partition(" ")
    if word == (ON if on else OFF):
        return by
    with contextlib.suppress(OSError):
        _author(site).unlink()
    return None
