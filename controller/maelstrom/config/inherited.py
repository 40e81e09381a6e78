"""A saved site file keeps the meaning that it had, for as long as the file is not edited.

Release 0.1.0 ended a line at a form feed, U+2028 and the like, and took what was not UTF-8 for
Windows-1252. Text is now saved without such characters, so text that has them is from then.
"""

import contextlib
import json
from pathlib import Path

from maelstrom.config import document, syntax
from maelstrom.model import scalars
from maelstrom.model.errors import MaelstromError
from maelstrom.system import paths, reading


def parse(file: Path, saved: str) -> document.Value:
    return document.parse(file, "\n".join(saved.splitlines()))


def _is_same(now: str, saved: str) -> bool:
    return now in (saved, saved.encode("cp1252", "replace").decode(errors="backslashreplace"))


def read(file: Path, saved: str) -> str:
    """The file's text, as it is to be saved."""
    now = reading.read(file)
    return saved if _is_same(now, saved) else syntax.without_false_breaks(now)


def root(file: Path) -> document.Value:
    """For the commands that read a few keys, and must agree with the site's controller on them."""
    now = reading.read(file)
    if now != syntax.without_false_breaks(now):
        with contextlib.suppress(MaelstromError, OSError, ValueError, LookupError):
            then = parse(file, now)
            site = then.entries(document.spell_key)["site"].parse(scalars.name)
            state = json.loads(paths.state_file(site).read_bytes())
            if _is_same(now, state.get("own") or state["text"]):
                return then
    return document.parse(file, now)


def doubts(file: Path, saved: str) -> list[str]:
    """Says so if the text would read otherwise as a new file."""
    if saved == syntax.without_false_breaks(saved):
        return []
    with contextlib.suppress(MaelstromError):
        if document.parse(file, saved).spellings() == parse(file, saved).spellings():
            return []
    lines = enumerate(saved.split("\n"), 1)
    numbers = [str(n) for n, line in lines if line != syntax.without_false_breaks(line)]
    return [
        f"{file}, line {', '.join(numbers[:10])}: a character such as U+2028 or a form feed may "
        "end the line or be part of it. As in the saved state it still ends the line, until the "
        "file is next edited: put a line break or a space in its place"
    ]
