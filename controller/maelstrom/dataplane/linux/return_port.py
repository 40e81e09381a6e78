"""All that a router or a host needs in the kernel. Its own traffic depends on none of it.

The return port is a veth pair. What the helper sends into its far end enters the machine by the WAN
interface once more, and so meets the firewall, NAT and reverse-path check as an original does. A
chain on that interface diverts packets the other way, to be kept in order. If a firewall's reload
flushes the chain, they pass directly.
"""

from collections.abc import Sequence

from maelstrom.dataplane.linux import divert_ports, leases, nettools, tc
from maelstrom.dataplane.linux.divert_ports import NEAR_MAC
from maelstrom.model.errors import MaelstromError
from maelstrom.model.targets import divert_names

# Ahead of the operator's own chains there, so that those see a diverted packet only once.
_PRIORITY = -(2**30)
_LARGEST_MTU = 65535


def lay(wan: str, dropped: Sequence[str] = (), diverted: Sequence[str] = ()) -> None:
    """Both are nftables' matches for what arrives."""
    links, (near, far, _) = nettools.links(), divert_names(wan)
    if wan not in links:
        raise MaelstromError(f"there is no interface {wan}; this machine has {', '.join(links)}")
    if "master" in links[wan]:
        raise MaelstromError(f"{wan} belongs to {links[wan]['master']}: name that as ports.wan")
    if near not in links:
        # With one segment at most, the kernel cuts up packets that offloads have merged.
        own = f"address {NEAR_MAC} mtu {_LARGEST_MTU} gso_max_segs 1"
        made = f"link add name {near} {own} type veth peer name {far} mtu {_LARGEST_MTU}"
        nettools.batch("ip", [made, *(f"link set dev {n} addrgenmode none" for n in (near, far))])

    renewals = [[tc.Field(12, kind.to_bytes(2))] for kind in leases.ETHER_TYPES]
    returning = tc.redirecting([(tc.mac(NEAR_MAC), True)], wan, "ingress")
    nettools.batch(
        "tc",
        [
            *map(tc.prepare, (near, far)),
            tc.put(near, "ingress", 1, tc.dropping_echoes()),
            tc.put(near, "ingress", 2, returning),
            # The machine neither hears nor speaks on these.
            tc.put(near, "ingress", 3, tc.dropping([tc.ANY], spared=renewals)),
            tc.put(near, "egress", 1, tc.dropping([tc.mac(NEAR_MAC, source=True)])),
            tc.put(far, "ingress", 1, tc.dropping([tc.ANY])),
        ],
    )
    nettools.batch("ip", (f"link set dev {end} up" for end in (near, far)))

    rules = [f"@ll,0,48 0x{NEAR_MAC.replace(':', '')} accept"]
    rules += (f"{match} drop" for match in dropped)
    rules += (f'meta pkttype host {match} fwd to "{near}"' for match in diverted)
    arrivals = leases.chain(wan, "arrivals", wan, _PRIORITY, rules)
    nettools.batch("nft", [*leases.keeping(wan, near), *arrivals])


def is_laid(wan: str) -> bool:
    """It is not after a firewall's reload, or once a tunnel's interface was made anew."""
    links, ends = nettools.links(), divert_names(wan)[:2]
    chains = {r["chain"] for r in nettools.netdev_rules() if r["table"] == leases.table(wan)}
    return (
        all(end in links and "UP" in links[end]["flags"] for end in ends)
        and chains == {"lease", "arrivals"}
        and f"to device {wan})" in tc.filters(ends[0], "ingress").get(2, "")
    )


def polices(wan: str) -> bool:
    """Whether its ingress has tc filters, which a diverted packet would pass twice."""
    return wan in nettools.links() and bool(tc.filters(wan, "ingress"))


def remove(wan: str) -> None:
    # Adding first makes deleting succeed whether or not it was there.
    nettools.batch(
        "nft", (f"{verb} table netdev {leases.table(wan)}" for verb in ("add", "delete"))
    )
    divert_ports.remove(wan, nettools.links())
