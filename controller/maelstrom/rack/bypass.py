"""Keeps a controller's bypass file and the rack's key alike, whichever of the two is changed."""

from maelstrom import bypass, paths, store
from maelstrom.rack.election import Election
from maelstrom.rack.etcd import Etcd

_KEY = "bypass"
# A file that says anything else is an operator's, which etcd has yet to hear of.
_SHARED = "The rack is in bypass. `maelstrom bypass off` ends that.\n"


class SharedBypass:
    def __init__(self, etcd: Etcd, site: str) -> None:
        self._etcd, self._site = etcd, site
        self._was_on = False

    def look(self) -> str | None:
        try:
            return paths.bypass_file(self._site).read_text(errors="replace")
        except FileNotFoundError:
            return None

    async def follow(self, election: Election, before: str | None) -> None:
        """`before` is what `look` gave before the election's view was read."""
        if (text := self.look()) != before:
            return
        on = _KEY in election.view and election.view[_KEY].value == "on"
        if text not in (None, _SHARED) or (text is None and self._was_on):
            on = text is not None
            await self._etcd.write({_KEY: "on" if on else "off"})
            if self.look() != text:
                self._was_on = on
                return
        if not on and text is not None:
            bypass.mark(self._site, False)
        elif on and text != _SHARED:
            store.write_durably(paths.bypass_file(self._site), _SHARED)
        self._was_on = on
