"""The WireGuard tunnel of a lab with NAT. Site a calls, and site b learns where from."""

import shutil
import subprocess
from collections.abc import Mapping
from pathlib import Path

from maelstrom_lab import addresses
from maelstrom_lab.layout import IP_VERSIONS, TUNNEL, A, B, Site
from maelstrom_lab.parts import Process, inside, run_inside
from maelstrom_lab.settings import LabSettings

INTERFACE = "wg0"
_PORT = 51820
# WireGuard's headers over IPv6, which `wg-quick` allows for too.
_OVERHEAD = 80
_SOCKETS = "/run/wireguard"


def missing_tools() -> str:
    return " and ".join(tool for tool in ("wireguard-go", "wg") if not shutil.which(tool))


def _wg(verb: str, given: str = "") -> str:
    return subprocess.check_output(["wg", verb], input=given, text=True).strip()


def _start(site: Site, pid: int) -> Process:
    # A node has mounts of its own, so this keeps the ends, and other labs, apart.
    run_inside(pid, "sh", "-ec", f"mkdir -p {_SOCKETS}; mount -t tmpfs none {_SOCKETS}")
    control = Path(f"/proc/{pid}/root{_SOCKETS}/{INTERFACE}.sock")
    end = Process(site.own("tunnel"), pid, ["wireguard-go", "-f", INTERFACE], control.exists)
    end.start()
    end.wait_until_up()
    return end


def dig(settings: LabSettings, pids: Mapping[str, int]) -> list[Process]:
    keys, ends = {site: _wg("genkey") for site in (A, B)}, []
    for site, peer in ((B, A), (A, B)):
        ends.append(_start(site, pid := pids[site.own("edge")]))
        far = addresses.prefixes(peer, settings)
        own = [TUNNEL.interface(site.subnet.number, version) for version in IP_VERSIONS]
        allowed = ", ".join([*far, *map(TUNNEL.prefix, IP_VERSIONS)])
        calling = f"Endpoint = {addresses.outer(B, settings, 4)}:{_PORT}\nPersistentKeepalive = 25"
        text = (
            f"[Interface]\nPrivateKey = {keys[site]}\nListenPort = {_PORT}\n"
            f"[Peer]\nPublicKey = {_wg('pubkey', keys[peer])}\nAllowedIPs = {allowed}\n"
            f"{calling * (site == A)}\n"
        )
        configure = inside(pid, ["wg", "setconf", INTERFACE, "/dev/stdin"])
        subprocess.run(configure, input=text, text=True, check=True)
        commands = [f"ip address add {each} dev {INTERFACE}" for each in own]
        commands.append(f"ip link set dev {INTERFACE} mtu {settings.wan_mtu - _OVERHEAD} up")
        for version, prefix in zip(IP_VERSIONS, far, strict=False):
            is_host = settings.attachment(site) == "host"
            source = f" src {site.subnet.address(1, version)}" * is_host
            commands.append(f"ip route add {prefix} dev {INTERFACE}{source}")
        run_inside(pid, "sh", "-ec", "; ".join(commands))
    return ends
