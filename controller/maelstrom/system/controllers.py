"""Finds the controllers on this machine."""

from maelstrom.model.errors import MaelstromError
from maelstrom.system import paths


def sites() -> list[str]:
    """The sites that have a controller on this machine."""
    found = sorted(socket.parent.name for socket in paths.run_dir().glob("*/controller.sock"))
    if not found:
        raise MaelstromError(
            f"no controller is running under {paths.run_dir()}, or only root may see it: "
            "start one with `maelstrom run SITE.yaml`"
        )
    return found


def only(found: list[str]) -> str:
    if len(found) > 1:
        raise MaelstromError(f"name the site: {' or '.join(found)}")
    return found[0]
