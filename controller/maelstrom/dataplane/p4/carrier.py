"""Takes one of a chip's two ports down while the other has no carrier.

The switch is the only record: the port that is disabled is the one that is held. So the next
controller brings it up, on whichever machine that runs.
"""

from maelstrom.dataplane.carrier import Pair
from maelstrom.dataplane.p4.client import Client
from maelstrom.model import ports
from maelstrom.model.site import Switch


class Carrier:
    def __init__(self, settings: Switch, client: Client) -> None:
        self._client = client
        self._names = (f"port {ports.spell(settings.lan)}", f"port {ports.spell(settings.wan)}")
        self._pair = Pair(self._names)
        self._held: str | None = None

    @property
    def _numbers(self) -> dict[str, int]:
        wired = self._client.wired
        return dict(zip(self._names, (wired.lan, wired.wan), strict=True))

    def start_over(self) -> None:
        """After a restart or a new pipeline, both ports train."""
        self._pair = Pair(self._names)

    async def follow(self, now: float) -> str | None:
        numbers = self._numbers
        states = await self._client.port_states(numbers.values())
        disabled = [name for name, port in numbers.items() if not states[port].enabled]
        running = [name for name, port in numbers.items() if all(states[port])]
        self._held = self._pair.to_hold(disabled[0] if len(disabled) == 1 else None, running, now)
        for name, port in numbers.items():
            if (name == self._held) != (name in disabled):
                await self._client.enable_port(port, name != self._held)
        return self._pair.problem(self._held)

    async def release(self) -> None:
        if held := self._held:
            self._held = None
            await self._client.enable_port(self._numbers[held], True)
