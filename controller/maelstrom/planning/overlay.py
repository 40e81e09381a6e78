"""What a binary tree of TCP connections would deliver in place of IP multicast.

The bound and the simulation are those of "Sources of Instability in Data Center Multicast". Both
give a share of the throughput that the tree has while no node pauses.
"""

import math
from dataclasses import asdict, dataclass

from maelstrom.planning import simulator

MAX_SIMULATED = 1000
_STEPS = 2000


@dataclass(frozen=True)
class Tree:
    nodes: int
    # Each node's buffer in, and each of its buffers out.
    buffer_bytes: int
    rate_bps: int
    # The mean lengths of a node's pause, and of the time between two.
    pause: float
    between: float


def bound(tree: Tree) -> float:
    """The paper's formula holds for any delta in a range, so the least over that range does."""
    bad = tree.pause / (tree.between + tree.pause)
    path = 2 * max(0, math.log2(tree.nodes + 1) - 1) * tree.buffer_bytes
    buffered = 2 * 8 * (tree.buffer_bytes + path) / tree.rate_bps

    def at(delta: float) -> float:
        unusual = math.exp(tree.nodes * bad * (delta - (1 + delta) * math.log1p(delta)))
        active = tree.between * (1 / (tree.nodes * (1 - bad * (1 + delta))) + unusual)
        return (active + buffered) / (active + tree.pause)

    most = (1 - bad) / bad
    return min(1, *(at(most * 10 ** (-9 * step / _STEPS)) for step in range(1, _STEPS)))


def simulate(tree: Tree, seed: int = 1) -> float:
    share: float = simulator.run(asdict(tree) | {"seed": seed}, "tree")["share"]
    return share
