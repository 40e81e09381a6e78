"""Opens the API's sockets. This is quick, so a client can connect before the server has loaded."""

import errno
import socket
from pathlib import Path

from maelstrom.model.errors import MaelstromError
from maelstrom.model.site import Api


class Listeners:
    def __init__(self, path: Path, settings: Api) -> None:
        self.settings = settings
        self.remarks: list[str] = []
        self.network = self._open(*settings.listen) if settings.listen else None
        path.unlink(missing_ok=True)
        self.local = socket.socket(socket.AF_UNIX)
        self.local.bind(str(path))
        path.chmod(0o600)
        self.local.listen(socket.SOMAXCONN)

    def _open(self, host: str, port: int) -> socket.socket | None:
        try:
            family = socket.AF_INET6 if ":" in host else socket.AF_INET
            return socket.create_server((host, port), family=family, backlog=socket.SOMAXCONN)
        except OSError as error:
            cause = (
                f"the API cannot listen on {host} port {port} ({error.strerror}): set api.listen"
            )
            # A second site on one machine finds the default taken, and can do without.
            if self.settings.chosen or error.errno not in (errno.EADDRINUSE, errno.EADDRNOTAVAIL):
                raise MaelstromError(cause) from None
            self.remarks.append(cause)
            return None
