"""Follows docs/deployment.md, with a wheel that is installed outside the checkout."""

import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import sysconfig
import venv
from contextlib import ExitStack

import pytest

from maelstrom.client import local_status
from maelstrom.model.errors import MaelstromError
from maelstrom.system import paths
from maelstrom_lab import layout

pytestmark = pytest.mark.root
GUIDE = (paths.ROOT / "docs/deployment.md").read_text()
# b2 becomes the site's router, and router-b the provider's.
BEHIND_A_ROUTER = {
    "router-b": "ip address flush site0; ip address add 192.0.2.2/31 dev site0; "
    "ip route add 10.2.0.0/24 via 192.0.2.3; sysctl -qw net.ipv4.conf.site0.rp_filter=1",
    "b2": "ip address flush eth0; ip address add 192.0.2.3/31 dev eth0; "
    "ip route add default via 192.0.2.2; sysctl -qw net.ipv4.ip_forward=1; "
    "ip link add inside up type veth peer inside netns {b1}; "
    "ip address add 10.2.0.254/24 dev inside",
    "b1": "ip address flush eth0; ip link set eth0 down; ip link set inside up; "
    "ip address add 10.2.0.1/24 dev inside; ip route add default via 10.2.0.254",
}


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """The folder of its commands. It borrows this environment's libraries."""
    folder, built = tmp_path_factory.mktemp("venv"), paths.ROOT / "build/wheel"
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "--clean", "-d", built]
    subprocess.run([paths.ROOT / "scripts/as-owner", *build], check=True)
    venv.create(folder, symlinks=True)
    pip = [sys.executable, "-m", "pip", "--python", folder / "bin/python", "install", "-q"]
    subprocess.run([*pip, "--no-deps", "--no-index", *built.glob("*.whl")], check=True)
    [packages] = folder.glob("lib/python*/site-packages")
    (packages / "libraries.pth").write_text(sysconfig.get_path("purelib"))
    where = (
        "from maelstrom.dataplane.p4 import compiler\n"
        "from maelstrom.system import paths\n"
        "print(paths.binary('maelstrom-link'), compiler.ensure('dpdk').program)"
    )
    found = subprocess.check_output([folder / "bin/python", "-P", "-c", where], text=True)
    assert found.count(str(packages)) == 2
    return folder / "bin"


def recipe(heading):
    section = GUIDE.partition(f"\n## {heading}\n")[2].partition("\n## ")[0]
    return re.findall(r"```sh\n(.*?)```", section, re.DOTALL)


class Reader:
    """Follows the guide at one site, in a folder of its own."""

    def __init__(self, lab, site, installed, stack):
        self._lab, self._stack, self.site = lab, stack, site
        self.folder = paths.run_dir() / f"own-{site.letter}"
        self.folder.mkdir()
        self._environment = os.environ | {
            "PATH": f"{installed}:{os.environ['PATH']}",
            "MAELSTROM_RUN_DIR": str(self.folder),
        }
        for part in ("controller", "helper"):
            lab.kill(site.own(part))
        self.run(f"maelstrom wire down {site.file}")

    def start(self, script):
        """Its last command runs on."""
        *first, last = script.replace("/etc/maelstrom", "etc").splitlines()
        self.run("\n".join(first))
        process = self._stack.enter_context(self._open(f"exec {last}"))
        self._stack.callback(process.terminate)
        return process

    def run(self, script):
        assert self._open(script.replace("/etc/maelstrom", "etc")).wait() == 0

    def _open(self, script):
        command = self._lab.command(self.site.own("edge"), ["sh", "-ec", script])
        return subprocess.Popen(command, env=self._environment, cwd=self.folder)

    def is_protecting(self):
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("MAELSTROM_RUN_DIR", str(self.folder))
            try:
                status = local_status(self.site.letter)
            except MaelstromError:
                return False
        [channel] = status["peers"].values()
        return channel["hears_us"] and channel["encoding"] and not status["problems"]


@pytest.fixture
def readers(installed, start_lab):
    with ExitStack() as stack:

        def start(attach):
            lab = stack.enter_context(start_lab("linux", "linux", code="off", attach=(attach,) * 2))
            return lab, *(Reader(lab, site, installed, stack) for site in (layout.A, layout.B))

        yield start


@pytest.fixture
def assert_works(eventually, assert_udp_is_masked):
    def check(lab, a, b, **how):
        assert eventually(lambda: a.is_protecting() and b.is_protecting(), 40)
        assert_udp_is_masked(lab, "a1", "b1", **how)
        assert_udp_is_masked(lab, "b1", "a1", **how)

    return check


def invite(a, b, first, second):
    running = [a.start(first)]
    shutil.copy(a.folder / "b.join", b.folder)
    return [*running, b.start(second)]


@pytest.mark.parametrize("attach", ["host", "router"])
def test_two_hosts_or_routers(readers, assert_works, attach):
    lab, a, b = readers(attach)
    running = invite(a, b, *recipe(f"Two {attach}s"))
    assert_works(lab, a, b)
    for reader, process in zip((a, b), running, strict=True):
        assert f"attach: {attach}" in (reader.folder / "site.yaml").read_text()
        process.send_signal(signal.SIGINT)
        assert process.wait() == 0


def test_across_nat(wireguard, readers, assert_works, eventually):
    lab, a, b = readers("router")
    keys, tunnel_a, tunnel_b, *edges = recipe("Across NAT")
    chain = "chain c { type nat hook postrouting priority srcnat; oifname link0 masquerade; }"
    lab.run("router-a", "nft", f"table ip nat {{ {chain}; }}")
    for reader, other in ((a, b), (b, a)):
        # A node's mounts are its own.
        for folder in ("/etc/wireguard", "/run/wireguard"):
            reader.run(f"mkdir -p {folder}; mount -t tmpfs none {folder}")
        reader.run(keys)
        shutil.copy(reader.folder / "public", other.folder / "peer.public")
    b.run(tunnel_b)
    a.run(tunnel_a)
    invite(a, b, *edges)
    assert_works(lab, a, b, in_wireguard=True)

    a.run("wg-quick down wg0")
    assert eventually(lambda: not a.is_protecting())
    a.run("wg-quick up wg0; ping -c 1 -w 10 10.254.0.2")
    assert_works(lab, a, b, in_wireguard=True)


def test_a_bump_in_the_wire(readers, assert_works):
    lab, a, b = readers("wire")
    *inits, enable = recipe("A bump in the wire")
    for node, script in BEHIND_A_ROUTER.items():
        lab.run(node, "sh", "-ec", script.format(b1=lab.pid("b1")))
    for reader, init in zip((a, b), inits, strict=True):
        reader.run(f"{init}maelstrom export units units")
        for unit in shlex.split(enable)[3:]:
            text = (reader.folder / f"units/{unit[:-1]}.service").read_text()
            start = re.search("ExecStart=(.*)", text)[1].replace("%i", reader.site.letter)
            (reader.run if "oneshot" in text else reader.start)(start)
    assert_works(lab, a, b)
    for reader in (a, b):
        reader.run(*recipe("Checking"))
