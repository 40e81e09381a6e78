"""docs/wire-format.md, read with scapy. It shares no code with the helper or the controller."""

import struct
import zlib
from dataclasses import dataclass, field
from functools import cached_property, reduce
from io import BytesIO
from ipaddress import ip_address
from operator import xor

from scapy.fields import BitField, ByteField, IntField, ShortField
from scapy.layers.inet import IP, UDP
from scapy.layers.inet6 import IPv6
from scapy.packet import Packet

FLUSHED, DELAYED = 1, 2
LINE = 64
COOKIE = "01c9c381f0e1d2c3b4a59687"


class Header(Packet):
    fields_desc = (
        ByteField("version", 1),
        ByteField("type", 1),
        ShortField("channel", 0),
        ShortField("epoch", 0),
        BitField("layers", 0, 4),
        BitField("layer", 0, 4),
        ByteField("flags", 0),
        IntField("sequence", 0),
        ByteField("r", 0),
        ByteField("count", 0),
        ShortField("interleave", 0),
        ShortField("age", 0),
        ShortField("offset", 0),
    )


class RecipeEntry(Packet):
    fields_desc = (
        ShortField("length", 0),
        ShortField("crc16", 0),
        IntField("sealed_crc32", 0),
        ByteField("ttl", 0),
        ByteField("tos", 0),
        ShortField("sequence", 0),
    )


def _crc16_of_byte(value):
    for _ in range(8):
        value = value >> 1 ^ (0xA001 if value & 1 else 0)
    return value


_CRC16 = [_crc16_of_byte(byte) for byte in range(256)]


def crc16(data):
    return reduce(lambda crc, byte: crc >> 8 ^ _CRC16[(crc ^ byte) & 0xFF], data, 0)


def crc32(data):
    return zlib.crc32(data, 0xFFFFFFFF) ^ 0xFFFFFFFF


class Member:
    def __init__(self, packet, sequence=0):
        """`packet` starts at the IP header, and may have link-layer padding."""
        self.sequence = sequence
        data = bytearray(packet)
        if data[0] >> 4 == 4:
            length, self.ttl, self.tos = int.from_bytes(data[2:4]), data[8], data[1]
            data[1] = data[8] = data[10] = data[11] = 0
        else:
            length, self.ttl = 40 + int.from_bytes(data[4:6]), data[7]
            self.tos = int.from_bytes(data[:2]) >> 4 & 0xFF
            data[0], data[1], data[7] = data[0] & 0xF0, data[1] & 0x0F, 0
        self.canonical = bytes(data[:length])

    @property
    def identifier(self):
        even = bytes(len(self.canonical) % 2) + self.canonical
        swapped = bytearray(even)
        swapped[0::2], swapped[1::2] = even[1::2], even[0::2]
        return len(self.canonical), crc16(swapped), crc32(swapped)

    @cached_property
    def entry(self):
        length, short, long = self.identifier
        entry = RecipeEntry(
            length=length, crc16=short, ttl=self.ttl, tos=self.tos, sequence=self.sequence & 0xFFFF
        )
        entry.sealed_crc32 = long ^ int.from_bytes(bytes(entry)[8:])
        return bytes(entry)


def flow_tag(packet):
    if packet[0] >> 4 == 4:
        protocol, addresses, payload = packet[9], packet[12:20], packet[20:]
        plain = packet[0] == 0x45 and not int.from_bytes(packet[6:8]) & 0x3FFF
    else:
        protocol, addresses, payload, plain = packet[6], packet[8:40], packet[40:], True
    has_ports = plain and protocol in (6, 17, 132) and len(payload) >= 4
    is_tcp = has_ports and protocol == 6 and len(payload) >= 20
    if is_tcp and payload[13] & 0x17 == 0x10 and len(payload) == 4 * (payload[12] >> 4):
        return 0
    h = protocol
    for (word,) in struct.iter_unpack("!I", addresses + (payload[:4] if has_ports else bytes(4))):
        h = ((h << 5 | h >> 27) ^ word) * 0x9E3779B1 % 2**32
    return 1 + h // 65536 % 255


