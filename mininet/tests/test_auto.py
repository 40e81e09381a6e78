"""`auto` between real edges. `maelstrom lab tuning` measures how well it does."""

import time

import pytest

from maelstrom_lab.counts import growth
from maelstrom_lab.traffic import Flow, Stream


def test_each_direction_follows_its_own_loss_within_the_cap(start_lab, target, eventually):
    def states():
        return lab.channel("a", "b")["state"], lab.channel("b", "a")["state"]

    def counts():
        return {"sent": lab.channel("a", "b")["sent"], "got": lab.channel("b", "a")["received"]}

    def most_losses_are_recovered():
        before = counts()
        assert eventually(lambda: growth(before, counts())["got"]["lost"] >= 30, 30)
        grown = growth(before, counts())["got"]
        return grown["recovered"] > 20 + 4 * grown["unrecovered"]

    with (
        start_lab(target, target, code="auto") as lab,
        Stream(lab, "a1", "b1", 400, [700]),
        Stream(lab, "b1", "a1", 400, [700]),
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


@pytest.mark.root
@pytest.mark.parametrize("link", [{"queue": 100_000}, {"policer": 10_000_000}], ids=str)
def test_congestion_is_not_masked(start_lab, link, eventually):
    with start_lab("linux", "linux", code="auto") as lab:
        lab.set_link(delay=0.025, **link)
        with Flow(lab, "a1", "b1"):
            assert eventually(lambda: lab.channel("b", "a")["received"]["lost"], 30)
            assert eventually(lambda: lab.channel("a", "b")["state"] == "measuring", 30)
            time.sleep(0.5)
            before = lab.channel("b", "a")["received"]
            assert eventually(
                lambda: lab.channel("b", "a")["received"]["lost"] > before["lost"], 30
            )
            assert lab.channel("b", "a")["received"]["recovered"] == before["recovered"]
