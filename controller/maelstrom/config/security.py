"""Reads the secrets that a site file names, in `api`, `rack`, `switch.tls` and `key_file`."""

import hashlib
import ipaddress
import ssl
from pathlib import Path

from maelstrom.config.document import Section
from maelstrom.model.site import Api, Rack, Tls
from maelstrom.system import reading

SHORTEST_SECRET = 16


def _read_secret(file: Path) -> str:
    if len(secret := reading.read(file).strip()) < SHORTEST_SECRET:
        raise ValueError(
            f"{file} holds fewer than {SHORTEST_SECRET} characters: fill it from "
            "`openssl rand -hex 32`"
        )
    return secret


def key(peer: Section) -> str | None:
    """The key is a digest, so any long text will do for a secret."""
    if file := peer.given.get("key_file"):
        return hashlib.sha256(peer["key_file"].check(_read_secret, file).encode()).hexdigest()
    return None


def _check_certificates(section: Section) -> None:
    files = {name: section.given.get(name) for name in ("cert", "key", "ca")}
    for name, file in files.items():
        if file:
            section[name].check(reading.read, file)
    try:
        _load(ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), **files)
    except ssl.SSLError as error:
        cause = f"these are not PEM certificates with their unencrypted key ({error.reason})"
        section.parent.fail(cause)


def _load(context: ssl.SSLContext, cert: Path | None, key: Path | None, ca: Path | None) -> None:
    if cert:
        context.load_cert_chain(cert, key, password="")
    if ca:
        context.load_verify_locations(ca)


def tls_context(rack: Rack, serving: bool = False) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER if serving else ssl.PROTOCOL_TLS_CLIENT)
    context.verify_mode = ssl.CERT_REQUIRED
    _load(context, rack.cert, rack.key, rack.ca)
    if not (rack.ca or serving) and any(url.startswith("https") for url in rack.etcd):
        context.load_default_certs()
    return context


def tls(section: Section) -> Tls:
    _check_certificates(section)
    return Tls(**section.given)


def api(section: Section) -> Api:
    fields = dict(section.given)
    if file := fields.pop("token_file", None):
        fields["token"] = section["token_file"].check(_read_secret, file)
    found = Api(**fields, chosen=bool(fields))
    local = not found.listen or ipaddress.ip_address(found.listen[0]).is_loopback
    if not local and not (found.token and found.tls):
        section["listen"].fail("any address but loopback needs both api.token_file and api.tls")
    return found


def rack(section: Section) -> Rack:
    fields = dict(section.given)
    for one, other in (("cert", "key"), ("user", "password_file")):
        if (one in fields) != (other in fields):
            section.parent.fail(f"give both `{one}` and `{other}`, or neither")
    if file := fields.pop("password_file", None):
        fields["password"] = section["password_file"].check(reading.read, file).strip()
    if not fields["etcd"]:
        section["etcd"].fail("list at least one URL")
    _check_certificates(section)
    return Rack(**fields)
