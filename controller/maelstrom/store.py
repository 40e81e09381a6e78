"""Where the desired state is kept. docs/operating.md describes the files."""

import json
import os
from collections.abc import Callable
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Protocol

from maelstrom import document, paths, sitefile
from maelstrom.codes import parse_code
from maelstrom.configuration import Configuration
from maelstrom.errors import MaelstromError
from maelstrom.lines import Json
from maelstrom.overrides import Override
from maelstrom.state import State, Tuning

FORMAT = 1


class Store(Protocol):
    def read(self) -> State: ...

    async def admit(self, state: State) -> None:
        """Raise if it could not be written, before anything acts on it."""

    async def write(self, state: State) -> None: ...


def write_durably(file: Path, text: str | None) -> None:
    """Replace or remove a file so that a crash leaves the old or the new, whole."""
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        if text is None:
            file.unlink(missing_ok=True)
        else:
            draft = file.with_suffix(f".{os.getpid()}.new")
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
        hint = ": use sudo, or set MAELSTROM_STATE_DIR" * isinstance(error, PermissionError)
        raise MaelstromError(f"cannot write {file} ({error.strerror}){hint}") from None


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
    assert state.configuration
    return {
        "format": FORMAT,
        "version": state.version,
        "file": str(state.configuration.file),
        "text": state.configuration.text,
        "changes": [asdict(each) for each in state.configuration.changes],
        "channels": dict(state.configuration.channels),
        "own": state.configuration.own,
        "resets": dict(state.resets),
        "tunings": {
            name: {"code": str(t.code), "delayed": t.delayed, "loss": t.loss, "burst": t.burst}
            for name, t in state.tunings.items()
        },
    }


def decode(saved: Json) -> Saved:
    changes = (Override(tuple(c["path"]), c["value"], c["was"]) for c in saved["changes"])
    file, channels = Path(saved["file"]), dict(saved["channels"])
    return Saved(
        Configuration(file, saved["text"], tuple(changes), channels, saved.get("own")),
        int(saved["version"]),
        dict(saved["resets"]),
        {n: Tuning(**t | {"code": parse_code(t["code"])}) for n, t in saved["tunings"].items()},
    )


def load(site: str) -> Saved | None:
    file = paths.state_file(site)
    try:
        saved = json.loads(file.read_bytes())
        if saved["format"] == FORMAT:
            return decode(saved)
    except FileNotFoundError:
        return None
    except OSError as error:
        raise MaelstromError(f"cannot read {file}: {error.strerror}") from None
    except (ValueError, KeyError, TypeError, AttributeError, MaelstromError) as error:
        raise MaelstromError(
            f"{file} is damaged ({error!r}), and may hold changes made through the API: restore "
            "it, or move it away to start from the site file alone"
        ) from None
    raise MaelstromError(f"{file} has format {saved['format']}; this release reads format {FORMAT}")


def resume(file: Path, check_interface: Callable[[str], object], discard: bool = False) -> State:
    """The site file as it is now, with all that its last controller saved."""
    saved = load(sitefile.site_name(file)) or Saved(Configuration(file, ""))
    in_rack, file = bool(sitefile.rack_settings(file)), file.absolute()
    own = document.read(file) if in_rack else None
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
    if not (saved := load(state.site.name)) or saved.configuration.own:
        return None
    write_durably(kept := file.with_suffix(".single.json"), file.read_text())
    write_durably(file, None)
    return kept


class FileStore:
    """Bypass is a file of its own, so that it can be set and seen without a controller."""

    def __init__(self, state: State, save: bool = True) -> None:
        self._file = paths.state_file(state.site.name)
        self._bypass = paths.bypass_file(state.site.name)
        self._saved: Json = {}
        self._state = state
        if save:
            self._save(state)

    def read(self) -> State:
        if (bypass := self._bypass.exists()) != self._state.bypass:
            self._state = replace(self._state, bypass=bypass)
        return self._state

    async def admit(self, state: State) -> None:
        pass

    async def write(self, state: State) -> None:
        self._save(state)

    def _save(self, state: State) -> None:
        if (saved := encode(state)) != self._saved:
            write_durably(self._file, json.dumps(saved, indent=2) + "\n")
        self._saved, self._state = saved, state
