"""What running an edge changes in this machine's network, and how to put that back."""

import contextlib
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from maelstrom.dataplane.linux import nettools, return_port, wire
from maelstrom.dataplane.linux.carrier import Carrier
from maelstrom.model.site import Interfaces, Machine, Site


@dataclass(frozen=True)
class Footprint:
    """It is taken beforehand, and holds only what JSON can."""

    # A router's or a host's one interface, or a wire's two. A switch has none.
    ports: list[str]
    carrier: list[str]
    were_down: list[str]
    was_forwarding: bool

    @classmethod
    def of(cls, site: Site) -> Self:
        """Raises if the site's ports cannot be used."""
        attached, carrier = site.attachment, list(site.carrier or ())
        if not isinstance(attached, Interfaces):
            return cls([attached.wan] if isinstance(attached, Machine) else [], carrier, [], False)
        ports, links = [attached.lan, attached.wan], nettools.links()
        wire.check(*ports)
        down = [port for port in ports if "UP" not in links[port]["flags"]]
        return cls(ports, carrier, down, wire.is_connected(attached.lan, attached.wan))

    def erase(self, carrier_note: Path) -> None:
        if self.carrier:
            with contextlib.suppress(OSError):
                Carrier((self.carrier[0], self.carrier[1]), carrier_note).release()
        match self.ports:
            case [wan]:
                return_port.remove(wan)
            case [lan, wan] if self.was_forwarding and wire.is_connected(lan, wan):
                wire.strip(lan, wan)
            case [lan, wan]:
                wire.disconnect(lan, wan)
                present = nettools.links().keys() & self.were_down
                nettools.batch("ip", (f"link set dev {port} down" for port in present))
