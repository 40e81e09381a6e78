"""Bounds a request's body before the routes spend time and memory on each of its values."""

import json

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.types import Receive, Scope

from maelstrom.config.document import spell_key

MAX_BYTES = 1_000_000
MAX_VALUES, MAX_DEPTH, MAX_TEXT = 20_000, 16, 4096
# Each changed key costs a pass over those beside it. Only `peers` has many.
MAX_KEYS, MAX_PEERS = 64, 1000


def length(headers: Headers) -> int:
    if "transfer-encoding" in headers:
        raise HTTPException(411, "a request's body needs a Content-Length")
    if (said := int(headers.get("content-length", 0))) > MAX_BYTES:
        raise HTTPException(413, f"a request's body may be {MAX_BYTES} bytes long")
    return said


def _check_text(text: str) -> None:
    if len(text) > MAX_TEXT:
        raise HTTPException(422, f"body: a key or value may have {MAX_TEXT} characters")
    try:
        text.encode()
    except UnicodeEncodeError:
        raise HTTPException(422, f"body: {text[:80]!a} holds a lone surrogate") from None


def _check(document: object) -> None:
    level: list[tuple[str, object]] = [("body", document)]
    count = 0
    for _ in range(MAX_DEPTH):
        inner: list[tuple[str, object]] = []
        for key, value in level:
            _check_text(key)
            if isinstance(value, str):
                _check_text(value)
            elif isinstance(value, list | dict):
                if (count := count + len(value)) > MAX_VALUES:
                    raise HTTPException(422, f"body: it may hold {MAX_VALUES} values")
                if isinstance(value, list):
                    inner += (("an item", item) for item in value)
                elif len(value) > (most := MAX_PEERS if spell_key(key) == "peers" else MAX_KEYS):
                    raise HTTPException(422, f"{key[:80]}: it may have {most} keys")
                else:
                    inner += value.items()
        if not (level := inner):
            return
    raise RecursionError


async def read(scope: Scope, receive: Receive) -> bytes:
    body = await Request(scope, receive).body()
    try:
        _check(json.loads(body) if body else None)
    except RecursionError:
        raise HTTPException(422, "body: it is nested too deeply") from None
    except (json.JSONDecodeError, UnicodeDecodeError) as error:
        raise HTTPException(422, f"body: it is not JSON ({error})") from None
    except ValueError:
        raise HTTPException(422, "body: a number has too many digits") from None
    return body
