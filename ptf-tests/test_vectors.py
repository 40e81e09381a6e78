"""docs/vectors.json comes from the helper. The suite's reading of the format must agree with it."""

import json
import struct

import pytest
from scapy.layers.inet import IP, UDP, in4_chksum
from scapy.layers.inet6 import IPv6, in6_chksum

from maelstrom.model.codes import parse_code
from maelstrom.system import paths
from rig.wire_format import (
    FLUSHED,
    LINE,
    Encoder,
    Envelope,
    Member,
    WindowHeader,
    crc16,
    crc32,
    flow_tag,
    names_in,
)

VECTORS = json.loads((paths.ROOT / "docs/vectors.json").read_text())


def cases(kind):
    return pytest.mark.parametrize("case", VECTORS[kind], ids=lambda case: case["name"])


def test_the_check_values_of_the_document():
    assert (crc16(b"123456789"), crc32(b"123456789")) == (0xBB3D, 0x2DFD2D88)


@cases("identifiers")
def test_identifiers(case):
    member = Member(bytes.fromhex(case["packet"]))
    assert member.identifier == (case["length"], case["crc16"], case["crc32"])


def ageless(packet):
    """Without the age, and the checksum that covers it. The one is checked against the other."""
    if packet[0] >> 4 == 6:
        assert in6_chksum(17, IPv6(packet), packet[40:]) == 0
    payload = 28 if packet[0] >> 4 == 4 else 48
    age = payload + 14 + 16
    return packet[: payload - 2] + bytes(2) + packet[payload:age] + bytes(2) + packet[age + 2 :]


@cases("repairs")
def test_repairs(case):
    code, envelope = parse_code(case["code"]), Envelope(mtu=case["wan_mtu"], **case["envelope"])
    encoder = Encoder(
        envelope, code.r, code.interleaves, case["channel"], case["epoch"], case["delayed"]
    )
    for step in case["steps"]:
        if "member" in step:
            sent = encoder.push(bytes.fromhex(step["member"]))
        else:
            sent = [s for place in list(encoder.bins) for s in encoder.fire(*place, FLUSHED)]
        assert sorted(sent) == sorted(ageless(bytes.fromhex(packet)) for packet in step["sent"])


def times(a, b):
    product = 0
    for bit in reversed(range(8)):
        product = (product << 1) ^ (0x11D * (product >> 7)) ^ (a * (b >> bit & 1))
    return product


