"""A P4Runtime connection, and its bids to be the switch's primary."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable
from typing import Any

import finsy
from finsy import GRPCStatusCode as Code
from finsy.gnmiclient import GNMIClientError
from finsy.proto import U128, p4r

from maelstrom.model.errors import Deposed, MaelstromError, Unreachable
from maelstrom.model.site import Switch

# Seconds for an answer to a bid. finsy allows less for a request.
PATIENCE = 60
# A slow switch may finish a load after finsy has given up. The next attempt finds it done.
_SILENCE = (Code.UNAVAILABLE, Code.DEADLINE_EXCEEDED)
_ERRORS = (finsy.P4ClientError, GNMIClientError)


class Session:
    """It serves once. A rack's leader has its term in the upper half of its election id."""

    def __init__(self, settings: Switch, term: int | None = None) -> None:
        keys = None
        if tls := settings.tls:
            keys = finsy.GRPCCredentialsTLS(cacert=tls.ca, cert=tls.cert, private_key=tls.key)
        self._rpc = finsy.P4Client(settings.address, keys, wait_for_ready=False)
        self._settings, self._term = settings, term
        self._follower: asyncio.Task[None] | None = None
        self._election_id = self.highest_id = 0
        self.is_primary = False
        # Whether another may have been the primary since this was last cleared.
        self.interrupted = True

    @contextlib.asynccontextmanager
    async def _talking(self, opening: bool = False) -> AsyncIterator[None]:
        address = self._settings.address
        try:
            async with asyncio.timeout(PATIENCE):
                if not opening and (not self._follower or self._follower.done()):
                    raise TimeoutError
                yield
        # The last is finsy's word for the end of the stream.
        except (TimeoutError, *_ERRORS, RuntimeError) as error:
            if isinstance(error, _ERRORS) and error.code not in _SILENCE:
                raise MaelstromError(f"the switch at {address} refused: {error}") from error
            tls = ", or one side refuses the other's certificate" if self._settings.tls else ""
            raise Unreachable(f"the switch does not answer at {address}{tls}") from None

    async def open(self, election_id: int, schema: finsy.P4Schema) -> bool:
        """Returns whether it is the primary. If not, `highest_id` is the primary's."""
        async with self._talking(opening=True):
            await self._rpc.open(schema=schema)
            for spare in reversed(range(5)):
                try:
                    await self._bid(election_id)
                    while await self._is_vacant():
                        await self._bid(self.highest_id)
                    break
                except finsy.P4ClientError as error:
                    if not (error.is_election_id_used and spare):
                        raise
                    election_id = self._election_id - 1
        self._follower = asyncio.create_task(self._follow())
        return self.is_primary

    async def _bid(self, election_id: int) -> None:
        if self._term and election_id >> 64 > self._term:
            raise Deposed("the switch has had a later leader")
        self._election_id = election_id
        bid = self._signed(p4r.MasterArbitrationUpdate())
        await self._rpc.send(p4r.StreamMessageRequest(arbitration=bid))

    def _signed(self, message: Any) -> Any:
        if hasattr(message, "device_id"):
            message.device_id = self._settings.device_id
        if hasattr(message, "election_id"):
            message.election_id.CopyFrom(U128.encode(self._election_id))
        return message

    async def _is_vacant(self) -> bool:
        """Waits for the switch's next word on who is its primary."""
        while not (message := await self._rpc.receive()).HasField("arbitration"):
            pass
        code = message.arbitration.status.code
        self.highest_id = max(self.highest_id, U128.decode(message.arbitration.election_id))
        # BMv2 offers a vacancy to the next in line with OK, although its id is too low.
        self.is_primary = code == Code.OK and self._election_id == self.highest_id
        self.interrupted |= not self.is_primary
        return not self.is_primary and code != Code.ALREADY_EXISTS

    async def _follow(self) -> None:
        """Takes the switch back after a probe. A rack's leader must first know that it still is."""
        with contextlib.suppress(finsy.P4ClientError, RuntimeError):
            while True:
                if await self._is_vacant() and not self._term:
                    await self._bid(self.highest_id)
        self.is_primary = False

    async def request(
        self, message: Any, is_no: Callable[[finsy.P4ClientError], bool] = lambda _: False
    ) -> Any:
        """Returns None for an error that `is_no` takes for an answer."""
        async with self._talking():
            try:
                return await self._rpc.request(self._signed(message))
            except finsy.P4ClientError as error:
                if not is_no(error):
                    raise

    async def read(self, wanted: list[p4r.Entity]) -> list[p4r.Entity]:
        request = self._signed(p4r.ReadRequest(entities=wanted))
        async with self._talking():
            return [e async for reply in self._rpc.request_iter(request) for e in reply.entities]

    @contextlib.asynccontextmanager
    async def gnmi(self) -> AsyncIterator[finsy.GNMIClient]:
        async with self._talking():
            client = finsy.GNMIClient(self._settings.address)
            await client.open(channel=self._rpc.channel)
            yield client

    async def close(self) -> None:
        follower, self._follower, self.is_primary = self._follower, None, False
        if follower:
            follower.cancel()
        await self._rpc.close()
