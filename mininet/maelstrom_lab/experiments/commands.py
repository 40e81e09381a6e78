"""`maelstrom lab satellite`, `ordering`, `split`, `pacing`, `packing` and `rack`."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import click

from maelstrom.cli.common import print_json
from maelstrom.model.json import Json
from maelstrom_lab import display, edges, lifecycle, options
from maelstrom_lab.experiments import (
    failover,
    ordering,
    pacing,
    packing,
    satellite,
    splitting,
    trials,
)
from maelstrom_lab.settings import PRESETS

# A figure's heading, the factor that gives its unit, and its decimals.
_Column = tuple[str, float, int]
_COLUMNS: Mapping[str, _Column] = {
    "long_bps": ("long, Mbit/s", 1e-6, 2),
    "total_bps": ("total, Mbit/s", 1e-6, 2),
    "goodput_bps": ("Mbit/s", 1e-6, 1),
    "round_trip": ("round trip, ms", 1e3, 0),
    "overhead": ("overhead, %", 100, 1),
    "loss": ("lost, %", 100, 1),
    "capacity_bps": ("capacity, Mbit/s", 1e-6, 1),
    "wan_pps": ("on the WAN, packets/s", 1, 0),
    "mean_hold": ("mean hold, ms", 1e3, 1),
    "back_after": ("back after, s", 1, 2),
    "uneven": ("uneven, %", 100, 1),
    "lateness": ("mean lateness, ms", 1e3, 1),
    "recovered_share": ("rebuilt, %", 100, 1),
    "received_pps": ("packets/s", 1, 0),
    "cpu_a_packet": ("CPU for each, us", 1e6, 2),
    "cores_100g": ("calculated: cores for 100 Gbit/s", 1, 0),
    "cores_400g": ("for 400", 1, 0),
    "longest_hold": ("longest, ms", 1e3, 0),
}


def _repeated(seconds: int, jobs: int = 2) -> Callable[[Callable[..., None]], Callable[..., None]]:
    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        for option in (
            options.as_json,
            click.option("--journal", type=click.Path(path_type=Path), help="A file to resume by."),
            click.option("--jobs", default=jobs, type=click.IntRange(1, 64), help="Labs at once."),
            click.option("--runs", default=3, type=click.IntRange(1, 100), help="Of each case."),
            click.option("--seconds", default=seconds, type=click.IntRange(1, 3600)),
            click.option("--target", default="linux", type=click.Choice(list(edges.EDGES))),
        ):
            command = option(command)
        return command

    return decorate


def _run(
    planned: Sequence[trials.Trial],
    by: Sequence[str],
    figures: Sequence[str],
    jobs: int,
    journal: Path | None,
    as_json: bool,
) -> None:
    def cell(row: Json, name: str) -> str:
        _, scale, decimals = _COLUMNS.get(name, (name, 1, 0))
        values = (row[name], row[f"{name}_sd"])
        return " ± ".join(f"{scale * v:.{decimals}f}" for v in values if v is not None)

    def progress(done: int, total: int) -> None:
        click.echo(f"{done} of {total} trials done", err=True)

    lifecycle.enter()
    runs = trials.run(planned, jobs, journal, progress)
    rows = trials.summary(runs, by, figures)
    if as_json:
        return print_json({"summary": rows, "runs": runs})
    display.table(
        [*by, *(_COLUMNS.get(name, (name,))[0] for name in figures)],
        ([*(row[key] for key in by), *(cell(row, name) for name in figures)] for row in rows),
    )
    if doubts := sum(bool(run.get("warnings")) for run in runs):
        display.warnings(
            [f"the emulator was late in {doubts} of {len(runs)} trials: use fewer jobs"]
        )


@click.command("satellite", context_settings={"show_default": True})
@click.option("--preset", default="geo", type=click.Choice(list(PRESETS), case_sensitive=False))
@click.option("--channels", multiple=True, type=click.IntRange(0, 2000), default=(0, 20, 60, 200))
@click.option("--case", "cases", multiple=True, type=click.Choice(list(satellite.CASES)))
@_repeated(60)
def satellite_command(
    preset: str,
    channels: tuple[int, ...],
    cases: tuple[str, ...],
    target: str,
    seconds: int,
    runs: int,
    **how: Any,
) -> None:
    """Measure a long transfer among short flows: uncoded, coded, titrated, and with BBR."""
    chosen = cases or list(satellite.CASES)
    planned = satellite.trials(preset, target, chosen, channels, seconds, runs)
    _run(planned, ("channels", "case"), satellite.FIGURES, **how)


@click.command("ordering", context_settings={"show_default": True})
@click.option("--sender", "senders", multiple=True, type=click.Choice(ordering.SENDERS, False))
@options.code
@_repeated(20)
def ordering_command(
    senders: tuple[str, ...], code: str | None, target: str, seconds: int, runs: int, **how: Any
) -> None:
    """Measure QUIC and TCP with and without in-order release. The code is rs:30:4 by default."""
    planned = ordering.trials(senders or ordering.SENDERS, target, code or "rs:30:4", seconds, runs)
    _run(planned, ("sender", "case"), ordering.FIGURES, **how)


@click.command("split", context_settings={"show_default": True})
@click.option(
    "--delay", "delays", multiple=True, type=click.IntRange(1, 1000), default=(10, 50, 150)
)
@options.code
@_repeated(10)
def split_command(
    delays: tuple[int, ...], code: str | None, target: str, seconds: int, runs: int, **how: Any
) -> None:
    """Measure hosts with 64 kB buffers, split and not, beside tuned ones. Delays are in ms."""
    planned = splitting.trials(delays, target, code or "rs:120:4", seconds, runs)
    _run(planned, ("delay_ms", "case"), ("goodput_bps",), **how)


@click.command("pacing", context_settings={"show_default": True})
@click.option("--load", "loads", multiple=True, type=click.Choice(list(pacing.LOADS)))
@_repeated(10, jobs=1)
def pacing_command(
    loads: tuple[str, ...], target: str, seconds: int, runs: int, **how: Any
) -> None:
    """Compare the schemes of rate control, with a sender 27% over the receiver's capacity."""
    if target != "linux":
        raise click.UsageError("Only the linux target's helper can be slowed down for this.")
    planned = pacing.trials(loads or list(pacing.LOADS), seconds, runs)
    _run(planned, ("load", "scheme"), pacing.FIGURES, **how)


