"""A rack's helpers, as the reconciler sees them.

A shard is taken from one helper before the switch is changed, and given to the next afterwards. So
neither takes for lost what went to the other.
"""

import asyncio
import contextlib
import json
import secrets
import ssl
import time
from collections.abc import Awaitable, Callable, Collection, Iterable

from maelstrom.helper import control as helper
from maelstrom.model.assignment import Assignment
from maelstrom.model.errors import Deposed, MaelstromError, Unreachable
from maelstrom.model.json import Json
from maelstrom.model.state import State
from maelstrom.service.rack.agent import LONGEST_LINE
from maelstrom.service.rack.totals import Totals

# A helper counts as dead once it has been silent for so long, and for two requests.
SILENCE = 1.0
_QUICK, _SLOW = 0.5, 5.0


class _Remote:
    def __init__(self, address: str, tls: ssl.SSLContext, term: int) -> None:
        self.address = address
        self._tls, self._term = tls, term
        self._streams: tuple[asyncio.StreamReader, asyncio.StreamWriter] | None = None
        self._heard, self._misses = time.monotonic(), 0
        self.status: Json | None = None
        self.trouble: str | None = None
        # Whether it was last seen with just its own share.
        self.in_step = False

    @property
    def is_dead(self) -> bool:
        return self._misses >= 2 and time.monotonic() > self._heard + SILENCE

    def close(self) -> None:
        if self._streams:
            self._streams[1].transport.abort()
        self._streams = None

    async def _open(self) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
        host, _, port = self.address.rpartition(":")
        if self.address.startswith("unix:"):
            return await asyncio.open_unix_connection(self.address[5:], limit=LONGEST_LINE)
        return await asyncio.open_connection(
            host.strip("[]"), int(port), ssl=self._tls, limit=LONGEST_LINE
        )

    async def ask(self, patience: float, **request: object) -> Json:
        try:
            async with asyncio.timeout(patience):
                reader, writer = self._streams = self._streams or await self._open()
                writer.write(json.dumps({"term": self._term, **request}).encode() + b"\n")
                answer: Json = json.loads(await reader.readline())
        except (OSError, ValueError) as error:
            self.close()
            self.status, self.in_step, self._misses = None, False, self._misses + 1
            cause = error.strerror if isinstance(error, OSError) else None
            self.trouble = f"does not answer at {self.address} ({cause or 'no answer'})"
            raise Unreachable(self.trouble) from None
        self._heard, self._misses, self.trouble = time.monotonic(), 0, None
        if not answer["ok"]:
            raise (Deposed if answer.get("deposed") else MaelstromError)(answer["error"])
        return answer

    async def look(self) -> Json:
        status: Json = (await self.ask(_QUICK, op="status"))["status"]
        self.status = status
        return status


def _common(held: Json, wanted: Json) -> Json:
    shards = {
        peer: [shard for shard in own if shard in wanted["shards"].get(peer, ())]
        for peer, own in held["shards"].items()
    }
    speaks = held["speaks"] and wanted["speaks"]
    return {
        "speaks": speaks,
        "colleagues": held["colleagues"] if speaks else [],
        "shards": {peer: own for peer, own in shards.items() if own},
    }


def _plan(state: State) -> Assignment:
    assert state.assignment
    return state.assignment


