"""The helper cuts merged packets just as the kernel does.

Edge a gets them merged by the host. The kernel cuts them at router a, and merges them for edge b.
"""

import json
import socket
import subprocess
import threading

import pytest

from maelstrom.client import local_status
from maelstrom_lab.layout import FAMILIES, host_address
from maelstrom_lab.traffic import Datagrams

pytestmark = pytest.mark.root
UDP_SEGMENT = 103
AMOUNT = 500_000


@pytest.fixture(scope="module")
def shared_lab(start_lab):
    with start_lab("linux", "linux", offloads=True, code="xor:8:1") as lab:
        for node, port in (("router-a", "link0"), ("router-b", "site0")):
            lab.run(node, "ethtool", "-K", port, "tx", "off", "tso", "off", "gso", "off")
        lab.run("edge-b", "ethtool", "-K", "wan0", "gro", "on")
        # GRO then waits for more, as it does behind a NIC's interrupts.
        hold = "echo 2000000 > /sys/class/net/wan0/gro_flush_timeout"
        lab.run("edge-b", "sh", "-ec", hold)
        for host, number in (("a1", 1), ("b1", 2)):
            ends = f"local 10.{number}.0.1 remote 10.{3 - number}.0.1"
            lab.run(
                host, *f"ip link add vx up mtu 1450 type vxlan id 1 {ends} dstport 4789".split()
            )
            lab.run(host, "ip", "address", "add", f"10.77.0.{number}/24", "dev", "vx")
        yield lab


def stream(lab, version, address):
    family = FAMILIES[version]
    with (
        lab.socket("b1", family, socket.SOCK_STREAM) as listener,
        lab.socket("a1", family, socket.SOCK_STREAM) as sender,
    ):
        listener.bind((address, 0))
        listener.listen()
        sender.setsockopt(socket.IPPROTO_TCP, socket.TCP_CONGESTION, b"cubic")
        sender.connect(listener.getsockname())
        data = bytes(range(251)) * (AMOUNT // 251)
        threading.Thread(target=sender.sendall, args=(data,), daemon=True).start()
        with listener.accept()[0] as receiver:
            assert receiver.recv(len(data), socket.MSG_WAITALL) == data


def bursts(lab, version):
    with Datagrams(lab, "a1", "b1", version) as datagrams:
        datagrams.sender.setsockopt(socket.IPPROTO_UDP, UDP_SEGMENT, 1201)
        datagrams.send(AMOUNT // 10_000, 200, 10_000)


def frames(lab, node, port):
    command = lab.command(node, ["ip", "-json", "-statistics", "link", "show", port])
    return json.loads(subprocess.check_output(command))[0]["stats64"]["tx"]["packets"]


@pytest.mark.parametrize(
    ("send", "is_merged_again"),
    [
        pytest.param(lambda lab: stream(lab, 4, host_address("b1")), True, id="tcp4"),
        pytest.param(lambda lab: stream(lab, 6, host_address("b1", 6)), True, id="tcp6"),
        pytest.param(lambda lab: stream(lab, 4, "10.77.0.2"), False, id="vxlan"),
        pytest.param(lambda lab: bursts(lab, 4), False, id="udp4"),
        pytest.param(lambda lab: bursts(lab, 6), False, id="udp6"),
    ],
)
def test_both_edges_see_the_packets_of_the_wire(lab, prime, eventually, send, is_merged_again):
    def counts():
        channel = lab.channel("a", "b")
        return {
            "sent": channel["sent"]["packets"],
            "named": channel["report"]["members"],
            "lost": channel["report"]["lost"],
            "at a": frames(lab, "lan-a", "edge"),
            "at b": frames(lab, "edge-b", "lan0"),
        }

    def grown():
        return {key: count - before[key] for key, count in counts().items()}

    for version in FAMILIES:
        prime(lab, "a1", "b1", version)
    before = counts()
    send(lab)
    assert eventually(lambda: grown()["named"] >= grown()["sent"] >= AMOUNT / 1500)
    found = grown()
    assert found["lost"] == 0
    assert found["at a"] < 0.8 * found["sent"]
    assert found["at b"] < 0.9 * found["sent"] or not is_merged_again
    assert local_status("lab-a")["unprotected"]["too_long"] == 0


def test_what_is_kept_in_order_leaves_merged(lab, changed, probe):
    def counts():
        return client.channel("lab-a").in_order.in_order, frames(lab, "edge-b", "lan0")

    with changed("b", {"peers": {"lab-a": {"in_order": True, "hold": "1s"}}}) as client:
        probe(lab, lambda: client.channel("lab-a").in_order.in_order)
        before = counts()
        for version in FAMILIES:
            stream(lab, version, host_address("b1", version))
        held, sent = (after - start for after, start in zip(counts(), before, strict=True))
    # Unmerged, there would be a frame for each. How many leave together depends on the scheduler.
    assert sent < 0.9 * held
