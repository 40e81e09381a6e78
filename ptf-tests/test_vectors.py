"""docs/vectors.json comes from the helper. The suite's reading of the format must agree with it."""

import json
import struct

import pytest
from scapy.layers.inet6 import IPv6, in6_chksum

from maelstrom.model.codes import parse_code
from maelstrom.system import paths
from rig.wire_format import FLUSHED, Encoder, Envelope, Member, crc16, crc32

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


def coefficient(code, seed, row, index):
    if code.family == "rs":
        return next(x for x in range(256) if times(x, (code.r + row) ^ index) == 1)
    x = seed * 65536 + row * 256 + index
    for _ in range(2):
        x = (x ^ x // 65536) * 0x045D9F3B % 2**32
    return 1 + (x ^ x // 65536) % 255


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
