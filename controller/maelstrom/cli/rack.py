"""`maelstrom rack`."""

from ipaddress import ip_address
from pathlib import Path

import click

from maelstrom.cli import common, watching
from maelstrom.model import scalars
from maelstrom.system import paths

_helper = click.argument("name")


def _reachable(text: str) -> str:
    found = scalars.listen(text)
    if not found or ip_address(found[0]).is_unspecified:
        raise ValueError(f"{text!r} is not an address that controllers can connect to")
    return f"[{found[0]}]:{found[1]}" if ":" in found[0] else f"{found[0]}:{found[1]}"


@click.group()
def rack() -> None:
    """Spread an edge over several helpers. `maelstrom status` shows them."""


@rack.command()
@common.site_file
@common.member_name
@click.option("--listen", metavar="HOST:PORT", help="For controllers on other machines.")
@click.option("--port", type=click.IntRange(1, 511), help="The switch's port to this helper.")
@click.option("--interface", help="Its own end of that link. By default helper.interface.")
def helper(
    file: Path, name: str, listen: str | None, port: int | None, interface: str | None
) -> None:
    """Run one of a rack's helpers. When stopped, it first hands its shards on."""
    from maelstrom.config import sitefile
    from maelstrom.model.assignment import Member
    from maelstrom.service.rack import agent

    site, settings = sitefile.site_name(file), sitefile.rack_settings(file)
    if not settings:
        raise click.ClickException(f"{file} has no `rack`: add it, or run `maelstrom helper`")
    address = f"unix:{paths.helper_socket(site, name).absolute().with_suffix('.rack')}"
    if listen:
        try:
            address = _reachable(listen)
        except ValueError as error:
            raise click.BadParameter(str(error), param_hint="--listen") from None
    common.start_logging()
    agent.run(settings, site, name, Member(address, port, interface), sitefile.uses_xdp(file))


@rack.command()
@_helper
@common.site_option
@common.as_json
def drain(name: str, site: str | None, as_json: bool) -> None:
    """Move a helper's shards to the others, and give it none until it is resumed."""
    watching.print_statuses([common.client(site).drain_helper(name)], as_json)


@rack.command()
@_helper
@common.site_option
@common.as_json
def resume(name: str, site: str | None, as_json: bool) -> None:
    """Let a drained helper take shards again."""
    watching.print_statuses([common.client(site).drain_helper(name, False)], as_json)


@rack.command()
@_helper
@common.site_option
@common.as_json
def remove(name: str, site: str | None, as_json: bool) -> None:
    """Forget a helper that has stopped for good."""
    watching.print_statuses([common.client(site).remove_helper(name)], as_json)
