"""Bounds a request's body before the routes spend time and memory on each of its values."""

import json

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.types import Receive, Scope

MAX_BYTES = 1_000_000
MAX_VALUES, MAX_DEPTH, MAX_TEXT = 20_000, 16, 4096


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
    level, count = [document], 0
    for _ in range(MAX_DEPTH):
        inner: list[object] = []
        for value in level:
            if isinstance(value, str):
                _check_text(value)
            elif isinstance(value, list | dict):
                if (count := count + len(value)) > MAX_VALUES:
                    raise HTTPException(422, f"body: it may hold {MAX_VALUES} values")
                inner += [*value, *value.values()] if isinstance(value, dict) else value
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
