"""What a code costs and leaves lost, in closed form, and the codes worth choosing from.

The formulas that `auto` goes by are the helper's, and `simulator` asks for them.
"""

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


def _random_residual(code: Code, loss: float, segments: int) -> float:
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
        return 1 - _random_residual(code, loss, 1) / loss if loss else 1
    return float(1 - (1 - (1 - loss) ** code.r) ** len(code.interleaves))


def block_residual(code: Code, loss: float, burst: float, segments: int) -> float:
    """The share of all packets that stays lost, roughly."""
    if burst < BURSTY:
        return _random_residual(code, loss, segments)
    hits = math.ceil(burst / code.interleaves[0])
    if not (m := code.m // hits):
        return loss
    # A burst may also take all of a generation's repairs, which leave together.
    return _random_residual(replace(code, m=m), loss / hits, segments) * hits + loss**2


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
