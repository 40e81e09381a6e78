"""docs/vectors.json comes from the helper. The suite's reading of the format must agree with it."""

import json

import pytest

from maelstrom import paths
from maelstrom.codes import parse_code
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
    at = 16 + (28 if packet[0] >> 4 == 4 else 48)
    return packet[:at] + bytes(2) + packet[at + 2 :]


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
