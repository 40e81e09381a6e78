"""Asks a running controller for things."""

from collections.abc import Iterable

from maelstrom import lines, paths
from maelstrom.errors import MaelstromError
from maelstrom.lines import Json

# A controller that is loading a pipeline answers only afterwards.
PATIENCE = 70


def sites() -> list[str]:
    """The sites that have a controller on this machine."""
    found = sorted(socket.parent.name for socket in paths.run_dir().glob("*/controller.sock"))
    if not found:
        raise MaelstromError(
            f"no controller is running under {paths.run_dir()}, or only root may see it: "
            "start one with `maelstrom run SITE.yaml`"
        )
    return found


def _ask(site: str, **request: object) -> Json:
    return lines.ask(paths.controller_socket(site), request, PATIENCE)


def status(site: str) -> Json:
    return _ask(site, op="status")


def reset(site: str, peers: Iterable[str] = ()) -> Json:
    """Empty the bins of these peers' channels, or of all."""
    return _ask(site, op="reset", peers=list(peers))


def reload(site: str) -> Json:
    """Have the controller read its site file again."""
    return _ask(site, op="reload")
