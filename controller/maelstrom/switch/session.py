"""A P4Runtime connection that never replaces a running pipeline unasked."""

from typing import Any

import finsy

from maelstrom.errors import Conflict
from maelstrom.site import Switch


# finsy has no hook for this, so its version is pinned.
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
