"""`maelstrom bench`."""

import os
from collections.abc import Callable, Iterator
from dataclasses import asdict

import click

from maelstrom.cli.common import print_json
from maelstrom.system import paths as places
from maelstrom_lab import display, edges, lifecycle, options
from maelstrom_lab.benchmark import flood, helper, memory, paths, tunnels
from maelstrom_lab.benchmark.rows import Row
from maelstrom_lab.settings import LabSettings

_IN_MEMORY = ("helper", "codes", "scaling")
_IN_LABS = ("throughput", "tunnels", "latency", "emulator", "flood")


def _cells(row: Row) -> list[str]:
    def number(value: float | None, unit: str = "") -> str:
        return "-" if value is None else f"{value:,.{0 if value >= 100 else 2}f} {unit}".strip()

    verdict = {None: "", True: "met", False: "MISSED"}[row.met]
    beside = f"{row.beside}: {number(row.other)}"
    return [
        row.work,
        number(row.value, row.unit),
        beside,
        number(row.ratio),
        number(row.goal),
        verdict,
    ]


@click.command()
@click.option(
    "--only",
    multiple=True,
    type=click.Choice([*_IN_MEMORY, *_IN_LABS, "soak"], case_sensitive=False),
    help="By default all but the soak, which takes 20 minutes.",
)
@options.compared
@click.option("--quick", is_flag=True, help="Short runs, which only show that it works.")
@options.as_json
def bench(
    only: tuple[str, ...], target: tuple[str, ...] | None, quick: bool, as_json: bool
) -> None:
    """Measure each data path beside its yardstick. Takes 11 minutes; its labs need root."""
    chosen = only or (*_IN_MEMORY, *_IN_LABS * (os.geteuid() == 0))
    targets = target or [name for name in edges.EDGES if not edges.unavailable(name)]
    if not set(chosen) <= set(_IN_MEMORY):
        lifecycle.enter()
        os.environ["MAELSTROM_RUN_DIR"] = str(places.run_dir() / "bench")
        for name in targets:
            lifecycle.check(LabSettings((name, name)))
    elif not only:
        click.echo(f"Note: {', '.join(_IN_LABS)} are left out, since they need root.", err=True)

    batches, seconds, rounds = (20, 1, 1) if quick else (4000, 5, 3)
    parts: dict[str, Callable[[], Iterator[Row]]] = {
        "helper": lambda: helper.rows(batches // 4),
        "codes": lambda: memory.codes(batches),
        "scaling": lambda: memory.scaling(batches),
        "throughput": lambda: paths.throughput(targets, seconds, rounds),
        "tunnels": lambda: tunnels.flow(seconds, rounds),
        "latency": lambda: paths.tail(2 if quick else 60),
        "emulator": lambda: paths.gigabit(seconds),
        "flood": lambda: flood.rows(2 if quick else 6),
        "soak": lambda: paths.soak(4 if quick else 1200),
    }
    rows: list[Row] = []
    for name in dict.fromkeys(chosen):
        click.echo(f"Measuring {name}", err=True)
        rows += parts[name]()
    if as_json:
        return print_json(list(map(asdict, rows)))
    display.table(("work", "measured", "beside", "ratio", "goal", ""), map(_cells, rows))
    display.warnings(dict.fromkeys(f"{row.work}: {text}" for row in rows for text in row.warnings))
