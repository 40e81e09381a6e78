"""What a running controller does by itself, and what it does for the API."""

import asyncio
import contextlib
import socket
import time
from collections.abc import AsyncIterator, Callable, Iterable
from functools import partial
from typing import TYPE_CHECKING

from maelstrom.config import overrides
from maelstrom.config.configuration import Configuration, Preference
from maelstrom.dataplane.carrier import OwnPorts
from maelstrom.dataplane.interface import DataPlane
from maelstrom.dataplane.linux.carrier import Carrier
from maelstrom.helper.control import Helper
from maelstrom.model.assignment import Assignment
from maelstrom.model.errors import Conflict, MaelstromError
from maelstrom.model.json import Json
from maelstrom.model.state import State
from maelstrom.service import bypass_flag, doctor, history, report, tuning
from maelstrom.service.events import Events, printable
from maelstrom.service.names import Names
from maelstrom.service.reconciler import Reconciler
from maelstrom.service.store import Store
from maelstrom.service.timeline import Timeline
from maelstrom.system import paths

if TYPE_CHECKING:
    from maelstrom.service.rack.membership import Membership

# A part that has come back, a peer's answer and its reports are noticed within this time.
PERIOD = 0.2
# How long a reader waits for a newer status, and the age at which a status admits to being old.
_PATIENCE, _STALE = 1.0, 5.0


def check_interface(name: str) -> None:
    if name not in (present := [found for _, found in socket.if_nameindex()]):
        raise MaelstromError(f"there is no interface {name}; this machine has {', '.join(present)}")


