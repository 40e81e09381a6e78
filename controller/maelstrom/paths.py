"""Where programs, pipelines and sockets are."""

import os
import shutil
from pathlib import Path

from maelstrom.errors import MaelstromError

CHECKOUT = Path(__file__).resolve().parents[2]


def binary(name: str) -> Path:
    """Find one of the Rust programs: the checkout's own build, else one on PATH."""
    built = CHECKOUT / "helper/target/release" / name
    if built.exists():
        return built
    if installed := shutil.which(name):
        return Path(installed)
    raise MaelstromError(f"{name} is not built: run `make setup` in {CHECKOUT}")


def pipeline_dir(target: str) -> Path:
    return CHECKOUT / "build" / target


def run_dir() -> Path:
    return Path(os.environ.get("MAELSTROM_RUN_DIR") or "/run/maelstrom")


def helper_socket(site: str) -> Path:
    return run_dir() / site / "helper.sock"


def switch_socket(site: str) -> Path:
    return run_dir() / site / "switch.sock"


def controller_socket(site: str) -> Path:
    return run_dir() / site / "controller.sock"
