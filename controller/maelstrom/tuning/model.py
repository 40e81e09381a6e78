"""What a code costs and leaves lost, in closed form, and the codes worth choosing from."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from maelstrom.codes import MAX_LAYERS, Code

RS = (64, 48, 40, 32, 28, 24, 20, 16, 12, 10, 8, 6, 4, 3, 2)
ENTRY_BYTES = 12
# A mean burst of this many packets is no longer chance.
BURSTY = 2


@dataclass(frozen=True)
class Traffic:
    """Mean bytes of a frame, and of a repair's frames without the recipe."""

    frame: float = 1514
    repair: float = 1628

    def overhead(self, code: Code) -> float:
        return len(code.interleaves) * (ENTRY_BYTES + self.repair / code.r) / self.frame

    @property
    def segments(self) -> int:
        return 2 if self.repair > 1200 else 1


def papers_recovery(code: Code, loss: float) -> float:
    """The paper's lower bound for independent losses: it leaves cascading out."""
    return float(1 - (1 - (1 - loss) ** code.r) ** len(code.interleaves))


def residual(code: Code, loss: float, burst: float = 1, segments: int = 2) -> float:
    """The share of all packets that stays lost, roughly."""
    # A layer whose bin a burst hits twice is of no use against it.
    layers = [n for n in code.interleaves if burst < BURSTY or n >= burst]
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
