"""`maelstrom init` and `maelstrom export`."""

import json
import shlex
import sys
from pathlib import Path
from string import Template

import click

from maelstrom.cli import common
from maelstrom.model.errors import MaelstromError
from maelstrom.model.targets import TARGETS
from maelstrom.system import paths

_DEPLOY = paths.ROOT / "deploy"
_WIRING = {
    "linux": "# The two ports of the wire. They must have no address.\n"
    "ports:\n  lan: {lan}\n  wan: {wan}",
    "switch": "# The switch's ports and its P4Runtime server.\n"
    "# ports: {{lan: 1, wan: 2, helper: 3}}\nswitch:\n  address: 127.0.0.1:9559\n"
    "  # tls: {{ca: ca.pem, cert: controller.pem, key: controller.key}}\n"
    "helper:\n  interface: helper0\n"
    "# Take each of these down when the other loses its carrier.\n# carrier: [{lan}, {wan}]",
    "chip": "# Device ports: 128 times the pipe, plus the port. Loopbacks need their own pipe.\n"
    "ports:\n  lan: 4\n  wan: 12\n  helper: 20\n  return: 68\n  loopbacks: [128, 132, 136, 140]\n"
    "switch:\n  address: 127.0.0.1:9559\nhelper:\n  interface: helper0",
}


def _write(file: Path, text: str, mode: str) -> None:
    try:
        if file.exists() and not file.is_file():
            raise MaelstromError(f"cannot write {file}: it is not a regular file")
        file.parent.mkdir(parents=True, exist_ok=True)
        with file.open(mode) as stream:
            stream.write(text)
    except OSError as error:
        cause = "it exists, and is left as it is" if file.is_file() and mode == "x" else None
        raise MaelstromError(f"cannot write {file}: {cause or error.strerror}") from None


@click.command(context_settings={"show_default": True})
@click.argument("file", type=click.Path(path_type=Path), default="site.yaml")
@click.option("--site", default="a")
@click.option("--target", default="linux", type=click.Choice(list(TARGETS), case_sensitive=False))
@click.option("--lan", default="lan0", help="The interface towards the site.")
@click.option("--wan", default="wan0", help="The interface towards the long link.")
@click.option("--address", default="10.1.0.253", help="The edge's own.")
@click.option("--gateway", help="The router on the WAN side.")
@click.option("--prefix", "prefixes", multiple=True, default=["10.1.0.0/24"], help="The site's.")
@click.option("--peer", default="b")
@click.option("--peer-address", default="10.2.0.253")
@click.option("--peer-prefix", "peer_prefixes", multiple=True, default=["10.2.0.0/24"])
def init(
    file: Path,
    target: str,
    gateway: str | None,
    prefixes: tuple[str, ...],
    peer_prefixes: tuple[str, ...],
    **names: str,
) -> None:
    """Write a commented site file. FILE may be - for standard output."""
    from maelstrom.config import document, sitefile

    chosen = TARGETS[target]
    wiring = _WIRING["chip" if chosen.is_chip else "switch" if chosen.has_switch else "linux"]
    text = Template((_DEPLOY / "site.yaml.template").read_text()).substitute(
        names,
        target=target,
        wiring=wiring.format(**names),
        gateway=f"gateway: {gateway}" if gateway else "# gateway: 10.1.0.254",
        prefixes=json.dumps(prefixes),
        peer_prefixes=json.dumps(peer_prefixes),
    )
    try:
        sitefile.read(document.parse(file, text))
    except MaelstromError as error:
        raise MaelstromError(f"nothing was written, since it would be refused: {error}") from None
    if str(file) == "-":
        return click.echo(text, nl=False)
    _write(file, text, "x")
    click.echo(f"Wrote {file}. Edit it, and then run `maelstrom check {file}`.")


@click.group()
def export() -> None:
    """Write files for other programs."""


@export.command()
@click.argument("folder", type=click.Path(path_type=Path))
def units(folder: Path) -> None:
    """Write the systemd units, which start this very installation, into FOLDER."""
    command = shlex.join([sys.executable, "-P", "-m", "maelstrom"]).replace("%", "%%")
    for unit in sorted((_DEPLOY / "systemd").iterdir()):
        _write(
            folder / unit.name, unit.read_text().replace("/usr/local/bin/maelstrom", command), "w"
        )
        click.echo(f"Wrote {folder / unit.name}")


@export.command()
def alerts() -> None:
    """Print the alert rules for Prometheus."""
    click.echo((_DEPLOY / "alerts.yaml").read_text(), nl=False)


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
