"""The helper as a process: its socket, its ports' settings, and a scripted switch or peer."""

import ctypes
import hmac
import json
import os
import re
import shutil
import signal
import socket
import stat
import struct
import subprocess
import tempfile
import threading
import time
import zlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import pytest
from scapy.layers.inet import ICMP, IP, TCP, UDP
from scapy.layers.inet6 import ICMPv6ND_NA, ICMPv6ND_NS, ICMPv6NDOptDstLLAddr, IPv6
from scapy.layers.l2 import ARP, Dot1Q, Ether

from maelstrom.model.errors import MaelstromError
from maelstrom.system import paths
from maelstrom_lab.parts import stopped

CLONE_NEWNET = 0x40000000
SO_RCVBUFFORCE, SOL_PACKET, PACKET_QDISC_BYPASS = 33, 263, 20
CAP_IPC_LOCK, CAP_BPF = 14, 39
PATIENCE = 10
EDGE, PEER, GATEWAY = "10.1.0.253", "10.2.0.253", "10.1.0.254"
EDGE_MAC, GATEWAY_MAC, HOST_MAC = "02:6d:00:00:00:fd", "02:00:00:00:00:fe", "02:00:00:00:00:01"
TAP = {"mode": "tap", "lan": "lan0", "wan": "wan0"}
SWITCH = {"mode": "switch", "interface": "helper0", "tick_bytes": 1514}
FRAME, DIVERTED, CARRIER, TICK = 1, 2, 3, 4
LAN, WAN = 0, 1


def configuration(attach, digest="one", edge=None, **peer):
    own = {"address": EDGE, "mac": EDGE_MAC, "gateway": GATEWAY, "vlan": None, "wan_mtu": 1500}
    return {
        "digest": digest,
        "attach": attach,
        "secret": "secret",
        "edge": own | (edge or {}),
        "repairs": {"port": 6235, "dscp": 0, "source_ports": 1},
        "recovery": {
            "window_bytes": 32_000_000,
            "reorder_us": 6000,
            "jitter_us": 1000,
            "injection_pps": 100_000,
        },
        "prefixes": ["10.1.0.0/24", "fd00:1::/64"],
        "exclude": [],
        "peers": [
            {
                "name": "b",
                "channel": 5,
                "address": PEER,
                "prefixes": ["10.2.0.0/24", "fd00:2::/64"],
                "code": "xor:8:1,3",
                "delayed": False,
                "one_way": False,
                "flush_age_us": 10_000,
                "budget_bps": 1_000_000,
                "resets": 0,
            }
            | peer
        ],
    }


def run(command):
    return subprocess.run(command.split(), check=True, capture_output=True, text=True).stdout


def eventually(condition):
    end = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < end, "it never happened"
        time.sleep(0.01)
    return result


class Helper:
    def __init__(self, binary, path):
        self.path = path
        self.command = [binary, "run", "--socket", path]
        self.process = None

    def start(self, *prefix):
        self.process = subprocess.Popen(["env", "--default-signal", *prefix, *self.command])
        eventually(self._listens)

    def _listens(self):
        with socket.socket(socket.AF_UNIX) as probe:
            return probe.connect_ex(str(self.path)) == 0

    def stop(self, how=signal.SIGTERM):
        self.process.send_signal(how)
        return self.process.wait(PATIENCE)

    def say(self, line):
        with socket.socket(socket.AF_UNIX) as client:
            client.settimeout(PATIENCE)
            client.connect(str(self.path))
            client.sendall(line + b"\n")
            return json.loads(client.makefile().readline())

    def ask(self, op, **fields):
        return self.say(json.dumps({"op": op, **fields}).encode())

    def configure(self, *arguments, **options):
        assert self.ask("configure", config=configuration(*arguments, **options)) == {"ok": True}

    def status(self):
        return self.ask("status")["status"]


@pytest.fixture
def helper():
    try:
        binary = paths.binary("maelstrom-helper")
    except MaelstromError as error:
        pytest.skip(str(error))
    # pytest's own folders can be too long for a socket's path.
    with tempfile.TemporaryDirectory() as folder:
        helper = Helper(binary, Path(folder) / "site" / "helper.sock")
        yield helper
        if helper.process:
            helper.stop(signal.SIGKILL)


