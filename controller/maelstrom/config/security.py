"""Reads the keys of a site file that name secrets: `api`, `switch.tls` and `key_file`."""

import hashlib
import ipaddress
import ssl
from collections.abc import Callable
from pathlib import Path

from maelstrom.config import scalars
from maelstrom.config.document import Value
from maelstrom.model.site import Api, Tls
from maelstrom.system import reading

SHORTEST_SECRET = 16


def file_beside(beside: Value) -> Callable[[str], Path]:
    return lambda text: beside.file.absolute().parent / text


def read_secret(file: Path) -> str:
    if len(secret := reading.read(file).strip()) < SHORTEST_SECRET:
        raise ValueError(
            f"{file} holds fewer than {SHORTEST_SECRET} characters: fill it from "
            "`openssl rand -hex 32`"
        )
    return secret


def key(value: Value) -> dict[str, object]:
    """The fields of a peer. The key is a digest, so any long text will do for a secret."""
    file = value.parse(file_beside(value))
    secret = value.parse(lambda _: read_secret(file))
    return {"key_file": file, "key": hashlib.sha256(secret.encode()).hexdigest()}


def tls(value: Value, *more: str) -> Tls:
    names = ("cert", "key", *more)
    section = value.section(names)
    found = Tls(**section.read(dict.fromkeys(names, file_beside(value))))
    for name in names:
        section[name].parse(lambda text: reading.read(file_beside(value)(text)))
    try:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(found.cert, found.key, password="")
        if found.ca:
            context.load_verify_locations(found.ca)
    except ssl.SSLError as error:
        value.fail(f"these are not PEM certificates with their unencrypted key ({error.reason})")
    return found


def _listen(text: str) -> tuple[str, int] | None:
    if text.casefold() == "off":
        return None
    host, _, port = text.rpartition(":")
    try:
        address = ipaddress.ip_address("127.0.0.1" if host == "localhost" else host.strip("[]"))
    except ValueError:
        raise ValueError(f"{text!r} is not off, or an address such as 127.0.0.1:9235") from None
    return str(address), scalars.integer(1, 65535)(port)


def reachable_address(text: str) -> str:
    """One to listen on that others can also connect to."""
    found = _listen(text)
    if not found or ipaddress.ip_address(found[0]).is_unspecified:
        raise ValueError(f"{text!r} is not an address that controllers can connect to")
    return f"[{found[0]}]:{found[1]}" if ":" in found[0] else f"{found[0]}:{found[1]}"


def api(value: Value) -> Api:
    section = value.section(optional=["listen", "token_file", "tls"])
    fields = section.read({"listen": _listen})
    if "token_file" in section.found:
        fields["token"] = section["token_file"].parse(lambda t: read_secret(file_beside(value)(t)))
    if "tls" in section.found:
        fields["tls"] = tls(section["tls"])
    found = Api(**fields, chosen=bool(fields))
    local = not found.listen or ipaddress.ip_address(found.listen[0]).is_loopback
    if not local and not (found.token and found.tls):
        section["listen"].fail("any address but loopback needs both api.token_file and api.tls")
    return found
