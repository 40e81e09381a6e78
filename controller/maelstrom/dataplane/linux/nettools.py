"""Runs `ip`, `tc` and `nft`."""

import json
import os
import shutil
import subprocess
from collections.abc import Iterable, Mapping
from typing import Any

from maelstrom.model.errors import MaelstromError

_PACKAGES = {"ip": "iproute2", "tc": "iproute2", "nft": "nftables"}


def run(tool: str, *arguments: str, stdin: str = "") -> str:
    # An ordinary user's PATH lacks the folders that hold these tools.
    path = shutil.which(tool, path=f"{os.environ.get('PATH', os.defpath)}:/usr/sbin:/sbin")
    if path is None:
        raise MaelstromError(f"the linux target needs `{tool}`: install {_PACKAGES[tool]}")
    result = subprocess.run(
        [path, *arguments],
        input=stdin,
        capture_output=True,
        text=True,
        env={**os.environ, "LC_ALL": "C"},
        check=False,
    )
    if "Operation not permitted" in result.stderr:
        raise MaelstromError("no privilege to set up forwarding: run as root")
    if result.returncode != 0:
        raise MaelstromError(f"`{tool} {' '.join(arguments)}` failed: {result.stderr.strip()}")
    return result.stdout


def batch(tool: str, commands: Iterable[str]) -> None:
    """`nft` does all or none. The others go in order, and stop at the first failure."""
    if script := "".join(f"{command}\n" for command in commands):
        run(tool, "--file" if tool == "nft" else "-batch", "-", stdin=script)


def links() -> dict[str, Any]:
    return {link["ifname"]: link for link in json.loads(run("ip", "-json", "address", "show"))}


def use_of(port: str, links: Mapping[str, Any]) -> str | None:
    """Says so if the machine has an address on this interface, or on a VLAN or the like of it."""
    for name, link in links.items():
        is_above = link.get("link") == port and links[port].get("link") != name
        for address in link["addr_info"] if name == port or is_above else ():
            if address["scope"] == "global":
                above = f", on {port}," * is_above
                return f"{name}{above} has the address {address['local']}"
    return None


def netdev_rules() -> list[Any]:
    listing = json.loads(run("nft", "--json", "list", "ruleset", "netdev"))["nftables"]
    return [item["rule"] for item in listing if "rule" in item]
