"""Which trials the chosen rows need. Rows share the trials that are equal."""

import importlib.util
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from maelstrom_lab import edges, tunnel
from maelstrom_lab.experiments.trials import Trial
from maelstrom_lab.settings import LinkSettings
from maelstrom_lab.traffic import has_congestion_control
from maelstrom_lab.tuning import measures
from maelstrom_lab.tuning.rows import Case, Row

_BBR_WARM_UP = 4
# About what a lab takes to come up and go down.
_LAB_SECONDS = 5


@dataclass(frozen=True)
class Plan:
    runs: int
    # None leaves each case its own.
    warm_up: int | None = None
    seconds: int | None = None

    def trials(self, case: Case | None) -> list[Trial]:
        """One for each seed."""
        if not case:
            return []
        warm_up = case.warm_up if self.warm_up is None or not case.warm_up else self.warm_up
        usual = vars(LinkSettings())
        arguments = {
            "work": case.work,
            "target": case.target,
            "setting": case.setting,
            "over": {k: v for k, v in case.over.items() if k == "loss" or v != usual.get(k)},
            "warm_up": min(warm_up, _BBR_WARM_UP) if case.work == "bbr" else warm_up,
            "seconds": self.seconds or case.seconds,
        }
        return [Trial(measures.measure, arguments | {"seed": n + 1}) for n in range(self.runs)]

    def batch(self, rows: Sequence[Row], light: bool) -> list[Trial]:
        """Cases take turns, so that a change in the machine's load falls on all of them."""
        cases = (case for row in rows for case in (row.case, row.yardstick) if case)
        needed = {t.key: t for case in cases if case.light == light for t in self.trials(case)}
        return sorted(needed.values(), key=lambda trial: trial.arguments["seed"])


def duration(trials: Iterable[Trial]) -> int:
    """In seconds, one after another."""
    steps = {"settling": len(measures.LOSS_STEPS) - 1}
    return sum(
        _LAB_SECONDS + each["warm_up"] + each["seconds"] * steps.get(each["work"], 1)
        for each in (trial.arguments for trial in trials)
    )


def obstacle(row: Row) -> str | None:
    """Why this machine cannot measure the row."""
    work = row.case.work
    if work in ("aioquic", "ngtcp2") and not importlib.util.find_spec("aioquic"):
        return "QUIC needs aioquic: run `pip install aioquic`"
    if work == "ngtcp2":
        from maelstrom_lab.experiments import ngtcp2

        if not ngtcp2.installed():
            return "it needs Debian's ngtcp2-client and ngtcp2-server: run `make test-tools`"
    if row.case.over.get("nat") and tunnel.missing_tools():
        return "it needs Debian's wireguard-go and wireguard-tools: run `make test-tools`"
    if row.yardstick and row.yardstick.work == "bbr" and not has_congestion_control("bbr"):
        return "this kernel has no BBR"
    return edges.unavailable(row.case.target)
