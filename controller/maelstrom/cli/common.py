"""The options that many commands share."""

import json
import logging
import re
import socket
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from maelstrom.model import scalars

if TYPE_CHECKING:
    from maelstrom.client import Client
    from maelstrom.model.api import Change

as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
dry_run = click.option("--dry-run", is_flag=True, help="Check and describe it, but change nothing.")
site_file = click.argument("file", type=click.Path(path_type=Path))
site_name = click.argument("site", required=False, envvar="MAELSTROM_SITE")
site_option = click.option(
    "--site", envvar="MAELSTROM_SITE", help="Needed where several run on this machine."
)


def _member(_context: click.Context, _option: click.Parameter, text: str | None) -> str:
    if text is None:
        return re.sub(r"[^A-Za-z0-9-]", "-", socket.gethostname().partition(".")[0])[:32]
    try:
        return scalars.name(text)
    except ValueError as error:
        raise click.BadParameter(str(error)) from None


member_name = click.option(
    "--name", callback=_member, envvar="MAELSTROM_NAME", help="In its rack. By default the host's."
)


def start_logging() -> None:
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    # httpx would tell of each request.
    logging.getLogger("httpx").setLevel(logging.CRITICAL)


def remote() -> dict[str, Any]:
    """The options of `maelstrom` itself, which name a controller elsewhere."""
    return click.get_current_context().find_root().params


def client(site: str | None) -> "Client":
    from maelstrom.client import Client
    from maelstrom.system import reading

    options = remote()
    token = options["token_file"] and reading.read(options["token_file"], or_pipe=True).strip()
    if options["api"] and options["ca"]:
        reading.check_kind(options["ca"])
    opened = Client(options["api"], site=site, token=token, ca=options["ca"])
    return click.get_current_context().with_resource(opened)


def print_json(result: object, indent: int | None = 2) -> None:
    click.echo(json.dumps(result, indent=indent, default=lambda m: m.model_dump(mode="json")))


def print_change(change: "Change", as_json: bool) -> None:
    if as_json:
        return print_json(change)

    def spelled(value: object) -> str:
        return value if isinstance(value, str) else json.dumps(value) if value else "(not set)"

    for each in change.changes:
        click.echo(f"{each.key}: {spelled(each.old)} -> {spelled(each.new)}")
    if change.dry_run:
        click.echo("This was a dry run: it would be accepted, and nothing was changed.")
    else:
        click.echo(
            f"Applied, as version {change.version}." if change.changes else "No key changed."
        )
