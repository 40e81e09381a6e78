"""`maelstrom peer`, `channel`, `config` and `reload`."""

import functools
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import click

from maelstrom.cli import common, watching
from maelstrom.model.errors import MaelstromError
from maelstrom.model.keys import Key, keys_of
from maelstrom.model.site import OF_THE_PEER, Peer

if TYPE_CHECKING:
    from maelstrom.client import Change, Client

_Command = Callable[..., Any]


def _changes(call: Callable[..., "Change"]) -> Callable[..., None]:
    """Makes a command of a function that is given a client, and changes the configuration."""

    @common.site_option
    @common.dry_run
    @common.as_json
    @functools.wraps(call)
    def command(site: str | None, as_json: bool, **options: object) -> None:
        common.print_change(call(common.client(site), **options), as_json)

    return command


def _option(name: str, key: Key) -> Callable[[_Command], _Command]:
    flag = name.replace("_", "-")
    if key.is_flag:
        return click.option(f"--{flag}/--no-{flag}", default=None, help=key.help)
    if key.many:
        singular = re.sub("e?s$", "", flag)
        return click.option(f"--{singular}", name, multiple=True, help=f"{key.help} Once for each.")
    kind = click.Path() if key.read is Path else None
    return click.option(f"--{flag}", type=kind, metavar=key.default, help=key.help)


def _add_with_keys(group: click.Group, verb: str, method: str, summary: str) -> None:
    """A command that hands a peer's keys, or only its channel's, to this method of the client."""

    @_changes
    def command(client: "Client", name: str, dry_run: bool, **keys: Any) -> Any:
        from maelstrom.client import ChannelSettings, PeerSettings

        if keys.get("key_file"):
            keys["key_file"] = str(Path(keys["key_file"]).absolute())
        given = {key: value for key, value in keys.items() if value not in (None, ())}
        settings = (PeerSettings if group is peer else ChannelSettings)(**given)
        return getattr(client, method)(name, settings, dry_run=dry_run)

    for name, key in reversed(keys_of(Peer).items()):
        if group is peer or name not in OF_THE_PEER:
            _option(name, key)(command)
    click.argument("name", metavar=None if group is peer else "PEER")(command)
    group.command(verb, help=summary)(command)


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


@peer.command("remove")
@click.argument("name")
@_changes
def remove_peer(client: "Client", name: str, dry_run: bool) -> "Change":
    """Remove a peer. Its traffic still passes."""
    return client.remove_peer(name, dry_run=dry_run)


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


_SET = "Change the settings that are given."
_PROTECT = "Protect the traffic to a peer. What is not given takes its default."
_add_with_keys(peer, "add", "add_peer", "Add a peer, and the channel to it.")
_add_with_keys(peer, "set", "change_peer", _SET)
_add_with_keys(channel, "add", "add_channel", _PROTECT)
_add_with_keys(channel, "set", "change_channel", _SET)


@channel.command("interleaves")
@click.argument("name", metavar="PEER")
@click.argument("spelled", metavar="I1,I2,...")
@click.option("--r", type=int, help="By default that of the code in use.")
@_changes
def set_interleaves(client: "Client", name: str, spelled: str, r: int | None, dry_run: bool) -> Any:
    """Fix the code at these interleaves. That ends auto."""
    try:
        numbers = [int(text) for text in spelled.split(",")]
    except ValueError:
        raise MaelstromError(f"{spelled!r} is not a list of interleaves such as 1,19,41") from None
    return client.set_interleaves(name, numbers, r, dry_run=dry_run)


@channel.command("remove")
@click.argument("name", metavar="PEER")
@_changes
def remove_channel(client: "Client", name: str, dry_run: bool) -> "Change":
    """Keep the peer, with the code off."""
    return client.remove_channel(name, dry_run=dry_run)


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
@common.site_option
@common.dry_run
@common.as_json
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