class Cable:
    """The far end of one of the helper's interfaces."""

    def __init__(self, port):
        name = f"to-{port}"
        run(f"ip link add {port} type veth peer name {name} mtu 9500")
        for end in (port, name):
            run(f"ip link set {end} addrgenmode none")
            run(f"ip link set {end} up")
        self.socket = socket.socket(socket.AF_PACKET, socket.SOCK_RAW, 0)
        # Ticks would fill the usual buffer while a test sleeps.
        self.socket.setsockopt(socket.SOL_SOCKET, SO_RCVBUFFORCE, 8 << 20)
        self.socket.bind((name, 3))
        self.socket.settimeout(PATIENCE)

    def send(self, frame):
        self.socket.send(bytes(frame))

    def expect(self, wanted):
        """The next frame that `wanted` accepts. The kernel has taken off any VLAN tag."""
        end = time.monotonic() + PATIENCE
        while not wanted(frame := self.socket.recv(10_000)):
            assert time.monotonic() < end, "the frame never came"
        return frame


@pytest.fixture
def cable():
    """Makes cables, in a network namespace that ends with the test."""
    if not shutil.which("ethtool"):
        pytest.skip("ethtool is not installed")
    libc = ctypes.CDLL(None)
    with open("/proc/thread-self/ns/net") as home, ExitStack() as stack:
        assert libc.unshare(CLONE_NEWNET) == 0
        stack.callback(libc.setns, home.fileno(), CLONE_NEWNET)

        def make(port):
            made = Cable(port)
            stack.enter_context(made.socket)
            return made

        yield make


def from_router(packet, dst=EDGE_MAC):
    return Ether(src=GATEWAY_MAC, dst=dst) / packet


def from_peer(message):
    """With the cookie that follows from the secret of `configuration`."""
    covered = socket.inet_aton(PEER) + socket.inet_aton(EDGE) + (number := (1).to_bytes(4))
    payload = b"\2\0" + number + hmac.digest(b"secret", covered, "sha256")[:8] + message
    return from_router(IP(src=PEER, dst=EDGE, ttl=253) / UDP(sport=49152, dport=6235) / payload)


HEARTBEAT = from_peer(bytes([1, 2, 1, 0, 0, 9, 0, 1]) + bytes(94))
GATEWAY_IS_AT = from_router(ARP(op="is-at", hwsrc=GATEWAY_MAC, psrc=GATEWAY, pdst=EDGE))


def original(number, ttl=62):
    header = IP(src="10.2.0.1", dst="10.1.0.1", id=number, ttl=ttl)
    return header / UDP(sport=9, dport=9) / bytes(100)


def repair_of(number, packet=None):
    """The repair of a bin whose one member, by default `original(number)`, had a TTL of 64."""
    member = bytearray(bytes(packet or original(number)))
    member[8], member[10:12] = 0, bytes(2)
    swapped = bytes(member[at ^ 1] for at in range(len(member)))
    crc16 = 0
    for byte in swapped:
        crc16 ^= byte
        for _ in range(8):
            crc16 = crc16 >> 1 ^ (0xA001 if crc16 & 1 else 0)
    crc32 = zlib.crc32(swapped, 0xFFFFFFFF) ^ 0xFFFFFFFF
    tail = 64 << 24 | number
    header = struct.pack("!BBHHBBIBBHHH", 1, 1, 1, 7, 0x10, 1, number, 8, 1, 1, 0, 0)
    entry = struct.pack("!HHII", len(member), crc16, crc32 ^ tail, tail)
    return from_peer(header + member + entry)


def let_the_helper_watch():
    """A helper rebuilds only what was due well after it began to watch."""
    time.sleep(0.5)


