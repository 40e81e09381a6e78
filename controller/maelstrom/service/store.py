"""Where the desired state is kept. docs/operating.md describes the files."""

import contextlib
import json
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Protocol

from maelstrom.config import sitefile
from maelstrom.config.configuration import Configuration
from maelstrom.config.overrides import Override
from maelstrom.model.codes import parse_code
from maelstrom.model.errors import MaelstromError
from maelstrom.model.json import Json
from maelstrom.model.state import State, Tuning
from maelstrom.service import bypass_flag
from maelstrom.system import paths
from maelstrom.system.files import Unwritable, looks_unwritable, write_durably

FORMAT = 1
_RETRY = 1.0


class Store(Protocol):
    def read(self) -> State: ...

    async def admit(self, state: State) -> None:
        """Raise if it could not be written, before anything acts on it."""

    async def write(self, state: State) -> None: ...

    def catch_up(self) -> list[str]:
        """Try again to save what could not be. Returns the problems that remain."""


@dataclass(frozen=True)
class Saved:
    configuration: Configuration
    version: int = 0
    resets: dict[str, int] = field(default_factory=dict)
    tunings: dict[str, Tuning] = field(default_factory=dict)

    def state(self, check_interface: Callable[[str], object] = str) -> State:
        site = self.configuration.site(check_interface)
        return State(
            site, self.version, self.resets, self.tunings, configuration=self.configuration
        )


def encode(state: State) -> Json:
    configuration = Configuration.of(state)
    return {
        "format": FORMAT,
        "version": state.version,
        "file": str(configuration.file),
        "text": configuration.text,
        "changes": [asdict(each) for each in configuration.changes],
        "channels": dict(configuration.channels),
        "own": configuration.own,
        "resets": dict(state.resets),
        "tunings": {
            name: {"code": str(t.code), "delayed": t.delayed} for name, t in state.tunings.items()
        },
    }


def decode(saved: Json) -> Saved:
    changes = (Override(tuple(c["path"]), c["value"], c["was"]) for c in saved["changes"])
    file, channels = Path(saved["file"]), dict(saved["channels"])
    return Saved(
        Configuration(file, saved["text"], tuple(changes), channels, saved.get("own")),
        int(saved["version"]),
        dict(saved["resets"]),
        {
            name: Tuning(code, tuning["delayed"])
            for name, tuning in saved["tunings"].items()
            if (code := parse_code(tuning["code"]))
        },
    )


def load(site: str) -> Saved | None:
    return _load(paths.unsaved_state_file(site)) or _load(paths.state_file(site))


def _load(file: Path) -> Saved | None:
    try:
        saved = json.loads(file.read_bytes())
        if saved["format"] == FORMAT:
            return decode(saved)
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError as error:
        raise MaelstromError(f"cannot read {file}: {error.strerror}") from None
    except (ValueError, KeyError, TypeError, AttributeError, MaelstromError) as error:
        raise MaelstromError(
            f"{file} is damaged ({error!r}), and may hold changes made through the API: restore "
            "it, or move it away to start from the site file alone"
        ) from None
    raise MaelstromError(f"{file} has format {saved['format']}; this release reads format {FORMAT}")


def resume(
    file: Path,
    check_interface: Callable[[str], object],
    discard: bool = False,
    recall: Callable[[Path], str] = lambda _: "",
) -> State:
    """The site file as it is now, with all that its last controller saved.

    If none did, `recall` gives the text that the site already runs with elsewhere.
    """
    saved = load(sitefile.site_name(file)) or Saved(Configuration(file, recall(file)))
    in_rack, file = bool(sitefile.rack_settings(file)), file.absolute()
    own = saved.configuration.read(file) if in_rack else None
    if in_rack and saved.configuration.own:
        if discard:
            raise MaelstromError("a rack's changes are in etcd: use `maelstrom reload --discard`")
        # It is a copy of the rack's state, which may be newer than the file.
        configuration = replace(saved.configuration, file=file, own=own)
        return replace(saved, configuration=configuration).state(check_interface)
    configuration = replace(saved.configuration.reread(file, discard), own=own)
    site = configuration.site_or_hint(check_interface)
    return State(site, saved.version, saved.resets, saved.tunings).with_site(site, configuration)


def set_aside(state: State) -> Path | None:
    """Keep a single edge's state from being overwritten by a rack's. Returns where it now is."""
    file = paths.state_file(state.site.name)
    if not (saved := _load(file)) or saved.configuration.own:
        return None
    try:
        return file.replace(file.with_suffix(".single.json"))
    except OSError as error:
        raise Unwritable(file, error) from None


class FileStore:
    """A full or read-only folder stops only the API's changes, which nothing else could restore.

    All else goes on, and is kept in the run folder until it can be saved.
    """

    def __init__(self, state: State, is_copy: bool = False) -> None:
        """A copy of a rack's state refuses nothing, and saves nothing until it is written to."""
        self._site, self._is_copy = state.site.name, is_copy
        self._file = paths.state_file(self._site)
        self._stand_in = paths.unsaved_state_file(self._site)
        self._state = state
        self._kept: Json = {}
        self._failure: str | None = None
        self._next_try = 0.0
        if not is_copy:
            self._keep(encode(state))

    def read(self) -> State:
        if (bypass := bypass_flag.is_on(self._site)) != self._state.bypass:
            self._state = replace(self._state, bypass=bypass)
        return self._state

    async def admit(self, state: State) -> None:
        if self._must_last(encode(state)) and (
            self._failure or looks_unwritable(self._file.parent)
        ):
            self._save(self._kept)

    async def write(self, state: State) -> None:
        if self._must_last(saved := encode(state)):
            self._save(saved)
        elif saved != self._kept:
            self._keep(saved)
        self._state = state

    def catch_up(self) -> list[str]:
        if self._kept and (now := time.monotonic()) >= self._next_try:
            self._next_try = now + _RETRY
            if self._failure or looks_unwritable(self._file.parent):
                with contextlib.suppress(Unwritable):
                    self._save(self._kept)
        failure = self._failure and f"the state is not being saved: {self._failure}"
        return list(filter(None, (failure, bypass_flag.settle(self._site))))

    def _must_last(self, saved: Json) -> bool:
        return not self._is_copy and saved["changes"] != self._kept["changes"]

    def _save(self, saved: Json) -> None:
        try:
            write_durably(self._file, json.dumps(saved, indent=2) + "\n")
            write_durably(self._stand_in, None)
        except Unwritable as error:
            self._failure = str(error)
            raise
        self._kept, self._failure = saved, None

    def _keep(self, saved: Json) -> None:
        try:
            self._save(saved)
        except Unwritable:
            self._kept = saved
            with contextlib.suppress(Unwritable):
                write_durably(self._stand_in, json.dumps(saved))
