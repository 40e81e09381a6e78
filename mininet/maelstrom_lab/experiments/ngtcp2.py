"""One QUIC download, with ngtcp2's example client and server."""

import shutil
import subprocess
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from typing import Self

from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from maelstrom.system import paths
from maelstrom_lab import layout, parts
from maelstrom_lab.experiments.certificate import self_signed
from maelstrom_lab.lab import Lab

_PORT = 4433


def _find(program: str) -> str | None:
    return shutil.which(program) or shutil.which(paths.ROOT / "build/tools/bin" / program)


def installed() -> bool:
    return bool(_find("gtlsclient") and _find("gtlsserver"))


class Download:
    """With CUBIC, for as long as its `with` block lasts, but of at most `size` bytes."""

    def __init__(self, lab: Lab, source: str, sink: str, size: int) -> None:
        self._lab, self._source, self._sink, self._size = lab, source, sink, size

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            served, self._copy = folder / "served", folder / "file"
            served.mkdir()
            with (served / "file").open("wb") as sparse:
                sparse.truncate(self._size)
            self._copy.touch()
            certificate, key = self_signed()
            (folder / "crt").write_bytes(certificate.public_bytes(Encoding.PEM))
            (folder / "key").write_bytes(
                key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
            )
            at = (layout.host_address(self._source), _PORT)
            files = (folder / "key", folder / "crt")
            server = self._start(stack, self._source, "gtlsserver", "--htdocs", served, *at, *files)
            sockets, deadline = Path(f"/proc/{server.pid}/net/udp"), time.monotonic() + 10
            while f":{_PORT:04X} " not in sockets.read_text():
                time.sleep(0.02)
                if server.poll() is not None or time.monotonic() > deadline:
                    raise parts.failure("gtlsserver", "did not start")
            wanted = ("--download", folder, *at, "https://lab/file")
            self._client = self._start(stack, self._sink, "gtlsclient", *wanted)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    @property
    def received(self) -> int:
        if self._client.poll() is not None:
            raise parts.failure("gtlsclient", "gave up")
        return self._copy.stat().st_size

    def _start(
        self, stack: ExitStack, host: str, program: str, *words: object
    ) -> subprocess.Popen[bytes]:
        command = [_find(program) or program, "--quiet", "--cc=cubic", *map(str, words)]
        with layout.log_file(program).open("ab") as log:
            process = subprocess.Popen(self._lab.command(host, command), stdout=log, stderr=log)
        stack.enter_context(process)
        stack.callback(process.kill)
        return process
