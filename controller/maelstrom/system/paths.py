"""Where programs, pipelines, sockets and saved state are."""

import contextlib
import os
import shutil
from pathlib import Path

from maelstrom.model.errors import MaelstromError
from maelstrom.system import lines

# A wheel carries the checkout's folders that are needed at run time, and the programs.
_BUNDLE = Path(__file__).resolve().parents[1] / "bundle"
INSTALLED = _BUNDLE.is_dir()
ROOT = _BUNDLE if INSTALLED else Path(__file__).resolve().parents[3]
DEPLOY = ROOT / "deploy"


def binary(name: str) -> Path:
    """Find one of the Rust programs: our own build, else one on PATH."""
    built = ROOT / ("bin" if INSTALLED else "helper/target/release") / name
    if built.exists():
        return built
    if installed := shutil.which(name):
        return Path(installed)
    cure = "this wheel was built without it" if INSTALLED else f"run `make setup` in {ROOT}"
    raise MaelstromError(f"{name} is not built: {cure}")


def pipeline_dir(target: str) -> Path:
    if INSTALLED:
        return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "maelstrom", target)
    return ROOT / "build" / target


def run_dir() -> Path:
    return Path(os.environ.get("MAELSTROM_RUN_DIR") or "/run/maelstrom")


def passing_state_dir(site: str) -> Path:
    """For a site that is not meant to outlast a reboot, such as the lab's."""
    return run_dir() / site / "state"


def state_dir(site: str) -> Path:
    passing, chosen = passing_state_dir(site), os.environ.get("MAELSTROM_STATE_DIR")
    if os.path.isdir(passing) or (os.environ.get("MAELSTROM_RUN_DIR") and not chosen):
        return passing
    return Path(chosen or "/var/lib/maelstrom", site)


def state_file(site: str) -> Path:
    return state_dir(site) / "state.json"


def bypass_file(site: str) -> Path:
    return state_dir(site).absolute() / "bypass"


def unsaved_state_file(site: str) -> Path:
    """Stands in for the state file while that cannot be written."""
    return run_dir() / site / "unsaved.json"


def bypass_override(site: str) -> Path:
    """Overrules the bypass file while that cannot be written or removed."""
    return run_dir().absolute() / site / "bypass.unsaved"


def known_sites() -> list[str]:
    """Those that have run on this machine, whether or not they do now."""
    lasting = state_dir("?").parent
    files = [*run_dir().glob("*/state/state.json"), *lasting.glob("*/state.json")]
    files += [*run_dir().glob("*/unsaved.json"), *run_dir().glob("*/controller.sock")]
    return sorted({file.parts[-3 if file.parts[-2] == "state" else -2] for file in files})


def helper_socket(site: str, member: str | None = None) -> Path:
    return run_dir() / site / (f"helper-{member}.sock" if member else "helper.sock")


def carrier_note(site: str) -> Path:
    return run_dir() / site / "held-down"


def supervisor_socket(site: str) -> Path:
    return run_dir() / site / "up.sock"


def switch_socket(site: str) -> Path:
    return run_dir() / site / "switch.sock"


def controller_socket(site: str, member: str | None = None) -> Path:
    return run_dir() / site / (f"controller-{member}.sock" if member else "controller.sock")


def offer_controller(site: str, member: str, leads: bool) -> None:
    """The site's socket leads to its rack's leader, or else to a controller on this machine."""
    link, own = controller_socket(site), controller_socket(site, member)
    with contextlib.suppress(OSError):
        if link.resolve() != own.resolve() and (leads or not lines.listens(link)):
            (draft := own.with_suffix(".link")).unlink(missing_ok=True)
            draft.symlink_to(own.name)
            draft.replace(link)
