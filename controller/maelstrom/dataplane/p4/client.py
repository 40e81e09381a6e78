"""What a switch holds, as plain data, and what the driver needs of a protocol that carries it."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, Protocol

from maelstrom.dataplane.p4.compiler import Pipeline
from maelstrom.model.site import Switch

# A ternary field is a value and a mask, or a value that must match in full.
Match = Mapping[str, int | tuple[int, int]]
Change = Literal["INSERT", "MODIFY", "DELETE"]
# Packets and bytes, by counter and index.
Counts = dict[tuple[str, int], tuple[int, int]]


@dataclass(frozen=True)
class Entry:
    table: str
    match: Match
    action: str = ""
    params: Mapping[str, int] = field(default_factory=dict)
    priority: int = 0

    @property
    def key(self) -> Hashable:
        return self.table, self.priority, frozenset(self.match.items())


@dataclass(frozen=True)
class Replication:
    table: Literal["clone_sessions", "multicast_groups"]
    number: int
    # The port and the instance of each copy.
    replicas: list[tuple[int, int]]

    @property
    def key(self) -> Hashable:
        return self.table, self.number


Item = Entry | Replication


class PortState(NamedTuple):
    enabled: bool
    has_carrier: bool


class Client(Protocol):
    """A call raises Unreachable if the switch is silent, and MaelstromError if it refuses."""

    # Those of the pipeline in use.
    counter_names: list[str]
    # The site's settings. After `load`, every port in them is a device port.
    wired: Switch

    def use(self, pipeline: Pipeline) -> None:
        """Read the compiled files. This needs no switch."""

    def canonical(self, item: Item) -> Item:
        """As `read` would return it. Raises ValueError if the pipeline has no place for it."""

    async def connect(self, term: int | None) -> bool:
        """Be the primary. Returns whether another may have been since the last call."""

    async def seize(self) -> bool:
        """Outbid any primary, and use the pipeline that runs. Returns whether there is one."""

    async def load(self, replace: bool) -> bool:
        """Returns whether ours runs now. Another is left running, unless `replace` is set."""

    async def read(self, table: str | None = None) -> list[Item]: ...

    async def write(self, change: Change, items: Iterable[Item]) -> None:
        """One batch, which the switch may reorder, or carry out in part."""

    async def counters(self, wanted: Iterable[tuple[str, int | None]]) -> Counts:
        """Each is a counter and an index, or None for all of them."""

    async def port_states(self, ports: Iterable[int]) -> dict[int, PortState]:
        """Only on a chip."""

    async def enable_port(self, port: int, on: bool) -> None:
        """Only on a chip."""

    async def close(self) -> None: ...
