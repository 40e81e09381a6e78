"""The package's whole life, under systemd in a new root of this machine's release.

`make test-deb` runs it. It downloads that root, and so is no part of `make test`.
"""

import json
import platform
import re
import subprocess
import time
from pathlib import Path

import pytest

from maelstrom.system import paths

pytestmark = pytest.mark.root

GUIDE = (paths.ROOT / "docs/deployment.md").read_text()
[AS_A_SERVICE] = re.findall(r"## As a service\n.*?```sh\n(.*?)```", GUIDE, re.DOTALL)
# The container is site a, and its namespace `far` is site b.
NETWORK = """
ip netns add far; ip link add eth0 up type veth peer eth0 netns far
ip address add 10.1.0.1/8 dev eth0; ip -n far address add 10.2.0.1/8 dev eth0
ip -n far link set eth0 up; ip -n far link set lo up
"""
SEND = "ping -q -c 100 -i 0.01 -s 500 -w 5 10.2.0.1"
STATE = "ip -brief link; nft list ruleset"


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.2)


@pytest.fixture
def root(tmp_path):
    """The package's dependencies are there, since the container has no way out to fetch them."""
    [package] = (paths.ROOT / "dist").glob("maelstrom_*.deb")
    fields = subprocess.check_output(["dpkg-deb", "--field", package, "Depends"], text=True)
    wanted = {each.split()[0] for each in fields.split(",")} | {"systemd", "dbus", "iputils-ping"}
    release = platform.freedesktop_os_release()["VERSION_CODENAME"]
    sources = ["apt-get", "indextargets", "--format", "$(REPO_URI)", f"Release: {release}"]
    mirror = subprocess.check_output(sources, text=True).split()[0]
    options = ["--variant=minbase", f"--include={','.join(wanted)}"]
    subprocess.run(["debootstrap", *options, release, tmp_path, mirror], check=True)
    (tmp_path / "root/maelstrom.deb").write_bytes(package.read_bytes())
    tmp_path.chmod(0o755)
    return tmp_path


@pytest.fixture
def shell(root):
    options = ["--quiet", "--boot", "--private-network", "--register=no", "--keep-unit"]
    with subprocess.Popen(["systemd-nspawn", *options, "--console=passive", "-D", root]) as nspawn:

        def run(script, check=True):
            children = Path(f"/proc/{nspawn.pid}/task/{nspawn.pid}/children").read_text().split()
            command = ["nsenter", "--all", "--target", children[-1], "sh", "-ec", f"cd; {script}"]
            path = {"PATH": "/usr/sbin:/usr/bin", "HOME": "/root"}
            done = subprocess.run(command, capture_output=True, text=True, env=path, timeout=120)
            assert not (check and done.returncode), done.stdout + done.stderr
            return done.stdout.strip()

        try:
            time.sleep(1)
            eventually(lambda: run("systemctl is-system-running", False) in ("running", "degraded"))
            yield run
        finally:
            nspawn.terminate()


def test_install_run_upgrade_and_remove(shell):
    def channel():
        return (
            json.loads(shell("maelstrom status a --json", False) or "{}").get("peers", {}).get("b")
        )

    def protects():
        eventually(lambda: (channel() or {}).get("hears_us") and channel()["encoding"])
        before = channel()["report"]["members"]
        assert " 0% packet loss" in shell(SEND)
        eventually(lambda: channel()["report"]["members"] >= before + 100)

    def daemons():
        return shell("systemctl show -P MainPID maelstrom-helper@a maelstrom-controller@a").split()

    assert not shell("command -v cc pip; python3 -c 'import ensurepip; print(1)'", False)
    shell(NETWORK)
    network = shell(STATE)
    shell("dpkg --install maelstrom.deb")
    shell(AS_A_SERVICE)
    far = "NetworkNamespacePath=/run/netns/far"
    shell("ip netns exec far maelstrom init --join /etc/maelstrom/b.join")
    shell(f"systemd-run --unit far --same-dir --property {far} maelstrom up site.yaml")
    protects()
    assert all("Uid:\t0" not in shell(f"cat /proc/{pid}/status") for pid in daemons())

    old = daemons()
    shell("maelstrom config set --site a peers.b.max_overhead=30%")
    shell("dpkg-deb -R maelstrom.deb new; sed -i '/^Version/s/$/+1/' new/DEBIAN/control")
    shell("dpkg-deb -Znone --build new new.deb")
    flowing = "(while [ ! -e done ]; do ping -q -c 50 -i 0.01 10.2.0.1; done) > pings &"
    shell(f"{flowing} dpkg --install new.deb; sleep 2; touch done; wait")
    assert set(re.findall(r"(\S+) packet loss", shell("cat pings"))) == {"0%"}
    assert not set(daemons()) & set(old)
    protects()
    assert "30%" in shell("maelstrom config show --site a")

    shell("dpkg --purge maelstrom")
    assert daemons() == ["0", "0"] and shell(STATE) == network
    assert " 0% packet loss" in shell(SEND)
    assert shell("ls -d /usr/lib/maelstrom /var/lib/maelstrom /etc/maelstrom/*", False).split() == [
        f"/etc/maelstrom/{name}" for name in ("a.yaml", "b.join", "b.key")
    ]