class WindowHeader(Packet):
    """Of a sliding window's datagram, and of a tally."""

    fields_desc = (
        ByteField("version", 1),
        ByteField("type", 9),
        ShortField("channel", 0),
        ShortField("epoch", 0),
        ByteField("column", 0),
        ByteField("flags", 0),
        IntField("sequence", 0),
        ShortField("row", 0),
        ShortField("span", 0),
        ShortField("age", 0),
        ByteField("fresh", 0),
        ByteField("columns", 0),
    )


def names_in(packed):
    """Each as the first ten bytes of a recipe's entry, its column and width, and its flow tag."""
    read = BytesIO(packed).read
    while run := read(3):
        if run[0] & 0x80:
            marks = read(2)
        if run[0] & 0x40:
            column, width = read(2)
        if run[0] & 0x20:
            (tag,) = read(1)
        for _ in range(run[0] % 32 + 1):
            yield run[1:] + read(6) + marks, (column, width), tag
            column = (column - (-int.from_bytes(run[1:]) // LINE)) % width


def shard_of(source, destination, shards):
    s, d = (int(ip_address(address)) for address in (source, destination))
    t = s ^ d ^ d >> 1
    return (t ^ t >> 6 ^ t >> 12 ^ t >> 18) % shards


@dataclass
class Envelope:
    source: str
    destination: str
    mtu: int = 1500
    dscp: int = 0
    port: int = 6235
    source_ports: int = 1
    cookie: str = COOKIE

    @property
    def room(self):
        return self.mtu - (40 if ":" in self.source else 20) - 8 - 14 - 20

    def wrap(self, header, body):
        ends = {"src": self.source, "dst": self.destination}
        if ":" in self.source:
            network = IPv6(**ends, tc=self.dscp << 2, hlim=255)
        else:
            network = IP(**ends, tos=self.dscp << 2, ttl=255, id=0, flags="DF")
        source_port = 49152 + (header.channel & 0x3F00) + header.sequence // 256 % self.source_ports
        transport = UDP(sport=source_port, dport=self.port, chksum=0)
        payload = bytes.fromhex(f"0200{self.cookie}") + bytes(header) + body
        return bytes(network / transport / payload)


@dataclass
class Encoder:
    """Returns repairs as lists of IP packets, with an age of 0."""

    envelope: Envelope
    r: int
    interleaves: tuple
    channel: int
    epoch: int
    delayed: bool = False
    shards: int = 1
    sequence: int = 0
    bins: dict = field(default_factory=dict)

    def push(self, packet):
        member = Member(packet, self.sequence)
        self.sequence += 1
        segments = []
        for layer, interleave in enumerate(self.interleaves):
            lap, number = divmod(member.sequence, interleave)
            phase = (lap - (number + 1) * max(1, self.r // interleave)) % self.r
            if self.delayed and phase == 0:
                segments += self.fire(layer, number)
            self.bins.setdefault((layer, number), []).append(member)
            if not self.delayed and phase == self.r - 1:
                segments += self.fire(layer, number)
        return segments

    def fire(self, layer, number, flags=0):
        members = self.bins.pop((layer, number), None)
        if not members:
            return []
        length = -(-max(len(member.canonical) for member in members) // 32) * 32
        # As numbers, members line up at their last byte.
        total = reduce(xor, (int.from_bytes(m.canonical) for m in members)).to_bytes(length)
        header = Header(
            channel=self.channel,
            epoch=self.epoch,
            layers=len(self.interleaves),
            layer=layer,
            flags=flags | (DELAYED if self.delayed else 0) | (self.shards.bit_length() - 1) << 4,
            sequence=members[-1].sequence,
            r=self.r,
            count=len(members),
            interleave=self.interleaves[layer],
        )
        recipe = b"".join(member.entry for member in reversed(members))
        share = self.envelope.room - 12 * self.r
        if length > share:
            share -= share % 256
        segments = []
        while total:
            segments.append(self.envelope.wrap(header, total[-share:] + recipe))
            total, recipe = total[:-share], b""
            header.offset += share
            room = self.envelope.room
            share = room if len(total) <= room else room // 256 * 256
        return segments
