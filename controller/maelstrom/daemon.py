"""`maelstrom run`: starts a site's controller and its API."""

import asyncio
import contextlib
import fcntl
import importlib
import signal
import sys
from collections.abc import Iterator
from pathlib import Path

from maelstrom import paths, privileges, sitefile, store
from maelstrom.api.listeners import Listeners
from maelstrom.controller import Controller, check_interface
from maelstrom.dataplane import DataPlane, Kernel
from maelstrom.errors import MaelstromError
from maelstrom.site import Interfaces, Site


def _data_plane(site: Site) -> DataPlane:
    if isinstance(site.attachment, Interfaces):
        return Kernel(site.attachment)
    # gRPC takes a while to import, and the linux target does without.
    from maelstrom.switch.driver import Driver

    return Driver(site.attachment, site.target)


@contextlib.contextmanager
def _claim(site: str) -> Iterator[Path]:
    """Be the site's only controller. The lock ends with the process, however that ends."""
    path = paths.controller_socket(site)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        lock = path.with_suffix(".lock").open("w")
    except OSError as error:
        raise MaelstromError(
            f"cannot write to {path.parent} ({error.strerror}): use sudo, or set MAELSTROM_RUN_DIR"
        ) from None
    with lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise MaelstromError(f"site {site} already has a controller running") from None
        try:
            yield path
        finally:
            path.unlink(missing_ok=True)


async def _reload(controller: Controller) -> None:
    try:
        await controller.reload()
    except MaelstromError as error:
        controller.events.add("problem", f"the reload was refused: {error}")


async def _serve(controller: Controller, listeners: Listeners) -> None:
    # Protection first: the web framework takes longer to import than that takes to resume.
    await controller.status()
    server = await asyncio.to_thread(importlib.import_module, "maelstrom.api.server")
    await server.serve(controller, listeners)


async def _run(site: Site, kept: store.Store, listeners: Listeners, replace_pipeline: bool) -> None:
    plane = _data_plane(site)
    if replace_pipeline:
        await plane.allow_new_pipeline()
    controller = Controller(kept, plane)
    controller.remarks += listeners.remarks
    loop = asyncio.get_running_loop()
    work = asyncio.gather(controller.run(), _serve(controller, listeners))
    for stop in (signal.SIGINT, signal.SIGTERM):
        loop.add_signal_handler(stop, work.cancel)
    loop.add_signal_handler(
        signal.SIGHUP, lambda: asyncio.run_coroutine_threadsafe(_reload(controller), loop)
    )
    with contextlib.suppress(asyncio.CancelledError):
        await work


def run(file: Path, replace_pipeline: bool = False, discard: bool = False) -> None:
    with _claim(sitefile.site_name(file)) as path:
        state = store.resume(file, check_interface, discard)
        site = state.site
        listeners = Listeners(path, site.api)
        kept = store.FileStore(state)
        privileges.confine(
            network=isinstance(site.attachment, Interfaces) or bool(site.carrier),
            reads=[file, Path(__file__), Path(sys.executable), Path(sys.prefix), *site.files],
            writes=[path, paths.state_file(site.name)],
        )
        asyncio.run(_run(site, kept, listeners, replace_pipeline))
