"""A port's divert port on the `linux` target: the way through the helper, for an active role.

It is a veth pair whose far end the helper reads. The port's IP frames arrive at the near end, where
nftables sends a role's frames down the pair, and the others out of the other port. It does the
first only while a lease holds, which the helper's frames renew; tc has no timer for that.

A firewall's reload may flush those rules. So a macvlan on the near end catches whatever nftables
has not taken, and sends it out of the other port too. A bridge would hand it to the firewall.
"""

from collections.abc import Mapping, Sequence
from ipaddress import IPv4Address
from typing import Any

from maelstrom.dataplane.linux import leases, nettools, tc
from maelstrom.model.targets import divert_names

NEAR_MAC = "02:6d:61:65:6c:00"
WRAPPED = "meta protocol { 0x8100, 0x8847, 0x8864 }"
_CARRYING_IP = [fields for version in tc.IP for fields, _ in tc.framings(version)]

# The frames that are diverted. A macvlan lets the host hear frames for a group's MAC address too,
# so of those only IP multicast does, and none for the link's own groups, which the host has joined.
TAKEN = [
    (tc.ip(IPv4Address("224.0.0.1")), False),
    ([*tc.IP[6], tc.Field(38, b"\xff\x02")], False),
    ([*tc.IP[4], tc.Field(30, b"\xe0", mask=0xF0)], True),
    ([*tc.IP[6], tc.Field(38, b"\xff")], True),
    ([tc.Field(0, b"\x01", mask=0x01)], False),
    *((each, True) for each in _CARRYING_IP),
]


def lay(port: str, other: str, matches: Sequence[str], links: Mapping[str, Any]) -> None:
    near, far, catcher = devices = divert_names(port)
    made = []
    if near not in links:
        # With one segment at most, the kernel cuts up packets that offloads have merged.
        made.append(f"link add name {near} gso_max_segs 1 type veth peer name {far}")
    made += (f"link set dev {end} mtu {links[port]['mtu'] + 8}" for end in (near, far))
    if catcher not in links:
        made.append(f"link set dev {near} address {NEAR_MAC}")
        made.append(f"link add link {near} name {catcher} type macvlan mode passthru")
    made += (f"link set dev {each} addrgenmode none" for each in devices if each not in links)
    nettools.batch("ip", made)

    ip, everything = [*tc.IP.values()], tc.dropping([tc.ANY])
    nettools.batch(
        "tc",
        [
            *map(tc.prepare, devices),
            *(tc.put(each, "ingress", 1, tc.dropping_echoes()) for each in (near, catcher)),
            tc.put(
                catcher,
                "ingress",
                2,
                tc.redirecting([(each, True) for each in _CARRYING_IP], other),
            ),
            # The host neither hears nor speaks on these. The helper's tap comes before tc.
            tc.put(catcher, "ingress", 3, everything),
            tc.put(catcher, "egress", 1, everything),
            tc.put(far, "ingress", 1, everything),
            tc.put(far, "egress", 1, tc.dropping(ip)),
            tc.put(near, "egress", 1, tc.dropping([tc.mac(NEAR_MAC, source=True)])),
        ],
    )
    raised = [f"link set dev {each} up" for each in devices]
    nettools.batch("ip", [f"link set dev {catcher} promisc on", *raised])
    rules = [f'{match} fwd to "{near}"' for match in matches]
    rules += (f'{match} fwd to "{other}"' for match in ("meta protocol { ip, ip6 }", WRAPPED))
    nettools.batch("nft", leases.keeping(port, near, rules))


def are_laid(ports: Sequence[str], links: Mapping[str, Any]) -> bool:
    ruled = {rule["table"] for rule in nettools.netdev_rules() if rule["chain"] == "lease"}
    return all(
        leases.table(port) in ruled
        and all(each in links and "UP" in links[each]["flags"] for each in divert_names(port))
        for port in ports
    )


def remove(port: str, links: Mapping[str, Any]) -> None:
    if (near := divert_names(port)[0]) in links:
        nettools.run("ip", "link", "delete", "dev", near)