class HelperPool:
    def __init__(self, tls: ssl.SSLContext) -> None:
        self._tls = tls
        self._term = 0
        # All helpers derive the same cookies from it. Those in use outlast a new one.
        self._secret = secrets.token_hex()
        self._remotes: dict[str, _Remote] = {}
        self._speaker: str | None = None
        # Those that hold a lease. One that has neither that nor a voice is asked no more.
        self.leased: Collection[str] = ()
        self.totals = Totals()

    def lead(self, term: int) -> None:
        for remote in self._remotes.values():
            remote.close()
        self._term, self._remotes, self.totals = term, {}, Totals()

    def answering(self, plan: Assignment) -> list[str]:
        """One that comes back must first have given up what it had."""
        return [
            name
            for name, remote in self._remotes.items()
            if (not remote.is_dead if name in plan.live else remote.in_step)
            and not (remote.status and remote.status["fault"])
        ]

    def trouble(self, name: str) -> str | None:
        if not (remote := self._remotes.get(name)):
            return None
        fault = remote.status and remote.status["fault"]
        return f"waits, since {fault}" if fault else remote.trouble

    async def _each(self, names: Iterable[str], job: Callable[[str], Awaitable[object]]) -> None:
        """A refusal counts only if it is from a helper at work: one that joins cannot veto."""

        async def attempt(name: str) -> None:
            remote = self._remotes[name]
            try:
                await job(name)
            except Unreachable:
                pass
            except Deposed:
                raise
            except MaelstromError as error:
                working = remote.in_step and remote.status and remote.status["share"]["shards"]
                remote.status, remote.in_step, remote.trouble = None, False, f"refuses: {error}"
                if working:
                    raise MaelstromError(f"helper {name} refuses: {error}") from None

        for result in await asyncio.gather(*map(attempt, names), return_exceptions=True):
            if result:
                raise result

    def _seen(self) -> dict[str, Json]:
        return {name: remote.status for name, remote in self._remotes.items() if remote.status}

    def _config(self, state: State, name: str) -> Json:
        return helper.configuration(state, _plan(state).members[name].interface, self._secret)

    async def check(self, state: State) -> None:
        def check(name: str) -> Awaitable[Json]:
            return self._remotes[name].ask(_SLOW, op="check", config=self._config(state, name))

        await self._each(self._seen().keys() & _plan(state).members.keys(), check)

    async def prepare(self, state: State) -> tuple[Json, bool]:
        plan = _plan(state)
        for name, remote in list(self._remotes.items()):
            if name not in plan.members or plan.members[name].address != remote.address:
                self._remotes.pop(name).close()
        for name in plan.members.keys() - self._remotes.keys():
            self._remotes[name] = _Remote(plan.members[name].address, self._tls, self._term)

        async def prepare(name: str) -> None:
            remote, config = self._remotes[name], self._config(state, name)
            status = await remote.look()
            if status["digest"] != config["digest"]:
                await remote.ask(_SLOW, op="announce", config=config)
            wanted = plan.share(name, state.site.coded_peers)
            if (held := status["share"]) and (kept := _common(held, wanted)) != held:
                await remote.ask(_SLOW, op="serve", share=kept)
                await remote.look()

        expected = {*self.leased, *plan.live}
        await self._each(
            [name for name, each in self._remotes.items() if name in expected or not each.is_dead],
            prepare,
        )
        if not (seen := self._seen()):
            raise Unreachable(
                "no helper of the rack answers: start one with `maelstrom rack helper`"
            )
        self._speaker = plan.speaker if plan.speaker in seen else None
        stand_in = self._speaker or min(seen, key=lambda name: name not in plan.live)
        self.totals.add(seen, stand_in, time.monotonic())
        digest = self._config(state, stand_in)["digest"]
        return self.totals.status, bool(self._speaker) and seen[stand_in]["digest"] == digest

    async def finish(self, state: State, steered: bool) -> Json:
        plan, seen = _plan(state), self._seen()

        async def finish(name: str) -> None:
            remote, config = self._remotes[name], self._config(state, name)
            status, wanted = seen[name], plan.share(name, state.site.coded_peers)
            if status["digest"] != config["digest"]:
                await remote.ask(_SLOW, op="configure", config=config)
                status = await remote.look()
            if status["share"] != wanted and steered:
                await remote.ask(_SLOW, op="serve", share=wanted)
                status = await remote.look()
            remote.in_step = status["share"] == wanted

        await self._each(seen, finish)
        counts, self.totals.unreported = self.totals.unreported, {}
        with contextlib.suppress(Unreachable):
            names = (peer.name for peer in state.site.peers)
            await self.report(
                {
                    name: {**counts.get(name, {}), "link": self.totals.reading(name)}
                    for name in names
                }
            )
        return self.totals.status

    async def report(self, counts: Json) -> None:
        if self._speaker:
            await self._remotes[self._speaker].ask(_QUICK, op="report", counts=counts)

    async def flush(self, peers: list[str]) -> None:
        await self._each(self._seen(), lambda n: self._remotes[n].ask(1, op="flush", peers=peers))
