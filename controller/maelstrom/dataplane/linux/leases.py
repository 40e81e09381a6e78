"""nftables diverts a frame only while a lease holds, which the helper's frames renew or end."""

from collections.abc import Iterable, Iterator

# By name: its key in a frame of the helper's, how long it lasts, and the EtherTypes that renew and
# end it. The roles have one lease, and each shard that is kept in order has its own.
_LEASES = {
    "lease": ("meta iiftype", "600ms", 0x88B5, 0x88B6),
    "order": ("@ll,64,32", "160ms", 0x88B7, 0x88B8),
}
ETHER_TYPES = [kind for each in _LEASES.values() for kind in each[2:]]
WHILE_LEASED = "meta iiftype @lease"


def table(port: str) -> str:
    return f"maelstrom-{port}"


def while_ordered(channel: int, shards: int) -> str:
    """nftables cannot tell a frame's shard, so all must be served. The mask makes a constant."""
    names = (f"0x0202{channel:02x}{shard:02x}" for shard in range(shards))
    return " ".join(f"@nh,0,32 & 0 | {name} @order" for name in names)


def chain(port: str, name: str, device: str, priority: int, rules: Iterable[str]) -> Iterator[str]:
    """The commands that put a chain of this port's table on a device's ingress."""
    own = f"netdev {table(port)} {name}"
    # A chain does not follow a device that was made anew.
    yield from (f"{verb} chain {own}" for verb in ("add", "flush", "delete"))
    yield f'add chain {own} {{ type filter hook ingress device "{device}" priority {priority}; }}'
    yield from (f"add rule {own} {rule}" for rule in rules)


def keeping(port: str, device: str, rules: Iterable[str] = ()) -> Iterator[str]:
    """The commands for a port's table: the leases that arrive at `device`, and further rules."""
    yield f"add table netdev {table(port)}"
    own = []
    for name, (key, time, renew, end) in _LEASES.items():
        kind = f"typeof {key}; flags dynamic; timeout {time}; size 16384;"
        yield f"add set netdev {table(port)} {name} {{ {kind} }}"
        own.append(f"ether type {renew} update @{name} {{ {key} }} drop")
        own.append(f"ether type {end} delete @{name} {{ {key} }} drop")
    yield from chain(port, "lease", device, 0, [*own, *rules])
