"""The commands that start an edge's parts, and those that only need files."""

import json
import os
from pathlib import Path
from typing import NoReturn

import click

from maelstrom.cli import common
from maelstrom.dataplane.p4 import compiler, tofino
from maelstrom.system import paths


def _become(program: str, *arguments: str | Path) -> NoReturn:
    os.execv(paths.binary(program), (program, *arguments))


@click.command()
@common.site_file
@common.as_json
def check(file: Path, as_json: bool) -> None:
    """Read a site file, and report its first mistake."""
    from maelstrom.config import sitefile
    from maelstrom.helper.control import configuration
    from maelstrom.model.state import State

    site = sitefile.load(file)
    if as_json:
        found = configuration(State(site))
        for peer, shown in zip(site.peers, found["peers"], strict=True):
            shown |= {"key": bool(peer.key), "auto": peer.auto, "max_overhead": peer.max_overhead}
        common.print_json({"site": site.name, "target": site.target.name, **found})
    else:
        click.echo(f"site {site.name} on {site.target.name} with {len(site.peers)} peer(s): fine")


@click.command()
@common.site_file
@click.option("--pipeline", is_flag=True, help="Replace a pipeline that differs. Cuts traffic.")
@click.option("--discard", is_flag=True, help="Drop all changes made through the API.")
@common.member_name
def run(file: Path, name: str, pipeline: bool, discard: bool) -> None:
    """Run a site's controller."""
    from maelstrom.cli import daemon

    common.start_logging()
    daemon.run(file, name, pipeline, discard)


@click.command()
@common.site_file
def helper(file: Path) -> None:
    """Run a site's helper."""
    from maelstrom.config import sitefile

    site = sitefile.site_name(file)
    places = ("--socket", paths.helper_socket(site), "--state", paths.state_dir(site))
    _become("maelstrom-helper", "run", *places, *["--xdp"] * sitefile.uses_xdp(file))


@click.command("wire")
@click.argument("direction", type=click.Choice(["up", "down"]))
@common.site_file
def wire_command(direction: str, file: Path) -> None:
    """Lay or remove the linux target's rules in the kernel, which outlive the controller."""
    from maelstrom.config import sitefile
    from maelstrom.dataplane.linux import kernel

    rules = kernel.rules_for(sitefile.interfaces(file))
    if direction == "down":
        rules.remove()
    elif not rules.is_laid():
        # The controller adds what depends on the rest of the file.
        rules.lay()


@click.command()
@common.site_file
def up(file: Path) -> None:
    """Run a site's helper and controller, until Ctrl-C. That leaves the network as it was."""
    from maelstrom.cli import supervisor

    common.start_logging()
    supervisor.up(file)


@click.command()
@click.argument("file", type=click.Path(path_type=Path), required=False)
def down(file: Path | None) -> None:
    """End `maelstrom up`, or undo what it left when it was killed. By default for every site."""
    from maelstrom.cli import supervisor

    sites = supervisor.down(file)
    click.echo("\n".join(f"Site {site} is down." for site in sites) or "No site was up.")


@click.command("compile")
@click.argument("target", type=click.Choice(list(compiler.BUILDS)))
@common.as_json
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


@click.command(context_settings={"ignore_unknown_options": True}, add_help_option=False)
@click.argument("arguments", nargs=-1, type=click.UNPROCESSED)
def pcap(arguments: tuple[str, ...]) -> None:
    """Protect or recover the packets of a capture file."""
    _become("maelstrom-pcap", *arguments)
