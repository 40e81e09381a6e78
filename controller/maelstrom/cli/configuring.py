"""`maelstrom peer`, `channel`, `config` and `reload`."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal

import click

from maelstrom.cli import common, watching
from maelstrom.model.codes import SPELLINGS
from maelstrom.model.errors import MaelstromError

_Command = Callable[..., Any]


def _options(*options: Callable[[_Command], _Command]) -> Callable[[_Command], _Command]:
    def decorate(command: _Command) -> _Command:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


_changes = _options(common.site_option, common.dry_run, common.as_json)
_channel_keys = _options(
    click.option("--code", help=f"{SPELLINGS}."),
    click.option("--max-overhead", metavar="25%", help="The cap that auto keeps to."),
    click.option("--delayed/--no-delayed", default=None, help="Delayed XORs."),
    click.option("--by-size/--no-by-size", default=None, help="Bins for each size of packet."),
    click.option("--one-way/--no-one-way", default=None, help="Send even to a silent peer."),
    click.option("--flush-age", metavar="10ms"),
    click.option("--budget", metavar="1Mbit/s", help="The rate up to which bins are flushed."),
    click.option("--shards", metavar="1", help="Parts by address pair; alike at both edges."),
    click.option("--block-codes/--no-block-codes", default=None, help="Let auto choose rs."),
    click.option("--in-order/--no-in-order", default=None, help="Release its packets in order."),
    click.option("--hold", metavar="50ms", help="How long they may wait for that."),
    click.option("--rate-control", help="rounds, asynch, proactive or off."),
    click.option("--aggregate/--no-aggregate", default=None, help="Pack small packets together."),
    click.option("--aggregate-below", metavar="512B"),
    click.option("--aggregate-delay", metavar="2ms"),
    click.option(
        "--group", "groups", multiple=True, help="Once for each multicast group to carry."
    ),
)
_peer_keys = _options(
    click.option("--address", help="The peer's edge.address."),
    click.option("--prefix", "prefixes", multiple=True, help="Once for each of its prefixes."),
    click.option("--key-file", type=click.Path(), help="On the controller's machine."),
    _channel_keys,
)


def _given(keys: dict[str, Any]) -> dict[str, Any]:
    if keys.get("key_file"):
        keys["key_file"] = str(Path(keys["key_file"]).absolute())
    return {key: value for key, value in keys.items() if value not in (None, ())}


@click.group()
def peer() -> None:
    """Add, change and remove peers."""


@peer.command("list")
@common.site_option
@common.as_json
def list_peers(site: str | None, as_json: bool) -> None:
    """Show each peer's settings."""
    peers = {n: p.model_dump(exclude_none=True) for n, p in common.client(site).peers().items()}
    common.print_json(peers) if as_json else _print_yaml(peers)


@peer.command("add")
@click.argument("name")
@_peer_keys
@_changes
def add_peer(name: str, site: str | None, dry_run: bool, as_json: bool, **keys: Any) -> None:
    """Add a peer, and the channel to it."""
    from maelstrom.client import PeerSettings

    change = common.client(site).add_peer(name, PeerSettings(**_given(keys)), dry_run=dry_run)
    common.print_change(change, as_json)


@peer.command("set")
@click.argument("name")
@_peer_keys
@_changes
def set_peer(name: str, site: str | None, dry_run: bool, as_json: bool, **keys: Any) -> None:
    """Change the settings that are given."""
    from maelstrom.client import PeerSettings

    change = common.client(site).change_peer(name, PeerSettings(**_given(keys)), dry_run=dry_run)
    common.print_change(change, as_json)


@peer.command("remove")
@click.argument("name")
@_changes
def remove_peer(name: str, site: str | None, dry_run: bool, as_json: bool) -> None:
    """Remove a peer. Its traffic still passes."""
    common.print_change(common.client(site).remove_peer(name, dry_run=dry_run), as_json)


@click.group()
def channel() -> None:
    """Add, change and remove the channel to a peer."""


@channel.command("list")
@common.site_option
@common.as_json
def list_channels(site: str | None, as_json: bool) -> None:
    """Show each channel's code and counters."""
    status = common.client(site).status()
    common.print_json(status.peers) if as_json else watching.print_statuses([status], False)


