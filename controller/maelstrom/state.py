"""The desired state: everything that the reconciler makes true."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Protocol

from maelstrom.errors import MaelstromError
from maelstrom.site import Site


@dataclass(frozen=True)
class State:
    site: Site
    # Rises with every change.
    version: int = 1
    # How often each peer's bins were reset. A new count starts a new epoch.
    resets: Mapping[str, int] = field(default_factory=dict)

    def with_site(self, site: Site) -> "State":
        return replace(self, site=site, version=self.version + 1)

    def with_reset(self, names: list[str]) -> "State":
        known = [peer.name for peer in self.site.peers]
        for name in names:
            if name not in known:
                raise MaelstromError(f"there is no peer {name!r}; the peers are {', '.join(known)}")
        counts = {name: self.resets.get(name, 0) + 1 for name in names or known}
        return replace(self, resets={**self.resets, **counts}, version=self.version + 1)


class Store(Protocol):
    def read(self) -> State: ...

    def write(self, state: State) -> None: ...


class RunDirStore:
    """Takes the site from its file, and keeps the rest for as long as a helper keeps its own."""

    def __init__(self, file: Path, site: Site) -> None:
        self._file = file
        try:
            saved = json.loads(file.read_text())
            self._state = State(site, int(saved["version"]) + 1, dict(saved["resets"]))
        except (OSError, ValueError, KeyError, TypeError):
            # Starting afresh costs no more than one reset of the bins.
            self._state = State(site)

    def read(self) -> State:
        return self._state

    def write(self, state: State) -> None:
        draft = self._file.with_suffix(".new")
        draft.write_text(json.dumps({"version": state.version, "resets": state.resets}))
        draft.replace(self._file)
        self._state = state
