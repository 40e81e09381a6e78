"""`maelstrom bypass`, `observe`, `reset` and `flush`."""

from pathlib import Path

import click

from maelstrom.cli import common, watching
from maelstrom.model.errors import MaelstromError
from maelstrom.system import controllers, paths

_peers = click.option("--peer", "peers", multiple=True, help="Only this peer's. May be repeated.")


def _local_site(named: str | None) -> str:
    known = paths.known_sites()
    if named and named not in known and Path(named).is_file():
        from maelstrom.config import sitefile

        return sitefile.site_name(Path(named))
    if not known or (named and named not in known):
        raise MaelstromError(
            f"no site {f'{named} ' if named else ''}has run on this machine, or only root may see "
            f"it: give the site file{f', or one of {known}' if known else ''}"
        )
    return named or controllers.only(known)


@click.command()
@click.argument("setting", type=click.Choice(["on", "off", "status"], case_sensitive=False))
@common.site_name
@common.as_json
def bypass(setting: str, site: str | None, as_json: bool) -> None:
    """Stop all coding and injection, until it is turned off again.

    SITE is a name or a site file. This needs neither controller nor helper, and outlasts a reboot.
    """
    if common.remote()["api"]:
        client = common.client(site)
        status = client.status() if setting == "status" else client.bypass(setting == "on")
        site, on = status.site, status.bypass
    else:
        from maelstrom.service import bypass as local
        from maelstrom.service import bypass_flag

        site = _local_site(site)
        if setting != "status" and (unsaved := local.turn(site, setting == "on")):
            click.echo(f"Warning: {unsaved}", err=True)
        on = bypass_flag.is_on(site)
    if as_json:
        common.print_json({"site": site, "bypass": on})
    else:
        click.echo(f"Bypass is {'on' if on else 'off'} at site {site}.")


@click.command()
@click.argument("setting", type=click.Choice(["on", "off"], case_sensitive=False))
@common.site_name
@common.dry_run
@common.as_json
def observe(setting: str, site: str | None, dry_run: bool, as_json: bool) -> None:
    """Measure loss, and inject nothing."""
    patch = {"mode": "observe" if setting == "on" else "protect"}
    common.print_change(common.client(site).patch_config(patch, dry_run=dry_run), as_json)


@click.command()
@common.site_name
@_peers
@common.as_json
def reset(site: str | None, peers: tuple[str, ...], as_json: bool) -> None:
    """Empty the bins, and start a new epoch."""
    watching.print_statuses([common.client(site).reset(peers)], as_json)


@click.command()
@common.site_name
@_peers
@common.as_json
def flush(site: str | None, peers: tuple[str, ...], as_json: bool) -> None:
    """Send a repair for every part-filled bin."""
    watching.print_statuses([common.client(site).flush(peers)], as_json)
