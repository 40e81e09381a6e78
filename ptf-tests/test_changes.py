"""The controller changes things, or restarts, while packets flow."""

import threading
import time
from collections import Counter
from dataclasses import replace

import pytest

from maelstrom.dataplane import choice
from maelstrom.dataplane.p4.client import Entry
from maelstrom.model.codes import parse_code
from maelstrom.model.errors import MaelstromError
from rig.edge import ageless, header, peer


def test_a_reset_empties_the_bins_and_starts_a_new_epoch(edge, traffic):
    before = edge.protect(traffic.mixed(45))
    edge.apply(edge.state.with_reset(["p1"]))
    edge.tick([0, 1, 2])
    edge.expect()
    after = edge.protect(traffic.mixed(400))
    assert header(after[0]).epoch != header(before[0]).epoch
    assert min(header(repair).sequence for repair in after) == 0


def test_a_change_to_one_channel_leaves_the_others_bins(edge, traffic):
    edge.configure(peer(1), peer(2))
    edge.protect(traffic.mixed(5))
    edge.apply(edge.state.with_site(edge.site(peer(1), peer(2, "xor:4:1"), peer(3))))
    assert min(header(repair).sequence for repair in edge.protect(traffic.mixed(3))) == 7


def test_a_change_of_code_under_traffic(edge, traffic):
    codes = ["xor:8:1,19,41", "xor:3:2,5", "xor:5:1,2,3,7", "xor:8:1,19,41"]
    pool, sent, stop = traffic.mixed(50, longest=700), [], threading.Event()

    def stream():
        while not stop.is_set() and len(sent) < 5000:
            # Paced by what comes out, for a switch that is short of CPU.
            if len(sent) < len(edge.out["wan"]) + 40:
                sent.append(pool[len(sent) % len(pool)])
                edge.send("lan", sent[-1])
            time.sleep(0.004)

    models = [edge.models[1]]
    sender = threading.Thread(target=stream)
    sender.start()
    try:
        for code in [*codes[1:], None]:
            epoch = models[-1].epoch
            edge.wait(lambda e=epoch: sum(header(r).epoch == e for r in edge.repairs) > 10)
            if code:
                edge.apply(edge.state.with_site(edge.site(peer(code=code))))
                models.append(edge.models[1])
    finally:
        stop.set()
        sender.join()
    edge.wait(lambda: len(edge.out["wan"]) == len(sent))
    edge.settle()
    assert edge.out["wan"] == sent

    # The repairs are those of each code in turn, changing between two packets.
    position = 0
    for number, model in enumerate(models):
        seen = Counter(ageless(r) for r in edge.repairs if header(r).epoch == model.epoch)
        code = parse_code(codes[number])
        assert (model.r, model.interleaves) == (code.r, code.interleaves)
        newest = max(header(repair).sequence for repair in seen)
        for start in range(position, position + 1 + 48 * bool(number)):
            edge.models[1] = replace(model, sequence=0, bins={})
            if Counter(edge.predict(sent[start : start + newest + 1])) >= seen:
                break
        else:
            pytest.fail(f"no run of packets from {position} on explains the repairs of {model}")
        position = start + newest + 1
    assert len(sent) - position < 8


@pytest.mark.parametrize("helper_up", [True, False], ids=["helper up", "helper down"])
def test_a_restarted_controller_writes_nothing(edge, traffic, monkeypatch, helper_up):
    edge.protect(traffic.mixed(30))
    before = edge.counters()
    edge.run(edge.driver.close())

    edge.driver = choice.data_plane(edge.switch.settings, edge.switch.target)
    with monkeypatch.context() as patch:
        patch.setattr(edge.driver.client, "write", lambda *_: pytest.fail("the controller wrote"))
        edge.run(edge.driver.connect())
        if helper_up:
            edge.apply(edge.state)
        else:
            edge.run(edge.driver.apply(edge.state, None))
    # A reload would have cleared the counters and the bins.
    assert edge.counters() == before
    assert edge.protect(traffic.mixed(60))


def test_a_write_that_the_switch_refuses_is_undone(edge, traffic):
    edge.protect(traffic.mixed(5))
    # Behind the driver's back, so that its last insert collides.
    client = edge.driver.client
    edge.run(client.write("INSERT", [Entry("channels", {"channel": 2}, "hold")]))

    with pytest.raises(MaelstromError, match="refused"):
        edge.apply(edge.state.with_site(edge.site(peer(1), peer(2), protect_bfd=True)))
    edge.run(edge.driver.connect())
    stray = traffic.frame(100, dst="10.3.0.1")
    edge.send("lan", stray)
    edge.expect(wan=[stray])
    assert len(edge.run(client.read("routes"))) == 1
    assert len(edge.run(client.read("exclusions"))) == 8
    assert edge.protect(traffic.mixed(3))


def test_what_a_takeover_changed_is_put_right(edge, traffic):
    # As `maelstrom bypass on` does to a controller that hangs. The controller's loop stands still.
    choice.hold_all(edge.state.site)
    edge.send("lan", *(sent := traffic.mixed(20)))
    edge.expect(wan=sent)
    assert edge.counted("unprotected") == {"held": 20}

    edge.run(edge.driver.connect())
    edge.apply(edge.state)
    assert edge.protect(traffic.mixed(20))


def test_a_new_cookie_keeps_the_bins(edge, traffic):
    edge.protect(traffic.mixed(5))
    epoch = edge.models[1].epoch
    edge.apply(edge.state, cookie="00000002ffffffffffffffff")
    assert edge.models[1].epoch == epoch
    assert len(edge.protect(traffic.mixed(20))) > 5


def test_repairs_fit_the_paths_mtu(edge, traffic):
    edge.apply(edge.state, mtu=1300)
    repairs = edge.protect([traffic.frame(1300) for _ in range(16)])
    assert max(map(len, repairs)) <= 14 + 1300
    edge.send("lan", *(longer := [traffic.frame(1301)]))
    edge.expect(wan=longer)
    assert edge.counted("unprotected") == {"too_long": 1}
