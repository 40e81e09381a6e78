"""What a code costs and leaves lost, in closed form, and the codes worth choosing from."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

from maelstrom.model.codes import MAX_LAYERS, MAX_M, Code

RS = (64, 48, 40, 32, 28, 24, 20, 16, 12, 10, 8, 6, 4, 3, 2)
# The longest generation's recipe just fits one segment.
NS = (240, 200, 160, 120, 90, 60, 50, 40, 30, 20, 12)
ENTRY_BYTES = 12
_BLOCK_HEADERS = 80
# A mean burst of this many packets is no longer chance.
BURSTY = 2


@dataclass(frozen=True)
class Traffic:
    """Mean bytes of a frame, and of a repair's frames without the recipe."""

    frame: float = 1514
    repair: float = 1656

    def overhead(self, code: Code) -> float:
        return (self.recipe(code) + code.repairs * self.repair / code.r) / self.frame

    def recipe(self, code: Code) -> float:
        """Its bytes for each packet."""
        if not code.is_block:
            return len(code.interleaves) * ENTRY_BYTES
        # Full-size packets come in runs, which share their length and marks.
        return recipe_copies(code) * ((6 if self.segments > 1 else 11) + _BLOCK_HEADERS / code.r)

    @property
    def segments(self) -> int:
        return 2 if self.repair > 1200 else 1


def recipe_copies(code: Code) -> int:
    return min(code.m, 3 if code.m >= code.r // 8 else 2)


def _block_residual(code: Code, loss: float, segments: int) -> float:
    """A member stays lost if M more of its generation's packets are, or its recipe is."""

    def odds(count: int, each: float) -> list[float]:
        chances = range(min(count + 1, code.m))
        return [math.comb(count, k) * each**k * (1 - each) ** (count - k) for k in chances]

    members, rows = odds(code.r - 1, loss), odds(code.m, 1 - (1 - loss) ** segments)
    enough = sum(a * sum(rows[: code.m - lost]) for lost, a in enumerate(members))
    return float(loss * (1 - enough * (1 - loss ** recipe_copies(code))))


def papers_recovery(code: Code, loss: float) -> float:
    """The paper's lower bound for independent losses: it leaves cascading out."""
    if code.is_block:
        return 1 - _block_residual(code, loss, 1) / loss if loss else 1
    return float(1 - (1 - (1 - loss) ** code.r) ** len(code.interleaves))


def residual(code: Code, loss: float, burst: float = 1, segments: int = 2) -> float:
    """The share of all packets that stays lost, roughly."""
    # A layer whose bin a burst hits twice is of no use against it.
    layers = [n for n in code.interleaves if burst < BURSTY or n >= burst]
    if code.is_block:
        # A burst may also take all of a generation's repairs, which leave together.
        hits = math.ceil(burst / code.interleaves[0]) if burst >= BURSTY else 1
        if not (m := code.m // hits):
            return loss
        return _block_residual(replace(code, m=m), loss / hits, segments) * hits + (
            loss**2 if burst >= BURSTY else 0
        )
    if not layers:
        return loss
    # A layer fails a member if the repair is lost, or another member is that no other layer saves.
    fails = 1.0
    for _ in range(30):
        fails = 1 - (1 - loss) ** segments * (1 - loss * fails ** (len(layers) - 1)) ** (code.r - 1)
    stuck = fails ** len(layers)
    if len(layers) > 1:
        # That takes the layers for independent. But two members may share all their bins, and a
        # few lost ones may block each other in a ring. The ring's weight is fitted to simulations.
        apart = math.lcm(*layers)
        pairs = sum(
            2 * math.prod(1 - distance / (code.r * n) for n in layers)
            for distance in range(apart, code.r * min(layers), apart)
        )
        ring = (loss * (code.r - 1)) ** (2 * len(layers) - 2) / (1 if len(layers) == 2 else 3)
        stuck += loss * (pairs + ring)
    return loss * min(1, stuck)


def shared_factors(code: Code) -> list[tuple[int, int]]:
    pairs = ((a, b) for n, a in enumerate(code.interleaves) for b in code.interleaves[n + 1 :])
    return [(a, b) for a, b in pairs if math.gcd(a, b) > 1]


def _coprime(first: list[int], start: int, layers: int) -> tuple[int, ...]:
    chosen = list(first)
    while len(chosen) < layers:
        if all(math.gcd(start, other) == 1 for other in chosen):
            chosen.append(start)
        start += 1
    return tuple(chosen)


def candidates(burst: float, reach: float) -> Iterator[Code]:
    """For each r and number of layers, the best spread within about `reach` packets a bin.

    No two members share two bins once an interleave exceeds r, so more is only later.
    """
    for r in RS:
        for layers in range(1, MAX_LAYERS + 1):
            if burst >= BURSTY:
                yield Code(r, _coprime([], math.ceil(burst), layers))
            else:
                yield Code(r, _coprime([1], max(2, min(r + 1, int(reach / r))), layers))


def block_candidates(loss: float, reach: float) -> Iterator[Code]:
    """For independent losses: each N within `reach`, with every M that might be the best."""
    for n in (n for n in NS if n <= reach):
        ample = n * loss + 6 * math.sqrt(n * loss) + 3
        for m in range(1, min(n, MAX_M, 256 - n, round(ample)) + 1):
            yield Code(n, (1,), "rs", m)
