"""Sets a row's runs beside its yardstick and its goal."""

import statistics
from collections.abc import Sequence

from maelstrom.model.errors import MaelstromError
from maelstrom.model.json import Json
from maelstrom_lab import display
from maelstrom_lab.tuning.rows import Row

# No run's goodput may be under this share of the median.
_STEADY = 0.95


def _median(row: Row, runs: Sequence[Json]) -> tuple[list[float], float, Json]:
    """Each run's figure, their median, and the run that is nearest to it."""
    figures = [figure for run in runs if (figure := row.figure.read(run)) is not None]
    if len(figures) < len(runs):
        raise MaelstromError(f"{row.name}: nothing came back in one run; give more --seconds")
    return figures, statistics.median(figures), runs[figures.index(statistics.median_low(figures))]


def judge(row: Row, ours: Sequence[Json], theirs: Sequence[Json]) -> Json:
    """The verdict, over the raw figures of the median run."""
    figures, figure, run = _median(row, ours)
    others, yardstick, other_run = _median(row, theirs) if theirs else ([], None, {})
    goal, is_rate = row.goal, row.figure.unit == "bit/s"
    worst = min(figures) if (goal.at_least if goal else is_rate) else max(figures)
    met = None
    if goal:
        bound = goal.bound * (yardstick or 0) if goal.relative else goal.bound
        met = figure >= bound if goal.at_least else figure <= bound
    own = row.keys(run, other_run)
    verdict = {
        "row": row.name,
        "unit": row.figure.unit,
        "figure": figure,
        "figures": figures,
        "beside": row.yardstick_name or None,
        "yardstick": yardstick,
        "yardsticks": others,
        "ratio": figure / yardstick if yardstick else None,
        "goal": goal and vars(goal),
        "met": met,
        "worst": worst,
        "worst_ratio": worst / figure if figure else None,
        "steady": worst >= _STEADY * figure if is_rate else None,
        "warnings": [
            text
            for each in (*ours, *theirs)
            for step in each.get("steps", [each])
            for text in step["warnings"]
        ],
    }
    return run | {"loss": row.case.over.get("loss")} | own | verdict


def _spell(value: float | None, unit: str) -> str:
    if value is None:
        return ""
    scale, text = {
        "bit/s": (1e-6, "{:.1f} Mbit/s"),
        "s": (1e3, "{:.0f} ms"),
        "share": (100, "{:.3g}%"),
        "B/day": (1e-6, "{:.1f} MB/day"),
        "ratio": (1, "{:.3f}"),
    }[unit]
    return text.format(scale * value)


def show(verdicts: Sequence[Json]) -> None:
    def cells(row: Json) -> list[str]:
        unit, goal, wanted = row["unit"], row["goal"], ""
        if goal:
            bound = f"{goal['bound']:g}x" if goal["relative"] else _spell(goal["bound"], unit)
            wanted = f"{'at least' if goal['at_least'] else 'at most'} {bound}"
        return [
            *(row["row"], _spell(row["figure"], unit)),
            *(row["beside"] or "", _spell(row["yardstick"], unit), _spell(row["ratio"], "ratio")),
            *(wanted, {True: "met", False: "MISSED", None: ""}[row["met"]]),
            *(_spell(row["worst"], unit), _spell(row["worst_ratio"], "ratio")),
            {True: "steady", False: "UNSTEADY", None: ""}[row["steady"]],
        ]

    headings = "row,median,beside,yardstick,ratio,goal,,worst run,of median,"
    display.table(headings.split(","), map(cells, verdicts))
    if late := [row["row"] for row in verdicts if row["warnings"]]:
        display.warnings([f"the emulator did not keep up in some runs of {', '.join(late)}"])
