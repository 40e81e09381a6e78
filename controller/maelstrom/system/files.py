"""Writes files: those that have to outlast a crash, and those that a user asks for."""

import contextlib
import os
from functools import partial
from pathlib import Path

from maelstrom.model.errors import MaelstromError


class Unwritable(MaelstromError):
    def __init__(self, file: Path, error: OSError) -> None:
        hint = ": use sudo, or set MAELSTROM_STATE_DIR" * isinstance(error, PermissionError)
        super().__init__(f"cannot write {file} ({error.strerror}){hint}")


def write_durably(file: Path, text: str | None) -> None:
    """Replace or remove a file so that a crash leaves the old or the new, whole."""
    draft = file.with_suffix(f".{os.getpid()}.new")
    try:
        if text is None:
            # A read-only file system refuses even to remove what is not there.
            if not file.exists():
                return
            file.unlink(missing_ok=True)
        else:
            file.parent.mkdir(parents=True, exist_ok=True)
            with draft.open("w") as stream:
                stream.write(text)
                stream.flush()
                os.fsync(stream.fileno())
            draft.replace(file)
        folder = os.open(file.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)
    except OSError as error:
        with contextlib.suppress(OSError):
            draft.unlink()
        raise Unwritable(file, error) from None


def check_free(file: Path) -> None:
    if os.path.lexists(file):
        cause = "it exists, and is left as it is" if file.is_file() else "it is not a regular file"
        raise MaelstromError(f"cannot write {file}: {cause}")


def write_for_user(file: Path, text: str, replace: bool = False, mode: int = 0o666) -> None:
    """A file that a command was asked for."""
    if not (replace and file.is_file()):
        check_free(file)
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        with open(file, "w" if replace else "x", opener=partial(os.open, mode=mode)) as stream:
            stream.write(text)
    except OSError as error:
        raise MaelstromError(f"cannot write {file}: {error.strerror}") from None


def looks_unwritable(folder: Path) -> bool:
    try:
        found = os.statvfs(folder)
    except OSError:
        return True
    free = found.f_bavail if os.geteuid() else found.f_bfree
    return bool(found.f_flag & os.ST_RDONLY or (found.f_blocks and not free))
