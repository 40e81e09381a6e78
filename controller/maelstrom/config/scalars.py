"""Readers for the site file's single values. Each raises ValueError or Ambiguous."""

import re
from collections.abc import Callable
from ipaddress import ip_address, ip_interface
from typing import TypeVar

from maelstrom.model.errors import Ambiguous
from maelstrom.model.site import PROTOCOLS, Address, Prefix
from maelstrom.model.targets import TARGETS, Target

Number = TypeVar("Number", int, float)


def within(
    read: Callable[[str], Number], low: Number, high: Number, spelled: str
) -> Callable[[str], Number]:
    def checked(text: str) -> Number:
        value = read(text)
        if not low <= value <= high:
            raise ValueError(f"{text} is out of range: it must be {spelled}")
        return value

    return checked


def _whole_number(text: str) -> int:
    if not re.fullmatch(r"-?[0-9]{1,20}", text):
        raise ValueError(f"{text!r} is not a whole number")
    return int(text)


def integer(low: int, high: int) -> Callable[[str], int]:
    return within(_whole_number, low, high, f"{low} to {high}")


def power_of_two(most: int) -> Callable[[str], int]:
    def read(text: str) -> int:
        value = integer(1, most)(text)
        if value & (value - 1):
            raise ValueError(f"{value} is not a power of two")
        return value

    return read


def boolean(text: str) -> bool:
    if text.casefold() not in ("true", "yes", "on", "false", "no", "off"):
        raise ValueError(f"{text!r} is neither true nor false")
    return text.casefold() in ("true", "yes", "on")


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
    if text.casefold() not in ("protect", "observe"):
        raise ValueError(f"{text!r} is neither protect nor observe")
    return text.casefold()


def address(text: str) -> Address:
    if "/" in text:
        raise ValueError(f"write the address {text!r} without a prefix length")
    value = ip_address(text)
    if value.is_multicast or value.is_unspecified or value.is_loopback or "%" in text:
        raise ValueError(f"{value} is not a unicast address that a link can carry")
    return value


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
    integer(1, 65535)(found[2])
    return text
