"""How a Tofino's cells are shared out among bins. p4src/tna/types.p4 has the same sizes."""

from collections.abc import Collection, Iterable

from maelstrom.model.codes import Code

CELLS = 3072
ENTRIES_A_CELL = 16
# How many generations a layer keeps, best first. Walks and read-outs must end before their cell
# comes round again, which in a layer of interleave 1 is a matter of microseconds.
DEPTHS = (64, 32, 16, 8, 4, 2)


def _power_of_two(least: int) -> int:
    return 1 << (least - 1).bit_length()


def width(code: Code) -> int:
    """The cells that one generation of a bin takes, for the sake of its recipe."""
    return _power_of_two(-(-code.r // ENTRIES_A_CELL))


def per_bin(code: Code, interleave: int, depth: int) -> int:
    return width(code) * _power_of_two(max(2, -(-depth // interleave)))


def needed(codes: Iterable[Code], depth: int = DEPTHS[-1]) -> int:
    return sum(n * per_bin(code, n, depth) for code in codes for n in code.interleaves)


def best_depth(codes: Collection[Code]) -> int:
    return next((depth for depth in DEPTHS if needed(codes, depth) <= CELLS), DEPTHS[-1])


def first_fit(size: int, taken: Iterable[range]) -> range | None:
    start = 0
    for region in sorted(taken, key=lambda region: region.start):
        if start + size <= region.start:
            break
        start = max(start, region.stop)
    return range(start, start + size) if start + size <= CELLS else None