@click.command("packing", context_settings={"show_default": True})
@options.code
@_repeated(5)
def packing_command(code: str | None, target: str, seconds: int, runs: int, **how: Any) -> None:
    """Count the WAN's packets a second for small packets, with and without aggregation."""
    planned = packing.trials(target, code or "xor:8:1,19,41", seconds, runs)
    _run(planned, ("aggregate",), packing.FIGURES, **how)


_RACK_TABLES = {
    "faults": (
        ("fault",),
        ("lost", "unrecovered", "dropped", "garbled", "duplicates", "back_after", "uneven"),
    ),
    "lateness": (("shards",), ("lateness", "recovered_share")),
    "cost": (("target",), ("received_pps", "cpu_a_packet", "cores_100g", "cores_400g")),
}


@click.command("rack", context_settings={"show_default": True})
@click.argument("what", type=click.Choice(list(_RACK_TABLES)), default="faults")
@options.code
@_repeated(6, jobs=1)
def rack_command(
    what: str, code: str | None, target: str, seconds: int, runs: int, **how: Any
) -> None:
    """Measure a rack of three helpers: under faults, by its number of shards, or its CPU."""
    planned = failover.trials(target, code or "xor:8:1,19,41", (1, 4, 16, 64), seconds, runs)
    _run(planned[what], *_RACK_TABLES[what], **how)


COMMANDS = [
    rack_command,
    satellite_command,
    ordering_command,
    split_command,
    pacing_command,
    packing_command,
]
