"""A site's configuration: its file as last read, and the API's changes on top."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, Literal, Self

from maelstrom.config import inherited, overrides, roles, sitefile
from maelstrom.config.document import Doubts, Spellings, Value, spell_key
from maelstrom.config.overrides import Override, Plain
from maelstrom.model import numbering
from maelstrom.model.errors import Conflict, MaelstromError
from maelstrom.model.site import Site
from maelstrom.model.state import State

Preference = Literal["file", "api"]
# In a rack, each controller takes these from its own file.
_OWN_KEYS = ("target", "attach", "ports", "switch", "carrier", "api", "rack")


@lru_cache(maxsize=1)
def _plain(file: Path, text: str) -> Plain:
    return overrides.plain(inherited.parse(file, text))


@dataclass(frozen=True)
class Configuration:
    file: Path
    text: str
    changes: tuple[Override, ...] = ()
    # As `numbering` has them.
    channels: Mapping[str, int] = field(default_factory=dict)
    # In a rack `text` may be from another machine, and this is the file here.
    own: str | None = None
    # The spellings of the configuration that this one follows. A saved one is excused whole.
    excused: Spellings | None = field(default=None, compare=False, repr=False)

    @classmethod
    def of(cls, state: State) -> Self:
        assert isinstance(state.configuration, cls)
        return state.configuration

    def read(self, file: Path) -> str:
        return inherited.read(file, self.own or self.text)

    @cached_property
    def _root(self) -> Value:
        root = inherited.parse(self.file, self.text)
        if self.own in (None, self.text):
            return root
        return root.with_keys(_OWN_KEYS, inherited.parse(self.file, self.own or ""))

    @cached_property
    def _written(self) -> Plain:
        sitefile.check_format(self._root)
        return overrides.plain(self._root)

    @cached_property
    def _changed(self) -> Value:
        return overrides.applied(self._root, self.changes) if self.changes else self._root

    @cached_property
    def _spellings(self) -> Spellings:
        return self._root.spellings() | self._changed.spellings() if self.text else frozenset()

    @property
    def document(self) -> Plain:
        """What a site file with the same effect would say."""
        return overrides.plain(self._changed)

    @cached_property
    def conflicts(self) -> list[str]:
        found = overrides.conflicts(self.changes, self._written)
        return [overrides.describe(each, self._written) for each in found]

    def site(self, check_interface: Callable[[str], object] = str) -> Site:
        doubts = Doubts(self.excused, inherited.doubts(self.file, self.text))
        site = sitefile.read(replace(self._changed, doubts=doubts), check_interface)
        return numbering.numbered(replace(site, doubts=tuple(doubts.found)), self.channels)

    def numbered(self, site: Site) -> Self:
        return replace(self, channels=numbering.numbers(site))

    def file_differs(self) -> bool:
        """Whether reading the file again would change anything."""
        try:
            text = inherited.read(self.file, self.text)
            return text != self.text and _plain(self.file, text) != self._written
        except MaelstromError:
            return True

    def patched(self, patch: Mapping[str, Any]) -> Self:
        wanted = overrides.merged(self.document, patch)
        given = {spell_key(key): value for key, value in patch.items()}
        if given.get("peers") == []:
            raise MaelstromError(
                "peers: an empty list may mean no change or the removal of every peer: write {} "
                "for no change, or null to remove them all"
            )
        for role in roles.SWITCHED:
            if role in given and wanted.get(role) == {}:
                raise MaelstromError(f"{role}: {roles.NO_KEYS}")
        return self.replaced(wanted)

    def replaced(self, wanted: Plain) -> Self:
        changes = overrides.renewed(self.changes, self._written, wanted)
        return replace(self, changes=changes, excused=self._spellings)

    def reread(self, file: Path | None = None, discard: bool = False) -> Self:
        """With the file as it is now. Conflicts remain, and there the API's value holds."""
        file = file or self.file
        text = self.read(file)
        own = self.own and text
        new = replace(self, file=file, text=text, changes=(), own=own, excused=self._spellings)
        if discard:
            return new
        return replace(new, changes=overrides.pending(self.changes, new._written))

    def resolved(self, prefer: Preference | None) -> Self:
        if prefer == "api":
            return replace(self, changes=overrides.confirmed(self.changes, self._written))
        if self.conflicts and not prefer:
            raise Conflict(
                f"{self.file} and the API have both changed {'; '.join(self.conflicts)}. "
                "Reload with --prefer file or --prefer api"
            )
        lost = overrides.conflicts(self.changes, self._written)
        return replace(self, changes=tuple(each for each in self.changes if each not in lost))

    def site_or_hint(self, check_interface: Callable[[str], object]) -> Site:
        """For a file that was just read, whose mistakes may be none without the API's changes."""
        try:
            return self.site(check_interface)
        except MaelstromError as error:
            replace(self, changes=()).site(check_interface)
            keys = ", ".join(each.key for each in self.changes)
            raise Conflict(
                f"{error}. The file does not go with what the API has changed ({keys}): "
                "edit it, or drop those changes with --discard"
            ) from None
