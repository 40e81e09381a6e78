"""What a Tofino needs besides its tables: ports, buffer pools and queues, for either protocol."""

from collections.abc import Mapping
from dataclasses import dataclass

from maelstrom.model import ports
from maelstrom.model.errors import MaelstromError
from maelstrom.model.ports import Line
from maelstrom.model.site import Switch
from maelstrom.model.targets import PORTS_A_PIPE, Target

_CELL_BYTES = {"tofino": 80, "tofino2": 176}
# Originals have an egress pool to themselves, so walks and repairs that pile up cannot take their
# buffer. The other is pool 0, since a queue that cannot be set up is left in that one.
CODING, ORIGINALS = 0, 1
# In bytes. A Tofino 2's driver allows each pipe about 8.8 MB.
_POOLS = {
    "tofino": {
        ("egress", CODING): 6_400_000,
        ("egress", ORIGINALS): 9_600_000,
        # A queued packet counts here too. Its 7 MB by default would fill first, for everyone.
        ("ingress", 0): 16_000_000,
    },
    "tofino2": {("egress", CODING): 4_400_000, ("egress", ORIGINALS): 4_400_000},
}
# For the copies that wait for a helper. By default a Tofino 1 has room for eight of them.
MIRROR_BYTES = 1_600_000


@dataclass(frozen=True)
class Queue:
    pool: int
    size: int
    # The higher is served first. The driver reads 0 back under another name.
    priority: int


@dataclass(frozen=True)
class Port:
    role: str
    number: int
    line: Line
    # By the number that the pipeline gives them.
    queues: tuple[Queue, ...]
    loops: bool = False


# Queue 0 has the repairs, and queue 1 the originals.
_WIRE = (Queue(CODING, 800_000, 1), Queue(ORIGINALS, 4_800_000, 2))
# Queue 0 has the walks under way, and queue 1 fresh clones. So under overload new clones are
# dropped, and the walks that have begun end.
_LANE = (Queue(CODING, 80_000, 2), Queue(CODING, 80_000, 1))


def cells(size: int, target: Target) -> int:
    """The chip keeps its limits in eights."""
    return size // _CELL_BYTES[target.name] // 8 * 8


def pools(target: Target) -> dict[tuple[str, int], int]:
    """The cells of each, by its side of the queues and its number."""
    return {pool: cells(size, target) for pool, size in _POOLS[target.name].items()}


def helper_port(switch: Switch, number: int) -> Port:
    """Only the self-test uses queue 1, when this port stands in for the others."""
    queues = (Queue(CODING, MIRROR_BYTES, 1), Queue(ORIGINALS, 80_000, 2))
    return Port("helper", number, switch.lines[2], queues)


def plan(switch: Switch) -> list[Port]:
    # A loop inside the MAC has no errors to correct, but the fast speeds do not run without.
    inner = Line(switch.loopback_speed, "rs" if switch.loopback_speed > 100 else "none")
    return [
        Port("lan", switch.lan, switch.lines[0], _WIRE),
        Port("wan", switch.wan, switch.lines[1], _WIRE),
        helper_port(switch, switch.helper),
        Port("return", switch.return_port, inner, _WIRE[:1], loops=True),
        *(Port("loopbacks", number, inner, _LANE, loops=True) for number in switch.loopbacks),
    ]


def names(switch: Switch) -> list[str]:
    """Those of its ports that the switch must be asked for."""
    return [ports.spell(port.number) for port in plan(switch) if ports.on_panel(port.number)]


def wired(switch: Switch, panel: Mapping[str, int]) -> Switch:
    """With device ports only. `panel` has the switch's own for each name that it knows."""
    planned = plan(switch)
    spelled = [ports.spell(port.number) for port in planned]
    for port, name in zip(planned, spelled, strict=True):
        if ports.on_panel(port.number) and name not in panel:
            raise MaelstromError(
                f"ports.{port.role}: the switch at {switch.address} has no port {name}"
            )
    numbers = [panel[n] if "/" in n else int(n) for n in spelled]
    found = switch.with_ports(numbers)
    if fault := ports.misplaced(found.front, list(found.loopbacks), switch.pipes):
        at, cause = fault
        raise MaelstromError(
            f"ports.{planned[at].role}: port {spelled[at]}, which is device port {numbers[at]}, "
            + cause
        )
    return found


def scopes(switch: Switch) -> dict[str, list[int]]:
    """The loopback ports' pipe gets the coder's program, and every other pipe the front's."""
    coder = switch.loopbacks[0] // PORTS_A_PIPE
    return {"front": [pipe for pipe in range(switch.pipes) if pipe != coder], "coder": [coder]}
