"""Recommends a code: the closed forms make a short list, and the real decoder judges it."""

import math
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from maelstrom import capacity, simulator
from maelstrom.codes import MAX_R, Code, parse_code
from maelstrom.errors import MaelstromError
from maelstrom.lines import Json
from maelstrom.site import Peer, Recovery
from maelstrom.targets import Target
from maelstrom.tuning import model

_SHORT_LIST = 6
# A trial has about this many bursts in it, within bounds on its packets.
_BURSTS, _PACKETS = 2000, (50_000, 600_000)
# No packet is revived later than this.
_STALE = 3.0


@dataclass(frozen=True)
class Question:
    target: Target
    loss: float
    burst: int
    packets_a_second: float
    sizes: capacity.Mix
    max_overhead: float | None = None
    max_latency: float | None = None
    residual: float = 1e-5
    block_codes: bool = False

    @property
    def frame(self) -> float:
        return capacity.ETHERNET + sum(length * share for length, share in self.sizes.items())


@dataclass(frozen=True)
class Prediction:
    code: str
    delayed: bool
    # From the simulation.
    overhead: float
    residual_loss: float
    mean_lateness: float | None
    p99_lateness: float | None
    packets: int
    lost: int
    unrecovered: int
    # From the closed forms.
    estimated_residual_loss: float
    paper: Json


def _traffic(question: Question, code: Code) -> model.Traffic:
    # A row is as long as an XOR of as many members.
    alike = Code(min(code.r, MAX_R), (1,))
    repair = (
        capacity.per_packet(alike, question.sizes).segment_bytes - model.ENTRY_BYTES
    ) * alike.r
    return model.Traffic(question.frame, repair)


def _estimate(question: Question, code: Code) -> float:
    return model.residual(code, question.loss, question.burst, _traffic(question, code).segments)


def predict(
    question: Question, code: Code, delayed: bool, seed: int = 1, packets: int = 0
) -> Prediction:
    wanted = _BURSTS * question.burst / max(question.loss, 1e-9)
    trial = {
        "code": str(code),
        "delayed": delayed,
        "by_size": False,
        "wan_mtu": 1500,
        "flush_age_us": round(Peer.flush_age * 1e6),
        "budget_bps": Peer.budget,
        "loss": {"fraction": question.loss, "burst": question.burst},
        "sizes": list(question.sizes.items()),
        "packets_a_second": question.packets_a_second,
        "packets": packets or round(min(max(wanted, _PACKETS[0]), _PACKETS[1])),
        "seed": seed,
    }
    found = simulator.run(trial)
    unrecovered = found["lost"] - found.pop("recovered")
    return Prediction(
        str(code),
        delayed,
        residual_loss=question.loss * unrecovered / max(1, found["lost"]),
        unrecovered=unrecovered,
        estimated_residual_loss=_estimate(question, code),
        paper={
            "packet_overhead": code.repairs / code.r,
            "recovery_at_least": model.papers_recovery(code, question.loss),
            "longest_wait": code.r * max(code.interleaves) / question.packets_a_second,
        },
        **found,
    )


def _short_list(question: Question) -> list[Code]:
    """The likeliest within each of several reaches, since only the simulation knows lateness."""
    seconds = min(question.max_latency or _STALE, _STALE) - Recovery.reorder
    reach = max(2, seconds * question.packets_a_second)
    spread = {c for n in (0.5, 1, 4) for c in model.candidates(question.burst, n * reach)}
    if question.block_codes and question.burst < model.BURSTY:
        spread |= {*model.block_candidates(question.loss, reach)}
    codes = [code for code in spread if question.target.fits([code])]
    if not codes:
        raise MaelstromError(
            f"bursts of {question.burst} need longer interleaves than {question.target.name} has"
        )
    overheads = {code: _traffic(question, code).overhead(code) for code in codes}
    limit = question.max_overhead or math.inf
    if not (codes := [code for code in codes if overheads[code] <= limit]):
        raise MaelstromError(
            f"no code costs as little as {limit:.1%} for these sizes: the cheapest costs "
            f"{min(overheads.values()):.1%}. `auto` keeps to any cap by leaving repairs out"
        )
    # The closed form is rough, so the list also has codes that it takes for far better than needed.
    ranks = {code: _estimate(question, code) for code in codes}
    listed: dict[Code, None] = {}
    for longest in (math.inf, 4 * reach, reach):
        within = [code for code in codes if code.r * max(code.interleaves) <= longest]
        for goal in (question.residual, question.residual / 30, question.residual / 1000):
            best = sorted(within, key=lambda c: (max(ranks[c], goal), overheads[c], str(c)))
            listed |= dict.fromkeys(best[:2])
    quickest = min(codes, key=lambda code: (code.r * max(code.interleaves), ranks[code]))
    cheapest = min(codes, key=lambda code: (overheads[code], str(code)))
    return list(listed | dict.fromkeys([quickest, cheapest]))


def misses(question: Question, found: Prediction) -> list[str]:
    limits = {
        "overhead": (found.overhead, question.max_overhead),
        "latency": (found.p99_lateness, question.max_latency),
    }
    return [name for name, (value, limit) in limits.items() if limit and (value or 0) > limit]


def recommend(question: Question) -> list[Prediction]:
    """Best first: the cheapest that meets all that is asked, else the one that loses least."""

    def rank(found: Prediction) -> tuple[float, ...]:
        missed = misses(question, found)
        # With no packet left lost, the simulation says only that the loss is small.
        left = found.residual_loss if found.unrecovered else found.estimated_residual_loss
        excess = (found.p99_lateness or 0) * ("latency" in missed)
        return "overhead" in missed, excess, max(left, question.residual), found.overhead

    delayed = question.burst >= model.BURSTY
    with ThreadPoolExecutor(4) as pool:
        found = pool.map(lambda code: predict(question, code, delayed), _short_list(question))
    return sorted(found, key=rank)[:_SHORT_LIST]


def warnings(question: Question, found: Prediction) -> list[str]:
    code = parse_code(found.code)
    assert code
    texts = [
        f"the interleaves {a} and {b} share a factor, so packets that meet in one of those layers "
        "often meet in the other too: choose coprime ones"
        for a, b in model.shared_factors(code)
    ]
    texts += (f"{code} exceeds the limit on {name}" for name in misses(question, found))
    if found.residual_loss > question.residual and found.unrecovered > 2:
        texts.append(f"{code} leaves more lost than the {100 * question.residual:g}% aimed for")
    return texts