class TestControlSocket:
    def test_it_is_private_and_goes_with_the_helper(self, helper):
        helper.start()
        assert stat.S_IMODE(helper.path.stat().st_mode) == 0o600
        assert helper.status()["digest"] is None
        assert helper.stop() == 0
        assert not helper.path.exists()

    def test_a_live_socket_is_refused_and_a_stale_one_replaced(self, helper):
        helper.start()
        second = subprocess.run(helper.command, capture_output=True, text=True, timeout=PATIENCE)
        assert second.returncode == 1
        assert "another helper" in second.stderr
        assert helper.ask("status")["ok"]
        helper.stop(signal.SIGKILL)
        assert helper.path.exists()
        helper.start()
        assert helper.ask("status")["ok"]

    def test_a_file_in_its_place_is_left_alone(self, helper):
        helper.path.parent.mkdir()
        helper.path.write_text("precious")
        result = subprocess.run(helper.command, capture_output=True, text=True, timeout=PATIENCE)
        assert "not a socket" in result.stderr
        assert helper.path.read_text() == "precious"

    def test_bad_requests_name_their_cause(self, helper):
        helper.start()
        with socket.socket(socket.AF_UNIX) as silent:
            silent.connect(str(helper.path))
            silent.sendall(b'{"op": ')
            assert "bad request" in helper.say(b"\xff{")["error"]
            assert "reboot" in helper.ask("reboot")["error"]
            assert "config" in helper.ask("configure")["error"]
        for config, cause in [
            (configuration(TAP | {"lan": "no-such-port"}), "there is no interface no-such-port"),
            (configuration(TAP, code="xor:1:1"), "R must be 2 to 64"),
            (configuration(TAP, address="fd00:2::fd"), "peer b: the two edges' addresses"),
            (configuration(TAP, prefixes=["10.1.0.0/24"]), "10.1.0.0/24 is used twice"),
            (configuration(TAP, edge={"wan_mtu": 576}), "edge.wan_mtu must be 1280 to 9216"),
            (configuration(TAP, edge={"mac": "02:00"}), "not a MAC address"),
            (configuration(TAP, colour="red"), "colour"),
        ]:
            for op in ("check", "configure"):
                assert cause in helper.ask(op, config=config)["error"]
        assert helper.status()["digest"] is None

    @pytest.mark.root
    def test_lack_of_privilege_is_named(self, cable, helper):
        cable("lan0"), cable("wan0")
        helper.start("setpriv", "--bounding-set=-net_raw,-net_admin")
        assert "no privilege" in helper.ask("check", config=configuration(TAP))["error"]


def merges(port):
    return "generic-receive-offload: on" in run(f"ethtool -k {port}")


def link(port):
    return json.loads(run(f"ip -json -details link show {port}"))[0]


@pytest.mark.root
class TestPortSettings:
    @pytest.fixture(autouse=True)
    def ports(self, cable, helper):
        for port in ("lan0", "wan0", "helper0"):
            cable(port)
            run(f"ethtool -K {port} gro on")
        helper.start()

    @pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGINT, signal.SIGHUP])
    def test_they_are_restored_on_exit(self, helper, how):
        helper.configure(SWITCH)
        assert (merges("helper0"), link("helper0")["promiscuity"]) == (False, 1)
        assert helper.stop(how) == 0
        assert (merges("helper0"), link("helper0")["promiscuity"]) == (True, 0)

    def test_a_successor_resumes_and_restores_the_true_originals(self, helper):
        helper.configure(SWITCH)
        helper.stop(signal.SIGKILL)
        helper.start()
        assert helper.status()["digest"] == "one"
        assert not merges("helper0")
        helper.stop()
        assert merges("helper0")

    def test_clear_restores_them_after_a_kill_and_not_before(self, helper):
        clear = [helper.command[0], "clear", "--socket", helper.path]
        helper.configure(SWITCH)
        assert subprocess.run(clear).returncode == 1 and not merges("helper0")
        helper.stop(signal.SIGKILL)
        assert subprocess.run(clear).returncode == 0
        assert (merges("helper0"), link("helper0")["mtu"]) == (True, 1500)
        helper.start()
        assert helper.status()["digest"] is None

    def test_a_tap_leaves_gro_on_and_with_every_code_off_there_is_none(self, helper):
        helper.configure(TAP)
        assert (merges("lan0"), link("lan0")["promiscuity"]) == (True, 1)
        helper.configure(TAP, "two", code="off")
        assert helper.status()["digest"] == "two"
        assert (link("lan0")["promiscuity"], link("wan0")["promiscuity"]) == (0, 0)

    def test_neither_a_check_nor_a_refusal_changes_anything(self, helper):
        assert helper.ask("check", config=configuration(SWITCH))["ok"]
        jumbo = configuration(TAP, edge={"wan_mtu": 9000})
        assert "wan0 has an MTU of 1500" in helper.ask("configure", config=jumbo)["error"]
        assert (merges("helper0"), link("lan0")["promiscuity"]) == (True, 0)
        assert helper.status()["digest"] is None


