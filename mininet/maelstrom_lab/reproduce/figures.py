"""Each figure: its trials, the paper's claim, and how our result is set beside that."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from maelstrom.model.codes import AUTO, DEFAULT_CODE
from maelstrom.model.json import Json
from maelstrom_lab.experiments import satellite
from maelstrom_lab.experiments.trials import Trial
from maelstrom_lab.reproduce import measures
from maelstrom_lab.reproduce.measures import BARE_BBR, BARE_CUBIC, NO_LOSS

MAELSTROM = "Maelstrom: Transparent Error Correction for Lambda Networks"
TITRATION = "Network coding over satellite links: scheduling redundancy for better goodput"
_WIDE, _NARROW, _SHARED = str(DEFAULT_CODE), "xor:8:1,11,19", "xor:8:1,10,20"
_THIN, _LAYERED, _SOLOMON = "xor:7:1,10", "xor:8:1,40", "rs:8:2:20"
_SIMULATED = (
    "The real encoder and decoder in simulated time, over the emulator's loss model: 1,000 packets "
    "of 1200 bytes a second. Lateness includes the 6 ms for which a late original is awaited."
)

# The mean of a figure, for a case at a value of x.
Lookup = Callable[[str, float, str], float]


@dataclass(frozen=True)
class Figure:
    name: str
    title: str
    method: str
    trials: Sequence[Trial]
    x: str
    ys: Sequence[str]
    claim: str
    # Our result in words, and whether it bears the claim out.
    judge: Callable[[Lookup], tuple[str, bool]]
    paper: str = MAELSTROM


def _against_loss(at: Lookup) -> tuple[str, bool]:
    def goodput(case: str, loss: float) -> float:
        return at(case, loss, "goodput_bps")

    kept = goodput(_WIDE, 0.02) / goodput(_WIDE, 0.001)
    times = {case: goodput(case, 0.01) / goodput(BARE_CUBIC, 0.01) for case in (_WIDE, AUTO)}
    return (
        f"At 2% loss, {_WIDE} keeps {kept:.0%} of its goodput at 0.1%. At 1% it has "
        f"{times[_WIDE]:.0f} times that of bare CUBIC; auto has {times[AUTO]:.0f} times, and "
        f"{goodput(AUTO, 0.01) / goodput(BARE_BBR, 0.01):.2f} of bare BBR's.",
        kept >= 0.9 and max(times.values()) >= 100,
    )


def _against_delay(at: Lookup) -> tuple[str, bool]:
    clean, fixed, auto = (at(case, 0.05, "goodput_bps") for case in (NO_LOSS, _WIDE, AUTO))
    return (
        f"At 50 ms, auto has {auto / clean:.0%} of the loss-free goodput, and {_WIDE} has "
        f"{fixed / clean:.0%}: here the link is full, and repairs take their share of it.",
        auto >= 0.9 * clean,
    )


def _delivery(at: Lookup) -> tuple[str, bool]:
    ours, cubic, bbr = (1000 * at(case, 0.01, "mean") for case in (_THIN, BARE_CUBIC, BARE_BBR))
    return (
        f"At 1% loss and 50 ms, the mean is {ours:.1f} ms, against {cubic:.0f} ms for bare CUBIC "
        f"and {bbr:.0f} ms for bare BBR.",
        ours <= 55,
    )


def _bursts(at: Lookup) -> tuple[str, bool]:
    share, late, single = (
        at(_WIDE, *key) for key in ((25, "recovered"), (25, "lateness"), (1, "lateness"))
    )
    return (
        f"(1,19,41) recovers {share:.1%} of bursts of 25, {1000 * late:.0f} ms late on average, "
        f"and single losses {1000 * single:.1f} ms late.",
        share >= 0.95 and late <= 0.05 and single <= 0.003,
    )


def _coprime(at: Lookup) -> tuple[str, bool]:
    coprime, shared = (at(case, 0.1, "recovered") for case in (_NARROW, _SHARED))
    text = f"At 10% loss, (1,11,19) recovers {coprime:.1%} and (1,10,20) {shared:.1%}."
    return text, coprime > shared + 0.03


def _reed_solomon(at: Lookup) -> tuple[str, bool]:
    xor, solomon = ([1000 * at(c, b, "lateness") for b in (1, 30)] for c in (_LAYERED, _SOLOMON))
    shares = [at(case, 30, "recovered") for case in (_LAYERED, _SOLOMON)]
    return (
        f"Single losses and bursts of 30 are {xor[0]:.0f} and {xor[1]:.0f} ms late under layered "
        f"interleaving, and {solomon[0]:.0f} and {solomon[1]:.0f} ms under Reed-Solomon. Of those "
        f"bursts they recover {shares[0]:.1%} and {shares[1]:.1%}.",
        xor[0] < solomon[0] / 3 and 0.5 < solomon[0] / solomon[1] < 2 and min(shares) > 0.995,
    )


def _bounds(at: Lookup) -> tuple[str, bool]:
    xor, rs = (
        [at(c, 0.1, "recovered") for c in (k, f"formula for {k}")] for k in (_WIDE, "rs:8:3")
    )
    return (
        f"At 10% loss, layered interleaving recovers {xor[0]:.1%} against a bound of {xor[1]:.1%}, "
        f"and Reed-Solomon {rs[0]:.1%} against the formula's {rs[1]:.1%}.",
        xor[0] >= xor[1] and abs(rs[0] - rs[1]) < 0.03,
    )


def _satellite(at: Lookup) -> tuple[str, bool]:
    cases = ("titrated 60", "coded 60", "uncoded")
    titrated, coded, uncoded = (at(case, 0, "long_bps") / 1e6 for case in cases)
    loaded = at("titrated 60", 200, "total_bps") / at("uncoded", 200, "total_bps")
    return (
        f"The lone transfer has {uncoded:.1f} Mbit/s uncoded, {coded:.1f} coded and {titrated:.1f} "
        f"titrated. At 200 channels, the titrated total is {loaded:.2f} of the uncoded.",
        titrated > coded > uncoded and titrated >= 1.4 * uncoded,
    )


def _grid(
    measure: Callable[..., Json], runs: int, fixed: Json, **axes: Sequence[Any]
) -> list[Trial]:
    points = itertools.product(range(runs), *axes.values())
    return [Trial(measure, fixed | dict(zip(("seed", *axes), p, strict=True))) for p in points]


def _in_labs(target: str, quick: bool, runs: int) -> Iterator[Figure]:
    warm_up, seconds = (4, 3) if quick else (15, 10)
    flow = {"target": target, "warm_up": warm_up, "seconds": seconds}
    method = (
        f"One kernel TCP flow on 100 Mbit/s, with loss both ways; {seconds} s are measured after "
        f"{warm_up}. The codes carry CUBIC."
    )
    cases = (BARE_CUBIC, BARE_BBR, _WIDE, AUTO)
    losses: Sequence[float] = (0.001, 0.01, 0.02) if quick else (0.0001, 0.001, 0.01, 0.02, 0.1)
    yield Figure(
        "loss",
        "Throughput against loss, at 50 ms each way",
        method,
        _grid(measures.throughput, runs, flow | {"delay": 0.05}, loss=losses, case=cases),
        "loss",
        ["goodput_bps"],
        "Up to 2% loss, throughput hardly falls. At 1% it is a hundred times bare TCP's (Reno, at "
        "1 Gbit/s).",
        _against_loss,
    )
    delays = (0.01, 0.05) if quick else (0.005, 0.025, 0.05, 0.1)
    yield Figure(
        "delay",
        "Throughput against delay, at 1% loss",
        method,
        _grid(
            measures.throughput, runs, flow | {"loss": 0.01}, delay=delays, case=(*cases, NO_LOSS)
        ),
        "delay",
        ["goodput_bps"],
        "Throughput stays close to that of a loss-free link, except where the link is short.",
        _against_delay,
    )
    stream = {"target": target, "seconds": 4 if quick else 30}
    losses = (0.001, 0.01) if quick else (0.0001, 0.001, 0.003, 0.01)
    yield Figure(
        "delivery",
        "Delivery latency of a thin stream, at 50 ms each way",
        f"200 messages a second over TCP for {stream['seconds']} s, beside 10 Mbit/s of UDP.",
        _grid(measures.delivery, runs, stream, loss=losses, case=(BARE_CUBIC, BARE_BBR, _THIN)),
        "loss",
        ["mean", "p99"],
        "The mean stays at the link's one-way delay, while bare TCP's grows with the loss.",
        _delivery,
    )


def _simulated(quick: bool, runs: int) -> Iterator[Figure]:
    def grid(packets: int, **axes: Sequence[Any]) -> list[Trial]:
        return _grid(measures.recovery, runs, {"packets": packets // (5 if quick else 1)}, **axes)

    yield Figure(
        "bursts",
        "Recovery against burst length, at 0.1% loss",
        _SIMULATED,
        grid(1_500_000, loss=[0.001], burst=(1, 5, 10, 20, 25, 40), case=(_NARROW, _WIDE)),
        "burst",
        ["recovered", "lateness"],
        "(1,19,41) recovers nearly all of a burst of 25, about 45 ms late, and single losses "
        "within 2 to 3 ms.",
        _bursts,
    )
    yield Figure(
        "coprime",
        "Coprime interleaves, with bursts of 10",
        _SIMULATED,
        grid(200_000, loss=(0.001, 0.01, 0.05, 0.1, 0.2), burst=[10], case=(_NARROW, _SHARED)),
        "loss",
        ["recovered"],
        "Under heavy, bursty loss, coprime interleaves recover much more.",
        _coprime,
    )
    yield Figure(
        "reed-solomon",
        "Reed-Solomon against layered interleaving, at 0.1% loss",
        _SIMULATED,
        grid(1_500_000, loss=[0.001], burst=(1, 10, 20, 30), case=(_LAYERED, _SOLOMON)),
        "burst",
        ["recovered", "lateness"],
        "Both recover everything. Reed-Solomon is always about equally late; layered interleaving "
        "is late only in bursts.",
        _reed_solomon,
    )
    codes = [prefix + code for code in (_WIDE, "rs:8:3") for prefix in ("", "formula for ")]
    yield Figure(
        "bounds",
        "The closed forms, for independent losses",
        _SIMULATED,
        grid(100_000, loss=(0.01, 0.03, 0.1, 0.2), burst=[1], case=codes),
        "loss",
        ["recovered"],
        "Layered interleaving recovers at least 1 - (1 - (1 - p)^r)^c. Reed-Solomon recovers a "
        "packet when fewer than c others of its block are lost.",
        _bounds,
    )


def _satellites(target: str, quick: bool, runs: int) -> Iterator[Figure]:
    cases = ["uncoded", "coded 60", "titrated 60", "bare BBR"] if quick else list(satellite.CASES)
    for preset, link, seconds, loads, claim in (
        ("geo", "16 Mbit/s, 500 ms, 120 kB", 60, (0, 20, 60, 200), "8.7, 12 and 12.8 Mbit/s"),
        ("meo", "64 Mbit/s, 125 ms, 400 kB", 20, (0, 60, 200), "coding multiplies the goodput"),
    ):
        seconds //= 5 if quick else 1
        yield Figure(
            preset,
            f"The {preset.upper()} link: {link}",
            f"One long transfer for {seconds} s, slow start included, among channels of short "
            "flows. The codes are RLNC with M = 6; titrated auto is rs:60:30.",
            satellite.trials(preset, target, cases, (0, 200) if quick else loads, seconds, runs),
            "channels",
            ["long_bps", "total_bps", "round_trip"],
            f"Titrated is above coded, and coded above uncoded; for a lone transfer, {claim}.",
            _satellite,
            TITRATION,
        )


def all_figures(target: str, quick: bool, runs: int) -> list[Figure]:
    return [
        *_in_labs(target, quick, runs),
        *_simulated(quick, runs),
        *_satellites(target, quick, runs),
    ]