class Controller:
    def __init__(
        self, store: Store, plane: DataPlane, membership: "Membership | None" = None
    ) -> None:
        """`membership` is its part in a rack."""
        self._store, self._membership = Names(store), membership
        self._plane = plane
        site = store.read().site
        helpers = membership.pool if membership else Helper(paths.helper_socket(site.name))
        self._reconciler = Reconciler(self._store, plane, helpers)
        self._carrier = site.carrier and Carrier(site.carrier, paths.carrier_note(site.name))
        self._ports = plane if isinstance(plane, OwnPorts) else None
        self._ports_problem: str | None = None
        self._lock = asyncio.Lock()
        self._history = history.History()
        self._timeline = Timeline()
        self._doctor = doctor.Doctor()
        self._status: Json | None = None
        # When the look that gave the status began, and when it ended.
        self._status_from = self._status_at = 0.0
        self._looked, self._due = asyncio.Event(), asyncio.Event()
        self._unsaved: list[str] = []
        self.events = membership.events if membership else Events()
        # What whoever runs the controller has found amiss.
        self.remarks: list[str] = []

    @property
    def state(self) -> State:
        return self._store.read()

    @property
    def configuration(self) -> Configuration:
        return Configuration.of(self.state)

    async def run(self) -> None:
        try:
            while True:
                async with self._lock:
                    self._due.clear()
                    await self._tune(await self._look())
                    if self._membership and await self._membership.balance():
                        await self._look()
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(PERIOD):
                        await self._due.wait()
        finally:
            if self._ports and self._leads:
                await self._ports.release_carrier()
            await self._plane.close()
            if self._carrier:
                with contextlib.suppress(OSError):
                    self._carrier.release()

    def _troubles(self) -> list[str]:
        conflicts = (
            f"the site file and the API have both changed {conflict}; the API's value holds "
            "until `maelstrom reload --prefer file` or `--prefer api`"
            for conflict in self.configuration.conflicts
        )
        carrier = filter(None, [self._carrier.problem if self._carrier else self._ports_problem])
        rack = self._membership.troubles() if self._membership else []
        health, unsaved = self._reconciler.health, list(self._unsaved)
        if cause := (health.helper or {}).get("unsaved"):
            unsaved.append(f"the helper cannot save what its successor needs: {cause}")
        doubts = (*self.state.site.doubts, *self._store.problems)
        found = (*health.problems, *carrier, *conflicts, *doubts, *rack, *unsaved, *self.remarks)
        return list(map(printable, found))

    @property
    def _leads(self) -> bool:
        return not self._membership or self._membership.leads

    @contextlib.asynccontextmanager
    async def _leading(self) -> AsyncIterator[None]:
        async with self._lock:
            if self._membership:
                await self._membership.follow()
                self._membership.must_lead()
            yield

    async def _look(self) -> Json:
        began = time.monotonic()
        if self._membership:
            await self._membership.follow()
        peers = self._status["peers"] if self._status else {}
        await self._store.follow([name for name in peers if peers[name]["alive"]], began)
        state = self.state
        if self._leads:
            await self._reconciler.step(state)
        if self._membership:
            await self._membership.judge(self._reconciler.health)
        if not self._leads:
            self._reconciler.health = report.Health()
        counters, now = await self._reconciler.counters(), time.monotonic()
        if self._carrier and self._leads:
            self._carrier.follow(now)
        self._ports_problem = None
        if self._ports and self._reconciler.health.switch_up:
            self._ports_problem = await self._ports.follow_carrier(now)
        self._unsaved = self._store.catch_up()
        status = report.compose(state, self._reconciler.health, counters, self._troubles())
        status["rack"] = self._membership and self._membership.describe()
        self._history.annotate(now, status)
        doctor.attach(self._doctor.examine(state.in_force, status, self._history, now), status)
        self._history.add(now, status)
        self._timeline.add(now, status)
        self.events.compare(self._status, status, partial(bypass_flag.who_turned, state.site.name))
        self._status, self._status_from, self._status_at = status, began, now
        self._looked.set()
        self._looked = asyncio.Event()
        return status

    async def _tune(self, status: Json) -> None:
        state = self.state
        if not status["ready"] or state.bypass:
            return
        tuned = tuning.follow(state, status)
        if tuned.tunings == state.tunings:
            return
        pairs = zip(state.in_force.peers, tuned.in_force.peers, strict=True)
        recoded = [old.name for old, new in pairs if old.code != new.code]
        try:
            # A new code abandons the switch's bins, with whatever has joined them since the flush.
            await self._reconciler.commit(tuned, flushed=recoded)
        except MaelstromError as error:
            self.events.add("problem", f"cannot retune: {error}")

    async def status(self, fresh: bool = False) -> Json:
        """What the last look found. With `fresh`, what the next finds, if the edge is at work."""
        while not self._status:
            await self._looked.wait()
        asked = time.monotonic()
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_PATIENCE):
                # The command line turns bypass without the controller, and then asks for this.
                while self._status["bypass"] != self.state.bypass:
                    self._due.set()
                    await self._looked.wait()
                while fresh and self._status["ready"] and self._status_from < asked:
                    await self._looked.wait()
        if (age := time.monotonic() - self._status_at) < _STALE:
            return self._status
        old = f"this status is {age:.0f} s old: the controller is waiting for a part to answer"
        return self._status | {"problems": [*self._status["problems"], old]}

    async def history(self) -> Json:
        return self._timeline.describe(await self.status(), self.events.after(0))

    async def doctor(self, fresh: bool = False) -> list[Json]:
        status = await self.status(fresh)
        parts = (doctor.Finding("part", t, "see the controller's log") for t in self._troubles())
        return [*(each.describe() for each in parts), *status["findings"]]

    async def change(
        self, edit: Callable[[Configuration], Configuration], dry_run: bool, by: str
    ) -> Json:
        """Apply all of an edit or none, and say what it changes."""
        async with self._leading():
            before, state = self.configuration, self.state
            after = edit(before)
            read_anew = after.text != before.text
            site = after.site_or_hint(check_interface) if read_anew else after.site(check_interface)
            if site.fixed_at_start != state.site.fixed_at_start:
                raise Conflict(
                    "a change of site, target, attach, ports, switch, carrier, api, rack, "
                    "helper.io or helper.interface needs an edit of the site file and a restart "
                    "of the controller"
                )
            changes = list(overrides.differences(before.document, after.document))
            if dry_run:
                await self._reconciler.check(state.with_site(site, after))
            elif (site, after) != (state.site, before):
                await self._reconciler.commit(state.with_site(site, after))
                keys = ", ".join(change.key for change in changes) or "no key"
                self.events.add("change", f"version {self.state.version} changes {keys}", by=by)
                await self._look()
            return {
                "version": self.state.version,
                "dry_run": dry_run,
                "changes": [change.as_difference() for change in changes],
            }

    async def reload(
        self,
        by: str,
        dry_run: bool = False,
        prefer: Preference | None = None,
        discard: bool = False,
        pipeline: bool = False,
    ) -> Json:
        done = await self.change(
            lambda old: old.reread(None, discard).resolved(prefer), dry_run, by
        )
        if pipeline and not dry_run:
            async with self._leading():
                await self._plane.allow_new_pipeline()
                self.events.add("change", "a new pipeline was allowed", by=by)
                if not (status := await self._look())["switch"]["up"]:
                    raise Conflict("; ".join(status["problems"]))
        return done

    async def reset(self, names: Iterable[str], by: str) -> Json:
        async with self._leading():
            chosen = self.state.named(names)
            await self._reconciler.commit(self.state.with_reset(chosen))
            self.events.add("reset", f"the bins to {', '.join(chosen)} were emptied", by=by)
            return await self._look()

    async def flush(self, names: Iterable[str], by: str) -> Json:
        async with self._leading():
            chosen = self.state.named(names)
            await self._reconciler.flush(chosen)
            self.events.add("flush", f"the bins to {', '.join(chosen)} were flushed", by=by)
            return await self._look()

    async def reassign(self, edit: Callable[[Assignment], Assignment], what: str, by: str) -> Json:
        if not self._membership:
            raise Conflict(f"site {self.state.site.name} is no rack: its site file has no `rack`")
        async with self._leading():
            await self._membership.reassign(edit)
            self.events.add("change", what, by=by)
            await self._membership.balance()
            return await self._look()

    async def set_bypass(self, on: bool, by: str) -> Json:
        bypass_flag.write(self.state.site.name, bypass_flag.ON if on else bypass_flag.OFF, by)
        async with self._lock:
            return await self._look()
