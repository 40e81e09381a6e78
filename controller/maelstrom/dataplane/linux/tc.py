"""Traffic-control filters, as commands for `tc -batch`.

They match with classic BPF, which needs no capability beyond CAP_NET_ADMIN, sees past a VLAN tag,
and is replaced atomically.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from ipaddress import IPv4Address, IPv6Address
from typing import Literal, NamedTuple

from maelstrom.dataplane.linux import nettools

Hook = Literal["ingress", "egress"]

# Opcodes. The loads are by the number of bytes.
_LOAD = {4: 0x20, 2: 0x28, 1: 0x30}
_LOAD_LENGTH, _AND, _IF_EQUAL, _IF_AT_LEAST, _RETURN = 0x80, 0x54, 0x15, 0x35, 0x06
# A load from this offset gives the packet's type, of which this is one.
_PACKET_TYPE, _LOOPED_BACK = 0xFFFFF004, 5
# A filter's own verdicts, and then those of one that leaves the rest to its action.
_DROP, _GO_ON = 2, 0xFFFFFFFF
_MATCH, _NO_MATCH = 0xFFFFFFFF, 0
_ETHER_TYPES = {4: 0x0800, 6: 0x86DD}
_PPP_TYPES = {4: b"\x00\x21", 6: b"\x00\x57"}
_TAG, _PPPOE, _MPLS, _MAX_LABELS = b"\x81\x00", b"\x88\x64", b"\x88\x47", 4


class Field(NamedTuple):
    """Bytes in a frame, whose outer VLAN tag the kernel has set aside."""

    offset: int
    value: bytes
    # The bits that count, if not all.
    mask: int = 0


# A frame fits a pattern if it has all of its fields.
Pattern = Sequence[Field]
ANY: Pattern = ()
IP = {version: [Field(12, number.to_bytes(2))] for version, number in _ETHER_TYPES.items()}


def mac(address: str, source: bool = False) -> list[Field]:
    return [Field(6 if source else 0, bytes.fromhex(address.replace(":", "")))]


def ip(address: IPv4Address | IPv6Address, source: bool = False) -> list[Field]:
    offset = (30 if address.version == 4 else 38) - source * len(address.packed)
    return [*IP[address.version], Field(offset, address.packed)]


def framings(version: int) -> Iterator[tuple[list[Field], int]]:
    """Each way to frame an IP packet that the helper reads, and where the packet then starts."""
    for tags in ([], [Field(12, _TAG)]):
        at = 12 + 4 * len(tags)
        yield [*tags, Field(at, _ETHER_TYPES[version].to_bytes(2))], at + 2
        yield [*tags, Field(at, _PPPOE), Field(at + 8, _PPP_TYPES[version])], at + 10
        for start in range(at + 6, at + 6 + 4 * _MAX_LABELS, 4):
            bottom, ip = Field(start - 2, b"\1", 1), Field(start, bytes([version << 4]), 0xF0)
            yield [*tags, Field(at, _MPLS), bottom, ip], start


def to_address(address: IPv4Address | IPv6Address) -> Iterator[list[Field]]:
    """However the packet is framed."""
    for fields, start in framings(address.version):
        yield [*fields, Field(start + (16 if address.version == 4 else 24), address.packed)]


def _steps(pattern: Pattern) -> Iterator[tuple[int, int]]:
    # A load past the frame's end would return 0, and hand the frame to the host.
    yield _LOAD_LENGTH, 0
    yield _IF_AT_LEAST, max((each.offset + len(each.value) for each in pattern), default=0)
    for offset, value, mask in pattern:
        for at in range(0, len(value), 4):
            part = value[at : at + 4]
            yield _LOAD[len(part)], offset + at
            if mask:
                yield _AND, mask
            yield _IF_EQUAL, int.from_bytes(part)


def _program(cases: Sequence[tuple[Iterable[tuple[int, int]], int]], otherwise: int) -> str:
    """Returns the verdict of the first case whose comparisons all hold."""
    code = []
    for each, verdict in cases:
        steps = [*each, (_RETURN, verdict)]
        for done, (opcode, operand) in enumerate(steps, 1):
            to_next_case = len(steps) - done if opcode in (_IF_EQUAL, _IF_AT_LEAST) else 0
            code.append(f"{opcode} 0 {to_next_case} {operand}")
    code.append(f"{_RETURN} 0 0 {otherwise}")
    return f"bytecode '{len(code)},{','.join(code)}'"


def dropping(patterns: Sequence[Pattern], spared: Sequence[Pattern] = ()) -> str:
    cases = [(_steps(each), _GO_ON) for each in spared]
    cases += [(_steps(each), _DROP) for each in patterns]
    return f"direct-action {_program(cases, _GO_ON)}"


def dropping_echoes() -> str:
    """The host's own multicast comes back on ingress, without an Ethernet header."""
    steps = [(_LOAD[4], _PACKET_TYPE), (_IF_EQUAL, _LOOPED_BACK)]
    return f"direct-action {_program([(steps, _DROP)], _GO_ON)}"


def redirecting(cases: Sequence[tuple[Pattern, bool]], device: str, hook: Hook = "egress") -> str:
    """The first pattern that fits says whether to."""
    verdicts = [(_steps(each), _MATCH if chosen else _NO_MATCH) for each, chosen in cases]
    return f"{_program(verdicts, _NO_MATCH)} action mirred {hook} redirect dev {device}"


def prepare(device: str) -> str:
    return f"qdisc replace dev {device} clsact"


def put(device: str, hook: Hook, preference: int, body: str) -> str:
    return f"filter replace dev {device} {hook} protocol all pref {preference} handle 1 bpf {body}"


def delete(device: str, hook: Hook, preference: int) -> str:
    return f"filter delete dev {device} {hook} pref {preference}"


def filters(device: str, hook: Hook) -> dict[int, str]:
    """What `tc` shows, by preference. Its JSON is malformed for classic BPF."""
    shown = nettools.run("tc", "filter", "show", "dev", device, hook)
    found: dict[int, str] = {}
    for preference, text in re.findall(
        r"^filter .*?pref (\d+)(.*(?:\n(?!filter ).*)*)", shown, re.M
    ):
        found[int(preference)] = found.get(int(preference), "") + text
    return found
