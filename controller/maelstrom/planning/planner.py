"""Recommends a code: the closed forms make a short list, and the real decoder judges it."""

import math
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from maelstrom.model.codes import MAX_R, Code, parse_code
from maelstrom.model.errors import MaelstromError
from maelstrom.model.json import Json
from maelstrom.model.site import Peer, Recovery
from maelstrom.model.targets import Target
from maelstrom.planning import capacity, formulas, simulator

_SHORT_LIST = 6
# A trial has about this many bursts in it, within bounds on its packets.
_BURSTS, _PACKETS = 2000, (50_000, 600_000)
# Rarer bursts are brought closer together, which errs on the safe side.
_FEWEST_BURSTS = 8
# No packet is revived later than this.
_STALE = 3.0
# As docs/recovery.md has them: the originals' share of the window, what each takes beyond its
# length and at least, and for how long a repair may have queued unseen.
_ORIGINALS, _BOOKKEEPING, _SMALLEST, _SLACK = 0.75, 350, 640, 0.02
_MAX_WINDOW, _MAX_INJECTION = 4 * 10**9, 10**7
# A code must rebuild this share of the losses to be recommended.
_USEFUL = 0.1
_PORT_RATE = 100e9
# For all the trials that run at once.
_MEMORY = 10**9
# A sliding window holds at most so many packets, and its sender keeps so many for asks.
_SPAN, _KEPT = 1024, 4096
# Its packets are announced at least once for so many.
_ANNOUNCED = 40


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
    # Sliding windows too.
    block_codes: bool = False
    round_trip: float = 0.1

    @property
    def frame(self) -> float:
        return capacity.ETHERNET + sum(length * share for length, share in self.sizes.items())


@dataclass(frozen=True)
class Settings:
    """What the edges need beside the code: the sender's budget, and the receiver's limits."""

    budget_bps: int = Peer.budget
    window_bytes: int = Recovery.window
    injection_pps: int = Recovery.injection_rate

    def spelled(self) -> dict[str, str]:
        """The site file's keys that must leave their defaults."""
        default = Settings()
        keys = {
            "peers.NAME.budget": (self.budget_bps, default.budget_bps, "bit/s", 1),
            "helper.window": (self.window_bytes, default.window_bytes, "MB", 10**6),
            "helper.injection_rate": (self.injection_pps, default.injection_pps, "", 1),
        }
        return {k: f"{n // scale}{unit}" for k, (n, was, unit, scale) in keys.items() if n != was}


@dataclass(frozen=True)
class Prediction:
    code: str
    delayed: bool
    settings: Settings
    # From the simulation.
    overhead: float
    residual_loss: float
    mean_lateness: float | None
    p99_lateness: float | None
    packets: int
    lost: int
    unrecovered: int
    # From the closed forms, of which a sliding window has none.
    estimated_residual_loss: float | None
    paper: Json | None


def _traffic(question: Question, code: Code) -> formulas.Traffic:
    # A row is as long as an XOR of as many members.
    alike = Code(min(code.r, MAX_R), (1,))
    repair = (
        capacity.per_packet(alike, question.sizes).segment_bytes - formulas.ENTRY_BYTES
    ) * alike.r
    return formulas.Traffic(question.frame, repair)


def _slides(code: Code) -> bool:
    return code.family == "slide"


def _estimates(question: Question, codes: Iterable[Code]) -> dict[Code, float]:
    """The share of all packets that each leaves lost, for those that have a closed form."""
    loss, burst = question.loss, question.burst
    segments = {code: _traffic(question, code).segments for code in codes if not _slides(code)}
    found = {
        c: formulas.block_residual(c, loss, burst, n) for c, n in segments.items() if c.is_block
    }
    if layered := [code for code in segments if code.is_xor]:
        asked = {"loss": loss, "burst": burst, "codes": [(str(c), segments[c]) for c in layered]}
        found |= zip(layered, simulator.run(asked, "residuals")["residuals"], strict=True)
    return found


