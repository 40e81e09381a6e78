"""One controller's place in a rack: standing by, taking over, and keeping the assignment."""

import asyncio
import json
import math
import time
from collections.abc import Callable
from dataclasses import replace

from maelstrom.config.configuration import Configuration
from maelstrom.config.security import tls_context
from maelstrom.dataplane.interface import DataPlane
from maelstrom.model.assignment import Assignment, Member
from maelstrom.model.errors import Conflict, MaelstromError
from maelstrom.model.json import Json
from maelstrom.model.state import State
from maelstrom.service import store
from maelstrom.service.events import Events
from maelstrom.service.rack import overview
from maelstrom.service.rack.agent import HELPERS
from maelstrom.service.rack.bypass import SharedBypass
from maelstrom.service.rack.election import Election, Mandate
from maelstrom.service.rack.etcd import Etcd
from maelstrom.service.rack.pool import HelperPool
from maelstrom.service.rack.scheduler import Scheduler
from maelstrom.service.rack.store import STATE, RackStore
from maelstrom.service.report import Health
from maelstrom.system import paths

_PERIOD = 0.25
# When etcd has been away, the helpers get this long to enlist again.
_GRACE = 1.5
# A leader that reaches no helper, or not its switch, lets another try after this long.
_STRANDED = 5.0


