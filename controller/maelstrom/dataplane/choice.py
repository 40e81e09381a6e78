"""The one place that chooses a data plane, and for a switch the protocol to it."""

import asyncio

from maelstrom.dataplane.interface import DataPlane
from maelstrom.dataplane.linux.kernel import Kernel
from maelstrom.dataplane.p4 import driver
from maelstrom.dataplane.p4.client import Client
from maelstrom.model.site import Attachment, Site, Switch
from maelstrom.model.targets import Target


def _client(switch: Switch, target: Target) -> Client:
    # gRPC takes a while to import, and the linux target does without.
    if switch.protocol == "bfrt":
        from maelstrom.dataplane.p4.bfrt.client import BfRuntime

        return BfRuntime(switch, target)
    from maelstrom.dataplane.p4.p4runtime.client import P4Runtime

    return P4Runtime(switch, target)


def data_plane(attachment: Attachment, target: Target) -> DataPlane:
    if not isinstance(attachment, Switch):
        return Kernel(attachment)
    return driver.Driver(attachment, target, _client(attachment, target))


def hold_all(site: Site) -> None:
    """Stop whatever codes besides the helper, without a controller."""
    if isinstance(site.attachment, Switch):
        asyncio.run(driver.hold_all(site.attachment, _client(site.attachment, site.target)))
