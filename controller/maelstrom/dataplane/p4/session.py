"""A P4Runtime connection that never replaces a running pipeline unasked."""

import asyncio
import math
import time
from typing import Any, Self

import finsy
from finsy.p4arbitrator import Arbitrator

from maelstrom.model.errors import Conflict, Deposed
from maelstrom.model.site import Switch

# Seconds for which another must have held the switch before it is first probed, and between probes.
FIRST_PROBE, NEXT_PROBE = 10.0, 60.0
# A live primary takes the switch back within this time.
_RETURN = 1.0


class _WithinTerm(Arbitrator):
    """finsy's own takes on the highest election id whenever the switch has no primary."""

    async def _request_primary(self, switch: finsy.Switch) -> None:
        pass

    async def _send(self, switch: finsy.Switch) -> None:
        if self.election_id >> 64 > self.initial_election_id >> 64:
            raise Deposed("the switch has had a later leader")
        await super()._send(switch)


# finsy has no hooks for these, so its version is pinned.
class Session(finsy.Switch):  # type: ignore[misc]
    may_replace = False

    def __init__(self, settings: Switch, **options: Any) -> None:
        credentials = None
        if tls := settings.tls:
            credentials = finsy.GRPCCredentialsTLS(
                cacert=tls.ca, cert=tls.cert, private_key=tls.key
            )
        chosen = finsy.SwitchOptions(
            device_id=settings.device_id, channel_credentials=credentials, **options
        )
        super().__init__("switch", settings.address, chosen)
        self._settings = settings
        self._probe_at = math.inf
        self._holder = 0

    async def __aenter__(self) -> Self:
        if time.monotonic() >= self._probe_at:
            self._probe_at = time.monotonic() + NEXT_PROBE
            await self._probe_primary()
        await super().__aenter__()
        self._holder = self.primary_id
        if self.is_primary or isinstance(self._arbitrator, _WithinTerm):
            self._probe_at = math.inf
        elif self._probe_at == math.inf:
            self._probe_at = time.monotonic() + FIRST_PROBE
        return self

    async def _probe_primary(self) -> None:
        """Outbid it for a moment, so that the switch writes to it and finds out if it is dead.

        BMv2 and Stratum do not ping, and keep a primary whose machine has lost power for hours.
        """
        async with Session(self._settings, initial_election_id=self._holder + 1):
            pass
        await asyncio.sleep(_RETURN)

    def bid(self, term: int) -> None:
        """Before connecting. The clock outbids a connection of ours that the switch still has."""
        self._arbitrator = _WithinTerm(term << 64 | time.time_ns())

    async def _set_pipeline(self) -> None:
        """finsy calls this as the primary, and would load ours over any with another cookie."""
        try:
            config = (await self._get_pipeline_config_request()).config
            foreign = config.HasField("cookie") and config.cookie.cookie != self.p4info.p4cookie
        except finsy.P4ClientError as error:
            if not error.is_pipeline_missing:
                raise
            foreign = False
        if foreign and not self.may_replace:
            raise Conflict(
                f"the switch at {self.address} runs another pipeline, and loading ours interrupts "
                "traffic: allow it with `maelstrom reload --pipeline`"
            )
        await super()._set_pipeline()  # type: ignore[no-untyped-call]
        self.may_replace = False
