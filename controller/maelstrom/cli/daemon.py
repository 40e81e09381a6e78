"""`maelstrom run`: starts a site's controller and its API."""

import asyncio
import contextlib
import fcntl
import importlib
import signal
import sys
import threading
from collections.abc import Iterator
from pathlib import Path

from maelstrom.api.listeners import Listeners
from maelstrom.config import sitefile
from maelstrom.dataplane.choice import data_plane
from maelstrom.model.errors import MaelstromError
from maelstrom.model.state import State
from maelstrom.service import events, store
from maelstrom.service.controller import Controller, check_interface
from maelstrom.service.rack import recall
from maelstrom.system import paths, privileges


@contextlib.contextmanager
def _claim(site: str, member: str | None, how: int = fcntl.LOCK_EX) -> Iterator[Path]:
    """Be this socket's only controller. The lock ends with the process, however that ends."""
    path = paths.controller_socket(site, member)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        lock = path.with_suffix(".lock").open("w")
    except OSError as error:
        raise MaelstromError(
            f"cannot write to {path.parent} ({error.strerror}): use sudo, or set MAELSTROM_RUN_DIR"
        ) from None
    with lock:
        try:
            fcntl.flock(lock, how | fcntl.LOCK_NB)
        except BlockingIOError:
            named = f" as {member}: give this one another --name" if member else ""
            raise MaelstromError(f"site {site} already has a controller running{named}") from None
        try:
            yield path
        finally:
            if how == fcntl.LOCK_EX or not path.exists():
                path.unlink(missing_ok=True)


async def _reload(controller: Controller, by: str) -> None:
    try:
        await controller.reload(by)
    except MaelstromError as error:
        controller.events.add("problem", f"the reload by {by} was refused: {error}")


def _reload_on_hangups(controller: Controller, loop: asyncio.AbstractEventLoop) -> None:
    """A thread's work, since a signal handler is not told who sent the signal."""
    while True:
        by = f"{events.user(signal.sigwaitinfo([signal.SIGHUP]).si_uid)} with SIGHUP"
        asyncio.run_coroutine_threadsafe(_reload(controller, by), loop)


async def _serve(controller: Controller, listeners: Listeners) -> None:
    # Protection first: the web framework takes longer to import than that takes to resume.
    await controller.status()
    server = await asyncio.to_thread(importlib.import_module, "maelstrom.api.server")
    await server.serve(controller, listeners)


async def _run(state: State, name: str, listeners: Listeners, replace_pipeline: bool) -> None:
    plane = data_plane(state.site.attachment, state.site.target)
    if replace_pipeline:
        await plane.allow_new_pipeline()
    if state.site.rack:
        from maelstrom.service.rack.membership import Membership

        membership = Membership(name, state, plane)
        controller, more = Controller(membership.store, plane, membership), [membership.run()]
    else:
        controller, more = Controller(store.FileStore(state), plane), []
    controller.remarks += listeners.remarks
    loop = asyncio.get_running_loop()
    jobs = (controller.run(), _serve(controller, listeners), *more)
    tasks = list(map(asyncio.create_task, jobs))
    work = asyncio.gather(*tasks)
    for stop in (signal.SIGINT, signal.SIGTERM):
        loop.add_signal_handler(stop, work.cancel)
    threading.Thread(target=_reload_on_hangups, args=(controller, loop), daemon=True).start()
    with contextlib.suppress(asyncio.CancelledError):
        await work
    # A rack's controller still has its lease to give back.
    await asyncio.wait(tasks, timeout=2)


def run(file: Path, name: str, replace_pipeline: bool = False, discard: bool = False) -> None:
    """`name` tells the controllers of a rack apart."""
    # Before any thread starts, so that only the one that waits for it gets it.
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGHUP])
    site_name, in_rack = sitefile.site_name(file), bool(sitefile.rack_settings(file))
    with contextlib.ExitStack() as stack:
        if in_rack:
            stack.enter_context(_claim(site_name, None, fcntl.LOCK_SH))
        path = stack.enter_context(_claim(site_name, name if in_rack else None))
        state = store.resume(file, check_interface, discard, recall.site_file)
        site = state.site
        listeners = Listeners(path, site.api)
        privileges.confine(
            network=site.sets_up_interfaces,
            reads=[file, Path(__file__), Path(sys.executable), Path(sys.prefix), *site.files],
            writes=[path, paths.state_file(site.name)],
        )
        asyncio.run(_run(state, name, listeners, replace_pipeline))