def _paper(question: Question, code: Code) -> Json:
    return {
        "packet_overhead": code.repairs / code.r,
        "recovery_at_least": formulas.papers_recovery(code, question.loss),
        "longest_wait": code.r * max(code.interleaves) / question.packets_a_second,
    }


def _reach(code: Code, delayed: bool) -> int:
    """The packets from a bin's first member to its repair."""
    return (code.r + delayed) * max(code.interleaves)


def _sliding_reach(question: Question, code: Code) -> float:
    """The packets from a member to the last row over it, which the last ask brings."""
    pps = question.packets_a_second
    return min(_KEPT, min(_SPAN, pps * code.r / 1000) + 4 * question.round_trip * pps)


def _settings(question: Question, code: Code, delayed: bool) -> Settings:
    pps = question.packets_a_second
    each = sum(max(_SMALLEST, n + _BOOKKEEPING) * share for n, share in question.sizes.items())
    reach = _sliding_reach(question, code) if _slides(code) else _reach(code, delayed)
    # A loss counts only if the window still holds what came before it when its wait ends.
    held = 2 * min(reach, pps * _STALE) + pps * (Recovery.reorder + _SLACK)
    window = 10**6 * math.ceil(held * each / _ORIGINALS / 10**6)
    # The cap allows a burst of a tenth of itself.
    injection = math.ceil(max(2 * question.loss * pps, 10 * question.burst))
    # Flushing spends up to the budget however thin the traffic is, so that is where a cap holds.
    allowed = 0.9 * (question.max_overhead or math.inf) * 8 * question.frame * pps
    return Settings(
        int(min(Peer.budget, allowed)),
        max(Recovery.window, window),
        max(Recovery.injection_rate, injection),
    )


def _beyond_a_helper(settings: Settings) -> str | None:
    if settings.window_bytes > _MAX_WINDOW:
        need = f"a window of {settings.window_bytes / 1e9:,.1f} GB, and helper.window ends at 4 GB"
    elif settings.injection_pps > _MAX_INJECTION:
        need = f"to inject {settings.injection_pps:,} packets a second, of {_MAX_INJECTION:,}"
    else:
        return None
    return f"at this rate the far helper would need {need}: plan for one shard's part of the rate"


def _simulated_loss(question: Question) -> float:
    if not question.loss or question.burst < formulas.BURSTY:
        return question.loss
    return max(question.loss, _FEWEST_BURSTS * question.burst / _PACKETS[1])


def predict(
    question: Question, code: Code, delayed: bool, seed: int = 1, packets: int = 0
) -> Prediction:
    delayed = delayed and not _slides(code)
    settings = _settings(question, code, delayed)
    if cause := _beyond_a_helper(settings):
        raise MaelstromError(cause)
    loss = question.loss if packets else _simulated_loss(question)
    wanted = _BURSTS * question.burst / max(loss, 1e-9)
    trial = {
        "code": str(code),
        "delayed": delayed,
        "by_size": False,
        "wan_mtu": 1500,
        "flush_age_us": round(Peer.flush_age * 1e6),
        "budget_bps": settings.budget_bps,
        "window_bytes": settings.window_bytes,
        "round_trip_us": round(question.round_trip * 1e6),
        "loss": {"fraction": loss, "burst": question.burst},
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
        settings,
        residual_loss=question.loss * unrecovered / max(1, found["lost"]),
        unrecovered=unrecovered,
        estimated_residual_loss=_estimates(question, [code]).get(code),
        paper=None if _slides(code) else _paper(question, code),
        **found,
    )


