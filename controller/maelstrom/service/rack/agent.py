"""`maelstrom rack helper`: runs a helper, holds its lease, and lets only the leader command it.

The two end together, so a helper that etcd lists is running, and none runs that cannot be stopped.
"""

import asyncio
import contextlib
import json
import logging
import signal
import subprocess
import sys
import time
from dataclasses import asdict
from pathlib import Path

from maelstrom.config.security import tls_context
from maelstrom.model.assignment import Member
from maelstrom.model.errors import Conflict, MaelstromError, Unreachable
from maelstrom.model.json import Json
from maelstrom.model.site import Rack
from maelstrom.service.rack.etcd import Etcd, EtcdError
from maelstrom.system import lines, paths, privileges

log = logging.getLogger(__name__)

HELPERS = "helpers/"
LONGEST_LINE = 4 << 20
_RENEWAL = 0.5
# How long a helper that is told to stop waits for its shards to move.
_FAREWELL = 2.0
# A leader asks several times a second, but not for the minute that a pipeline may take to load.
IDLE = 90.0


class _Agent:
    def __init__(self, settings: Rack, site: str, name: str, member: Member) -> None:
        self._settings, self._name, self._member = settings, name, member
        self._etcd = Etcd(settings, site)
        self._socket = paths.helper_socket(site, name)
        self._term = self._lease = 0
        # So that nothing of a former leader's is carried out after the next one's first request.
        self._turn = asyncio.Lock()

    async def _ask(self, request: Json) -> Json:
        return await asyncio.to_thread(lines.ask, self._socket, request, 10)

    async def _answer(self, request: Json) -> Json:
        async with self._turn:
            if (term := int(request.pop("term"))) < self._term:
                cause = f"helper {self._name} follows a later leader"
                return {"ok": False, "deposed": True, "error": cause}
            self._term = term
            try:
                return {"ok": True, **await self._ask(request)}
            except Unreachable:
                raise
            except MaelstromError as error:
                return {"ok": False, "error": str(error)}

    async def _converse(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        faults = (OSError, ValueError, LookupError, TypeError, AttributeError, Unreachable)
        with contextlib.suppress(*faults, asyncio.CancelledError), contextlib.ExitStack() as end:
            # Closing would wait for a dead peer to take what is unsent.
            end.callback(writer.transport.abort)
            async with asyncio.timeout(IDLE) as deadline:
                while line := await reader.readline():
                    writer.write(json.dumps(await self._answer(json.loads(line))).encode() + b"\n")
                    await writer.drain()
                    deadline.reschedule(asyncio.get_running_loop().time() + IDLE)

    async def _listen(self) -> asyncio.Server:
        address = self._member.address
        host, _, port = address.rpartition(":")
        try:
            if not address.startswith("unix:"):
                tls = tls_context(self._settings, serving=True)
                return await asyncio.start_server(
                    self._converse, host.strip("[]"), int(port), ssl=tls, limit=LONGEST_LINE
                )
            path = Path(address[5:])
            server = await asyncio.start_unix_server(
                self._converse, path, limit=LONGEST_LINE, start_serving=False
            )
            path.chmod(0o600)
            await server.start_serving()
        except OSError as error:
            raise MaelstromError(f"cannot listen on {address}: {error.strerror}") from None
        return server

    async def _enlist(self) -> None:
        if self._lease and await self._etcd.renew(self._lease):
            return
        key, value = HELPERS + self._name, json.dumps(asdict(self._member))
        # One with the same address is this helper's former self.
        there = (await self._etcd.read(key)).get(key)
        if there and there.value != value:
            raise Conflict(f"another helper is named {self._name}: {there.value}")
        lease = await self._etcd.grant()
        if await self._etcd.write({key: value}, {key: there.created if there else 0}, lease):
            self._lease = lease
            log.info("helper %s has joined the rack", self._name)

    async def _stay(self) -> None:
        told = None
        while True:
            try:
                await self._enlist()
                told = None
            except Conflict as error:
                if str(error) != told:
                    log.warning("%s", told := str(error))
            await asyncio.sleep(_RENEWAL)

    async def _leave(self) -> None:
        with contextlib.suppress(EtcdError, Unreachable):
            await self._etcd.revoke(self._lease)
            deadline = time.monotonic() + _FAREWELL
            while time.monotonic() < deadline:
                share = (await self._ask({"op": "status"}))["status"]["share"]
                if not (share and (share["shards"] or share["speaks"])):
                    return
                await asyncio.sleep(0.1)

    async def run(self, helper: "subprocess.Popen[bytes]") -> None:
        stop, loop = asyncio.Event(), asyncio.get_running_loop()
        for number in (signal.SIGINT, signal.SIGTERM):
            loop.add_signal_handler(number, stop.set)
        loop.add_signal_handler(
            signal.SIGCHLD, lambda: None if helper.poll() is None else stop.set()
        )
        while helper.poll() is None and not stop.is_set():
            with contextlib.suppress(Unreachable):
                await self._ask({"op": "status"})
                break
            await asyncio.sleep(0.02)
        # It ends at once if another has its socket, and then the agent's is not ours either.
        await asyncio.sleep(0.1)
        if helper.poll() is None:
            with contextlib.closing(await self._listen()):
                staying = asyncio.create_task(self._stay())
                await stop.wait()
                staying.cancel()
                await self._leave()
        await self._etcd.close()
        if helper.poll() is not None:
            raise MaelstromError(f"helper {self._name} has ended with status {helper.returncode}")


def run(settings: Rack, site: str, name: str, member: Member, xdp: bool) -> None:
    if not member.address.startswith("unix:") and not (settings.ca and settings.cert):
        raise MaelstromError("to listen on the network, a helper needs rack.ca, cert and key")
    socket = paths.helper_socket(site, name)
    command = [paths.binary("maelstrom-helper"), "run", "--socket", socket, *["--xdp"] * xdp]
    # A session of its own spares it a Ctrl-C, so that it serves until its shards have moved.
    with subprocess.Popen(
        [*map(str, command), "--state", str(paths.state_dir(site))],
        preexec_fn=privileges.end_with_parent,
        start_new_session=True,
    ) as helper:
        try:
            code = [Path(__file__), Path(sys.executable), Path(sys.prefix)]
            privileges.confine(network=False, reads=[*code, *settings.files], writes=[socket])
            asyncio.run(_Agent(settings, site, name, member).run(helper))
        finally:
            helper.terminate()
