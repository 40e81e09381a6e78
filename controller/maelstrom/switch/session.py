"""A P4Runtime connection that never replaces a running pipeline unasked."""

import time
from typing import Any

import finsy
from finsy.p4arbitrator import Arbitrator

from maelstrom.errors import Conflict, Deposed
from maelstrom.site import Switch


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