class Membership:
    """`run` talks to etcd. The controller calls the rest, one at a time."""

    def __init__(self, name: str, state: State, plane: DataPlane) -> None:
        site = state.site
        assert site.rack
        self.name, self._plane, self.events = name, plane, Events()
        self._etcd = Etcd(site.rack, site.name)
        self._election = Election(self._etcd, name)
        self._bypass = SharedBypass(self._etcd, site.name)
        self.store = RackStore(state, self._election)
        self.pool = HelperPool(tls_context(site.rack))
        self._scheduler = Scheduler()
        self._mandate: Mandate | None = None
        self._etcd_trouble: str | None = "etcd has not answered yet"
        self._has_met_rack = False
        self._trouble: str | None = None
        self._trusted_from = self._stranded_at = math.inf

    @property
    def leads(self) -> bool:
        return self._mandate is not None

    @property
    def _plan(self) -> Assignment:
        plan = self.store.read().assignment
        assert plan
        return plan

    async def run(self) -> None:
        try:
            while True:
                try:
                    before = self._bypass.look()
                    await self._election.refresh()
                    await self._bypass.follow(self._election, before)
                    self._etcd_trouble = None
                    self._trusted_from = min(self._trusted_from, time.monotonic() + _GRACE)
                except (MaelstromError, OSError) as error:
                    self._etcd_trouble, self._trusted_from = str(error), math.inf
                await asyncio.sleep(_PERIOD)
        finally:
            await self._plane.close()
            await self._election.resign()
            await self._etcd.close()

    def must_lead(self) -> None:
        if not self.leads:
            others = [name for name in self._election.candidates[:1] if name != self.name]
            leader = f"ask the leader, {others[0]}" if others else "there is no leader yet"
            raise Conflict(f"controller {self.name} stands by: {self._etcd_trouble or leader}")

    async def follow(self) -> None:
        """Act on what etcd has said."""
        mandate, view = self._election.mandate, self._election.view
        if self._mandate and self._mandate != mandate:
            await self._stand_by("its lease has run out")
        if not self.leads:
            try:
                if STATE in view and not self._has_met_rack:
                    if kept := store.set_aside(self.store.read()):
                        self.events.add("rack", f"etcd already has a state; ours is now {kept}")
                    self._has_met_rack = True
                await self.store.adopt(view)
                self._trouble = None
            except MaelstromError as error:
                self._trouble, mandate = str(error), None
                await self._election.resign()
            if mandate:
                self._mandate, self._scheduler, self._stranded_at = mandate, Scheduler(), math.inf
                self._plane.lead(mandate.term)
                self.pool.lead(mandate.term)
                self.events.add("rack", f"controller {self.name} leads, in term {mandate.term}")
        self.pool.leased = self._leased().keys()
        paths.offer_controller(self.store.read().site.name, self.name, self.leads)

    async def _stand_by(self, cause: str) -> None:
        self._mandate = None
        self.pool.lead(0)
        self.store.forget()
        await self._plane.close()
        self.events.add("rack", f"controller {self.name} stands by, since {cause}")

    async def judge(self, health: Health) -> None:
        """Give way, if the reconciler's last step says that another has or should take over."""
        now, cause = time.monotonic(), health.deposed
        reaches = health.switch_up and (health.helper is not None or not self.pool.leased)
        self._stranded_at = math.inf if reaches else min(self._stranded_at, now)
        has_heir = len(self._election.candidates) > 1 and not self._etcd_trouble
        if has_heir and now > self._stranded_at + _STRANDED:
            cause = "it cannot reach the switch or the helpers"
        if cause and self.leads:
            await self._stand_by(cause)
            await self._election.resign()

    def _leased(self) -> dict[str, Member]:
        found = {}
        for key, record in self._election.view.items():
            if key.startswith(HELPERS):
                said = json.loads(record.value)
                found[key.removeprefix(HELPERS)] = Member(
                    said["address"], said["port"], said["interface"]
                )
        return found

    async def balance(self) -> bool:
        """Returns whether the assignment has changed."""
        if not self.leads or self._etcd_trouble:
            return False
        plan, now, leased = self._plan, time.monotonic(), self._leased()
        if now < self._trusted_from:
            leased = {name: plan.members[name] for name in plan.live} | leased
        site, rates = self.store.read().site, self.pool.totals.rates
        new = self._scheduler.next(plan, site, leased, self.pool.answering(plan), rates, now)
        try:
            if new == plan:
                await self.store.publish(self._election.view)
            else:
                await self.reassign(lambda _: new)
        except MaelstromError as error:
            self._trouble, self._scheduler = str(error), Scheduler()
            return False
        self._trouble = None
        return new != plan

    async def reassign(self, edit: Callable[[Assignment], Assignment]) -> None:
        self.must_lead()
        old = self._plan
        await self.store.write(replace(self.store.read(), assignment=edit(old)))
        for news in overview.changes(old, self._plan):
            self.events.add("rack", news)

    def troubles(self) -> list[str]:
        state, plan = self.store.read(), self._plan
        found = [self._trouble]
        if self._etcd_trouble:
            found.append(f"{self._etcd_trouble}; the last assignment holds, and nothing can change")
        if not (self.leads or self._election.mandate):
            if self._etcd_trouble:
                found.append("the rack may have no leader, and this controller cannot take over")
            elif self._election.candidates[:1] in ([], [self.name]):
                found.append("the rack has no leader, so nothing is tuned and no shard moves")
        if (configuration := Configuration.of(state)).file_differs():
            found.append(
                f"{configuration.file} differs from the rack's site file in etcd, which "
                "holds: `maelstrom reload` at the leader puts that one's file there"
            )
        for name in plan.members if self.leads else ():
            gone = name not in self.pool.leased and "holds no lease"
            if (cause := self.pool.trouble(name) or gone) and name not in plan.draining:
                found.append(f"helper {name} {cause}")
        return [*filter(None, found), *self._scheduler.refusals * self.leads]

    def describe(self) -> Json:
        candidates = self._election.candidates
        # A deposed leader that is cut off from etcd still has itself in first place.
        stale = candidates[:1] == [self.name] and not self.leads
        return {
            "controller": self.name,
            "leads": self.leads,
            "leader": self.name if self.leads else None if stale else next(iter(candidates), None),
            "controllers": candidates,
            "term": self._mandate and self._mandate.term,
            "etcd": not self._etcd_trouble,
            "helpers": overview.helpers(
                self._plan, self.store.read().site, self.pool.totals.rates if self.leads else None
            ),
        }
