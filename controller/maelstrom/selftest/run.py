"""Runs the checks on a borrowed switch, up to the first that fails."""

import asyncio
import contextlib
import signal
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

from maelstrom.dataplane.choice import data_plane
from maelstrom.dataplane.p4 import compiler
from maelstrom.dataplane.p4.driver import Driver
from maelstrom.model.errors import MaelstromError
from maelstrom.model.site import Site, Switch
from maelstrom.selftest import loan
from maelstrom.selftest.bench import Bench
from maelstrom.selftest.cable import Cable
from maelstrom.selftest.checks import Checks


@dataclass(frozen=True)
class Result:
    check: str
    passed: bool
    # What it proved, or what is wrong.
    detail: str


async def _check(bench: Bench, tell: Callable[[Result], None]) -> None:
    for name, check in Checks(bench).in_order().items():
        try:
            tell(Result(name, True, await check()))
        except MaelstromError as error:
            return tell(Result(name, False, str(error)))


async def selftest(
    site: Site,
    interfaces: Mapping[str, str],
    may_load: bool,
    patience: float,
    tell: Callable[[Result], None],
) -> None:
    """`interfaces` are those cabled to `lan` and `wan`, if any. Raises if it cannot test at all."""
    switch = site.attachment
    if not isinstance(switch, Switch):
        raise MaelstromError(
            f"the {site.target.name} target has no switch to test: start the edge, and run "
            "`maelstrom doctor`"
        )
    names = {"helper": switch.helper_interface, **interfaces}
    if len(set(names.values())) < len(names):
        raise MaelstromError("the LAN's, the WAN's and the helper's interfaces must all differ")
    loan.refuse_beside_an_edge(site.name)
    pipeline = compiler.locate(site.target.name, switch.pipeline)
    driver = data_plane(switch, site.target)
    assert isinstance(driver, Driver)

    async with contextlib.AsyncExitStack() as stack:
        cables = {
            side: stack.enter_context(contextlib.closing(Cable(name)))
            for side, name in names.items()
        }
        found = await stack.enter_async_context(loan.borrowed(driver.client, pipeline, may_load))
        # Only the switch knows the numbers of ports that are named as on its front panel.
        site = replace(site, attachment=driver.client.wired)
        bench = Bench(site, driver.client, found, cables, patience)
        # A signal ends only the checks, so that the switch is always given back.
        checking = asyncio.create_task(_check(bench, tell))
        for stop in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            asyncio.get_running_loop().add_signal_handler(stop, checking.cancel)
        await asyncio.wait([checking])
    if checking.cancelled():
        raise MaelstromError("the test was interrupted, and the switch has its entries back")
    checking.result()
