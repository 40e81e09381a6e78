"""The few calls that a rack makes of etcd, through its JSON gateway. Keys are within one site."""

import asyncio
import base64
import math
from collections.abc import Mapping
from dataclasses import dataclass

import httpx

from maelstrom.config.security import tls_context
from maelstrom.model.errors import Conflict
from maelstrom.model.json import Json
from maelstrom.model.site import Rack

# Another member is tried after this long, so that a lease outlasts one that hangs.
_PATIENCE = 1.0
# gRPC's codes.
_NOT_FOUND, _UNAUTHENTICATED = 5, 16
_TROUBLED = (1, 4, 14)


class EtcdError(Conflict):
    """etcd does not answer, or refuses."""


@dataclass(frozen=True)
class Record:
    value: str
    # The revision at which its key was made.
    created: int


def _encode(text: str) -> str:
    return base64.b64encode(text.encode()).decode()


def _decode(text: str) -> str:
    return base64.b64decode(text).decode(errors="replace")


class Etcd:
    def __init__(self, settings: Rack, site: str) -> None:
        self._settings = settings
        self._root = f"{settings.prefix}/{site}/"
        # The one that last answered comes first, and the one that last failed comes last.
        self._members = list(settings.etcd)
        self._http = httpx.AsyncClient(verify=tls_context(settings), trust_env=False, timeout=None)
        self._token = ""

    async def close(self) -> None:
        await self._http.aclose()

    async def _post(self, path: str, body: Json, patience: float = _PATIENCE) -> Json:
        """The first answer from a member that is in working order. It may be a refusal."""
        headers = {"Authorization": self._token} if self._token else {}
        for url in list(self._members):
            try:
                async with asyncio.timeout(patience):
                    response = await self._http.post(f"{url}/v3/{path}", json=body, headers=headers)
                answer: Json = response.json()
            except (httpx.HTTPError, OSError) as error:
                cause = str(error) or "it is silent"
            except ValueError:
                cause = response.text.strip()[:200] or f"status {response.status_code}"
            else:
                # A streaming call wraps its result, and its error.
                if isinstance(error_ := answer.get("error"), dict):
                    answer = {"code": error_.get("grpc_code"), **error_}
                if answer.get("code") not in _TROUBLED:
                    self._members.sort(key=lambda member: member != url)
                    return dict(answer.get("result", answer))
                cause = answer["message"]
            self._members.sort(key=lambda member: member == url)
        raise EtcdError(f"etcd does not answer at {', '.join(self._settings.etcd)} ({cause})")

    async def _call(self, path: str, body: Json) -> Json:
        answer = await self._post(path, body) if not self._must_log_in else {}
        # A token also ends when etcd restarts, and when its users or roles change.
        stale = answer.get("code") == _UNAUTHENTICATED or "auth store" in answer.get("message", "")
        if self._must_log_in or (stale and self._settings.user):
            self._token = ""
            credentials = {"name": self._settings.user, "password": self._settings.password}
            answer = await self._post("auth/authenticate", credentials, 5.0)
            if "token" in answer:
                self._token = answer["token"]
                answer = await self._post(path, body)
        if answer.get("code") and (path, answer["code"]) != ("lease/revoke", _NOT_FOUND):
            raise EtcdError(f"etcd refuses: {answer['message'].removeprefix('etcdserver: ')}")
        return answer

    @property
    def _must_log_in(self) -> bool:
        return bool(self._settings.user and not self._token)

    def _key(self, name: str) -> str:
        return _encode(self._root + name)

    async def read(self, start: str = "") -> dict[str, Record]:
        """The keys that begin so, at one moment."""
        answer = await self._call(
            "kv/range", {"key": self._key(start), "range_end": self._key(f"{start}\x7f")}
        )
        return {
            _decode(found["key"]).removeprefix(self._root): Record(
                _decode(found.get("value", "")), int(found["create_revision"])
            )
            for found in answer.get("kvs", [])
        }

    async def write(
        self, values: Mapping[str, str], created: Mapping[str, int] | None = None, lease: int = 0
    ) -> bool:
        """Write all, if each key in `created` was made at that revision; 0 is for one not there."""
        checks = [
            {"key": self._key(name), "target": "CREATE", "result": "EQUAL", "create_revision": at}
            for name, at in (created or {}).items()
        ]
        puts = [
            {"request_put": {"key": self._key(name), "value": _encode(value), "lease": lease}}
            for name, value in values.items()
        ]
        answer = await self._call("kv/txn", {"compare": checks, "success": puts})
        return bool(answer.get("succeeded"))

    async def grant(self) -> int:
        return int(
            (await self._call("lease/grant", {"TTL": math.ceil(self._settings.lease)}))["ID"]
        )

    async def renew(self, lease: int) -> bool:
        """Returns False if it has run out."""
        return int((await self._call("lease/keepalive", {"ID": lease})).get("TTL", 0)) > 0

    async def revoke(self, lease: int) -> None:
        await self._call("lease/revoke", {"ID": lease})
