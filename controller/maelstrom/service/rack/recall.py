"""For a controller that joins a rack with no copy of the rack's state."""

import asyncio
import json
from pathlib import Path

from maelstrom.config import sitefile
from maelstrom.model.errors import MaelstromError


def site_file(file: Path) -> str:
    """The text that the rack runs with, if the file needs it as an excuse and etcd can tell."""
    if not (settings := sitefile.rack_settings(file)) or sitefile.is_sound(file):
        return ""
    # Its HTTP client takes a while to import, and a single edge does without.
    from maelstrom.service.rack.etcd import Etcd

    async def ask() -> str:
        etcd = Etcd(settings, sitefile.site_name(file))
        try:
            return str(json.loads((await etcd.read("state"))["state"].value)["text"])
        except (MaelstromError, ValueError, LookupError, TypeError):
            return ""
        finally:
            await etcd.close()

    return asyncio.run(ask())
