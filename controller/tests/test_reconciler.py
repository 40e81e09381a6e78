"""The order in which the reconciler turns to the switch and the helper."""

import asyncio
from dataclasses import replace

from maelstrom.config import sitefile
from maelstrom.model.errors import Unreachable
from maelstrom.model.state import State
from maelstrom.service.reconciler import Reconciler
from maelstrom.system import paths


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


def test_bypass_reaches_the_switch_without_waiting_for_a_hung_helper():
    state, parts = (
        State(sitefile.load(paths.ROOT / "targets/linux/site.yaml")),
        SwitchAndHungHelper(),
    )
    reconciler = Reconciler(None, parts, parts)
    for bypass in (False, True, True):
        asyncio.run(reconciler.step(replace(state, bypass=bypass)))
    assert parts.calls == ["wait", "code", "hold", "wait", "hold", "wait", "hold"]
