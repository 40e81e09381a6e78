"""Follows docs/deployment.md, with a wheel that is installed outside the checkout."""

import os
import re
import shlex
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
_, INIT_A, INIT_B, START, CHECK = re.findall(r"```sh\n(.*?)```", GUIDE, re.DOTALL)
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


def test_the_deployment_guide(installed, start_lab, tmp_path, eventually, assert_udp_is_masked):
    def follow(site, text):
        script = text.replace("/etc/", f"{tmp_path}/")
        command = lab.command(f"edge-{site}", ["sh", "-ec", script])
        return subprocess.Popen(command, env=environment[site], cwd=tmp_path)

    def protecting():
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("MAELSTROM_RUN_DIR", environment["b"]["MAELSTROM_RUN_DIR"])
            try:
                return local_status("b")["peers"]["a"]["hears_us"]
            except MaelstromError:
                return False

    with start_lab("linux", "linux", code="off") as lab, ExitStack() as daemons:
        for node, script in BEHIND_A_ROUTER.items():
            lab.run(node, "sh", "-ec", script.format(b1=lab.pid("b1")))
        environment = {}
        for site, init in ((layout.A, INIT_A), (layout.B, INIT_B)):
            name = site.letter
            environment[name] = os.environ | {
                "PATH": f"{installed}:{os.environ['PATH']}",
                "MAELSTROM_RUN_DIR": str(paths.run_dir() / f"own-{name}"),
            }
            for part in ("controller", "helper"):
                lab.kill(site.own(part))
            export, enable = START.replace("@a", f"@{name}").splitlines()
            assert follow(name, f"maelstrom wire down {site.file}\n{init}{export}").wait() == 0
            for unit in shlex.split(enable)[3:]:
                text = (tmp_path / f"systemd/system/{unit[:-1]}.service").read_text()
                start = re.search("ExecStart=(.*)", text)[1].replace("%i", name)
                daemon = daemons.enter_context(follow(name, f"exec {start}"))
                daemons.callback(daemon.terminate)
                assert "oneshot" not in text or daemon.wait() == 0

        assert eventually(protecting, 40)
        assert_udp_is_masked(lab, "a1", "b1")
        assert_udp_is_masked(lab, "b1", "a1")
        for name in "ab":
            assert follow(name, CHECK).wait() == 0
