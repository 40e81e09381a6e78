"""The order in which the reconciler turns to the switch and the helper."""

import asyncio
import contextlib
from dataclasses import replace

from maelstrom.config import sitefile
from maelstrom.model.errors import Unreachable
from maelstrom.model.state import State
from maelstrom.service.reconciler import Reconciler
from maelstrom.system import paths

STATE = State(sitefile.load(paths.ROOT / "targets/linux/site.yaml"))


class SwitchAndHungHelper:
    def __init__(self):
        self.calls = []

    async def connect(self):
        pass

    async def apply(self, state, links):
        self.calls.append("hold" if state.bypass else "code")

    async def prepare(self, state):
        self.calls.append("wait")
        raise Unreachable("no answer")


class AllParts(SwitchAndHungHelper):
    def read(self):
        return STATE

    async def admit(self, state):
        self.calls.append("admit")

    async def prepare(self, state):
        self.calls.append("wait")
        return {}, False

    def flushing(self, state, names):
        return contextlib.nullcontext()

    async def flush(self, names):
        self.calls.append(names)

    async def finish(self, state, steered):
        return {}

    async def write(self, state):
        pass


def test_nothing_comes_between_the_flush_and_the_change_that_abandons_the_bins():
    parts = AllParts()
    asyncio.run(Reconciler(parts, parts, parts).commit(STATE, flushed=["b"]))
    assert parts.calls == ["admit", "wait", ["b"], "code"]


def test_bypass_reaches_the_switch_without_waiting_for_a_hung_helper():
    parts = SwitchAndHungHelper()
    reconciler = Reconciler(None, parts, parts)
    for bypass in (False, True, True):
        asyncio.run(reconciler.step(replace(STATE, bypass=bypass)))
    assert parts.calls == ["wait", "code", "hold", "wait", "hold", "wait", "hold"]
