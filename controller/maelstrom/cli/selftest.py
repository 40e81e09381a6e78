"""`maelstrom selftest`."""

from dataclasses import asdict
from pathlib import Path

import click

from maelstrom.cli import common
from maelstrom.model.errors import MaelstromError
from maelstrom.model.units import parse_duration

_UNDER_LOAD = "the ports' speeds, and the queues' depths and priority under load"
_FOLDED = "the LAN and WAN ports and their queues, which need --lan and --wan"


@click.command()
@common.site_file
@click.option("--lan", metavar="INTERFACE", help="One here that is cabled to the LAN port.")
@click.option("--wan", metavar="INTERFACE", help="One here that is cabled to the WAN port.")
@click.option("--pipeline", is_flag=True, help="Load ours, unless the switch has it. It stays.")
@click.option("--patience", default="5s", show_default=True, help="The wait for each frame.")
@common.as_json
def selftest(
    file: Path, lan: str | None, wan: str | None, pipeline: bool, patience: str, as_json: bool
) -> None:
    """Prove a switch with known packets, before the link is cabled in."""
    import asyncio

    from maelstrom.config import sitefile
    from maelstrom.selftest import run

    if bool(lan) != bool(wan):
        raise MaelstromError("give both --lan and --wan, or neither")
    if not (seconds := parse_duration(patience)):
        raise MaelstromError("--patience must be above 0")
    site, results = sitefile.load(file), list[run.Result]()

    def tell(result: run.Result) -> None:
        results.append(result)
        if not as_json:
            click.echo(f"{'ok' if result.passed else 'FAILED':<8}{result.check:<16}{result.detail}")

    interfaces = {"lan": lan, "wan": wan} if lan and wan else {}
    asyncio.run(run.selftest(site, interfaces, pipeline, seconds, tell))
    passed = all(result.passed for result in results)
    unchecked = [_UNDER_LOAD] if interfaces else [_FOLDED, _UNDER_LOAD]
    if as_json:
        found = {"passed": passed, "checks": list(map(asdict, results)), "unchecked": unchecked}
        common.print_json({"site": site.name, "target": site.target.name, **found})
    elif passed:
        click.echo("The switch passed.")
        for each in unchecked:
            click.echo(f"Not checked: {each}.")
    if not passed:
        raise SystemExit(1)
