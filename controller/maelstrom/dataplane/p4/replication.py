"""Clone sessions and multicast groups."""

import itertools
from collections.abc import Iterator

import finsy

from maelstrom.dataplane.p4 import contract
from maelstrom.model.codes import MAX_LAYERS
from maelstrom.model.site import Switch
from maelstrom.model.targets import Target

Replication = finsy.P4CloneSessionEntry | finsy.P4MulticastGroupEntry


def wildcards(target: Target) -> Iterator[Replication]:
    yield finsy.P4CloneSessionEntry()
    if target.multicast:
        yield finsy.P4MulticastGroupEntry()


def entries(switch: Switch, target: Target) -> Iterator[Replication]:
    port = contract.RECIRCULATION_PORT
    yield finsy.P4CloneSessionEntry(contract.RECIRCULATION_SESSION, replicas=[port])
    yield finsy.P4CloneSessionEntry(contract.MIRROR_SESSION, replicas=[switch.helper])
    if not target.multicast:
        return

    # One packet may complete a bin in every layer, each with one segment or two. A group's number
    # has a bit for each of those segments, and the group makes a copy for each bit.
    for segments in itertools.product(range(3), repeat=MAX_LAYERS):
        copies = [2 * layer + n for layer, count in enumerate(segments) for n in range(count)]
        if copies:
            group = sum(1 << copy for copy in copies)
            yield finsy.P4MulticastGroupEntry(group, replicas=[(port, copy) for copy in copies])