@channel.command("add")
@click.argument("name", metavar="PEER")
@_channel_keys
@_changes
def add_channel(name: str, site: str | None, dry_run: bool, as_json: bool, **keys: Any) -> None:
    """Protect the traffic to a peer. What is not given takes its default."""
    from maelstrom.client import ChannelSettings

    change = common.client(site).add_channel(name, ChannelSettings(**_given(keys)), dry_run=dry_run)
    common.print_change(change, as_json)


@channel.command("set")
@click.argument("name", metavar="PEER")
@_channel_keys
@_changes
def set_channel(name: str, site: str | None, dry_run: bool, as_json: bool, **keys: Any) -> None:
    """Change the settings that are given."""
    from maelstrom.client import ChannelSettings

    settings = ChannelSettings(**_given(keys))
    common.print_change(
        common.client(site).change_channel(name, settings, dry_run=dry_run), as_json
    )


@channel.command("interleaves")
@click.argument("name", metavar="PEER")
@click.argument("spelled", metavar="I1,I2,...")
@click.option("--r", type=int, help="By default that of the code in use.")
@_changes
def set_interleaves(
    name: str, spelled: str, r: int | None, site: str | None, dry_run: bool, as_json: bool
) -> None:
    """Fix the code at these interleaves. That ends auto."""
    try:
        numbers = [int(text) for text in spelled.split(",")]
    except ValueError:
        raise MaelstromError(f"{spelled!r} is not a list of interleaves such as 1,19,41") from None
    change = common.client(site).set_interleaves(name, numbers, r, dry_run=dry_run)
    common.print_change(change, as_json)


@channel.command("remove")
@click.argument("name", metavar="PEER")
@_changes
def remove_channel(name: str, site: str | None, dry_run: bool, as_json: bool) -> None:
    """Keep the peer, with the code off."""
    common.print_change(common.client(site).remove_channel(name, dry_run=dry_run), as_json)


def _print_yaml(document: object) -> None:
    from ruamel.yaml import YAML

    YAML().dump(document, sys.stdout)


def _nested(key: str, value: object) -> dict[str, Any]:
    first, _, rest = key.partition(".")
    return {first: _nested(rest, value) if rest else value}


@click.group()
def config() -> None:
    """Show or change any key of the site file, in the running controller."""


@config.command("show")
@common.site_option
@common.as_json
def show_config(site: str | None, as_json: bool) -> None:
    """Print a site file with the API's changes in it."""
    found = common.client(site).config()
    if as_json:
        return common.print_json(found)
    for change in found.changes:
        click.echo(f"# {change.key} was changed through the API.")
    _print_yaml(found.document)


@config.command("set")
@click.argument("settings", metavar="KEY=VALUE...", nargs=-1, required=True)
@_changes
def set_config(settings: tuple[str, ...], site: str | None, dry_run: bool, as_json: bool) -> None:
    """Change keys all at once, as in: repairs.dscp=8 'exclude=[{port: 53}]'

    An empty value removes the key.
    """
    from maelstrom.config import document, overrides, syntax

    def merge(patch: dict[str, Any], more: dict[str, Any]) -> None:
        for key, value in more.items():
            if isinstance(value, dict) and isinstance(patch.get(key), dict):
                merge(patch[key], value)
            else:
                patch[key] = value

    patch: dict[str, Any] = {}
    for setting in settings:
        key, equals, text = setting.partition("=")
        if not equals:
            raise MaelstromError(f"{setting!r} is not KEY=VALUE, such as repairs.dscp=8")
        if len(path := tuple(key.split("."))) > syntax.MAX_DEPTH:
            raise MaelstromError(f"{key[:40]}: {syntax.TOO_DEEP}")
        given = document.parse(Path(key), text or "null")
        value = None if given.is_empty else overrides.plain(given, path, strict=True)
        merge(patch, _nested(key, value))
    common.print_change(common.client(site).patch_config(patch, dry_run=dry_run), as_json)


@click.command()
@common.site_name
@click.option("--prefer", type=click.Choice(["file", "api"]), help="Where both changed a key.")
@click.option("--discard", is_flag=True, help="Drop all changes made through the API.")
@click.option("--pipeline", is_flag=True, help="Replace a pipeline that differs. Cuts traffic.")
@common.dry_run
@common.as_json
def reload(
    site: str | None, prefer: Literal["file", "api"] | None, as_json: bool, **flags: bool
) -> None:
    """Apply an edited site file: all of it, or none."""
    common.print_change(common.client(site).reload(prefer=prefer, **flags), as_json)
