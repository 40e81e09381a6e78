"""The table: each row's trial, its yardstick and its goal."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from itertools import pairwise

from maelstrom.model.codes import AUTO
from maelstrom.model.json import Json
from maelstrom_lab import demo
from maelstrom_lab.edges import EDGES
from maelstrom_lab.tuning.measures import LOSS_STEPS

_SLOW = 20_000_000
_NO_WORSE = 0.97
_QUICS = ("aioquic", "ngtcp2")
_SHORT_QUEUE: Json = {"loss": 0.0, "queue": 100_000}
_POLICER: Json = {"loss": 0.0, "rate": 200_000_000, "policer": 50_000_000}
_BOTTLENECKS: dict[str, Json] = {
    "queue": {"loss": 0.0, "queue": 600_000},
    "policer": _POLICER,
    "short-queue": _SHORT_QUEUE,
    "short-queue-jitter": _SHORT_QUEUE | {"jitter": 0.01},
    "policer-jitter": _POLICER | {"jitter": 0.01},
}


@dataclass(frozen=True)
class Case:
    """A trial, but for its seed."""

    work: str
    target: str
    over: Json
    setting: str = AUTO
    warm_up: int = 20
    seconds: int = 20
    # It needs so little CPU that other labs may run beside it.
    light: bool = False

    def bare(self) -> "Case":
        return replace(self, setting="off")

    def loss_free(self) -> "Case":
        return replace(self.bare(), over=self.over | {"loss": 0.0})

    def bbr(self) -> "Case":
        return replace(self.bare(), work="bbr")


@dataclass(frozen=True)
class Figure:
    unit: str
    read: Callable[[Json], float | None]


@dataclass(frozen=True)
class Goal:
    bound: float
    at_least: bool
    # The bound is on the figure's ratio to its yardstick.
    relative: bool = False


@dataclass(frozen=True)
class Row:
    part: str
    case_name: str
    case: Case
    figure: Figure
    goal: Goal | None
    yardstick: Case | None = None
    yardstick_name: str = ""
    # Further keys for JSON, from the median runs of the case and of the yardstick.
    keys: Callable[[Json, Json], Json] = field(default=lambda ours, theirs: {})

    @property
    def name(self) -> str:
        return f"{self.part}/{self.case_name}"


def _of_yardstick(share: float) -> Goal:
    return Goal(share, at_least=True, relative=True)


def _at_most(bound: float) -> Goal:
    return Goal(bound, at_least=False)


def _key(unit: str, name: str) -> Figure:
    return Figure(unit, lambda run: run[name])


def _percent(loss: float) -> str:
    return f"{100 * loss:g}%"


_GOODPUT = Figure("bit/s", lambda run: sum(run["goodput_bps"]))
_SHARE = Figure("share", lambda run: run["goodput_bps"][1] / max(1, sum(run["goodput_bps"])))
_ROUND_TRIP = Figure("s", lambda run: run["round_trip"].get("median"))
_OVERHEAD, _MISSED = _key("share", "overhead"), _key("share", "missed_share")


def _beside_bbr(part: str, name: str, case: Case, goal: Goal | None) -> Row:
    def keys(ours: Json, bbr: Json) -> Json:
        [goodput], [other] = ours["goodput_bps"], bbr["goodput_bps"]
        return {"goodput_bps": goodput, "bbr_bps": other}

    return Row(part, name, case, _GOODPUT, goal, case.bbr(), "bare BBR", keys)


def _no_worse(part: str, name: str, case: Case) -> Row:
    return Row(part, name, case, _GOODPUT, _of_yardstick(_NO_WORSE), case.bare(), "off")


def _quic(part: str, target: str, share: float, light: bool) -> Iterator[Row]:
    for name in _QUICS:
        case = Case(name, target, {"rate": _SLOW, "loss": 0.01}, warm_up=10, light=light)
        yield Row(part, name, case, _GOODPUT, _of_yardstick(share), case.loss_free(), "loss-free")


def _bulk(target: str) -> Iterator[Row]:
    def cubic(loss: float, **more: float) -> Case:
        return Case("cubic", target, {"loss": loss, **more})

    for loss in (0.0, 0.0001, 0.001, 0.01, 0.05, 0.1):
        goal = _of_yardstick(1) if loss else None
        yield _beside_bbr("goodput", _percent(loss), cubic(loss), goal)
    for burst, share in ((4, 0.97), (20, 0.9)):
        yield _beside_bbr("bursts", str(burst), cubic(0.01, burst=burst), _of_yardstick(share))
    usual = cubic(0.01)
    yield Row("overhead", "1%", usual, _OVERHEAD, _at_most(0.05))
    for loss in (0.0, 0.001, 0.01):
        case = Case("imix", target, {"loss": loss}, warm_up=6, seconds=10)
        yield Row("imix", _percent(loss), case, _OVERHEAD, _at_most(0.16) if loss == 0.01 else None)
    yield Row("ping", "1%", usual, _ROUND_TRIP, _at_most(0.135), usual.bbr(), "bare BBR")
    yield from _quic("quic", target, 0.9, light=True)
    case = replace(cubic(0.01, rate=_SLOW, jitter=0.025), light=True)
    fixed = replace(case, setting="rs:60:5")
    yield Row("jitter", "25ms", case, _GOODPUT, _of_yardstick(1), fixed, fixed.setting)
    yield Row("clean", "overhead", cubic(0.0), _OVERHEAD, _at_most(0.005))
    case = Case("counting", target, {"loss": 0.0}, seconds=3, light=True)
    yield Row("clean", "loss-counted", case, _key("share", "counted_share"), Goal(1, True))
    for loss in (0.0, 0.001, 0.01):
        yield _no_worse("bare", _percent(loss), cubic(loss))
    # One whole turn of its trace.
    yield _no_worse("leo", "cubic", Case("cubic", target, {"preset": "leo"}, AUTO, 10, 60))


def _sparse(target: str) -> Iterator[Row]:
    def alone(work: str, loss: float, seconds: int, warm_up: int = 0) -> Case:
        return Case(work, target, {"loss": loss}, AUTO, warm_up, seconds, light=True)

    for loss in (0.03, 0.05):
        case = alone("call", loss, 60)
        yield Row("call", _percent(loss), case, _MISSED, _at_most(0.001), case.bare(), "off")
    # With fewer queries, a single one that is lost would exceed the goal.
    case = alone("queries", 0.03, 260)
    yield Row("dns", "3%", case, _MISSED, _at_most(0.002), case.bare(), "off")
    case, p95 = alone("fetches", 0.02, 120), Figure("s", lambda run: run["took"]["p95"])
    yield Row("fetch", "2%", case, p95, Goal(1.15, False, True), case.loss_free(), "loss-free")
    case = alone("idle", 0.01, 30, warm_up=10)
    yield Row("idle", "bytes", case, _key("B/day", "bytes_a_day"), _at_most(10e6))
    yield Row("idle", "first-packet", case, _key("share", "first_rebuilt"), Goal(1, True))


def _harm(target: str, name: str, over: Json) -> Iterator[Row]:
    def keys(_: Json, bare: Json) -> Json:
        return {"bottleneck": name, "off_bps": bare["goodput_bps"]}

    alone, shared = Case("cubic", target, over), Case("shared", target, over)
    if name in ("queue", "policer"):
        yield replace(_no_worse("harm", f"{name}-alone", alone), keys=keys)
    yield Row("harm", name, shared, _SHARE, _of_yardstick(0.9), shared.bare(), "off", keys)
    yield _no_worse("bare", f"{name}-total", shared)


def _settling(target: str, number: int, old: float, new: float) -> Row:
    return replace(
        _no_worse("settling", f"to-{_percent(new)}", Case("settling", target, {"loss": 0.0})),
        figure=Figure("bit/s", lambda run: _GOODPUT.read(run["steps"][number])),
        keys=lambda ours, _: ours["steps"][number] | {"from": old, "to": new, "steps": None},
    )


def _attachments() -> Iterator[Row]:
    def cubic(**more: object) -> Case:
        return Case("cubic", "linux", {"loss": 0.01, **more})

    for attach in ("wire", "router", "host"):
        case = cubic(attach=attach, offloads=True)
        yield Row("attach", attach, case, _GOODPUT, _of_yardstick(0.95), cubic(), "no offloads")
    # Repairs take their share of the tunnel, which the yardstick has for its data.
    carried = Figure("bit/s", lambda run: sum(run["goodput_bps"]) * (1 + (run["overhead"] or 0)))
    case = cubic(attach="router", nat=True, offloads=True)
    yield Row("attach", "nat", case, carried, _of_yardstick(0.95), case.loss_free(), "loss-free")


def _switch(target: str, share: float) -> Iterator[Row]:
    rate = EDGES[target].demo_rate
    case = Case("cubic", target, {"rate": rate, "loss": 0.01})
    yield _beside_bbr(target, "cubic", case, _of_yardstick(share))
    yield from _quic(target, target, 0.75, light=False)
    case = replace(case, work="thin", warm_up=demo.THIN[0], seconds=demo.THIN[1])
    p99 = Figure("s", lambda run: run["took"]["p99"])
    yield Row(target, "thin", case, p99, _at_most(0.08), case.bare(), "off")


def table(target: str) -> list[Row]:
    """The parts `attach`, `dpdk` and `bmv2` are on their own targets, whichever is given."""
    rows = [
        *_bulk(target),
        *_sparse(target),
        *(row for name, over in _BOTTLENECKS.items() for row in _harm(target, name, over)),
        *(_settling(target, n, *step) for n, step in enumerate(pairwise(LOSS_STEPS))),
        *_attachments(),
        *_switch("dpdk", 0.97),
        *_switch("bmv2", 0.9),
    ]
    parts = [row.part for row in rows]
    return sorted(rows, key=lambda row: parts.index(row.part))
