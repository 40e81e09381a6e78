"""`maelstrom run`: the reconciler, and the socket that operators reach it through."""

import asyncio
import contextlib
import fcntl
import json
import logging
import signal
import socket
from collections.abc import Iterator
from pathlib import Path

from maelstrom import paths, sitefile
from maelstrom.dataplane import DataPlane, Kernel
from maelstrom.errors import MaelstromError
from maelstrom.helper import Helper
from maelstrom.lines import Json
from maelstrom.reconciler import Reconciler
from maelstrom.site import Interfaces, Site
from maelstrom.state import RunDirStore, State

log = logging.getLogger(__name__)


def _check_interface(name: str) -> None:
    if name not in (present := [found for _, found in socket.if_nameindex()]):
        raise MaelstromError(f"there is no interface {name}; this machine has {', '.join(present)}")


def _data_plane(site: Site) -> DataPlane:
    if isinstance(site.attachment, Interfaces):
        return Kernel(site.attachment)
    # gRPC takes a while to import, and the linux target does without.
    from maelstrom.switch.driver import Driver

    return Driver(site.attachment, site.target)


@contextlib.contextmanager
def _claim(site: Site) -> Iterator[Path]:
    """Be the site's only controller. The lock ends with the process, however that ends."""
    path = paths.controller_socket(site.name)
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
            raise MaelstromError(f"site {site.name} already has a controller running") from None
        try:
            yield path
        finally:
            path.unlink(missing_ok=True)


class Controller:
    def __init__(self, file: Path, site: Site, folder: Path) -> None:
        self._file = file
        self.reconciler = Reconciler(
            RunDirStore(folder / "controller.json", site),
            _data_plane(site),
            Helper(paths.helper_socket(site.name)),
        )

    def _reloaded(self, state: State) -> State:
        new, old = sitefile.load(self._file, _check_interface), state.site
        if (new.name, new.target, new.attachment) != (old.name, old.target, old.attachment):
            raise MaelstromError(
                f"{self._file}: a change of site, target, ports, switch or helper.interface "
                "needs a restart of the controller"
            )
        return state.with_site(new)

    async def handle(self, request: Json) -> Json:
        try:
            match request:
                case {"op": "status"}:
                    pass
                case {"op": "reload"}:
                    await self.reconciler.change(self._reloaded)
                case {"op": "reset", "peers": list(peers)}:
                    await self.reconciler.change(lambda state: state.with_reset(peers))
                case _:
                    raise MaelstromError("unknown request")
            return {"ok": True, **await self.reconciler.status()}
        except MaelstromError as error:
            log.error("%s", error)
            return {"ok": False, "error": str(error)}

    async def serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.closing(writer), contextlib.suppress(OSError, ValueError):
            answer = await self.handle(json.loads(await reader.readline()))
            writer.write(json.dumps(answer).encode() + b"\n")
            await writer.drain()


async def _run(controller: Controller, path: Path) -> None:
    loop = asyncio.get_running_loop()
    work = asyncio.create_task(controller.reconciler.run())
    for stop in (signal.SIGINT, signal.SIGTERM):
        loop.add_signal_handler(stop, work.cancel)
    loop.add_signal_handler(
        signal.SIGHUP,
        lambda: asyncio.run_coroutine_threadsafe(controller.handle({"op": "reload"}), loop),
    )
    async with await asyncio.start_unix_server(controller.serve, path):
        path.chmod(0o600)
        with contextlib.suppress(asyncio.CancelledError):
            await work


def run(file: Path) -> None:
    site = sitefile.load(file, _check_interface)
    with _claim(site) as path:
        asyncio.run(_run(Controller(file.absolute(), site, path.parent), path))