@pytest.mark.root
class TestTap:
    @pytest.fixture(autouse=True)
    def ports(self, cable, helper):
        self.site, self.far = cable("lan0"), cable("wan0")
        helper.start()
        helper.configure(TAP)
        self.far.send(GATEWAY_IS_AT)
        self.far.send(HEARTBEAT)
        eventually(lambda: helper.status()["peers"]["b"]["alive"])

    def next_rebuilt(self):
        return self.site.expect(lambda frame: UDP in Ether(frame))

    def test_a_tagged_packet_is_counted_with_its_tag_and_flushed(self, helper):
        packet = IP(src="10.1.0.1", dst="10.2.0.1") / UDP(sport=9, dport=9) / b"the last word"
        self.site.send(Ether(src=HOST_MAC, dst=GATEWAY_MAC) / Dot1Q(vlan=7) / packet)
        repair = Ether(self.far.expect(lambda frame: b"the last word" in frame))
        assert (repair.dst, repair[IP].dst, repair[UDP].dport) == (GATEWAY_MAC, PEER, 6235)
        assert helper.status()["peers"]["b"]["sent"]["bytes"] == 18 + len(packet)

    def test_a_checksum_left_to_the_nic_is_filled_in(self):
        run("ip address add 10.1.0.1/8 dev to-lan0")
        run(f"ip neighbour add 10.2.0.1 lladdr {GATEWAY_MAC} dev to-lan0")
        with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as host:
            host.bind(("10.1.0.1", 9))
            host.sendto(b"odd", ("10.2.0.1", 9))
        packet = IP(src="10.1.0.1", dst="10.2.0.1") / UDP(sport=9, dport=9) / b"odd"
        repair = self.far.expect(lambda frame: b"odd" in frame)
        assert bytes(packet)[12:] in repair

    @pytest.mark.parametrize("step", [0, 1])
    def test_what_gro_has_merged_is_matched_with_rising_and_with_fixed_ids(self, helper, step):
        def segment(number):
            header = IP(
                src="10.2.0.1", dst="10.1.0.1", id=7 * step + number * step, flags="DF", ttl=62
            )
            return header / TCP(seq=88 * number, flags="A") / bytes(88)

        run("ethtool -K to-wan0 tso off")
        run("ethtool -K wan0 gro on")
        hold = "mount -t sysfs none /sys; echo 200000000 > /sys/class/net/wan0/gro_flush_timeout"
        subprocess.run(["unshare", "--mount", "sh", "-ec", hold], check=True)
        let_the_helper_watch()
        with socket.socket(socket.AF_PACKET, socket.SOCK_RAW, 0) as seen:
            seen.bind(("wan0", 3))
            seen.settimeout(PATIENCE)

            def are_merged(first):
                numbers = range(first, first + 3)
                for frame in [bytes(from_router(segment(n), dst=HOST_MAC)) for n in numbers]:
                    self.far.send(frame)
                frames = map(Ether, iter(lambda: seen.recv(2000), None))
                own = (each for each in frames if TCP in each and each[TCP].seq == 88 * first)
                return len(next(own)) == 54 + 3 * 88

            # The kernel lets go of what it holds if its clock ticks between two segments.
            first = next(first for first in range(0, 200, 4) if are_merged(first))
        for number in (2, 3):
            self.far.send(repair_of(number, segment(first + number)))
        rebuilt = self.site.expect(lambda frame: TCP in Ether(frame))
        assert rebuilt == bytes(from_router(segment(first + 3), dst=HOST_MAC))

    def test_recovery_goes_on_after_the_link_was_down(self):
        run("ip link set wan0 down")
        run("ip link set wan0 up")
        let_the_helper_watch()
        self.far.send(from_router(original(1), dst=HOST_MAC))
        self.far.send(repair_of(2))
        assert self.next_rebuilt() == bytes(from_router(original(2), dst=HOST_MAC))

    def test_what_the_ring_dropped_is_not_rebuilt(self, helper):
        let_the_helper_watch()
        filler = bytes(from_router(original(1), dst=HOST_MAC))
        with stopped(helper.process.pid):
            for _ in range(10_000):
                self.far.send(filler)
            self.far.send(from_router(original(2), dst=HOST_MAC))
        late_repair = bytearray(bytes(repair_of(2))[42 + 14 :])
        late_repair[16:18] = (5000).to_bytes(2)
        eventually(lambda: helper.status()["dropped"]["ring"])
        self.far.send(from_peer(bytes(late_repair)))
        let_the_helper_watch()
        self.far.send(repair_of(3))
        assert Ether(self.next_rebuilt())[IP].id == 3


