"""The one writer to the switch and the helper. It keeps both at the desired state.

Its caller makes one call at a time.
"""

import asyncio
import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import replace

from maelstrom.dataplane.interface import DataPlane, Link
from maelstrom.helper.control import Helpers
from maelstrom.model.errors import Conflict, Deposed, MaelstromError, Unreachable
from maelstrom.model.json import Json
from maelstrom.model.state import State
from maelstrom.service import report
from maelstrom.service.store import Store

# A busy helper may be this late with its ticks. The next step would end their effect.
_LATE_TICKS = 0.02


class Reconciler:
    def __init__(self, store: Store, plane: DataPlane, helper: Helpers) -> None:
        self._store = store
        self._plane = plane
        self._helper = helper
        self._was_in_bypass = True
        self._counted: dict[str, dict[str, int]] = {}
        self.health = report.Health()

    async def step(self, state: State | None = None, flushed: Sequence[str] = ()) -> None:
        health = report.Health()
        try:
            await self._converge(state or self._store.read(), flushed, health)
        except MaelstromError as error:
            health.refusal = str(error)
            health.deposed = str(error) if isinstance(error, Deposed) else None
        self.health = health

    async def check(self, state: State) -> None:
        await self._store.admit(state)
        with contextlib.suppress(Unreachable):
            await self._helper.check(state)

    async def commit(self, state: State, flushed: Sequence[str] = ()) -> None:
        """Make a change, or raise and leave all as it was. A part that is down gets it later.

        The channels in `flushed` have their bins fired at the last moment before it.
        """
        await self._store.admit(state)
        try:
            await self.step(state, flushed)
            if self.health.refusal:
                raise MaelstromError(self.health.refusal)
            await self._store.write(state)
        except MaelstromError:
            await self.step()
            raise

    async def flush(self, names: list[str]) -> None:
        """Fire the part-filled bins of these channels, whatever their age and the budget."""
        await self.step()
        if not self.health.ready:
            raise Conflict(f"cannot flush: {'; '.join(self.health.problems)}")
        await self._sweep(names)
        await asyncio.sleep(_LATE_TICKS)

    async def _sweep(self, names: list[str]) -> None:
        async with self._plane.flushing(self._store.read(), names):
            await self._helper.flush(names)

    async def counters(self) -> Json:
        counters: Json = {}
        if self.health.switch_up:
            try:
                counters = await self._plane.counters(self._store.read())
            except MaelstromError:
                self.health.switch_up = False
        await self._report(counters.get("peers", {}))
        return counters

    async def _report(self, peers: Json) -> None:
        """Heartbeats and the tuner need to know what was sent, which only the switch has seen."""
        before = self._counted
        self._counted = {
            name: {
                "sent": peer["offered"]["packets"],
                "bytes": peer["offered"]["bytes"],
                "repair_bytes": peer["sent"]["repair_bytes"],
            }
            for name, peer in peers.items()
        }
        counts = {}
        for name, now in self._counted.items():
            news = {key: now[key] - count for key, count in before.get(name, {}).items()}
            # A switch that has restarted may also have forwarded without mirroring.
            counts[name] = news if min(news.values(), default=-1) >= 0 else {"gaps": 1}
        if counts and self.health.helper is not None:
            with contextlib.suppress(MaelstromError):
                await self._helper.report(counts)

    async def _converge(self, state: State, flushed: Sequence[str], health: report.Health) -> None:
        @contextlib.contextmanager
        def unless_down() -> Iterator[None]:
            try:
                yield
            except (Unreachable, Conflict) as error:
                health.down.append(str(error))

        with unless_down():
            await self._plane.connect()
            health.switch_up = True

        # Bypass does not wait for a helper that has already failed to answer.
        entering, self._was_in_bypass = state.bypass and not self._was_in_bypass, state.bypass
        if entering and health.switch_up and self.health.helper is None:
            with contextlib.suppress(Unreachable, Conflict):
                await self._plane.apply(replace(state, helper_down=True), None)

        # The helper is asked first and told last, so a refusal by either leaves both untouched.
        links, steered = None, False
        with unless_down():
            health.helper, current = await self._helper.prepare(state)
            if current:
                peers = health.helper["peers"].items()
                links = {
                    name: Link(
                        p["sending"], p["next_hop"], p["cookie"], p["path"]["mtu"], p["ordering"]
                    )
                    for name, p in peers
                }

        if health.switch_up and health.helper is not None and flushed:
            with unless_down():
                await self._sweep(list(flushed))

        if health.switch_up:
            with unless_down():
                await self._plane.apply(replace(state, helper_down=health.helper is None), links)
                steered = True

        if health.helper is not None:
            with unless_down():
                health.helper = await self._helper.finish(state, steered)
        health.ready = not health.down
