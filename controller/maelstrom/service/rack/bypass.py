"""Keeps a controller's bypass file and the rack's key alike, whichever of the two is changed."""

from maelstrom.service import bypass_flag
from maelstrom.service.bypass_flag import OFF, ON, RACK
from maelstrom.service.rack.election import Election
from maelstrom.service.rack.etcd import Etcd

_KEY = "bypass"


class SharedBypass:
    def __init__(self, etcd: Etcd, site: str) -> None:
        self._etcd, self._site = etcd, site
        self._was_on = False

    def look(self) -> str:
        return bypass_flag.read(self._site)

    async def follow(self, election: Election, before: str) -> None:
        """`before` is what `look` gave before the election's view was read."""
        if (here := self.look()) != before:
            return
        on = _KEY in election.view and election.view[_KEY].value == "on"
        if here == ON or (here == OFF and self._was_on):
            on = here == ON
            await self._etcd.write({_KEY: "on" if on else "off"})
            if self.look() != here:
                self._was_on = on
                return
        if here != (wanted := RACK if on else OFF):
            bypass_flag.write(self._site, wanted, "another of the rack's controllers")
        self._was_on = on
