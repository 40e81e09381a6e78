"""Runs trials side by side, and keeps each result, so that an interrupted run can go on."""

import json
import multiprocessing
import os
import signal
import statistics
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from maelstrom.model.errors import MaelstromError
from maelstrom.model.json import Json
from maelstrom.system import paths


@dataclass(frozen=True)
class Trial:
    measure: Callable[..., Json]
    arguments: Json

    @property
    def key(self) -> str:
        return json.dumps([self.measure.__name__, self.arguments], sort_keys=True)


def _start_worker(run_dir: Path) -> None:
    os.environ["MAELSTROM_RUN_DIR"] = str(run_dir / f"trial-{os.getpid()}")
    # The parent ends its workers, and each lab ends with its worker.
    signal.signal(signal.SIGINT, signal.SIG_IGN)


def _measure(trial: Trial) -> tuple[str, Json]:
    return trial.key, trial.measure(**trial.arguments)


def _load(journal: Path) -> dict[str, Json]:
    done = {}
    for line in journal.read_text().splitlines() if journal.exists() else ():
        try:
            entry = json.loads(line)
            done[entry["trial"]] = entry["result"]
        except (ValueError, KeyError, TypeError):
            # A crash cut it short, so that trial runs again.
            continue
    return done


def run(
    trials: Sequence[Trial],
    jobs: int,
    journal: Path | None,
    progress: Callable[[int, int], None],
    again: Sequence[Trial] = (),
) -> list[Json]:
    """Each trial's arguments and results. Those in the journal are not run, unless `again`."""
    with ExitStack() as stack:
        try:
            done = _load(journal) if journal else {}
            notes = stack.enter_context((journal or Path(os.devnull)).open("a", buffering=1))
        except OSError as error:
            raise MaelstromError(f"cannot use {journal}: {error.strerror}") from None
        for trial in again:
            done.pop(trial.key, None)
        left = list({each.key: each for each in trials if each.key not in done}.values())
        progress(len(trials) - len(left), len(trials))
        if left:
            context = multiprocessing.get_context("spawn")
            workers = context.Pool(min(jobs, len(left)), _start_worker, (paths.run_dir(),))
            finished = stack.enter_context(workers).imap_unordered(_measure, left)
            for count, (key, result) in enumerate(finished, 1):
                done[key] = result
                print("\n" + json.dumps({"trial": key, "result": result}), file=notes)
                progress(len(trials) - len(left) + count, len(trials))
    return [trial.arguments | done[trial.key] for trial in trials]


def summary(rows: Iterable[Json], by: Sequence[str], figures: Sequence[str]) -> list[Json]:
    """One row for each combination of `by`, with each figure's mean and standard deviation."""
    groups: dict[tuple[Any, ...], list[Json]] = {}
    # A trial may yield several.
    for row in (each for trial in rows for each in trial.get("rows", [trial])):
        groups.setdefault(tuple(row[name] for name in by), []).append(row)
    summed = []
    for values, runs in groups.items():
        row = dict(zip(by, values, strict=True)) | {"runs": len(runs)}
        for name in figures:
            found = [run[name] for run in runs if run.get(name) is not None]
            row[name] = statistics.fmean(found) if found else None
            row[f"{name}_sd"] = statistics.stdev(found) if found[1:] else None
        summed.append(
            row | {"warnings": [text for run in runs for text in run.get("warnings", ())]}
        )
    return summed
