"""`auto` between real edges. `maelstrom lab tuning` measures how well it does."""

import time

import pytest

from maelstrom_lab.traffic import Flow

# Of the cap, in bytes a second.
FLOOR = 125_000


def test_each_direction_follows_its_own_loss_within_the_cap(
    start_lab, target, steady, dropping, eventually
):
    def states():
        return lab.channel("a", "b")["state"], lab.channel("b", "a")["state"]

    # BMv2 has no CPU to spare for ticks.
    keys = {"flush_age": "200ms" if target == "bmv2" else "10ms"}
    start = time.monotonic()
    with (
        start_lab(target, target, code="auto", peer_keys=keys) as lab,
        steady(lab, "a1", "b1", 700, whole=False),
        steady(lab, "b1", "a1", 700),
    ):
        assert eventually(lambda: states() == ("measuring", "measuring"), 30)
        with dropping(lab, "ip daddr 10.2.0.1 numgen inc mod 50 == 0"):
            assert eventually(lambda: lab.channel("b", "a")["received"]["recovered"] >= 20, 60)
            assert eventually(lambda: states() == ("protecting", "measuring"), 30)
            assert eventually(lambda: 0.01 < lab.channel("a", "b")["tuned_for"] < 0.04, 30)
            sent = lab.channel("a", "b")["sent"]
            assert sent["repair_bytes"] <= 0.25 * sent["bytes"] + FLOOR * (time.monotonic() - start)

            lab.kill("controller-a")
            lab.start("controller-a")
            assert states() == ("protecting", "measuring")


@pytest.mark.root
@pytest.mark.lengthy
def test_from_a_cold_start_a_full_queue_is_not_taken_for_a_lossy_link(start_lab, eventually):
    """The heartbeats' delay reaches the judge, and its verdict reaches the far helper."""

    def is_left_to_the_sender():
        received, state = lab.channel("b", "a")["received"], lab.channel("a", "b")["state"]
        return received["congestion_lost"] >= 8 and state == "measuring"

    # A delay that was added later would pass for a queue.
    with start_lab("linux", "linux", code="auto", delay=0.025) as lab:
        # The queue holds 320 ms, which a busy machine's stalls do not hide.
        lab.set_link(rate=2_500_000, queue=100_000)
        with Flow(lab, "a1", "b1"):
            assert eventually(is_left_to_the_sender, 60)