def _feasible(question: Question, codes: set[Code], delayed: bool) -> list[Code]:
    """Those that the target can run and that can work in time. Says why if there is none."""
    bursts, name = f"bursts of {question.burst:,}", question.target.name
    if not (found := [code for code in codes if question.target.fits([code])]):
        raise MaelstromError(f"{bursts} need longer interleaves than {name} has")
    # A burst takes the repairs that are sent during it too, so a useful one comes after it.
    lasts, limit = question.burst / question.packets_a_second, question.max_latency or _STALE
    if delayed and 3 * lasts > _STALE:
        raise MaelstromError(
            f"{bursts} last {lasts:,.1f} s at this rate, the quickest code that spans one takes "
            f"three times that, and no packet is rebuilt after {_STALE:g} s"
        )
    if delayed and lasts / 2 > limit:
        raise MaelstromError(
            f"{bursts} last {1000 * lasts:,.1f} ms at this rate, so no code rebuilds them within "
            f"{1000 * limit:g} ms"
        )
    needs = {code: _settings(question, code, delayed) for code in found}
    if not (found := [code for code in found if not _beyond_a_helper(needs[code])]):
        raise MaelstromError(_beyond_a_helper(min(needs.values(), key=lambda s: s.window_bytes)))
    return found


def _windows(question: Question) -> set[Code]:
    """The sliding windows that `auto` would choose, for a little less loss and for more too."""
    link = {
        "loss": question.loss,
        "burst": question.burst,
        "packets_a_second": question.packets_a_second,
        "mean_frame": question.frame,
        "longest_frame": capacity.ETHERNET + max(question.sizes),
        "max_overhead": question.max_overhead,
    }
    return {code for text in simulator.run(link, "windows")["codes"] if (code := parse_code(text))}


def _short_list(question: Question, delayed: bool) -> list[Code]:
    """The likeliest within each of several reaches, since only the simulation knows lateness."""
    seconds = min(question.max_latency or _STALE, _STALE) - Recovery.reorder
    reach = max(2, seconds * question.packets_a_second)
    spread = {c for n in (0.5, 1, 4) for c in formulas.candidates(question.burst, n * reach)}
    if question.block_codes and question.burst < formulas.BURSTY:
        spread |= {*formulas.block_candidates(question.loss, reach)}
    if question.block_codes:
        spread |= _windows(question)
    codes = _feasible(question, spread, delayed)
    windows = sorted(filter(_slides, codes), key=str)
    overheads = {c: _traffic(question, c).overhead(c) for c in codes if not _slides(c)}
    limit = question.max_overhead or math.inf
    if not (codes := [code for code, overhead in overheads.items() if overhead <= limit]):
        if windows:
            return windows
        raise MaelstromError(
            f"no code costs as little as {limit:.1%} for these sizes: the cheapest costs "
            f"{min(overheads.values()):.1%}. `auto` keeps to any cap by leaving repairs out"
        )
    # The closed form is rough, so the list also has codes that it takes for far better than needed.
    ranks = _estimates(question, codes)
    listed: dict[Code, None] = {}
    for longest in (math.inf, 4 * reach, reach):
        within = [code for code in codes if code.r * max(code.interleaves) <= longest]
        for goal in (question.residual, question.residual / 30, question.residual / 1000):
            best = sorted(within, key=lambda c: (max(ranks[c], goal), overheads[c], str(c)))
            listed |= dict.fromkeys(best[:2])
    quickest = min(codes, key=lambda code: (_reach(code, False), ranks[code], str(code)))
    cheapest = min(codes, key=lambda code: (overheads[code], str(code)))
    return list(listed | dict.fromkeys([quickest, cheapest, *windows]))


def misses(question: Question, found: Prediction) -> list[str]:
    limits = {
        "overhead": (found.overhead, question.max_overhead),
        "latency": (found.p99_lateness, question.max_latency),
    }
    return [name for name, (value, limit) in limits.items() if limit and (value or 0) > limit]


def _share_rebuilt(found: Prediction) -> float:
    return 1 - found.unrecovered / max(1, found.lost)