def scattered(x):
    for _ in range(2):
        x = (x ^ x // 65536) * 0x045D9F3B % 2**32
    return 1 + (x ^ x // 65536) % 255


def coefficient(code, seed, row, index):
    if code.family == "rs":
        return next(x for x in range(256) if times(x, (code.r + row) ^ index) == 1)
    return scattered(seed * 65536 + row * 256 + index)


@cases("blocks")
def test_rows_and_recipes_of_block_codes(case):
    code, members, rows = parse_code(case["code"]), [], 0
    for step in case["steps"]:
        if "member" in step:
            members.append(Member(bytes.fromhex(step["member"])))
        for payload in (bytes.fromhex(packet)[28 + 14 :] for packet in step["sent"]):
            count, body = payload[13], payload[24:]
            offset, m, number, seed = struct.unpack_from("!HBBH", payload, 18)
            assert (payload[12], m, payload[7] & 4 == 4) == (code.r, code.m, code.family == "rlnc")
            if payload[1] == 5:
                # No two of these members share a run.
                entries = list(struct.iter_unpack("!BHBBHI", body))
                assert [(e[1], e[4]) for e in entries] == [
                    x.identifier[:2] for x in members[-count:]
                ]
                continue
            expected = bytes(2048)
            for index, member in enumerate(members[-count:]):
                factor = coefficient(code, seed, number, index)
                padded = member.canonical.rjust(2048, b"\0")
                expected = bytes(
                    a ^ times(b, factor) for a, b in zip(expected, padded, strict=True)
                )
            assert expected[: 2048 - offset].endswith(body)
            rows += offset == 0
    assert rows >= code.m


@cases("flow_tags")
def test_flow_tags(case):
    assert flow_tag(bytes.fromhex(case["packet"])) == case["tag"]


def message_in(text):
    """What follows the cookie, in a datagram that must have a checksum."""
    packet = bytes.fromhex(text)
    network, checksum = (IP, in4_chksum) if packet[0] >> 4 == 4 else (IPv6, in6_chksum)
    datagram = bytes(network(packet)[UDP])
    assert any(datagram[6:8]) and checksum(17, network(packet), datagram) == 0
    return datagram[8 + 14 :]


def row_of(header, number, members, places):
    row = bytearray(LINE * 255)
    for member in members[header.sequence + 1 - header.span : header.sequence + 1]:
        (first, width), data = places[member.sequence], member.canonical
        for at, byte in enumerate(bytes(-len(data) % LINE) + data):
            fold, column = divmod(first + at // LINE, width)
            x = (number * 65536 + member.sequence % 65536) ^ (fold * 0x9E3779B1 % 2**32)
            row[LINE * column + at % LINE] ^= times(byte, scattered(x))
    return row[LINE * header.column :][: LINE * header.columns]


@cases("windows")
def test_rows_and_names_of_sliding_windows(case):
    packets = [bytes.fromhex(step["member"]) for step in case["steps"] if "member" in step]
    members = [Member(packet, number) for number, packet in enumerate(packets)]
    places, rows = {}, 0
    for step in case["steps"]:
        for text in step["sent"]:
            assert len(text) // 2 <= case["wan_mtu"]
            message = message_in(text)
            header = WindowHeader(message[:20])
            numbers = range(header.row, header.row + 1 + header.flags % 16)
            end = 20 + LINE * header.columns * len(numbers)
            assert (header.type, header.channel, header.epoch) == (
                9,
                case["channel"],
                case["epoch"],
            )
            names, known = list(names_in(message[end:])), len(places)
            for number, (entry, place, tag) in enumerate(names, header.sequence + 1 - len(names)):
                assert (entry, tag) == (members[number].entry[:10], flow_tag(packets[number]))
                assert places.setdefault(number, place) == place
            # Member n passed at n ms.
            oldest = header.sequence + 1 - (len(names) or header.span)
            assert (header.age, header.fresh) == (step["at_ms"] - oldest, len(places) - known)
            sums = b"".join(row_of(header, number, members, places) for number in numbers)
            assert (header.row, message[20:end]) == (rows, sums)
            rows += header.span > 0 and header.column == 0
    assert len(places) == len(members) and rows >= 2


@cases("tallies")
def test_tallies(case):
    members, tallies = [], 0
    for step in case["steps"]:
        if "member" in step:
            members.append(Member(bytes.fromhex(step["member"]), len(members)))
        for text in step["sent"]:
            newest, context = members[-1], {key: case[key] for key in ("channel", "epoch")}
            age = step["at_ms"] - newest.sequence
            header = WindowHeader(type=10, sequence=newest.sequence, age=age, **context)
            assert message_in(text) == bytes(header) + newest.entry
            tallies += 1
    assert tallies == 2


def test_an_ask():
    fields = struct.unpack("!BBHHHHHHII", bytes.fromhex(VECTORS["messages"]["ask"]))
    assert fields == (1, 11, 0x0102, 0x0304, 5, 7, 4, 3, 1, 2)


FLAGS = {"heard": 1, "measures": 4, "sent_trails": 0x200}
FLAGS |= {"interim": 0x800, "idle": 0x1000, "masks": 0x2000}
FINDINGS = {"congested": 1, "queued": 2, "unjudged": 4, "uncountable": 8}


@pytest.mark.parametrize("case", VECTORS["heartbeats"])
def test_heartbeats(case):
    def fields(layout, names, source=case):
        return struct.pack(f"!{layout}", *(source[name] for name in names.split()))

    flags, findings = (sum(bits.get(n, 0) for n in case["flags"]) for bits in (FLAGS, FINDINGS))
    expected = (
        struct.pack("!BBBBHH", 1, 2, case["shards"], findings, case["epoch"], flags)
        + fields("8I", "sequence members lost recovered bursts longest_burst sent_at delay")
        + fields("5I", "prefixes exclusions sent segments named")
        + bytes.fromhex(case["cookie"])
        + fields("3H3Bx", "mtu peers_mtu longest_probe round peers_round heartbeats_heard")
        + fields("I", "returned")
        + fields("3I", "members lost bursts", case["evidence"])
        + fields("I", "round_trip")
    )
    message = message_in(case["packet"])
    assert (message[8:-16] if case["seal"] else message) == expected
