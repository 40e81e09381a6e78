"""The `maelstrom` command. Each command imports what it needs, so that all start quickly."""

import json
import logging
import os
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any, NoReturn

import click

from maelstrom import compiler, control, paths, plan_cli, tofino
from maelstrom.errors import MaelstromError
from maelstrom.lines import Json
from maelstrom.site import Interfaces, Site

# The lab adds its commands here, so that the controller need not know of it.
PLUGINS = "maelstrom.commands"

as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
site_file = click.argument("file", type=click.Path(path_type=Path))
site_name = click.argument("site", required=False, envvar="MAELSTROM_SITE")


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted([*self.commands, *entry_points(group=PLUGINS).names])

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name in self.commands:
            return self.commands[cmd_name]
        return next((point.load() for point in entry_points(group=PLUGINS, name=cmd_name)), None)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except MaelstromError as error:
            raise click.ClickException(str(error)) from None


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="maelstrom-fec")
def main() -> None:
    """Mask packet loss on long links."""


main.add_command(plan_cli.plan)


def _load(file: Path) -> Site:
    from maelstrom import sitefile

    return sitefile.load(file)


def _become(program: str, *arguments: str) -> NoReturn:
    os.execv(paths.binary(program), [program, *arguments])


def _only(site: str | None) -> str:
    found = [site] if site else control.sites()
    if len(found) > 1:
        raise MaelstromError(f"name the site: {' or '.join(found)}")
    return found[0]


def _print(statuses: list[Json], as_json: bool) -> None:
    if as_json:
        click.echo(json.dumps(statuses[0] if len(statuses) == 1 else statuses, indent=2))
        return
    from maelstrom import display

    for number, status in enumerate(statuses):
        if number:
            click.echo()
        display.show(status)


@main.command()
@site_file
@as_json
def check(file: Path, as_json: bool) -> None:
    """Read a site file, and report its first mistake."""
    from maelstrom.helper import configuration
    from maelstrom.state import State

    site = _load(file)
    if as_json:
        found = {"site": site.name, "target": site.target.name, **configuration(State(site))}
        click.echo(json.dumps(found, indent=2))
    else:
        click.echo(f"site {site.name} on {site.target.name} with {len(site.peers)} peer(s): fine")


@main.command()
@site_file
def run(file: Path) -> None:
    """Run a site's controller."""
    from maelstrom import daemon

    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    # The reconciler reports a lost switch once; finsy would at every attempt.
    logging.getLogger("finsy").setLevel(logging.CRITICAL)
    daemon.run(file)


@main.command()
@site_file
def helper(file: Path) -> None:
    """Run a site's helper."""
    _become("maelstrom-helper", "run", "--socket", str(paths.helper_socket(_load(file).name)))


@main.command()
@site_name
@as_json
def status(site: str | None, as_json: bool) -> None:
    """Show the counters of one site, or of all on this machine."""
    _print([control.status(name) for name in ([site] if site else control.sites())], as_json)


@main.command()
@site_name
@as_json
def reload(site: str | None, as_json: bool) -> None:
    """Apply an edited site file: all of it, or none."""
    _print([control.reload(_only(site))], as_json)


@main.command()
@site_name
@click.option("--peer", "peers", multiple=True, help="Only this peer's. May be repeated.")
@as_json
def reset(site: str | None, peers: tuple[str, ...], as_json: bool) -> None:
    """Empty the bins, and start a new epoch."""
    _print([control.reset(_only(site), peers)], as_json)


@main.command("wire")
@click.argument("direction", type=click.Choice(["up", "down"]))
@site_file
def wire_command(direction: str, file: Path) -> None:
    """Start or stop the linux target's forwarding, which outlives the controller."""
    from maelstrom import wire

    site = _load(file)
    if not isinstance(site.attachment, Interfaces):
        raise MaelstromError(f"{file}: on {site.target.name} the switch forwards, not the kernel")
    lan, wan = site.attachment.lan, site.attachment.wan
    if direction == "down":
        wire.disconnect(lan, wan)
    else:
        wire.connect(lan, wan, *site.claimed)


@main.command("compile")
@click.argument("target", type=click.Choice(list(compiler.BUILDS)))
@as_json
def compile_command(target: str, as_json: bool) -> None:
    """Compile the P4 pipeline, if its sources have changed."""
    pipeline = compiler.ensure(target)
    usage = tofino.usage(pipeline.program.parent) if target in tofino.ARCHITECTURES else {}
    if as_json:
        click.echo(json.dumps({**vars(pipeline), "usage": usage}, default=str))
        return
    click.echo(pipeline.program)
    for pipe, resources in usage.items():
        listed = (f"{name} {used} of {there}" for name, (used, there) in resources.items())
        click.echo(f"{target}, {pipe} pipe: {', '.join(listed)}")


@main.command(context_settings={"ignore_unknown_options": True}, add_help_option=False)
@click.argument("arguments", nargs=-1, type=click.UNPROCESSED)
def pcap(arguments: tuple[str, ...]) -> None:
    """Protect or recover the packets of a capture file."""
    _become("maelstrom-pcap", *arguments)
