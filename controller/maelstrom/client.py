"""A typed client for the controller's API. docs/api.md has an example."""

import os
import ssl
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal, Self
from urllib.parse import quote

import httpx

from maelstrom.model.api import (
    Change,
    Channel,
    ChannelSettings,
    Config,
    Event,
    Finding,
    History,
    PeerSettings,
    Status,
)
from maelstrom.model.errors import Conflict, MaelstromError, NotFound, Unreachable
from maelstrom.system import controllers, paths
from maelstrom.system.lines import KEEPALIVE

__all__ = [
    "Change",
    "Channel",
    "ChannelSettings",
    "Client",
    "Config",
    "Conflict",
    "Event",
    "Finding",
    "History",
    "MaelstromError",
    "NotFound",
    "PeerSettings",
    "Status",
    "Unreachable",
]

# A controller that is loading a pipeline makes a change only afterwards.
PATIENCE = 70
_ERRORS = {404: NotFound, 409: Conflict}


def _of(collection: str, name: str) -> str:
    return f"/v1/{collection}/{quote(name, safe='', errors='backslashreplace').replace('.', '%2E')}"


class Client:
    """Reaches a controller by its URL, or else a site on this machine by its Unix socket.

    In a rack that is the leader's, unless `controller` names another.

    A refusal raises MaelstromError with the controller's own words, and has changed nothing.
    """

    def __init__(
        self,
        url: str | None = None,
        *,
        site: str | None = None,
        controller: str | None = None,
        token: str | None = None,
        ca: Path | str | None = None,
    ) -> None:
        if url:
            if not url.startswith(("http://", "https://")):
                raise MaelstromError(f"{url!r} is not a URL such as http://127.0.0.1:9235")
            try:
                trusted = ssl.create_default_context(cafile=ca)
            except OSError as error:
                raise MaelstromError(f"cannot use the certificates in {ca}: {error}") from None
            transport = httpx.HTTPTransport(verify=trusted, socket_options=KEEPALIVE)
            self._where = url
        else:
            site = site or controllers.only(controllers.sites())
            self._where = str(paths.controller_socket(site, controller))
            if os.path.exists(self._where) and not os.access(self._where, os.W_OK):
                raise MaelstromError(f"no permission to use {self._where}: run this with sudo")
            transport = httpx.HTTPTransport(uds=self._where, verify=False)
        self._http = httpx.Client(
            base_url=url or "http://localhost",
            transport=transport,
            headers={b"Authorization": f"Bearer {token}".encode()} if token else None,
            timeout=PATIENCE,
            trust_env=False,
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._http.close()

    @contextmanager
    def _open(self, method: str, path: str, **options: Any) -> Iterator[httpx.Response]:
        try:
            with self._http.stream(method, path, **options) as response:
                if response.is_error:
                    response.read()
                    refusal = response.headers.get("content-type") == "application/json"
                    detail = response.json().get("detail") if refusal else None
                    raise _ERRORS.get(response.status_code, MaelstromError)(
                        detail or f"{self._where} answered {response.status_code}"
                    )
                yield response
        except UnicodeEncodeError as error:
            text = error.object[max(error.start - 20, 0) : error.end + 20]
            raise MaelstromError(f"{text!a} holds a lone surrogate") from None
        except httpx.TransportError as error:
            raise Unreachable(f"no controller answers at {self._where} ({error})") from None

    def _call(self, method: str, path: str, body: object = None, **query: object) -> Any:
        with self._open(method, path, json=body, params=query) as response:
            response.read()
            return response.json()

    def _change(self, method: str, path: str, body: object, dry_run: bool, **query: bool) -> Change:
        return Change(**self._call(method, path, body, dry_run=dry_run, **query))

    def status(self, *, fresh: bool = True) -> Status:
        """`fresh` waits for counts that were taken after this call."""
        return Status(**self._call("GET", "/v1/status", fresh=fresh))

    def channel(self, peer: str, *, fresh: bool = True) -> Channel:
        return Channel(**self._call("GET", _of("channels", peer), fresh=fresh))

    def doctor(self) -> list[Finding]:
        return [Finding(**each) for each in self._call("GET", "/v1/doctor", fresh=True)]

    def history(self) -> History:
        return History(**self._call("GET", "/v1/history"))

    def events(self, after: int = 0) -> list[Event]:
        return [Event(**each) for each in self._call("GET", "/v1/events", after=after)]

    def follow(self, after: int = 0) -> Iterator[Event]:
        """The events so far, and then each as it happens, until the controller stops."""
        with self._open("GET", "/v1/events/stream", params={"after": after}) as r:
            for line in r.iter_lines():
                if line.startswith("data:"):
                    yield Event.model_validate_json(line.removeprefix("data:"))

    def config(self) -> Config:
        return Config(**self._call("GET", "/v1/config"))

    def patch_config(self, patch: Mapping[str, Any], *, dry_run: bool = False) -> Change:
        """Change any of the site file's keys at once. None removes one."""
        return self._change("PATCH", "/v1/config", patch, dry_run)

    def reload(
        self,
        *,
        prefer: Literal["file", "api"] | None = None,
        discard: bool = False,
        pipeline: bool = False,
        dry_run: bool = False,
    ) -> Change:
        options = {"prefer": prefer, "discard": discard, "pipeline": pipeline}
        return self._change("POST", "/v1/reload", options, dry_run)

    def peers(self) -> dict[str, PeerSettings]:
        return {name: PeerSettings(**p) for name, p in self._call("GET", "/v1/peers").items()}

    def add_peer(self, name: str, settings: PeerSettings, *, dry_run: bool = False) -> Change:
        return self._change(
            "PUT", _of("peers", name), settings.model_dump(), dry_run, replace=False
        )

    def change_peer(self, name: str, settings: PeerSettings, *, dry_run: bool = False) -> Change:
        """Only the fields that were given are changed."""
        given = settings.model_dump(exclude_unset=True)
        return self._change("PATCH", _of("peers", name), given, dry_run)

    def remove_peer(self, name: str, *, dry_run: bool = False) -> Change:
        return self._change("DELETE", _of("peers", name), None, dry_run)

    def add_channel(self, peer: str, settings: ChannelSettings, *, dry_run: bool = False) -> Change:
        return self._change("PUT", _of("channels", peer), settings.model_dump(), dry_run)

    def change_channel(
        self, peer: str, settings: ChannelSettings, *, dry_run: bool = False
    ) -> Change:
        given = settings.model_dump(exclude_unset=True)
        return self._change("PATCH", _of("channels", peer), given, dry_run)

    def remove_channel(self, peer: str, *, dry_run: bool = False) -> Change:
        return self._change("DELETE", _of("channels", peer), None, dry_run)

    def set_interleaves(
        self, peer: str, interleaves: Sequence[int], r: int | None = None, *, dry_run: bool = False
    ) -> Change:
        chosen = {"interleaves": list(interleaves), "r": r}
        return self._change("PUT", f"{_of('channels', peer)}/interleaves", chosen, dry_run)

    def reset(self, peers: Iterable[str] = ()) -> Status:
        return Status(**self._call("POST", "/v1/reset", {"peers": list(peers)}))

    def flush(self, peers: Iterable[str] = ()) -> Status:
        return Status(**self._call("POST", "/v1/flush", {"peers": list(peers)}))

    def bypass(self, on: bool) -> Status:
        return Status(**self._call("PUT", "/v1/bypass", {"on": on}))

    def drain_helper(self, name: str, on: bool = True) -> Status:
        return Status(**self._call("PUT", f"{_of('rack/helpers', name)}/drain", {"on": on}))

    def remove_helper(self, name: str) -> Status:
        return Status(**self._call("DELETE", _of("rack/helpers", name)))


def local_status(site: str) -> dict[str, Any]:
    """The status of a site on this machine, as plain data."""
    with Client(site=site) as client:
        return client.status().model_dump()
