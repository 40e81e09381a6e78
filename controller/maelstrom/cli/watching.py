"""`maelstrom status`, `doctor` and `events`."""

import contextlib
import sys
import time
from typing import TYPE_CHECKING

import click

from maelstrom.cli import common
from maelstrom.model.errors import Unreachable
from maelstrom.system import controllers

if TYPE_CHECKING:
    from rich.console import RenderableType

    from maelstrom.client import Client, Status


def _clients(site: str | None) -> list["Client"]:
    named: list[str | None] = [site] if site or common.remote()["api"] else [*controllers.sites()]
    return [common.client(name) for name in named]


def _render(statuses: list["Status"]) -> "RenderableType":
    from rich.console import Group

    from maelstrom.cli import display

    return Group(*[part for each in statuses for part in ("", display.render(each))][1:])


def print_statuses(statuses: list["Status"], as_json: bool, indent: int | None = 2) -> None:
    if as_json:
        return common.print_json(statuses[0] if len(statuses) == 1 else statuses, indent)
    from rich.console import Console

    Console(width=None if sys.stdout.isatty() else 200).print(_render(statuses))


def _watch(clients: list["Client"], as_json: bool, interval: float) -> None:
    from rich.live import Live
    from rich.text import Text

    redraw = sys.stdout.isatty() and not as_json
    with Live(auto_refresh=False) if redraw else contextlib.nullcontext() as live:
        while True:
            try:
                statuses = [each.status() for each in clients]
            except Unreachable as error:
                # It may be restarting.
                if live:
                    live.update(Text(str(error), "yellow"), refresh=True)
                else:
                    click.echo(error, err=True)
            else:
                if live:
                    live.update(_render(statuses), refresh=True)
                else:
                    print_statuses(statuses, as_json, indent=None)
            time.sleep(interval)


@click.command()
@common.site_name
@click.option("--watch", is_flag=True, help="Keep it up to date, until Ctrl-C.")
@click.option("--interval", default=1.0, type=click.FloatRange(0.1, 3600), help="In seconds.")
@common.as_json
def status(site: str | None, watch: bool, interval: float, as_json: bool) -> None:
    """Show the counters of one site, or of all on this machine."""
    if not watch:
        return print_statuses([each.status() for each in _clients(site)], as_json)
    with contextlib.suppress(KeyboardInterrupt):
        _watch(_clients(site), as_json, interval)


@click.command()
@common.site_name
@common.as_json
def doctor(site: str | None, as_json: bool) -> None:
    """Name what is misconfigured, and its cure. Exits with 1 if anything is."""
    findings = [
        {"site": name, **finding.model_dump()}
        for each in _clients(site)
        for name in [each.status().site]
        for finding in each.doctor()
    ]
    if as_json:
        common.print_json(findings)
    elif not findings:
        click.echo("Nothing is amiss, as far as the last minute's traffic shows.")
    else:
        for finding in findings:
            click.echo("site {site}, {check}: {found}.\n  Cure: {cure}.".format(**finding))
    sys.exit(bool(findings))


@click.command()
@common.site_name
@click.option("--follow", "-f", is_flag=True, help="Go on with each new one, until Ctrl-C.")
@common.as_json
def events(site: str | None, follow: bool, as_json: bool) -> None:
    """List what has happened since the controller started. JSON comes one event to a line."""
    client = common.client(site)
    with contextlib.suppress(KeyboardInterrupt):
        for event in client.follow() if follow else client.events():
            if as_json:
                common.print_json(event, indent=None)
            else:
                click.echo(f"{event.time.astimezone():%F %T} {event.kind:<8} {event.message}")
