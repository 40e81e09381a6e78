"""`auto` between real edges. `maelstrom lab tuning` measures how well it does."""

import pytest

from maelstrom_lab.traffic import Flow


def test_each_direction_follows_its_own_loss_within_the_cap(
    start_lab, target, steady, dropping, eventually
):
    def states():
        return lab.channel("a", "b")["state"], lab.channel("b", "a")["state"]

    # BMv2 has no CPU to spare for ticks.
    keys = {"flush_age": "200ms" if target == "bmv2" else "10ms"}
    with (
        start_lab(target, target, code="auto", peer_keys=keys) as lab,
        steady(lab, "a1", "b1", 700, whole=False),
        steady(lab, "b1", "a1", 700),
    ):
        assert eventually(lambda: states() == ("measuring", "measuring"), 30)
        with dropping(lab, "ip daddr 10.2.0.1 numgen inc mod 50 == 0"):
            assert eventually(lambda: lab.channel("b", "a")["received"]["recovered"] >= 20, 60)
            assert eventually(lambda: states() == ("protecting", "measuring"), 30)
            channel = lab.channel("a", "b")
            assert 0.01 < channel["tuned_for"] < 0.04
            assert channel["sent"]["repair_bytes"] <= 0.25 * channel["sent"]["bytes"]

            lab.kill("controller-a")
            lab.start("controller-a")
            assert states() == ("protecting", "measuring")


@pytest.mark.root
def test_loss_behind_a_full_queue_is_left_to_the_sender(start_lab, steady, eventually):
    """The heartbeats' delay reaches the tuner, and its verdict reaches the far helper."""

    def received():
        return lab.channel("b", "a")["received"]

    # A delay that was added later would pass for a queue.
    with start_lab("linux", "linux", code="auto", delay=0.025) as lab:
        with steady(lab):
            assert eventually(lambda: lab.channel("a", "b")["state"] == "measuring", 30)
        # The queue holds 320 ms, which a busy machine's stalls do not hide.
        lab.set_link(rate=2_500_000, queue=100_000)
        with Flow(lab, "a1", "b1"):
            # Without the delay, a few of these would have started the protection.
            assert eventually(lambda: received()["congestion_lost"] >= 8, 60)
            assert received()["recovered"] == 0
            assert lab.channel("a", "b")["state"] == "measuring"
