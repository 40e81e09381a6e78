"""What forwards an edge's frames, as the reconciler sees it."""

from collections.abc import Mapping
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from typing import Protocol

from maelstrom.model.json import Json
from maelstrom.model.state import State


@dataclass(frozen=True)
class Link:
    """What the helper knows of the way to a peer."""

    # The peer wants repairs.
    sending: bool
    next_hop: str | None
    # What the peer wants to find in repairs, in hex as on the wire.
    cookie: str | None = None
    # The longest packet that reaches it.
    mtu: int | None = None
    # Its packets are to be diverted, for the sake of their order.
    ordering: bool = False


class DataPlane(Protocol):
    def lead(self, term: int) -> None:
        """Connect as a rack's leader from now on, and raise Deposed if there is a later one."""

    async def connect(self) -> None:
        """Get frames flowing, if they are not. Raises Unreachable while that cannot be done."""

    async def allow_new_pipeline(self) -> None:
        """Let the next connection load the compiled pipeline over one that differs."""

    async def apply(self, state: State, links: Mapping[str, Link] | None) -> None:
        """Do all of it or none. Without `links`, each channel goes on as it was."""

    def flushing(self, state: State, names: list[str]) -> AbstractAsyncContextManager[None]:
        """Within this, the helper's flush fires these peers' bins here too. Apply a state after."""

    async def counters(self, state: State) -> Json:
        """The parts of the status that the helper does not know."""

    async def close(self) -> None:
        """Let go, and leave the frames flowing."""
