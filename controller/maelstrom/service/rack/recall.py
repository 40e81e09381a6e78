"""For a controller that joins a rack with no copy of the rack's state."""

import asyncio
import json

from maelstrom.model.errors import MaelstromError
from maelstrom.model.site import Rack
from maelstrom.service.rack.etcd import Etcd


def site_file(settings: Rack, site: str) -> str:
    """The text that the rack runs with, or none if etcd cannot tell."""

    async def ask() -> str:
        etcd = Etcd(settings, site)
        try:
            return str(json.loads((await etcd.read("state"))["state"].value)["text"])
        except (MaelstromError, ValueError, LookupError, TypeError):
            return ""
        finally:
            await etcd.close()

    return asyncio.run(ask())
