"""`maelstrom reproduce`."""

import importlib.util
from pathlib import Path

import click

from maelstrom.cli.common import print_json
from maelstrom.model.errors import MaelstromError
from maelstrom_lab import edges, lifecycle, options
from maelstrom_lab.experiments import trials
from maelstrom_lab.reproduce import figures, measures
from maelstrom_lab.settings import LabSettings

_NAMES = [figure.name for figure in figures.all_figures("linux", True, 1)]


@click.command(context_settings={"show_default": True})
@click.option("--out", default="report", type=click.Path(file_okay=False, path_type=Path))
@click.option("--quick", is_flag=True, help="Fewer and shorter trials: 10 minutes, not 2 hours.")
@click.option("--only", multiple=True, type=click.Choice(_NAMES, case_sensitive=False))
@click.option("--target", default="linux", type=click.Choice(list(edges.EDGES)))
@click.option("--runs", type=click.IntRange(2, 100), help="Of each point: 3, or 2 if quick.")
@click.option("--jobs", default=2, type=click.IntRange(1, 64), help="Trials at once.")
@options.as_json
def reproduce(
    out: Path,
    quick: bool,
    only: tuple[str, ...],
    target: str,
    runs: int | None,
    jobs: int,
    as_json: bool,
) -> None:
    """Run the papers' evaluations, and write a report with plots, and the numbers as CSV.

    Finished trials are kept in the folder. Run it again to go on after an interruption.
    """
    if not importlib.util.find_spec("matplotlib"):
        raise MaelstromError("the report needs matplotlib: run `pip install matplotlib`")
    from maelstrom_lab.reproduce import report

    chosen = figures.all_figures(target, quick, runs or (2 if quick else 3))
    chosen = [figure for figure in chosen if figure.name in (only or _NAMES)]
    if any(figure.trials[0].measure is not measures.recovery for figure in chosen):
        lifecycle.enter()
        lifecycle.check(LabSettings((target, target)))
    try:
        out.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise MaelstromError(f"cannot make {out}: {error.strerror}") from None

    results = []
    for number, figure in enumerate(chosen, 1):

        def progress(
            done: int, total: int, label: str = f"{number}/{len(chosen)} {figure.name}"
        ) -> None:
            click.echo(f"Figure {label}: {done} of {total} trials", err=True)

        results.append((figure, trials.run(figure.trials, jobs, out / "trials.jsonl", progress)))
        # After each figure, so that an interrupted run leaves a report too.
        verdicts = report.write(out, results, quick)
    if as_json:
        return print_json({"report": str(out / "report.html"), "figures": verdicts})
    for each in verdicts:
        click.echo(
            f"{each['figure']}: {'holds' if each['holds'] else 'falls short'}. {each['result']}"
        )
    click.echo(f"The report is {out / 'report.html'}.")
