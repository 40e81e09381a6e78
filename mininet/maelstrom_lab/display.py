"""Results as text for people."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import click
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskID, TextColumn
from rich.table import Column, Table

from maelstrom_lab import demo
from maelstrom_lab.settings import LinkSettings


def rate(bits_a_second: float) -> str:
    for scale, prefix in ((1e9, "G"), (1e6, "M")):
        if bits_a_second >= scale:
            return f"{bits_a_second / scale:.4g} {prefix}bit/s"
    return f"{bits_a_second / 1e3:.4g} kbit/s"


def link(settings: LinkSettings) -> str:
    delay = f"{1000 * settings.delay:g} ms"
    if settings.jitter:
        delay += f" +/- {1000 * settings.jitter:g} ms"
    if settings.second_path:
        delay += f" or {1000 * settings.second_path:g} ms more"
    loss = f"{100 * settings.loss:g}% loss"
    if settings.loss and settings.loss_model != "fixed":
        loss += f" (Gilbert-Elliott, bursts of about {settings.burst})"
    elif settings.loss and settings.burst > 1:
        loss += f" in bursts of {settings.burst}"
    if settings.policer:
        loss += f", policed at {rate(settings.policer)}"
    return f"{rate(settings.rate) if settings.rate else 'no rate limit'}, {delay}, {loss}"


def targets(names: Sequence[str]) -> str:
    return names[0] if len(set(names)) == 1 else ",".join(names)


def warnings(texts: Iterable[str]) -> None:
    for text in texts:
        click.echo(f"Warning: {text}", err=True)


def table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    columns = (Column(heading, justify="right") for heading in headings[1:])
    shown = Table(headings[0], *columns, box=None, pad_edge=False)
    for row in rows:
        shown.add_row(*(f"{cell:,}" if type(cell) is int else str(cell) for cell in row))
    # A narrow terminal would otherwise cut figures short.
    Console(width=160).print("", shown, "")


def link_settings(directions: Mapping[str, Any]) -> None:
    for name, lane in directions.items():
        text = link(LinkSettings(**lane["settings"]))
        if lane["settings"]["rate"]:
            text += f", a queue of {lane['queue_bytes'] / 1000:,g} kB"
        if lane["trace_us"]:
            text += f", for now: it follows a trace of {lane['trace_us'] / 1e6:g} s"
        click.echo(f"Link {name}: {text}")


def status(found: Mapping[str, Any]) -> None:
    click.echo(f"Target {targets(found['targets'])}, code {found['code']}, in {found['run_dir']}")
    link_settings(found["link"])
    keys = ("offered", "delivered", "lost", "queue_drops", "policed", "ring_drops", "late")
    table(
        ("link", *(key.replace("_", " ") for key in keys)),
        ([name, *(lane[key] for key in keys)] for name, lane in found["link"].items()),
    )
    for site, edge in found["edges"].items():
        for name, peer in edge["peers"].items():
            if peer["code"] == "off":
                continue
            received = peer["received"]
            click.echo(
                f"{site}: {'protecting' if peer['protecting'] else 'not protecting'} traffic to "
                f"{name}; recovered {received['recovered']:,} of "
                f"{received['lost']:,} lost from it"
            )
        for problem in edge["problems"]:
            click.echo(f"{site}: {problem}")
    if stopped := [name for name, running in found["parts"].items() if not running]:
        click.echo(f"Not running: {', '.join(stopped)}")
    warnings(found["warnings"])


def overhead(rows: Iterable[Mapping[str, Any]]) -> None:
    table(
        ("IP length", "packets/s", "flushes", "repairs", "overhead"),
        (
            [
                *(row["ip_length"], row["packets_a_second"], row["flushes"]),
                *(rate(row["repair_bps"]), f"{row['overhead']:.0%}"),
            ]
            for row in rows
        ),
    )


@contextmanager
def demo_progress() -> Iterator[demo.Progress]:
    """Bars on a terminal, else a line now and then. Both go to standard error."""
    console = Console(stderr=True)
    tasks: dict[demo.Case, TaskID] = {}
    columns = (TextColumn("{task.description}"), BarColumn(), TextColumn("{task.fields[now]}"))
    bars = Progress(*columns, console=console, transient=True, refresh_per_second=2)

    def draw(case: demo.Case, seconds: int, goodput: float) -> None:
        if case not in tasks:
            tasks[case] = bars.add_task(case.label, total=case.warm_up + demo.MEASURED, now="")
        bars.update(tasks[case], completed=seconds, now=f"{goodput / 1e6:5.1f} Mbit/s")

    def log(case: demo.Case, seconds: int, goodput: float) -> None:
        total = case.warm_up + demo.MEASURED
        if seconds % 4 == total % 4:
            click.echo(f"{case.label}: {seconds}/{total} s, {goodput / 1e6:.1f} Mbit/s", err=True)

    if console.is_terminal:
        with bars:
            yield draw
    else:
        yield log


def demo_result(result: Mapping[str, Any]) -> None:
    rows = []
    for case in demo.CASES:
        run = result["runs"][case.key]
        if run is None:
            rows.append([case.label, "not run"])
            continue
        ping = run["round_trip_seconds"]
        row = [case.label, f"{run['goodput_bps'] / 1e6:.1f} Mbit/s"]
        row += [f"{1000 * ping['median']:.0f} ms" if ping else "", run["retransmits"]]
        times = run.get("delivery_seconds")
        row += [f"{1000 * times[key]:.0f} ms" if times else "" for key in ("median", "p99")]
        if case.protected:
            row += [f"{run['overhead']:.1%}", run["lost"], run["recovered"]]
        rows.append(row)
    headings = ",goodput,ping,resent,median,99th pct,overhead,lost,recovered"
    table(headings.split(","), rows)
    if result["times_bare_cubic"] and result["share_of_no_loss"]:
        click.echo(
            f"Protected CUBIC has {result['times_bare_cubic']:.1f} times the goodput of bare "
            f"CUBIC, and {result['share_of_no_loss']:.0%} of its own without loss."
        )
    click.echo(
        f"Target {targets(result['targets'])}, code {result['code']}. Each row is "
        f"{result['measured_seconds']} s of a flow, once it has settled."
    )
    click.echo(
        "The ping is the median round trip beside the flow. The other times are for a thin "
        "stream's messages to arrive, measured apart from the flow."
    )
    warnings(result["warnings"])


def bench(result: Mapping[str, Mapping[str, Any]]) -> None:
    rows = [
        [
            target,
            f"{found['goodput_bps'] / 1e6:.0f} Mbit/s",
            f"{found['overhead']:.1%}",
            f"{found['times_bmv2']:.1f}" if found["times_bmv2"] else "-",
        ]
        for target, found in result.items()
    ]
    table(("target", "protected goodput", "overhead", "times bmv2"), rows)
