"""Shares shards out among helpers, moving as few as it can. No I/O, and no clock."""

from collections.abc import Collection, Mapping, Sequence

# A peer's name, and the shard's number.
Shard = tuple[str, int]

# Load counts as uneven once a helper's is this far from the mean, and is then brought within the
# second figure. Below the third, in packets a second for each helper, it does not matter.
UNEVEN, EVEN, BUSY = 0.15, 0.05, 100
# An idle shard weighs this share of the mean, so that idle ones spread too.
_IDLE = 0.12
# A move costs a shard its open bins, so it must gain this share of a shard's mean weight.
_WORTHWHILE = 0.1


def _loads(
    owners: Mapping[Shard, str], weights: Mapping[Shard, float], helpers: Collection[str]
) -> dict[str, float]:
    loads = dict.fromkeys(sorted(helpers), 0.0)
    for shard, owner in owners.items():
        loads[owner] += weights.get(shard, 0)
    return loads


def _spread(loads: Mapping[str, float]) -> float:
    mean = sum(loads.values()) / len(loads)
    return max(abs(load / mean - 1) for load in loads.values()) if mean else 0


def is_uneven(
    owners: Mapping[Shard, str], rates: Mapping[Shard, float], helpers: Collection[str]
) -> bool:
    loads = _loads(owners, rates, helpers)
    return sum(loads.values()) >= BUSY * len(loads) and _spread(loads) > UNEVEN


def share_out(
    shards: Sequence[Shard],
    former: Mapping[Shard, str],
    rates: Mapping[Shard, float],
    helpers: Collection[str],
    takers: Collection[str] = (),
) -> dict[Shard, str]:
    """Place the shards that have no helper. Others move only to `takers`, to even the load."""
    if not shards:
        return {}
    idle = 1 + _IDLE * sum(rates.get(shard, 0) for shard in shards) / len(shards)
    weights = {shard: rates.get(shard, 0) + idle for shard in shards}
    owners = {shard: former[shard] for shard in shards if former.get(shard) in helpers}
    loads = _loads(owners, weights, helpers)
    for shard in sorted((s for s in shards if s not in owners), key=lambda s: -weights[s]):
        owners[shard] = min(loads, key=loads.__getitem__)
        loads[owners[shard]] += weights[shard]

    least_gain = _WORTHWHILE * sum(weights.values()) / len(shards)
    while takers and _spread(loads) > EVEN:
        taker = min(sorted(takers), key=loads.__getitem__)
        gaps = {helper: load - loads[taker] for helper, load in loads.items()}
        # By how much a move narrows the gap between the two, and then from the fullest.
        moves = (
            (gaps[owner], min(weights[shard], gaps[owner] - weights[shard]), shard)
            for shard, owner in owners.items()
        )
        best = max((move for move in moves if move[1] > least_gain), default=None)
        if not best:
            break
        shard = best[2]
        loads[owners[shard]] -= weights[shard]
        loads[taker] += weights[shard]
        owners[shard] = taker
    return owners