def shim(kind, side, body):
    return bytes(12) + bytes([0x88, 0xB5, kind, side]) + bytes(body)


@pytest.mark.root
class TestSwitch:
    attach = SWITCH

    @pytest.fixture(autouse=True)
    def port(self, cable, helper):
        self.switch = cable("helper0")
        helper.start()

    def mirror(self, side, frame):
        self.switch.send(shim(FRAME, side, frame))

    def sent(self, side, wanted):
        """The next frame for that side that `wanted` accepts."""
        head = bytes([0x88, 0xB5, FRAME, side])
        frame = self.switch.expect(lambda frame: frame[12:16] == head and wanted(Ether(frame[16:])))
        return Ether(frame[16:])

    def next_tick(self, channel):
        frame = self.switch.expect(lambda frame: frame[14:18] == bytes([TICK, 0, 0, channel]))
        assert len(frame) == 1514
        return struct.unpack_from("!I4H", frame, 18)

    def test_the_mtu_is_raised_and_restored(self, helper):
        helper.configure(self.attach)
        assert link("helper0")["mtu"] == 2000
        helper.configure(self.attach, edge={"wan_mtu": 9000})
        assert link("helper0")["mtu"] == 9032
        helper.stop()
        assert link("helper0")["mtu"] == 1500

    def test_carriers_and_diverted_frames_come_back(self, helper):
        helper.configure(self.attach)
        self.switch.send(shim(9, 0, bytes(50)))
        request = shim(CARRIER, 0, (1700).to_bytes(2) + b"a note")
        self.switch.send(request)
        carrier = self.switch.expect(lambda frame: frame[14] == CARRIER)
        assert carrier[12:] == request.ljust(1700, b"\0")[12:]
        diverted = bytes(from_router(original(1), dst=HOST_MAC))
        self.switch.send(shim(DIVERTED, WAN, diverted))
        assert self.switch.expect(lambda frame: frame[16:] == diverted)[14:16] == bytes(
            [FRAME, LAN]
        )
        assert helper.status()["dropped"]["bad_shim"] == 1

    def test_the_lease_is_held_and_ticks_begin_once_the_peer_is_heard(self, helper):
        helper.configure(self.attach)
        for _ in range(3):
            assert self.switch.expect(lambda frame: frame[14] == TICK)[16:18] == bytes(2)
        self.mirror(WAN, HEARTBEAT)
        ticks = [self.next_tick(5) for _ in range(4)]
        assert [tick[1:] for tick in ticks] == [(0, n % 3, 0, 0) for n in range(4)]
        assert all(tick[0] > 0 for tick in ticks)

    def test_the_edge_finds_its_gateway_and_can_be_found(self, helper):
        helper.configure(self.attach, edge={"vlan": 7})
        asked = self.sent(WAN, lambda frame: ARP in frame and frame.pdst == GATEWAY)
        assert (asked.src, asked.vlan) == (EDGE_MAC, 7)
        self.mirror(WAN, from_router(Dot1Q(vlan=7) / GATEWAY_IS_AT[ARP]))
        heartbeat = self.sent(WAN, lambda frame: UDP in frame)
        assert (heartbeat.dst, heartbeat.vlan, heartbeat[IP].dst) == (GATEWAY_MAC, 7, PEER)

        for vlan in (8, 7):
            tagged = Ether(src=HOST_MAC, dst="ff:ff:ff:ff:ff:ff") / Dot1Q(vlan=vlan)
            self.mirror(LAN, tagged / ARP(hwsrc=HOST_MAC, psrc="10.1.0.1", pdst=EDGE))
        answer = self.sent(LAN, lambda frame: ARP in frame and frame.op == 2)
        assert (answer.dst, answer.vlan) == (HOST_MAC, 7)
        assert (answer.psrc, answer.hwsrc) == (EDGE, EDGE_MAC)

        self.mirror(WAN, from_router(IP(src=GATEWAY, dst=EDGE) / ICMP(seq=3) / b"hello"))
        pong = self.sent(WAN, lambda frame: ICMP in frame)
        assert bytes(pong[ICMP]) == bytes(ICMP(type="echo-reply", seq=3) / b"hello")

    def test_an_ipv6_edge_answers_solicitations(self, helper):
        own = "fd00:1::fd"
        helper.configure(self.attach, edge={"address": own, "gateway": None}, address="fd00:2::fd")
        question = IPv6(src="fe80::1", dst="ff02::1:ff00:fd") / ICMPv6ND_NS(tgt=own)
        self.mirror(WAN, from_router(question, dst="33:33:ff:00:00:fd"))
        answer = self.sent(WAN, lambda frame: frame.dst == GATEWAY_MAC)
        expected = IPv6(src=own, dst="fe80::1") / ICMPv6ND_NA(tgt=own, R=0, S=1, O=1)
        assert bytes(answer[IPv6]) == bytes(expected / ICMPv6NDOptDstLLAddr(lladdr=EDGE_MAC))

    def test_recovery_resumes_when_the_switch_comes_back_with_a_new_link(self, cable, helper):
        helper.configure(self.attach)
        run("ip link delete helper0")
        assert "there is no interface helper0" in eventually(lambda: helper.status()["fault"])
        self.switch = cable("helper0")
        eventually(lambda: not helper.status()["fault"])
        # A busy kernel drops what is sent on a new link, until it has noticed the carrier.
        self.switch.expect(lambda frame: frame[14] == TICK)
        self.mirror(WAN, HEARTBEAT)
        let_the_helper_watch()

        self.mirror(WAN, from_router(Dot1Q(vlan=9) / original(1), dst=HOST_MAC))
        self.mirror(WAN, repair_of(1))
        self.mirror(WAN, repair_of(2))
        rebuilt = self.sent(LAN, lambda frame: UDP in frame)
        assert bytes(rebuilt) == bytes(from_router(Dot1Q(vlan=9) / original(2), dst=HOST_MAC))
        assert helper.status()["peers"]["b"]["received"]["recovered"] == 1


