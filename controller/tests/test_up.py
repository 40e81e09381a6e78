"""`maelstrom init`, `up` and `down` on a machine with two idle ports."""

import os
import re
import signal
import subprocess
from ipaddress import ip_network
from pathlib import Path

import pytest

from maelstrom.config import sitefile
from maelstrom.model.site import Machine
from maelstrom.system import paths

pytestmark = pytest.mark.root

WIRE = (paths.ROOT / "targets/linux/site.yaml").read_text()
UPLINK = "ip address add 192.0.2.1/24 dev wan0; ip route add default via 192.0.2.254"
LAN = "ip address add 10.1.0.254/24 dev lan0; ip route add 10.5.0.0/16 via 10.1.0.9"
NETWORK = (
    "ip -details link | grep -v altname; ip -4 address; ip -4 route; nft list ruleset; tc qdisc; "
    "ethtool -k wan0; tc filter show dev wan0 ingress"
)


def shell(machine, script):
    return subprocess.check_output([*machine.enter, "sh", "-ec", script], text=True)


def init(machine, *words, file=None, stdin=""):
    command = [*machine.inside, "init", file or machine.file, *words]
    return subprocess.run(command, input=stdin, capture_output=True, text=True)


def prefixes(*texts):
    return tuple(map(ip_network, texts))


def test_init_finds_a_router_and_the_other_site_joins(machine, tmp_path):
    shell(machine, f"{UPLINK}; {LAN}; sysctl -qw net.ipv4.ip_forward=1")
    shell(machine, "ip route add 10.2.0.0/24 via 192.0.2.2; ip route add 10.9.0.0/24 via 192.0.2.3")
    assert "192.0.2.1 on wan0" in init(machine, "--attach", "router", stdin="192.0.2.2\n").stdout
    a, join = sitefile.load(machine.file), machine.file.with_name("b.join")
    assert a.attachment == Machine("wan0", is_router=True)
    assert a.prefixes == prefixes("192.0.2.1/32", "10.1.0.0/24", "10.5.0.0/16")
    assert a.peers[0].prefixes == prefixes("192.0.2.2/32", "10.2.0.0/24")
    assert all(join.with_suffix(end).stat().st_mode & 0o007 == 0 for end in (".join", ".key"))

    other = tmp_path / "b.yaml"
    assert "If NAT lies between" in init(machine, "--join", join, file=other).stderr
    assert "not the file" in init(machine, "--join", machine.file, file=other).stderr
    assert not list(tmp_path.iterdir())
    shell(machine, "ip address flush wan0; ip address add 192.0.2.2/24 dev wan0")
    join.write_text(join.read_text(), encoding="utf-16", newline="\r\n")
    assert "does not know of 10.1.0.0/24" in init(machine, "--join", join, file=other).stderr
    b = sitefile.load(other)
    assert (b.name, b.prefixes, b.edge.address) == ("b", a.peers[0].prefixes, a.peers[0].address)
    assert (b.peers[0].name, b.peers[0].prefixes) == ("a", a.prefixes)
    assert b.peers[0].key == a.peers[0].key is not None


def test_init_writes_all_of_its_files_or_none(machine):
    assert "no route to 10.2.0.1" in init(machine, "--peer-address", "10.2.0.1").stderr
    shell(machine, UPLINK)
    assert "machine's own address" in init(machine, "--peer-address", "192.0.2.1").stderr
    assert "--lan does not go" in init(machine, "--attach", "host", "--lan", "lan0").stderr
    (join := machine.file.with_name("b.join")).write_text("mine")
    assert "it exists" in init(machine, "--peer-address", "10.2.0.1").stderr
    assert list(join.parent.iterdir()) == [join] and join.read_text() == "mine"


def helper_pid(up):
    children = Path(f"/proc/{up.pid}/task/{up.pid}/children").read_text().split()
    return next(int(p) for p in children if "helper" in os.readlink(f"/proc/{p}/exe"))


@pytest.mark.parametrize("attach", ["wire", "forwarding wire", "host"])
def test_the_network_is_left_as_it_was(machine, attach):
    if attach == "host":
        shell(machine, f"{UPLINK}; nft 'table inet own {{}}'; tc qdisc add dev wan0 root htb")
        assert "via 192.0.2.254" in init(machine, "--peer-address", "10.2.0.1").stdout
    else:
        machine.file.write_text(WIRE)
        shell(machine, "ip link set lan0 down")
    if attach == "forwarding wire":
        machine.command("wire", "up", machine.file)

    def network():
        """Without what follows a carrier in its own time, counters, and the filters' numbers."""
        lines = re.sub("NO-CARRIER,|linkdown ", "", shell(machine, NETWORK)).splitlines()
        return [
            re.split(" state | direct_packets", line)[0] for line in lines if "index" not in line
        ]

    before = network()
    up = machine.start("up")
    machine.status()
    assert network() != before
    assert "is up already" in machine.command("up", machine.file).stderr
    if attach == "wire":
        os.kill(helper_pid(up), signal.SIGKILL)
        machine.status(lambda status: not status["helper"]["up"])
        machine.status()
    up.send_signal(signal.SIGINT)
    assert up.wait(30) == 0 and network() == before

    up = machine.start("up")
    machine.status()
    for pid in (helper_pid(up), up.pid):
        os.kill(pid, signal.SIGKILL)
    assert machine.command("down").stdout == "Site a is down.\n"
    assert network() == before


def test_nothing_may_cut_the_machine_off(machine):
    shell(machine, "ip link add link wan0 name upper up type macvlan")
    shell(machine, "ip address add 192.0.2.1/24 dev upper")
    machine.file.write_text(WIRE)
    assert "upper, on wan0, has the address" in machine.command("up", machine.file).stderr
    assert "clsact" not in shell(machine, "tc qdisc")
