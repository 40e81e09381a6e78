"""When to take one port down because the other has no carrier, so that neighbours see a cut."""

import math
from collections.abc import Callable, Collection
from typing import Protocol, runtime_checkable

# Seconds for a port that is found without carrier at the start, and may be training.
AT_START = 10.0
# Seconds for a port that we have brought up. ixgbe alone allows 9, and optics can take longer.
TRAINING = 30.0
# A longer allowance is forgotten once the link has been up for so many times its length.
_STEADY = 10


@runtime_checkable
class OwnPorts(Protocol):
    """A data plane whose ports are not this machine's."""

    async def follow_carrier(self, now: float) -> str | None:
        """Returns what is amiss."""

    async def release_carrier(self) -> None:
        """Bring up the port that is held down, if the switch answers."""


class Pair:
    """A port that is still training looks like a cut cable.

    To take the other down for it makes that one train in turn, so the allowance doubles each time
    it runs out, until it is enough.
    """

    def __init__(self, ports: tuple[str, str]) -> None:
        self.other = {ports[0]: ports[1], ports[1]: ports[0]}
        self._allowance = TRAINING
        # By when each port must have its carrier. Minus infinity for one that has had it.
        self._due: dict[str, float] = {}
        self._troubled_at = -math.inf

    def problem(self, held: str | None) -> str | None:
        return held and f"{self.other[held]} has no carrier, so {held} is down"

    def to_hold(
        self,
        held: str | None,
        running: Collection[str],
        now: float,
        is_spared: Callable[[str], bool] = lambda _: False,
    ) -> str | None:
        """The port that is to be down from now on. `held` is the one that has been."""
        self._due |= dict.fromkeys(running, -math.inf)
        if len(running) < 2:
            self._troubled_at = now
        elif now > self._troubled_at + _STEADY * self._allowance:
            self._allowance = TRAINING

        if held:
            if self.other[held] not in running:
                return held
            self._due[held] = now + self._allowance
            return None
        for port, other in self.other.items():
            due = self._due.setdefault(port, now + AT_START)
            if set(running) == {other} and now >= due and not is_spared(other):
                if math.isfinite(due):
                    self._allowance *= 2
                return other
        return None