def capabilities(helper):
    status = Path(f"/proc/{helper.process.pid}/status").read_text()
    return int(re.search(r"CapPrm:\s*(\w+)", status)[1], 16)


@pytest.mark.root
@pytest.mark.lengthy
class TestXdp(TestSwitch):
    """The same and more through AF_XDP, on a link with a queue for each of two cores."""

    attach = SWITCH | {"io": "xdp"}

    @pytest.fixture(autouse=True)
    def port(self, cable, helper):
        self.cores = sorted(os.sched_getaffinity(0))
        if self.cores[:2] != [0, 1]:
            pytest.skip("needs the first two cores")
        self.switch = cable("helper0")
        for end in ("helper0", "to-helper0"):
            run(f"ethtool -L {end} rx 2 tx 2")
        # Without a queueing discipline, a frame takes the queue of the core that sends it.
        self.switch.socket.setsockopt(SOL_PACKET, PACKET_QDISC_BYPASS, 1)
        helper.command.append("--xdp")
        helper.start()
        yield
        os.sched_setaffinity(0, self.cores)

    def send_on(self, queue, kind, frame):
        os.sched_setaffinity(0, {queue})
        self.switch.send(shim(kind, WAN, frame))

    def start(self, helper, attach=None, workers=1, **options):
        shards = {"shards": workers, "more_channels": list(range(6, 5 + workers))}
        config = configuration(attach or self.attach, **shards, **options) | {"workers": workers}
        assert helper.ask("configure", config=config) == {"ok": True}
        # Every worker has then had its first turn.
        helper.status()
        helper.status()

    @staticmethod
    def redirected():
        counts = re.findall(r"rx_queue_\d_xdp_redirect: (\d+)", run("ethtool -S helper0"))
        return [int(count) for count in counts]

    @staticmethod
    def numbered(count, hosts=1, length=100):
        """Frames from so many hosts in turn, each of which ends with its number."""
        packets = (IP(src=f"10.2.0.{n + 1}", dst="10.1.0.1") / UDP() for n in range(hosts))
        heads = [bytes(from_router(each / bytes(length), dst=HOST_MAC))[:-4] for each in packets]
        return [heads[n % hosts] + n.to_bytes(4) for n in range(count)]

    def returned(self, count):
        def is_diverted(frame):
            return frame[14:16] == bytes([FRAME, LAN]) and frame[28:30] == b"\x08\0"

        return [self.switch.expect(is_diverted)[16:] for _ in range(count)]

    @pytest.mark.parametrize("workers", [1, 4])
    def test_each_worker_gets_its_frames_from_all_queues_in_order(self, helper, workers):
        self.start(helper, workers=workers)
        frames = self.numbered(600, hosts=4)
        with stopped(helper.process.pid):
            for number, frame in enumerate(frames):
                self.send_on(number // 5 % 2, DIVERTED, frame)
        back = self.returned(600)
        for host in range(4):
            assert [each for each in back if each[29] == host + 1] == frames[host::4]
        assert self.redirected() == [300, 300]
        assert helper.status()["workers"] == [600 // workers] * workers

    def test_an_original_that_waits_on_another_queue_is_not_lost(self, helper):
        self.start(helper)
        let_the_helper_watch()
        with stopped(helper.process.pid):
            for frame in [*self.numbered(1000), from_router(original(1), dst=HOST_MAC)]:
                self.send_on(1, FRAME, frame)
            for number in (1, 2):
                self.send_on(0, FRAME, repair_of(number))
            time.sleep(0.05)
        assert self.sent(LAN, lambda frame: UDP in frame)[IP].id == 2
        assert helper.status()["peers"]["b"]["received"]["recovered"] == 1

    def test_what_a_socket_dropped_is_counted_and_not_rebuilt(self, helper):
        self.start(helper)
        let_the_helper_watch()
        filler = bytes(from_router(original(1), dst=HOST_MAC))
        with stopped(helper.process.pid):
            for frame in [filler] * 5000 + [from_router(original(2), dst=HOST_MAC)]:
                self.send_on(1, FRAME, frame)
            self.send_on(0, FRAME, repair_of(2))
        let_the_helper_watch()
        self.send_on(0, FRAME, repair_of(3))
        assert self.sent(LAN, lambda frame: UDP in frame)[IP].id == 3
        assert helper.status()["dropped"]["ring"] == 5001 - 4096

    def test_jumbo_frames_and_ticks_pass_in_pieces(self, helper):
        self.start(helper)
        self.start(helper, self.attach | {"tick_bytes": 9014}, edge={"wan_mtu": 9000})
        self.switch.expect(lambda frame: frame[14] == TICK and len(frame) == 9014)
        frames = [self.numbered(1, length=n)[0] + os.urandom(n) for n in (50, 4400, 60, 1900, 3000)]
        with stopped(helper.process.pid):
            for frame in frames:
                self.send_on(0, DIVERTED, frame)
        assert self.returned(5) == frames
        assert self.redirected() == [5, 0]

    def test_new_ports_neither_lose_nor_repeat_a_diverted_frame(self, helper):
        self.start(helper)
        frames, done = self.numbered(20_000, hosts=4), threading.Event()

        def send():
            for count, frame in enumerate(frames):
                if done.wait(0.001):
                    return count
                self.send_on(count % 2, DIVERTED, frame)
            return len(frames)

        with ThreadPoolExecutor() as pool:
            sending = pool.submit(send)
            try:
                for attach, workers in ((None, 4), (None, 2), (SWITCH, 2), (None, 1)):
                    self.start(helper, attach, workers)
            finally:
                done.set()
        before, count = sum(self.redirected()), sending.result() + 1
        self.send_on(0, DIVERTED, frames[count - 1])
        assert sorted(self.returned(count)) == sorted(frames[:count])
        assert sum(self.redirected()) == before + 1

    def test_in_a_rack_diverted_frames_go_on_whoever_speaks(self, helper):
        config = configuration(self.attach, shards=2, more_channels=[6])
        assert helper.ask("configure", config=config | {"workers": 2, "in_rack": True})["ok"]
        frames = self.numbered(20, hosts=4)
        for speaks in (False, True, False):
            share = {"speaks": speaks, "colleagues": [], "shards": {"b": [0, 1]}}
            assert helper.ask("serve", share=share) == {"ok": True}
            for _ in range(2):
                helper.status()
            before = sum(self.redirected())
            for number, frame in enumerate(frames):
                self.send_on(number % 2, DIVERTED, frame)
            assert sorted(self.returned(20)) == sorted(frames)
            assert eventually(lambda before=before: sum(self.redirected()) == before + 20)

    def test_frames_pass_again_after_the_link_was_down(self, helper):
        self.start(helper)
        run("ip link set helper0 down")
        eventually(lambda: helper.status()["dropped"].get("send_link_down"))
        run("ip link set helper0 up")
        frames = self.numbered(1)
        # A busy kernel drops what is sent, until it has noticed the carrier.
        eventually(lambda: link("to-helper0")["operstate"] == "UP")
        self.send_on(1, DIVERTED, frames[0])
        assert self.returned(1) == frames

    def test_the_most_workers_and_many_prefixes_fit_the_program(self, helper):
        prefixes = [f"10.3.{n}.0/24" for n in range(64)] + [f"fd03:{n}::/64" for n in range(64)]
        self.start(helper, workers=64, prefixes=[*prefixes, "10.2.0.0/25"])
        frames = self.numbered(63, hosts=63)
        for frame in frames:
            self.send_on(1, DIVERTED, frame)
        assert sorted(self.returned(63)) == sorted(frames)
        assert self.redirected() == [0, 63]
        assert sorted(helper.status()["workers"]) == [0] + [1] * 63

    def test_the_program_goes_with_a_killed_helper(self, helper):
        self.start(helper)
        assert "xdp" in link("helper0")
        helper.stop(signal.SIGKILL)
        assert "xdp" not in link("helper0")
        helper.start()
        assert helper.status()["fault"] is None
        assert "xdp" in link("helper0")

    def test_a_refusal_says_what_to_do(self, helper):
        other = Helper(helper.command[0], helper.path.with_name("other.sock"))

        def refusal():
            other.start()
            try:
                error = other.ask("configure", config=configuration(self.attach))["error"]
                return error, capabilities(helper) ^ capabilities(other)
            finally:
                other.stop()

        error, lacking = refusal()
        assert "keeps CAP_BPF only if it starts with `helper.io: xdp`" in error
        assert lacking == 1 << CAP_BPF | 1 << CAP_IPC_LOCK
        self.start(helper)
        other.command.append("--xdp")
        assert "it has another XDP program" in refusal()[0]
