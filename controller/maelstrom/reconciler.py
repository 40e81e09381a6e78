"""The one writer to the switch and the helper. It keeps both at the desired state."""

import asyncio
import contextlib
import logging
from collections.abc import Callable, Iterator

from maelstrom import helper, report
from maelstrom.dataplane import DataPlane, Link
from maelstrom.errors import MaelstromError
from maelstrom.helper import Helper
from maelstrom.lines import Json, Unreachable
from maelstrom.state import State, Store

log = logging.getLogger(__name__)

# A part that has come back, or a peer that has answered, is noticed within this time.
PERIOD = 0.2


class Reconciler:
    def __init__(self, store: Store, plane: DataPlane, helper: Helper) -> None:
        self._store = store
        self._plane = plane
        self._helper = helper
        self._lock = asyncio.Lock()
        self._health = report.Health()

    async def run(self) -> None:
        try:
            while True:
                async with self._lock:
                    await self._step(self._store.read())
                await asyncio.sleep(PERIOD)
        finally:
            await self._plane.close()

    async def change(self, edit: Callable[[State], State]) -> None:
        """Make a change, or raise and leave all as it was. A part that is down gets it later."""
        async with self._lock:
            state = edit(self._store.read())
            await self._step(state)
            if refusal := self._health.refusal:
                await self._step(self._store.read())
                raise MaelstromError(refusal)
            self._store.write(state)

    async def status(self) -> Json:
        async with self._lock:
            state = self._store.read()
            await self._step(state)
            counters: Json = {}
            if self._health.switch_up:
                with contextlib.suppress(MaelstromError):
                    counters = await self._plane.counters(state)
            return report.compose(state, self._health, counters)

    async def _step(self, state: State) -> None:
        health = report.Health()
        try:
            await self._converge(state, health)
        except MaelstromError as error:
            health.refusal = str(error)
        for problem in health.problems:
            if problem not in self._health.problems:
                log.warning("%s", problem)
        if health.ready and not self._health.ready:
            log.info("site %s is configured", state.site.name)
        self._health = health

    async def _converge(self, state: State, health: report.Health) -> None:
        @contextlib.contextmanager
        def unless_down() -> Iterator[None]:
            try:
                yield
            except Unreachable as error:
                health.down.append(str(error))

        with unless_down():
            await self._plane.connect()
            health.switch_up = True

        # The helper is asked first and told last, so a refusal by either leaves both untouched.
        config = helper.configuration(state)
        links = None
        with unless_down():
            status = await self._helper.status()
            if status["digest"] == config["digest"]:
                links = {n: Link(p["alive"], p["next_hop"]) for n, p in status["peers"].items()}
            else:
                await self._helper.check(config)
            health.helper = status

        if health.switch_up:
            with unless_down():
                await self._plane.apply(state, links)

        if health.helper is not None and links is None:
            with unless_down():
                await self._helper.configure(config)
                health.helper = await self._helper.status()
        health.ready = not health.down
