"""`auto` between real edges. `maelstrom lab tuning` measures how well it does."""

import time

import pytest

from maelstrom_lab.counts import growth
from maelstrom_lab.traffic import Flow


def test_each_direction_follows_its_own_loss_within_the_cap(start_lab, target, steady, eventually):
    def states():
        return lab.channel("a", "b")["state"], lab.channel("b", "a")["state"]

    def counts():
        return {"sent": lab.channel("a", "b")["sent"], "got": lab.channel("b", "a")["received"]}

    def most_losses_are_recovered():
        before = counts()
        assert eventually(lambda: growth(before, counts())["got"]["lost"] >= 30, 30)
        grown = growth(before, counts())["got"]
        return grown["recovered"] > 20 + 4 * grown["unrecovered"]

    # BMv2 has no CPU to spare for ticks.
    keys = {"flush_age": "200ms" if target == "bmv2" else "10ms"}
    with (
        start_lab(target, target, code="auto", peer_keys=keys) as lab,
        steady(lab, "a1", "b1", 700),
        steady(lab, "b1", "a1", 700),
    ):
        assert eventually(lambda: states() == ("measuring", "measuring"), 30)
        lab.set_link(["a-b"], loss=0.02)
        assert eventually(lambda: states() == ("protecting", "measuring"), 30)
        # On a busy machine, late heartbeats may pass for a queue and delay the code's settling.
        assert eventually(most_losses_are_recovered, 60)
        assert 0.005 < lab.channel("a", "b")["tuned_for"] < 0.06
        sent = counts()["sent"]
        assert sent["repair_bytes"] <= 0.25 * sent["bytes"]

        lab.kill("controller-a")
        lab.start("controller-a")
        assert states() == ("protecting", "measuring")
        lab.set_link(loss=0)


@pytest.mark.root
@pytest.mark.parametrize(
    "link",
    # The queue holds 160 ms. A busy machine's stalls could hide a much shorter one.
    [{"rate": 5_000_000, "queue": 100_000}, {"policer": 10_000_000}],
    ids=["queue", "policer"],
)
def test_congestion_is_not_masked(start_lab, link, eventually):
    def attempt():
        def received():
            return lab.channel("b", "a")["received"]

        def is_measuring():
            return lab.channel("a", "b")["state"] == "measuring"

        # A delay that was added later would pass for a queue.
        with start_lab("linux", "linux", code="auto", delay=0.025) as lab:
            lab.set_link(**link)
            with Flow(lab, "a1", "b1"):
                assert eventually(lambda: received()["lost"], 30)
                if not eventually(is_measuring, 20):
                    return "kept protecting"
                time.sleep(1)
                before = received()
                assert eventually(lambda: received()["lost"] > before["lost"], 30)
                time.sleep(1)
                if growth(before, received())["recovered"]:
                    return "rebuilt packets"
                return "stood aside" if is_measuring() else "began protecting"

    outcomes = []
    # A machine's stalls are jitter, which may hide the congestion: see docs/tuning.md.
    while len(outcomes) < 4 and "stood aside" not in outcomes:
        outcomes.append(attempt())
    assert "stood aside" in outcomes
