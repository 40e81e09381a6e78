"""`maelstrom lab tuning`."""

from fnmatch import fnmatchcase
from pathlib import Path

import click

from maelstrom.cli.common import print_json
from maelstrom.model.errors import MaelstromError
from maelstrom.model.json import Json
from maelstrom_lab import display, edges, lifecycle, options
from maelstrom_lab.experiments import trials
from maelstrom_lab.tuning import rows, verdict
from maelstrom_lab.tuning.plan import Plan, duration, obstacle

_JOBS = click.IntRange(1, 64)


def _chosen(table: list[rows.Row], only: tuple[str, ...]) -> list[rows.Row]:
    def named(pattern: str) -> list[rows.Row]:
        if found := [row for row in table if pattern == row.part or fnmatchcase(row.name, pattern)]:
            return found
        parts = ", ".join(dict.fromkeys(row.part for row in table))
        raise click.BadParameter(
            f"{pattern!r} is no part ({parts}), and no row of --list", param_hint="--only"
        )

    patterns = [each.strip().casefold() for text in only or ("*",) for each in text.split(",")]
    return list({row.name: row for pattern in patterns for row in named(pattern)}.values())


def _minutes(plan: Plan, chosen: list[rows.Row], jobs: int, heavy_jobs: int) -> float:
    light, heavy = (plan.batch(chosen, kind) for kind in (True, False))
    return (duration(light) / min(jobs, len(light) or 1) + duration(heavy) / heavy_jobs) / 60


@click.command(context_settings={"show_default": True})
@click.option("--target", default="linux", type=click.Choice(list(edges.EDGES)))
@click.option("--only", multiple=True, metavar="ROW[,ROW]", help="Parts, rows or patterns.")
@click.option("--list", "listing", is_flag=True, help="Show the rows, and how long they take.")
@click.option("--runs", default=5, type=click.IntRange(1, 100), help="The median is shown.")
@click.option("--warm-up", type=click.IntRange(0, 600), help="Seconds left out; most rows have 20.")
@click.option("--seconds", type=click.IntRange(1, 600), help="Measured; most rows have 20.")
@click.option("--jobs", default=2, type=_JOBS, help="Labs at once, for the light rows.")
@click.option("--heavy-jobs", default=1, type=_JOBS, help="The same, for the others.")
@click.option("--journal", type=click.Path(path_type=Path), help="A file to resume by.")
@click.option("--again", is_flag=True, help="Take only the bare link's trials from the journal.")
@options.as_json
def tuning(
    target: str,
    only: tuple[str, ...],
    listing: bool,
    runs: int,
    warm_up: int | None,
    seconds: int | None,
    jobs: int,
    heavy_jobs: int,
    journal: Path | None,
    again: bool,
    as_json: bool,
) -> None:
    """Measure `auto` beside its yardsticks and goals, in labs of its own. It takes hours."""
    chosen, plan = _chosen(rows.table(target), only), Plan(runs, warm_up, seconds)
    if listing:
        listed = [
            {"row": r.name, "light": r.case.light, "minutes": _minutes(plan, [r], jobs, heavy_jobs)}
            for r in chosen
        ]
        if as_json:
            return print_json(listed)
        cells = ([r["row"], "light" if r["light"] else "", f"{r['minutes']:.1f}"] for r in listed)
        display.table(("row", "", "minutes"), cells)
        total = _minutes(plan, chosen, jobs, heavy_jobs)
        return click.echo(f"Rows share trials, so together they take about {total:.0f} minutes.")

    lifecycle.enter()
    obstacles = {row.name: f"{row.name} is left out: {x}" for row in chosen if (x := obstacle(row))}
    if len(obstacles) == len(chosen):
        raise MaelstromError(next(iter(obstacles.values())))
    display.warnings(obstacles.values())
    chosen = [row for row in chosen if row.name not in obstacles]
    minutes = _minutes(plan, chosen, jobs, heavy_jobs)
    click.echo(f"From the start, this takes about {minutes:.0f} min.", err=True)

    results: dict[str, Json] = {}
    for kind, at_once in (("light", jobs), ("heavy", heavy_jobs)):

        def progress(done: int, total: int, kind: str = kind) -> None:
            click.echo(f"{done} of {total} {kind} trials done", err=True)

        if batch := plan.batch(chosen, kind == "light"):
            stale = [each for each in batch if again and each.arguments["setting"] != "off"]
            found = trials.run(batch, at_once, journal, progress, stale)
            results |= {trial.key: each for trial, each in zip(batch, found, strict=True)}

    parts: dict[str, list[Json]] = {}
    for row in chosen:
        ours, theirs = ([results[t.key] for t in plan.trials(c)] for c in (row.case, row.yardstick))
        parts.setdefault(row.part, []).append(verdict.judge(row, ours, theirs))
    if as_json:
        return print_json(parts)
    verdict.show([each for part in parts.values() for each in part])
