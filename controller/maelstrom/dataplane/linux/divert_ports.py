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

from maelstrom.dataplane.linux import nettools, tc
from maelstrom.model.targets import divert_names

# By name: the type of its elements, how long they last, what of a frame is one, and the EtherTypes
# that renew and end it. The roles have one lease, and each shard that is kept in order has its own.
_LEASES = {
    "lease": ("iface_type", "600ms", "meta iiftype", 0x88B5, 0x88B6),
    "order": ("ether_addr", "160ms", "ether saddr", 0x88B7, 0x88B8),
}
WHILE_LEASED = "meta iiftype @lease"
_NEAR_MAC = "02:6d:61:65:6c:00"

# The frames that are diverted. A macvlan lets the host hear frames for a group's MAC address too,
# so of those only IP multicast does, and none for the link's own groups, which the host has joined.
TAKEN = [
    (tc.ip(IPv4Address("224.0.0.1")), False),
    ([*tc.IP[6], tc.Field(38, b"\xff\x02")], False),
    ([*tc.IP[4], tc.Field(30, b"\xe0", mask=0xF0)], True),
    ([*tc.IP[6], tc.Field(38, b"\xff")], True),
    ([tc.Field(0, b"\x01", mask=0x01)], False),
    *((each, True) for each in tc.IP.values()),
]


def table(port: str) -> str:
    return f"maelstrom-{port}"


def while_ordered(channel: int, shards: int) -> str:
    """nftables cannot tell a frame's shard, so all must be served. The mask makes a constant."""
    names = (f"02:02:02:02:{channel:02x}:{shard:02x}" for shard in range(shards))
    return " ".join(f"ether saddr & 00:00:00:00:00:00 | {name} @order" for name in names)


def lay(port: str, other: str, matches: Sequence[str], links: Mapping[str, Any]) -> None:
    near, far, catcher = devices = divert_names(port)
    made = []
    if near not in links:
        # With one segment at most, the kernel cuts up packets that offloads have merged.
        made.append(f"link add name {near} gso_max_segs 1 type veth peer name {far}")
    made += (f"link set dev {end} mtu {links[port]['mtu'] + 8}" for end in (near, far))
    if catcher not in links:
        made.append(f"link set dev {near} address {_NEAR_MAC}")
        made.append(f"link add link {near} name {catcher} type macvlan mode passthru")
    made += (f"link set dev {each} addrgenmode none" for each in devices if each not in links)
    nettools.batch("ip", made)

    ip, everything = [*tc.IP.values()], tc.dropping([tc.ANY])
    nettools.batch(
        "tc",
        [
            *map(tc.prepare, devices),
            *(tc.put(each, "ingress", 1, tc.dropping_echoes()) for each in (near, catcher)),
            tc.put(catcher, "ingress", 2, tc.redirecting([(each, True) for each in ip], other)),
            # The host neither hears nor speaks on these. The helper's tap comes before tc.
            tc.put(catcher, "ingress", 3, everything),
            tc.put(catcher, "egress", 1, everything),
            tc.put(far, "ingress", 1, everything),
            tc.put(far, "egress", 1, tc.dropping(ip)),
            tc.put(near, "egress", 1, tc.dropping([tc.mac(_NEAR_MAC, source=True)])),
        ],
    )
    raised = [f"link set dev {each} up" for each in devices]
    nettools.batch("ip", [f"link set dev {catcher} promisc on", *raised])
    nettools.batch("nft", _rules(port, other, matches))


def _rules(port: str, other: str, matches: Sequence[str]) -> list[str]:
    own, near = f"netdev {table(port)}", divert_names(port)[0]
    sets, rules = [], []
    for name, (kind, time, key, renew, end) in _LEASES.items():
        sets.append(f"{name} {{ type {kind}; flags dynamic; timeout {time}; size 16384; }}")
        rules.append(f"ether type {renew} update @{name} {{ {key} }} drop")
        rules.append(f"ether type {end} delete @{name} {{ {key} }} drop")
    rules += [
        *(f'{match} fwd to "{near}"' for match in matches),
        f'meta protocol {{ ip, ip6 }} fwd to "{other}"',
    ]
    hook = f'type filter hook ingress device "{near}" priority 0;'
    return [
        f"add table {own}",
        *(f"add set {own} {each}" for each in sets),
        # A chain does not follow a device that was made anew.
        f"add chain {own} lease",
        f"flush chain {own} lease",
        f"delete chain {own} lease",
        f"add chain {own} lease {{ {hook} }}",
        *(f"add rule {own} lease {rule}" for rule in rules),
    ]


def are_laid(ports: Sequence[str], links: Mapping[str, Any]) -> bool:
    ruled = {rule["table"] for rule in nettools.netdev_rules() if rule["chain"] == "lease"}
    return all(
        table(port) in ruled
        and all(each in links and "UP" in links[each]["flags"] for each in divert_names(port))
        for port in ports
    )


def remove(port: str, links: Mapping[str, Any]) -> None:
    if (near := divert_names(port)[0]) in links:
        nettools.run("ip", "link", "delete", "dev", near)
