"""Reads the site file's `rack`, and makes the TLS contexts that it stands for."""

import ssl
from urllib.parse import urlsplit

from maelstrom.config import scalars, security
from maelstrom.config.document import Value
from maelstrom.model import units
from maelstrom.model.site import Rack
from maelstrom.system import reading


def _endpoint(text: str) -> str:
    parts = urlsplit(text)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.path.strip("/"):
        raise ValueError(f"{text!r} is not a URL such as https://10.9.0.1:2379")
    if parts.username:
        raise ValueError("put credentials in rack.user and rack.password_file")
    host = f"[{parts.hostname}]" if ":" in parts.hostname else parts.hostname
    return f"{parts.scheme}://{host}:{parts.port or 2379}"


def read(value: Value) -> Rack | None:
    if not value.entries():
        return None
    beside = security.file_beside(value)
    readers = {
        "prefix": lambda text: text.rstrip("/"),
        "lease": scalars.within(units.parse_duration, 2.0, 60.0, "2s to 60s"),
        "user": str,
        **dict.fromkeys(("ca", "cert", "key"), beside),
    }
    section = value.section(["etcd"], [*readers, "password_file"])
    fields = section.read(readers)
    for one, other in (("cert", "key"), ("user", "password_file")):
        if (one in section.found) != (other in section.found):
            value.fail(f"give both `{one}` and `{other}`, or neither")
    if "user" in fields:
        password = section["password_file"].parse(lambda text: reading.read(beside(text)))
        fields["password"] = password.strip()
    for name in {"ca", "cert", "key"} & fields.keys():
        section[name].parse(lambda text: reading.read(beside(text)))
    rack = Rack(tuple(each.parse(_endpoint) for each in section["etcd"].items()), **fields)
    if not rack.etcd:
        section["etcd"].fail("list at least one URL")
    try:
        tls_context(rack)
    except ssl.SSLError as error:
        value.fail(f"these are not PEM certificates with their unencrypted key ({error.reason})")
    return rack


def tls_context(rack: Rack, serving: bool = False) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER if serving else ssl.PROTOCOL_TLS_CLIENT)
    context.verify_mode = ssl.CERT_REQUIRED
    if rack.ca:
        context.load_verify_locations(rack.ca)
    elif not serving and any(url.startswith("https") for url in rack.etcd):
        context.load_default_certs()
    if rack.cert:
        context.load_cert_chain(rack.cert, rack.key, password="")
    return context
