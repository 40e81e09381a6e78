"""Clones that are lost or late, and repairs that queue."""

import contextlib

from maelstrom.dataplane.p4 import contract
from maelstrom.model.site import Repairs
from rig.edge import ageless, header, peer


@contextlib.contextmanager
def clones_dropped(edge):
    def clones(item):
        if edge.switch.target.walks:
            return item.table == "multicast_groups"
        return item.key == ("clone_sessions", contract.RECIRCULATION_SESSION)

    client = edge.driver.client
    saved = list(filter(clones, edge.run(client.read())))
    edge.run(client.write("DELETE", saved))
    try:
        yield
    finally:
        edge.run(client.write("INSERT", saved))


def drain(edge):
    """Wait until the switch has worked its backlog off."""
    before = None
    while (now := edge.counters()) != before:
        before = now
        while edge.pump(1):
            pass


def lists(repair, sequence):
    fields = header(repair)
    back, rest = divmod(fields.sequence - sequence, fields.interleave)
    return rest == 0 and 0 <= back < fields.count


def test_a_dropped_clone_spoils_only_its_own_bins(edge, traffic):
    edge.configure(peer(code="xor:4:1,5"))
    edge.protect(traffic.mixed(41))
    lost = traffic.frame(1500)
    with clones_dropped(edge):
        edge.send("lan", lost)
        edge.expect(wan=[lost])

    later = traffic.mixed(24)
    due = edge.predict([lost, *later])
    spoiled = [repair for repair in due if lists(repair, 41)]
    assert {header(repair).layer for repair in spoiled} == {0, 1}
    for frame in later:
        edge.send("lan", frame)
        edge.pump(0.01)
    edge.expect(wan=later, repairs=[repair for repair in due if repair not in spoiled])

    # Long enough for every cell to be used again.
    edge.protect([traffic.frame(60 + n % 40) for n in range(1100)])


def test_slow_recirculation_never_yields_a_wrong_repair(edge, traffic):
    def passes():
        counters = [("passes", None)] * edge.switch.target.walks
        return counters and edge.run(edge.driver.client.counters(counters))

    def overtaken(rate):
        # Each bin of the widest layer has two cells, so these overtake their own clones.
        edge.configure(peer(code="xor:2:128"))
        edge.forget()
        sent = [traffic.frame(60 + n % 200) for n in range(700)]
        possible = set(edge.predict(sent))
        edge.switch.limit_recirculation(rate)
        try:
            for start in range(0, len(sent), 50):
                edge.send("lan", *sent[start : start + 50])
                edge.wait(lambda n=start + 50: len(edge.out["wan"]) == n)
        finally:
            edge.switch.limit_recirculation(0)
        # BMv2 keeps what is already queued to the slow rate, and most such walks send nothing.
        before = None
        while edge.pump(2) or before != (before := passes()):
            pass
        drain(edge)
        assert edge.out["wan"] == sent
        made, stale = set(map(ageless, edge.repairs)), "stale_pass" in edge.counted("dropped")
        assert made < possible if stale else made == possible
        return stale

    # On a busy machine the originals may be no faster than the first limit.
    first = 150 if edge.switch.target.walks else 300
    assert any(overtaken(first // share) for share in (1, 3, 9))

    edge.forget()
    assert edge.protect(traffic.mixed(300))


def test_originals_overtake_a_backlog_of_repairs(edge, traffic):
    edge.configure(peer(code="xor:2:1,1,1,1"))
    first, late = [traffic.frame(200) for _ in range(10)], traffic.frame(200)
    repairs = edge.predict([*first, late])
    edge.switch.limit_repairs(15)
    try:
        edge.send("lan", *first)
        edge.wait(lambda: edge.counted("sent").get("repair_segments") == len(repairs))
        edge.send("lan", late)
        edge.wait(lambda: late in edge.out["wan"])
        # Every repair was in the queue before that original.
        assert len(edge.repairs) < len(repairs)
    finally:
        edge.switch.limit_repairs(0)
    edge.expect(wan=[*first, late], repairs=repairs)


def test_repairs_that_waited_too_long_are_dropped(edge, traffic):
    edge.configure(peer(code="xor:2:1,1,1,1"), repairs=Repairs(max_wait=0.2))
    sent = [traffic.frame(200) for _ in range(10)]
    repairs = edge.predict(sent)
    edge.switch.limit_repairs(15)
    try:
        edge.send("lan", *sent)
        edge.wait(lambda: len(edge.repairs) + edge.counted("dropped").get("late_repair", 0) == 20)
    finally:
        edge.switch.limit_repairs(0)
    assert set(map(ageless, edge.repairs)) < set(repairs)
    assert edge.counted("dropped")["late_repair"] == len(repairs) - len(edge.repairs)