def _why_none(question: Question, tried: list[Prediction]) -> str:
    if not (useful := [each for each in tried if _share_rebuilt(each) >= _USEFUL]):
        best = max(tried, key=_share_rebuilt)
        within = " within --max-overhead" * bool(question.max_overhead)
        return (
            f"no code{within} is of use on this link: the best, {best.code}, rebuilds "
            f"{_share_rebuilt(best):.0%} of what is lost"
        )
    if not (cheap := [each for each in useful if "overhead" not in misses(question, each)]):
        best = min(useful, key=lambda each: each.overhead)
        return f"no code keeps to --max-overhead: {best.code} comes closest, at {best.overhead:.1%}"
    best = min(cheap, key=lambda each: each.p99_lateness or 0)
    return (
        f"no code keeps to --max-latency{' and --max-overhead' * bool(question.max_overhead)}: "
        f"{best.code} comes closest, at {1000 * (best.p99_lateness or 0):.1f} ms"
    )


def recommend(question: Question) -> list[Prediction]:
    """Those within the limits, best first: the cheapest that is enough, else what loses least."""

    def rank(found: Prediction) -> tuple[float, ...]:
        # With no packet left lost, the simulation says only that the loss is small.
        left = found.residual_loss if found.unrecovered else found.estimated_residual_loss
        if left is None:
            left = 0.5 / found.packets
        return max(left, question.residual), found.overhead

    delayed = question.burst >= formulas.BURSTY
    codes = _short_list(question, delayed)
    window = max(_settings(question, code, delayed).window_bytes for code in codes)
    with ThreadPoolExecutor(min(4, max(1, _MEMORY // window))) as pool:
        tried = list(pool.map(lambda code: predict(question, code, delayed), codes))
    found = [p for p in tried if _share_rebuilt(p) >= _USEFUL and not misses(question, p)]
    if not found:
        raise MaelstromError(_why_none(question, tried))
    return sorted(found, key=rank)[:_SHORT_LIST]


def _hardware(question: Question, code: Code, delayed: bool) -> list[str]:
    """What the rate asks beyond one helper, or of a Tofino."""
    if question.target.is_chip and code.is_xor:
        work = capacity.per_packet(
            code, question.sizes, delayed, resubmits=question.target.resubmits
        )
        rate = 8 * (question.frame + capacity.ON_THE_WIRE) * question.packets_a_second
        plan = capacity.plan(code, question.sizes, work, rate, _PORT_RATE, capacity.HELPER_PPS)
        texts = [f"{code} does not fit the chip: {t}" for t in capacity.exceeded(plan, _PORT_RATE)]
    else:
        texts = []
    if _slides(code):
        repairs = code.per_mille / 1000 + code.m / _SPAN + 1 / _ANNOUNCED
    else:
        repairs = code.repairs * _traffic(question, code).segments / code.r
    each = capacity.HELPER_PPS if question.target.has_switch else capacity.KERNEL_PPS
    if (helpers := math.ceil(question.packets_a_second * (1 + repairs) / each)) > 1:
        texts.append(
            f"the far side needs about {helpers} helpers or workers, at {each:,} "
            "packets a second each. They share the window and the injection rate, and each shard "
            "is as late as a link with its part of the rate"
        )
    return texts


def warnings(question: Question, found: Prediction) -> list[str]:
    code = parse_code(found.code)
    assert code
    texts = [
        f"the interleaves {a} and {b} share a factor, so packets that meet in one of those layers "
        "often meet in the other too: choose coprime ones"
        for a, b in formulas.shared_factors(code)
    ]
    texts += (f"{code} exceeds the limit on {name}" for name in misses(question, found))
    if found.residual_loss > question.residual and found.unrecovered > 2:
        texts.append(f"{code} leaves more lost than the {100 * question.residual:g}% aimed for")
    if (loss := _simulated_loss(question)) > question.loss:
        texts.append(
            f"such rare bursts were simulated {loss / question.loss:,.1f} times as often, so a "
            "cheaper code may do"
        )
    return texts + _hardware(question, code, found.delayed)
