"""`maelstrom export`."""

import shlex
import sys
from pathlib import Path

import click

from maelstrom.cli import common
from maelstrom.model import ports
from maelstrom.system import files, paths


@click.group()
def export() -> None:
    """Write files for other programs."""


@export.command()
@click.argument("folder", type=click.Path(path_type=Path))
def units(folder: Path) -> None:
    """Write the systemd units, which start this very installation, into FOLDER."""
    command = shlex.join([sys.executable, "-P", "-m", "maelstrom"]).replace("%", "%%")
    for unit in sorted((paths.DEPLOY / "systemd").iterdir()):
        text = unit.read_text().replace("/usr/local/bin/maelstrom", command)
        files.write_for_user(folder / unit.name, text, replace=True)
        click.echo(f"Wrote {folder / unit.name}")


@export.command()
@common.site_file
@click.option(
    "--helper-port",
    "helpers",
    multiple=True,
    type=ports.port,
    metavar="9/0",
    help="The port of another of a rack's helpers. May be repeated.",
)
def chassis(file: Path, helpers: tuple[int, ...]) -> None:
    """Print Stratum's chassis config for the Tofino of the site file FILE."""
    from maelstrom.config import sitefile
    from maelstrom.dataplane.p4.p4runtime.chassis import text

    click.echo(text(sitefile.load(file), helpers), nl=False)


@export.command()
def alerts() -> None:
    """Print the alert rules for Prometheus."""
    click.echo((paths.DEPLOY / "alerts.yaml").read_text(), nl=False)


@export.command()
def dashboard() -> None:
    """Print a dashboard for Grafana."""
    from maelstrom.api.dashboard import build

    common.print_json(build())


@export.command()
def schema() -> None:
    """Print the site file's JSON Schema, for editors."""
    from maelstrom.config.schema import for_editors

    common.print_json(for_editors())


@export.command()
def openapi() -> None:
    """Print the API's description."""
    from maelstrom.api.server import application

    common.print_json(application().openapi())
