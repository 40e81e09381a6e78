"""Writes the figures' numbers as CSV, and one HTML page with their plots inside it."""

import csv
import html
import io
import math
import os
import platform
from collections.abc import Sequence
from datetime import date
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure as Canvas
from matplotlib.ticker import FuncFormatter

from maelstrom.model.json import Json
from maelstrom_lab.experiments import trials
from maelstrom_lab.reproduce.figures import Figure

# A column's label, and the factor that gives its unit.
_AXES = {
    "loss": ("loss, %", 100),
    "delay": ("one-way delay, ms", 1e3),
    "burst": ("packets lost in a row", 1),
    "channels": ("channels of short flows", 1),
    "goodput_bps": ("goodput, Mbit/s", 1e-6),
    "long_bps": ("the long transfer, Mbit/s", 1e-6),
    "total_bps": ("all flows, Mbit/s", 1e-6),
    "round_trip": ("round trip, ms", 1e3),
    "mean": ("mean delivery time, ms", 1e3),
    "p99": ("99th percentile, ms", 1e3),
    "recovered": ("recovered, %", 100),
    "lateness": ("mean lateness, ms", 1e3),
}
_MARKERS = "osD^vP*X"
_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; max-width: 62rem; margin: 2rem auto; padding: 0 1rem }
svg { max-width: 100%; height: auto }
td, th { text-align: left; vertical-align: top; padding: .3rem }
table { width: 100%; table-layout: fixed } .short { color: #b3261e } .holds { color: #1b6e2d }
"""


def _plot(figure: Figure, rows: Sequence[Json]) -> str:
    canvas = Canvas(figsize=(2.4 + 3.8 * len(figure.ys), 3.4), layout="constrained")
    x_label, x_scale = _AXES[figure.x]
    for axes, y in zip(
        canvas.subplots(1, len(figure.ys), squeeze=False)[0], figure.ys, strict=True
    ):
        y_label, scale = _AXES[y]
        for case, marker in zip(dict.fromkeys(row["case"] for row in rows), _MARKERS, strict=False):
            points = [row for row in rows if row["case"] == case and row[y] is not None]
            axes.errorbar(
                [x_scale * row[figure.x] for row in points],
                [scale * row[y] for row in points],
                [scale * (row[f"{y}_sd"] or 0) for row in points],
                label=case if y == figure.ys[0] else None,
                linestyle="--" if case.startswith(("bare", "formula")) else "-",
                marker=marker,
                markersize=4,
                capsize=3,
            )
        if figure.x == "loss":
            axes.set_xscale("log")
            axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
        if y not in ("recovered", "round_trip"):
            axes.set_ylim(bottom=0)
        axes.set(xlabel=x_label, ylabel=y_label)
        axes.grid(alpha=0.3)
    canvas.legend(loc="outside right upper", frameon=False)
    drawn = io.StringIO()
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": figure.name}):
        canvas.savefig(
            drawn, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type"))
        )
    return "<svg" + drawn.getvalue().partition("<svg")[2]


def _write_csv(file: Path, runs: Sequence[Json]) -> None:
    """One line for each trial, in bit/s, seconds and fractions."""
    flat = [{k: v for k, v in run.items() if not isinstance(v, dict | list)} for run in runs]
    with file.open("w", newline="") as stream:
        writer = csv.DictWriter(stream, list(dict.fromkeys(key for run in flat for key in run)))
        writer.writeheader()
        writer.writerows(flat)


def _section(figure: Figure, runs: Sequence[Json], folder: Path) -> tuple[str, Json]:
    rows = trials.summary(runs, ("case", figure.x), figure.ys)
    means = {(row["case"], row[figure.x]): row for row in rows}

    def at(case: str, x: float, name: str) -> float:
        # Nothing measured, or a flow that stalled, gives no ratio.
        return float(means[case, x][name] or math.nan)

    result, holds = figure.judge(at)
    plot = _plot(figure, rows)
    (folder / f"{figure.name}.svg").write_text(plot)
    _write_csv(folder / f"{figure.name}.csv", runs)
    late = sum(bool(run.get("warnings")) for run in runs)
    doubt = (
        f" In {late} of {len(runs)} trials the emulator reported late or dropped frames."
        * bool(late)
    )
    verdict = '<b class="holds">It holds.</b>' if holds else '<b class="short">We fall short.</b>'
    page = (
        f'<section id="{figure.name}"><h2>{html.escape(figure.title)}</h2>{plot}'
        f"<table><tr><th>The claim in <i>{figure.paper}</i><th>Our result"
        f"<tr><td>{html.escape(figure.claim)}<td>{verdict} {html.escape(result)}</table>"
        f"<p>{html.escape(figure.method)} Each point has {rows[0]['runs']} runs.{doubt} "
        f"The numbers are in {figure.name}.csv.</p></section>"
    )
    return page, {"figure": figure.name, "claim": figure.claim, "result": result, "holds": holds}


def write(
    folder: Path, results: Sequence[tuple[Figure, Sequence[Json]]], quick: bool
) -> list[Json]:
    """Returns each figure's claim and result."""
    sections = [_section(figure, runs, folder) for figure, runs in results]
    caveat = " <b>This is a quick run: its flows are too short to settle.</b>" * quick
    (folder / "report.html").write_text(
        f'<!doctype html><html lang="en"><meta charset="utf-8"><title>Maelstrom reproduced</title>'
        f"<style>{_STYLE}</style><h1>Maelstrom, beside its papers</h1>"
        f"<p>Written on {date.today()}, "
        f"on Linux {html.escape(platform.release())} with {os.cpu_count()} cores. Error bars are "
        f"one standard deviation over the runs.{caveat}</p>"
        f"{''.join(page for page, _ in sections)}</html>\n",
        encoding="utf-8",
    )
    return [verdict for _, verdict in sections]
