"""Readers for the site file's single values. Each raises ValueError or Ambiguous."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address, ip_interface
from typing import Any, Generic, TypeVar
from urllib.parse import urlsplit

from maelstrom.model import units
from maelstrom.model.errors import Ambiguous
from maelstrom.model.json import Json
from maelstrom.model.targets import TARGETS, Target

Number = TypeVar("Number", int, float)
Address = IPv4Address | IPv6Address
Prefix = IPv4Network | IPv6Network

PROTOCOLS = {"icmp": 1, "tcp": 6, "udp": 17, "gre": 47, "esp": 50, "icmpv6": 58, "sctp": 132}
MODES = ("protect", "observe")
ATTACHMENTS = ("wire", "router", "host")
HELPER_IOS = ("rings", "xdp")
SCHEMES = ("rounds", "asynch", "proactive")
_BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_LINK_LOCAL_GROUPS = IPv4Network("224.0.0.0/24")


@dataclass(frozen=True)
class Range(Generic[Number]):
    read: Callable[[str], Number]
    low: str
    high: str

    def __call__(self, text: str) -> Number:
        value = self.read(text)
        if not self.read(self.low) <= value <= self.read(self.high):
            raise ValueError(f"{text} is out of range: it must be {self.low} to {self.high}")
        return value


def _whole_number(text: str) -> int:
    if not re.fullmatch(r"-?[0-9]{1,20}", text):
        raise ValueError(f"{text!r} is not a whole number")
    return int(text)


def integer(low: int, high: int) -> Range[int]:
    return Range(_whole_number, str(low), str(high))


def duration(low: str, high: str) -> Range[float]:
    return Range(units.parse_duration, low, high)


def size(low: str, high: str) -> Range[int]:
    return Range(units.parse_size, low, high)


port = integer(1, 65535)


def power_of_two(most: int) -> Callable[[str], int]:
    def read(text: str) -> int:
        value = integer(1, most)(text)
        if value & (value - 1):
            raise ValueError(f"{value} is not a power of two")
        return value

    return read


def boolean(text: str) -> bool:
    if text.casefold() not in _BOOLEANS:
        raise ValueError(f"{text!r} is neither true nor false")
    return _BOOLEANS[text.casefold()]


def name(text: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]{0,31}", text):
        raise ValueError(f"{text!r} is not a name: use up to 32 letters, digits, - and _")
    return text


def interface(text: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,14}", text):
        raise ValueError(f"{text!r} is not an interface name")
    return text


def target(text: str) -> Target:
    if text.casefold() not in TARGETS:
        raise ValueError(f"{text!r} is not a target: choose from {', '.join(TARGETS)}")
    return TARGETS[text.casefold()]


def mode(text: str) -> str:
    if text.casefold() not in MODES:
        raise ValueError(f"{text!r} is neither protect nor observe")
    return text.casefold()


def attachment(text: str) -> str:
    if text.casefold() not in ATTACHMENTS:
        raise ValueError(f"{text!r} is not a way to attach: choose from {', '.join(ATTACHMENTS)}")
    return text.casefold()


def helper_io(text: str) -> str:
    if text.casefold() not in HELPER_IOS:
        raise ValueError(f"{text!r} is neither rings nor xdp")
    return text.casefold()


def scheme(text: str) -> str | None:
    if text.casefold() not in (*SCHEMES, "off"):
        raise ValueError(f"{text!r} is not a scheme: choose from {', '.join(SCHEMES)} and off")
    return None if text.casefold() == "off" else text.casefold()


def address(text: str) -> Address:
    if "/" in text:
        raise ValueError(f"write the address {text!r} without a prefix length")
    value = ip_address(text)
    if value.is_multicast or value.is_unspecified or value.is_loopback or "%" in text:
        raise ValueError(f"{value} is not a unicast address that a link can carry")
    return value


def address_or_name(text: str) -> Address | str:
    # What begins or ends like an IPv4 address is a mistyped one.
    labels = r"([a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?\.)*[a-z]([a-z0-9-]{0,61}[a-z0-9])?\.?"
    if len(text) <= 254 and re.fullmatch(rf"(?!\d+\.\d+\.){labels}", text.lower(), re.ASCII):
        return text.lower()
    return address(text)


def prefix(text: str) -> Prefix:
    try:
        value = ip_interface(text)
    except ValueError:
        raise ValueError(f"{text!r} is not a prefix such as 10.1.0.0/24 or fd00:1::/64") from None
    if value.ip != value.network.network_address:
        raise ValueError(f"{text} has host bits set: did you mean {value.network}?")
    # A bare address is one host, unless it ends as only a network's usually does.
    group = 1 if value.version == 4 else 2
    if "/" not in text and not any(value.ip.packed[-group:]):
        groups = -(-len(value.ip.packed.rstrip(b"\0")) // group)
        network = f"a network (such as {value.ip}/{8 * group * groups})"
        raise Ambiguous(text, network, f"one host ({value.network})", saved_as=str(value.network))
    return value.network


def group(text: str) -> Prefix:
    found = prefix(text)
    if not found.is_multicast:
        raise ValueError(f"{text} is not a multicast group such as 239.1.2.3 or ff3e::/32")
    if found.version == 4:
        is_local = found.overlaps(_LINK_LOCAL_GROUPS)
    else:
        is_local = found.prefixlen < 16 or found.network_address.packed[1] & 15 <= 2
    if is_local:
        raise ValueError(f"{text} has groups that must stay on their own link")
    return found


def mac(text: str) -> str:
    digits = re.sub(r"[:.-]", "", text)
    if not re.fullmatch(r"[0-9A-Fa-f]{12}", digits) or bytes.fromhex(digits)[0] & 1:
        raise ValueError(f"{text!r} is not a unicast MAC address such as 02:00:00:00:00:01")
    return bytes.fromhex(digits).hex(":")


def protocol(text: str) -> int:
    if text.isdigit():
        return integer(0, 255)(text)
    if text.casefold() not in PROTOCOLS:
        raise ValueError(f"{text!r} is not a protocol: give its number, or {', '.join(PROTOCOLS)}")
    return PROTOCOLS[text.casefold()]


def dscp(text: str) -> int:
    if text.casefold() == "ef":
        return 46
    if found := re.fullmatch(r"cs([0-7])|af([1-4])([1-3])", text.casefold()):
        return 8 * int(found[1] or found[2]) + 2 * int(found[3] or 0)
    if not text.isdigit():
        raise ValueError(f"{text!r} is not a DSCP: give its number, or a name such as EF or CS6")
    return integer(0, 63)(text)


def endpoint(text: str) -> str:
    if text.startswith("unix:/"):
        return text
    found = re.fullmatch(r"([\w.-]+|\[[0-9A-Fa-f:.]+\]):([0-9]+)", text)
    if not found:
        raise ValueError(f"{text!r} is not a host and port such as 127.0.0.1:9559")
    port(found[2])
    return text


def listen(text: str) -> tuple[str, int] | None:
    if text.casefold() == "off":
        return None
    host, _, number = text.rpartition(":")
    try:
        found = ip_address("127.0.0.1" if host == "localhost" else host.strip("[]"))
    except ValueError:
        raise ValueError(f"{text!r} is not off, or an address such as 127.0.0.1:9235") from None
    return str(found), port(number)


def etcd_url(text: str) -> str:
    parts = urlsplit(text)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.path.strip("/"):
        raise ValueError(f"{text!r} is not a URL such as https://10.9.0.1:2379")
    if parts.username:
        raise ValueError("put credentials in rack.user and rack.password_file")
    host = f"[{parts.hostname}]" if ":" in parts.hostname else parts.hostname
    return f"{parts.scheme}://{host}:{parts.port or 2379}"


def json_schema(read: Callable[[str], Any]) -> Json:
    """What a reader takes, in its usual spelling and as far as an editor can tell."""
    choices: dict[object, list[object]] = {
        boolean: [True, False, *_BOOLEANS],
        target: [*TARGETS],
        mode: [*MODES],
        attachment: [*ATTACHMENTS],
        helper_io: [*HELPER_IOS],
        scheme: [*SCHEMES, "off"],
    }
    if read in choices:
        return {"enum": choices[read]}
    found: Json = {"type": ["string", "integer"]}
    if isinstance(read, Range) and read.read is _whole_number:
        return found | {
            "minimum": int(read.low),
            "maximum": int(read.high),
            "pattern": "^-?[0-9]+$",
        }
    # Only zero needs no unit.
    return found | {"minimum": 0, "maximum": 0} if isinstance(read, Range) else found
